//! One call's arguments: whether they are fit for our algorithms, and the buffers that those then get.

use alloc::collections::VecDeque;
use alloc::vec;
use alloc::vec::Vec;
use core::ffi::{c_int, c_void};
use core::slice;

use colltune_algorithms::algo::{Algorithm, Kind};
use colltune_algorithms::executor::operation::Kernel;
use colltune_algorithms::executor::{CallBuffers, Executor};
use colltune_algorithms::steps::{Call, Placement, Rank};
use colltune_mpi::abi::{Abi, Handle, OpGroup};

use super::channel::Channel;
use super::copy::Copier;
use super::kernel::{self, LibraryKernel};
use super::links::{Links, Message};
use super::{Members, Runner};
use crate::calls::Function;
use crate::calls::process::Process;
use crate::library::call;

/// A longer message is passed on.
const LARGEST: u64 = 1 << 30;
/// A longer reduction runs in parts, which bounds a thread's workspace.
const PART: usize = 4 << 20;

pub struct Request {
    pub kind: Kind,
    /// Null in a broadcast.
    send: *mut c_void,
    receive: *mut c_void,
    count: i64,
    datatype: Handle,
    op: Handle,
    root: c_int,
}

/// A thread's buffers. They only grow, so a warm call allocates nothing.
#[derive(Default)]
pub struct Workspace {
    input: Vec<u8>,
    output: Vec<u8>,
    steps: StepSpace,
}

#[derive(Default)]
struct StepSpace {
    scratch: Vec<u8>,
    operands: Vec<u8>,
    flight: VecDeque<Message>,
}

#[inline(always)]
pub fn at_least(buffer: &mut Vec<u8>, len: usize) -> &mut [u8] {
    if buffer.len() < len {
        *buffer = vec![0; len];
    }
    &mut buffer[..len]
}

/// A call that all its ranks have taken.
struct Taken<'a> {
    abi: &'a Abi,
    world: Handle,
    channel: &'a mut Channel,
    placement: &'a Placement,
    rank: Rank,
    root: Rank,
    algorithm: Algorithm,
    /// Whether the program's buffers may be in GPU memory, so that only the library may copy them.
    may_be_on_gpu: bool,
}

impl Request {
    #[inline(always)]
    pub fn of(abi: &Abi, function: &Function, kind: Kind, arguments: &[usize]) -> Self {
        let [send, receive, count, datatype, op, root] = match (kind, arguments) {
            (Kind::Bcast, &[data, count, datatype, root, _]) => [0, data, count, datatype, 0, root],
            (Kind::Reduce, &[send, receive, count, datatype, op, root, _]) => {
                [send, receive, count, datatype, op, root]
            }
            (Kind::Allreduce, &[send, receive, count, datatype, op, _]) => {
                [send, receive, count, datatype, op, 0]
            }
            _ => [0; 6],
        };
        Self {
            kind,
            send: send as *mut c_void,
            receive: receive as *mut c_void,
            count: function.count(count),
            datatype: abi.returned(Handle(datatype as isize)),
            op: abi.returned(Handle(op as isize)),
            root: root as c_int,
        }
    }

    /// The ranks of a broadcast may differ in their datatypes, so only its bytes may decide. Those
    /// of a reduction do not, and all pass on one that is derived or has gaps.
    #[inline(always)]
    pub(super) fn bytes(&self, process: &Process) -> Option<u64> {
        let count = u64::try_from(self.count).ok().filter(|&count| count > 0)?;
        let size = match process.predefined(self.datatype) {
            Some((size, _)) => size as u64,
            None if self.kind == Kind::Bcast => process.size_of(self.datatype)?,
            None => return None,
        };
        count
            .checked_mul(size)
            .filter(|bytes| (1..=LARGEST).contains(bytes))
    }

    /// `None`, and nothing sent, if the call must be passed on. The library raises the errors of an invalid one.
    ///
    /// # Safety
    /// The request must be a call that the program makes on `comm`, and have [`Self::bytes`].
    #[inline(never)]
    pub(super) unsafe fn run(
        &self,
        process: &Process,
        runner: &Runner,
        comm: Handle,
        members: &mut Members,
        algorithm: Algorithm,
        workspace: &mut Workspace,
    ) -> Option<Result<(), c_int>> {
        let (abi, predefined) = (&process.library.abi, process.predefined(self.datatype));
        let root = Rank(
            u32::try_from(self.root)
                .ok()
                .filter(|&root| root < members.placement.procs())?,
        );
        let gets_result = self.kind != Kind::Reduce || root == members.rank;
        let is_memory = |buffer: *mut c_void| !buffer.is_null() && buffer != abi.in_place;
        let (general, mut kernel, mut in_place) = (&mut None, None, false);
        match (self.kind, predefined) {
            (Kind::Bcast, Some(_)) => is_memory(self.receive).then_some(())?,
            // SAFETY: this sends nothing, and has the library check the buffer and the datatype.
            (Kind::Bcast, None) => unsafe {
                (self.receive != abi.in_place).then_some(())?;
                call!(
                    abi,
                    MPI_Send(
                        self.receive,
                        self.count as c_int,
                        self.datatype,
                        abi.proc_null,
                        0,
                        runner.world
                    )
                )
                .ok()?;
            },
            (Kind::Reduce | Kind::Allreduce, _) => {
                let ((size, group), op) = (predefined?, process.op_group(self.op));
                let commutes = match op {
                    Some(op) => op.applies_to(group).then_some(true)?,
                    None => process.commutes(self.op)?,
                };
                (commutes || algorithm.entry().keeps_order).then_some(())?;
                (!gets_result || is_memory(self.receive)).then_some(())?;
                // SAFETY: by the caller's terms.
                in_place = gets_result
                    && (self.send == abi.in_place
                        || self.send == self.receive && unsafe { self.may_alias(abi, runner) }?);
                (in_place || is_memory(self.send)).then_some(())?;
                let (datatype, code) = (self.datatype, Default::default());
                let general = &*general.insert(LibraryKernel {
                    abi,
                    datatype,
                    op: self.op,
                    size,
                    commutes,
                    code,
                });
                let own = kernel::sum(size, group).filter(|_| op == Some(OpGroup::Sum));
                kernel = Some((own.unwrap_or(general), general));
            }
        }
        if members.channel.is_none() {
            members.channel = Some(Channel::open(&process.library, comm, members));
        }
        let mut taken = Taken {
            abi,
            world: runner.world,
            channel: members.channel.as_mut()?.as_mut()?,
            placement: &members.placement,
            rank: members.rank,
            root,
            algorithm,
            may_be_on_gpu: runner.gpu.has_runtime(),
        };
        // SAFETY: the buffers that this rank must pass are not null, and MPI makes them this long.
        Some(unsafe {
            match kernel {
                None => self.bcast(
                    &mut taken,
                    self.bytes(process)? as usize,
                    predefined.is_some(),
                    workspace,
                ),
                Some((kernel, general)) => {
                    let source = if in_place { self.receive } else { self.send };
                    let buffers = (source, gets_result.then_some(self.receive));
                    let result = self.reduce(&mut taken, buffers, general.size, kernel, workspace);
                    result.and(
                        Some(general.code.get())
                            .filter(|&code| code != 0)
                            .map_or(Ok(()), Err),
                    )
                }
            }
        })
    }

    /// MPI forbids one buffer for both, but some libraries let it pass. `None` if this one does not.
    #[cold]
    unsafe fn may_alias(&self, abi: &Abi, runner: &Runner) -> Option<bool> {
        let Self {
            send,
            receive,
            datatype,
            op,
            ..
        } = *self;
        let count = self.count as c_int;
        // SAFETY: on one rank the call leaves the buffer as it is.
        let ask = |alone: &mut Handle| unsafe {
            match self.kind {
                Kind::Reduce => call!(
                    abi,
                    MPI_Reduce(send, receive, count, datatype, op, 0, *alone)
                ),
                Kind::Bcast | Kind::Allreduce => call!(
                    abi,
                    MPI_Allreduce(send, receive, count, datatype, op, *alone)
                ),
            }
        };
        runner.alone.with(ask)?.ok().map(|()| true)
    }

    #[inline(always)]
    unsafe fn bcast(
        &self,
        taken: &mut Taken,
        bytes: usize,
        is_dense: bool,
        workspace: &mut Workspace,
    ) -> Result<(), c_int> {
        if is_dense && !taken.may_be_on_gpu {
            // SAFETY: the buffer holds these bytes. The root's is only read.
            let data = unsafe { slice::from_raw_parts_mut(self.receive.cast(), bytes) };
            return taken.execute(&[], data, None, &mut workspace.steps);
        }
        let packed = at_least(&mut workspace.output, bytes);
        let own = (self.receive, self.count as usize, self.datatype);
        let is_root = taken.rank == taken.root;
        // SAFETY: the program's buffer is as it describes it, and ours has room for it.
        unsafe {
            if is_root {
                taken.copier().pack(own, packed, taken.may_be_on_gpu)?;
            }
            taken.execute(&[], packed, None, &mut workspace.steps)?;
            if !is_root {
                taken.copier().unpack(packed, own, taken.may_be_on_gpu)?;
            }
        }
        if bytes > PART {
            workspace.output = Vec::new();
        }
        Ok(())
    }

    #[inline(always)]
    unsafe fn reduce(
        &self,
        taken: &mut Taken,
        (source, result): (*mut c_void, Option<*mut c_void>),
        size: usize,
        kernel: &dyn Kernel,
        workspace: &mut Workspace,
    ) -> Result<(), c_int> {
        let (bytes, mut offset) = (self.count as usize * size, 0);
        while offset < bytes {
            let len = PART.min(bytes - offset);
            let typed = |start: *mut c_void| (start, len / size, self.datatype);
            let (from, into) = (
                source.wrapping_byte_add(offset),
                result.map(|it| it.wrapping_byte_add(offset)),
            );
            // SAFETY: both buffers hold this part. The host touches them only if no GPU can, and
            // the input is a copy wherever it is the output too.
            unsafe {
                let input = if taken.may_be_on_gpu {
                    let copy = at_least(&mut workspace.input, len);
                    taken
                        .copier()
                        .copy(typed(from), typed(copy.as_mut_ptr().cast()))?;
                    copy
                } else if Some(from) == into {
                    let copy = at_least(&mut workspace.input, len);
                    copy.copy_from_slice(slice::from_raw_parts(from.cast(), len));
                    copy
                } else {
                    slice::from_raw_parts(from.cast(), len)
                };
                let output = match into.filter(|_| !taken.may_be_on_gpu) {
                    Some(into) => slice::from_raw_parts_mut(into.cast(), len),
                    None => at_least(&mut workspace.output, len),
                };
                taken.execute(input, output, Some((kernel, size)), &mut workspace.steps)?;
                if let Some(into) = into.filter(|_| taken.may_be_on_gpu) {
                    taken
                        .copier()
                        .copy(typed(output.as_mut_ptr().cast()), typed(into))?;
                }
            }
            offset += len;
        }
        Ok(())
    }
}

impl Taken<'_> {
    fn copier(&self) -> Copier<'_> {
        Copier {
            abi: self.abi,
            world: self.world,
            me: self.channel.peers[self.rank.0 as usize].world_rank,
            tag: self.channel.tag.0,
        }
    }

    #[inline(never)]
    fn execute(
        &mut self,
        input: &[u8],
        output: &mut [u8],
        reduction: Option<(&dyn Kernel, usize)>,
        space: &mut StepSpace,
    ) -> Result<(), c_int> {
        let (kernel, element) = reduction.unzip();
        let element = element.unwrap_or(1);
        let call = Call {
            rank: self.rank,
            root: self.root,
            count: output.len() >> element.trailing_zeros(),
            element,
            placement: self.placement,
        };
        let scratch = at_least(&mut space.scratch, self.algorithm.scratch(&call) * element);
        let mut steps = Executor {
            layer: Links {
                abi: self.abi,
                world: self.world,
                channel: self.channel,
                flight: &mut space.flight,
                operands: &mut space.operands,
                in_rings: 0,
                code: 0,
            },
            buffers: CallBuffers {
                input,
                output,
                scratch,
                kernel,
            },
            element,
        };
        self.algorithm
            .run(&mut steps, &call)
            .map_err(|_| steps.layer.code)
    }
}
