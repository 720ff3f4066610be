//! The collectives that an application calls.

use std::fmt;
use std::time::Duration;

use bytemuck::{Pod, cast_slice, cast_slice_mut};

use super::error::{Cause, Error};
use super::mesh::Mesh;
use super::mesh::peer::Cores;
use super::message::{Envelope, digest};
use super::options::{LONGEST_DEADLINE, Options};
use super::progress::{CallLinks, ProgressEngine};
use super::selection::{Forced, RuntimeTable, SizeRules};
use crate::algo::{Algorithm, Kind};
use crate::executor::operation::{Elementwise, Kernel, Operation};
use crate::executor::{CallBuffers, Executor, PointToPoint};
use crate::steps::{Buffer, Call, Placement, PostedReceive, Rank, Span};

/// One process's place in a job.
///
/// Every rank must make the same calls in the same order, with the same root, length, element
/// type and operation. A call blocks until this rank's part is done.
///
/// # Errors
/// A call fails if a rank that it waits on dies, makes no progress for the deadline, or turns out
/// to be in a different call. The result's content is then unspecified, and this rank has left the
/// job: its later calls return the same error, and ranks that wait on it fail too. An argument out
/// of range is refused before anything is sent, and leaves the communicator usable.
pub struct Communicator {
    pub(super) engine: ProgressEngine,
    pub(super) rules: RuntimeTable,
    pub(super) group: CommGroup,
    pub(super) forced: Option<Forced>,
    pub(super) last_ran: Option<Algorithm>,
    /// Stands in for the result off the root of a reduce.
    workspace: Vec<u8>,
    scratch: Vec<u8>,
}

/// The ranks that take part in collectives.
pub(super) struct CommGroup {
    members: Vec<u32>,
    own: Rank,
    pub placement: Placement,
    pub selection: SizeRules,
    /// Whether the members on this node have a core each.
    pub has_cores: bool,
    tag: u32,
    calls: u32,
}

impl CommGroup {
    /// `members[own]` is this rank.
    pub fn new(members: Vec<u32>, own: Rank, mesh: &Mesh, rules: &RuntimeTable) -> Self {
        let peers = || members.iter().map(|&rank| &mesh.peers[rank as usize]);
        let here = mesh.peers[mesh.rank as usize].address.node;
        let neighbours = peers().filter(|info| info.address.node == here);
        let placement = Placement::new(peers().map(|info| info.address.node));
        Self {
            own,
            selection: rules.for_layout(&placement),
            placement,
            has_cores: Cores::suffice(neighbours.map(|info| &info.cores)),
            tag: digest(members.iter().flat_map(|rank| rank.to_le_bytes())) as u32,
            calls: 0,
            members,
        }
    }

    /// The envelope of the next call.
    fn next_call(&mut self, root: u32, tag: u32, bytes: usize) -> Envelope {
        self.calls = self.calls.checked_add(1).unwrap_or(1);
        Envelope {
            call: self.calls,
            root,
            form: self.tag ^ tag,
            total: bytes as u64,
            len: 0,
        }
    }
}

/// The first `len` bytes of a buffer that only grows. Pages that no call touches cost nothing.
fn at_least(buffer: &mut Vec<u8>, len: usize) -> &mut [u8] {
    if buffer.len() < len {
        *buffer = vec![0; len];
    }
    &mut buffer[..len]
}

impl Communicator {
    /// Joins the job that this process was started in, with the settings in the environment.
    /// See [`Options::join`].
    pub fn join() -> Result<Self, Error> {
        Options::new().join()
    }

    pub(super) fn new(mesh: Mesh, rules: RuntimeTable, deadline: Duration) -> Self {
        let everyone = (0..mesh.peers.len() as u32).collect();
        let group = CommGroup::new(everyone, Rank(mesh.rank), &mesh, &rules);
        let mut engine = ProgressEngine::new(mesh, deadline);
        engine.may_spin = group.has_cores;
        Self {
            engine,
            rules,
            group,
            forced: None,
            last_ran: None,
            workspace: Vec::new(),
            scratch: Vec::new(),
        }
    }

    /// This process's number, from 0.
    pub fn rank(&self) -> u32 {
        self.engine.mesh.rank
    }

    /// The number of processes in the job.
    pub fn size(&self) -> u32 {
        self.engine.mesh.peers.len() as u32
    }

    /// Sets how long a call waits for a peer that makes no progress. It must cover the longest
    /// time by which one rank can lag behind another.
    pub fn set_deadline(&mut self, deadline: Duration) {
        self.engine.deadline = deadline.min(LONGEST_DEADLINE);
    }

    /// Copies the root's `data` to every other rank's.
    ///
    /// ```
    /// # let mut world = colltune_algorithms::Communicator::join()?;
    /// let mut name = if world.rank() == 0 { *b"mesh-7" } else { [0; 6] };
    /// world.broadcast(&mut name, 0)?;
    /// assert_eq!(&name, b"mesh-7");
    /// # Ok::<(), colltune_algorithms::Error>(())
    /// ```
    pub fn broadcast<T: Pod>(&mut self, data: &mut [T], root: u32) -> Result<(), Error> {
        self.run(Kind::Bcast, root, &[], Some(cast_slice_mut(data)), None)
    }

    /// Combines every rank's `operand`, element by element, into the root's `result`. Other ranks'
    /// `result` is left alone, and may be empty.
    ///
    /// ```
    /// # let mut world = colltune_algorithms::Communicator::join()?;
    /// let mut least = [0; 2];
    /// world.reduce(&[world.rank(), 7], &mut least, colltune_algorithms::Min, 0)?;
    /// if world.rank() == 0 {
    ///     assert_eq!(least, [0, 7]);
    /// }
    /// # Ok::<(), colltune_algorithms::Error>(())
    /// ```
    pub fn reduce<T: Pod, O: Operation<T>>(
        &mut self,
        operand: &[T],
        result: &mut [T],
        operation: O,
        root: u32,
    ) -> Result<(), Error> {
        let result = (self.group.own == Rank(root)).then_some(result);
        self.combine(Kind::Reduce, operand, result, operation, root)
    }

    /// Combines every rank's `operand`, element by element, into every rank's `result`. All ranks
    /// get the same bits, though another table may round a sum of floats differently.
    ///
    /// ```
    /// # let mut world = colltune_algorithms::Communicator::join()?;
    /// let mut ranks = [0u32];
    /// world.allreduce(&[1], &mut ranks, colltune_algorithms::Sum)?;
    /// assert_eq!(ranks, [world.size()]);
    /// # Ok::<(), colltune_algorithms::Error>(())
    /// ```
    pub fn allreduce<T: Pod, O: Operation<T>>(
        &mut self,
        operand: &[T],
        result: &mut [T],
        operation: O,
    ) -> Result<(), Error> {
        self.combine(Kind::Allreduce, operand, Some(result), operation, 0)
    }

    /// Returns once every rank has called it.
    pub fn barrier(&mut self) -> Result<(), Error> {
        let envelope = self.group.next_call(0, 0, 0);
        let (members, own) = (&self.group.members, u64::from(self.group.own.0));
        let size = members.len() as u64;
        let (into, operand) = (Span::whole(Buffer::Output, 0), None);
        self.engine.run(|engine| {
            let mut links = CallLinks::new(engine, members, envelope);
            let buffers = &mut CallBuffers::default();
            // After round k a rank has heard, at first or second hand, from the 2^k behind it.
            for distance in (0..size.next_power_of_two().ilog2()).map(|round| 1 << round) {
                let from = Rank(((own + size - distance) % size) as u32);
                links.send(Rank(((own + distance) % size) as u32), into, buffers)?;
                links.recv(from, PostedReceive { into, operand }, buffers)?;
                links.wait(0, buffers)?;
            }
            Ok(())
        })
    }

    fn combine<T: Pod>(
        &mut self,
        kind: Kind,
        operand: &[T],
        result: Option<&mut [T]>,
        operation: impl Operation<T>,
        root: u32,
    ) -> Result<(), Error> {
        let input = operand.len();
        if let Some(output) = result.as_ref().map(|r| r.len()).filter(|&len| len != input) {
            return Err(Cause::Lengths { input, output }.into());
        }
        let (result, kernel) = (result.map(cast_slice_mut), Elementwise::new(operation));
        self.run(kind, root, cast_slice(operand), result, Some(&kernel))
    }

    fn run(
        &mut self,
        kind: Kind,
        root: u32,
        input: &[u8],
        output: Option<&mut [u8]>,
        kernel: Option<&dyn Kernel>,
    ) -> Result<(), Error> {
        let size = self.group.placement.procs();
        if root >= size {
            return Err(Cause::NoSuchRank { rank: root, size }.into());
        }
        let output = output.unwrap_or_else(|| at_least(&mut self.workspace, input.len()));
        let element = kernel.map_or(1, Kernel::element);
        let ordered = kernel.is_some_and(|kernel| !kernel.is_commutative());
        let choice = match &self.forced {
            Some(forced) if forced.kind == kind => *forced,
            _ => *self.group.selection.pick(kind, output.len() as u64),
        };
        let tag = choice.tag ^ ((element as u32) << 1 | u32::from(ordered));
        let envelope = self.group.next_call(root, tag, output.len());
        let call = Call {
            rank: self.group.own,
            root: Rank(root),
            count: output.len() / element,
            element,
            placement: &self.group.placement,
        };
        let mut algorithm = choice.algorithm(&call);
        if ordered {
            algorithm = algorithm.keeping_order();
        }
        self.last_ran = Some(algorithm);
        let buffers = CallBuffers {
            input,
            output,
            scratch: at_least(&mut self.scratch, algorithm.scratch(&call) * element),
            kernel,
        };
        self.engine.run(|engine| {
            let mut steps = Executor {
                layer: CallLinks::new(engine, &self.group.members, envelope),
                buffers,
                element,
            };
            algorithm.run(&mut steps, &call)
        })
    }
}

impl fmt::Debug for Communicator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Communicator")
            .field("rank", &self.rank())
            .field("size", &self.size())
            .field("table", &self.rules.name)
            .finish_non_exhaustive()
    }
}
