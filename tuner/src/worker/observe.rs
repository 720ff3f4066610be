//! Calls a collective and watches, on every rank, for a sign of the code that ran.

use std::cell::RefCell;
use std::fs::File;
use std::io::Seek;
use std::os::fd::AsFd;

use anyhow::Result;
use bytemuck::{cast_slice, cast_slice_mut};
use colltune_decision_tables::Procs;
use colltune_libraries::catalogue::key_factor;
use colltune_libraries::proof::Sign;
use colltune_mpi::{MpiError, Operation};
use nix::unistd::dup2_stderr;
use rustix::fs::{MemfdFlags, memfd_create};

use super::mpi::{reduction_of, shares};
use super::{Backend, CollectiveCall, MpiBackend, RankGroup, Serve, Worker};
use crate::protocol::{Observation, ObserveCall, Switch};

/// MPICH's device layer may take over from the fifth call on a communicator.
const CALLS: usize = 8;

thread_local! {
    static OPERANDS: RefCell<Vec<usize>> = const { RefCell::new(Vec::new()) };
}

struct WatchedSum;

impl Operation for WatchedSum {
    const COMMUTATIVE: bool = true;

    fn apply(left: u32, right: u32) -> u32 {
        left.wrapping_add(right)
    }

    fn observe(words: usize) {
        OPERANDS.with_borrow_mut(|operands| operands.push(words));
    }
}

impl Serve for ObserveCall {
    fn run(self, worker: &mut Worker) -> Result<Option<Self::Reply>> {
        let backend = MpiBackend::of(worker)?;
        let switch = match (&self.sign, &self.switch) {
            (Sign::Prints(more), Switch::Variables(forced)) => {
                Switch::Variables([&forced[..], more].concat())
            }
            (Sign::Prints(controls), _) => Switch::Variables(controls.clone()),
            (Sign::Refusal(_) | Sign::Operands | Sign::Names(_), switch) => switch.clone(),
        };
        if !backend.enter(&self.members, &switch, &self.collective)? {
            return Ok(None);
        }
        let blocks = key_factor(&self.collective, Procs(self.members.len() as u32));
        let input = vec![0u32; (self.bytes.0 * blocks).div_ceil(4) as usize];
        let mut output = input.clone();
        let mut marked = true;
        let is_sure_at_once = matches!(self.sign, Sign::Names(_));
        for _ in 0..if is_sure_at_once { 1 } else { CALLS } {
            OPERANDS.take();
            marked &= self.shows_sign(backend, cast_slice(&input), cast_slice_mut(&mut output))?;
        }
        let mut operands = OPERANDS.take();
        operands.sort_unstable();
        let mut group = RankGroup::of(backend, &self.members).expect("this rank entered");
        group.gather(Observation { marked, operands })
    }
}

impl ObserveCall {
    fn shows_sign(
        &self,
        backend: &mut MpiBackend,
        input: &[u8],
        output: &mut [u8],
    ) -> Result<bool> {
        let call = CollectiveCall::new(&self.collective, self.bytes);
        match self.sign {
            Sign::Refusal(wanted) => {
                let error = backend.call(&call, input, output).err();
                let error = error.as_ref().and_then(|error| error.downcast_ref());
                Ok(matches!(error, Some(MpiError::Call { class, .. }) if *class == wanted))
            }
            Sign::Names(ref wanted) => Ok(backend.call(&call, input, output).is_ok()
                && backend.last_choice().as_ref() == Some(wanted)),
            Sign::Prints(_) => prints(|| backend.call(&call, input, output)),
            Sign::Operands => {
                let (comm, count) = (backend.comm(), input.len() / 4);
                let shares = shares(count, comm.size(), false);
                let reduction = reduction_of(&self.collective, count, 0, &shares);
                let op = backend.mpi().user_op::<WatchedSum>()?;
                comm.reduce(reduction, &op, Some(input), output)?;
                Ok(true)
            }
        }
    }
}

/// Whether `action` succeeds and writes to standard error. What it writes is dropped.
fn prints(action: impl FnOnce() -> Result<()>) -> Result<bool> {
    let real = std::io::stderr().as_fd().try_clone_to_owned()?;
    let mut caught = File::from(memfd_create(c"colltune-stderr", MemfdFlags::empty())?);
    dup2_stderr(&caught)?;
    let outcome = action();
    dup2_stderr(real)?;
    Ok(outcome.is_ok() && caught.stream_position()? > 0)
}
