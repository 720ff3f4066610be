//! A call's size as tables count it, from the arguments that MPI reads on this rank.

use core::ffi::c_int;

use colltune_algorithms::algo::Kind;
use colltune_mpi::abi::Handle;

use super::GroupId;
use super::report::{DERIVED, NONCOMMUTATIVE, NOT_TUNED};
use crate::calls::process::Process;
use crate::calls::{Function, Shape};
use crate::library::Library;
use crate::plan::digest;

pub struct Described {
    pub bytes: u64,
    pub notes: u64,
}

impl GroupId {
    #[cold]
    pub(super) fn of(library: &Library, comm: Handle) -> Option<Self> {
        let key = |remote| {
            let bytes = library
                .world_ranks(comm, remote)?
                .into_iter()
                .flat_map(c_int::to_le_bytes);
            Some(digest(&alloc::vec::Vec::from_iter(bytes)))
        };
        let ((rank, size), remote) = (library.rank_and_size(comm)?, library.remote_size(comm));
        Some(Self {
            key: key(false)?.wrapping_add(remote.map_or(Some(0), |_| key(true))?),
            procs: (size + remote.unwrap_or(0)) as u32,
            rank: remote.is_none().then_some(rank),
        })
    }
}

/// # Safety
/// The call must have succeeded with these arguments.
#[inline(always)]
pub unsafe fn call(
    process: &Process,
    function: &Function,
    arguments: &[usize],
    group: GroupId,
) -> Described {
    let unsized_call = |notes| Described { bytes: 0, notes };
    let Some(rank) = group.rank else {
        return unsized_call(NOT_TUNED);
    };
    let count = |index: usize| function.count(arguments[index]) as u64;
    let is_root = || arguments[6] as c_int == rank;
    let (count, datatype, op) = match function.shape {
        Shape::Vector | Shape::Nonblocking => return unsized_call(NOT_TUNED),
        Shape::Barrier => return unsized_call(0),
        Shape::Own(Kind::Bcast) => (count(1), 2, None),
        Shape::Own(Kind::Reduce | Kind::Allreduce) | Shape::Scan => (count(2), 3, Some(4)),
        Shape::ReduceScatterBlock => (count(2) * u64::from(group.procs), 3, Some(4)),
        Shape::ReduceScatter => {
            // SAFETY: the list has a count for each rank.
            let share = |index| unsafe {
                match function.is_wide {
                    true => (arguments[2] as *const u64).add(index).read(),
                    false => (arguments[2] as *const u32).add(index).read().into(),
                }
            };
            ((0..group.procs as usize).map(share).sum(), 3, Some(4))
        }
        Shape::Gather if !is_root() => (count(1), 2, None),
        Shape::Scatter if is_root() => (count(1), 2, None),
        Shape::Blocks | Shape::Gather | Shape::Scatter => (count(4), 5, None),
    };
    let handle = |index: usize| {
        process
            .library
            .abi
            .returned(Handle(arguments[index] as isize))
    };
    let mut notes = if function.shape == Shape::Scan {
        NOT_TUNED
    } else {
        0
    };
    // With no elements, some libraries take any handle.
    if count == 0 {
        return unsized_call(notes);
    }
    let size = process
        .predefined(handle(datatype))
        .map(|(size, _)| size as u64)
        .or_else(|| {
            notes |= DERIVED;
            process.size_of(handle(datatype))
        });
    if op
        .map(handle)
        .is_some_and(|op| process.op_group(op).is_none() && process.commutes(op) == Some(false))
    {
        notes |= NONCOMMUTATIVE;
    }
    Described {
        bytes: count.saturating_mul(size.unwrap_or(0)),
        notes,
    }
}
