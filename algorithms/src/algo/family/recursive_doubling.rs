//! Ranks swap whole vectors at the distances 1, 2, 4 and so on. Partners combine the same
//! operands in the same order, so all ranks get the same bits.
//!
//! Cost: (α + nβ + nγ) log₂ p, and 2α + 2nβ + nγ more unless p is a power of two.
//! Restrictions: none. It keeps rank order.

use crate::algo::catalogue::{Entry, Kind, ParamValues};
use crate::algo::parts::butterfly;
use crate::algo::parts::group::{Group, VirtualRanks};
use crate::steps::{Buffer, Call, Order, Span, StepError, Steps};

pub static ALLREDUCE: Entry = Entry {
    keeps_order: true,
    scratch,
    ..Entry::new(Kind::Allreduce, "recursive_doubling", |steps, call, _| {
        allreduce(steps, Group::everyone(call), call.input())
    })
};

pub(super) fn scratch(call: &Call, _: ParamValues) -> usize {
    if call.placement.procs() > 2 {
        call.count
    } else {
        0
    }
}

/// Reduces each member's `own` into its output.
pub fn allreduce(steps: &mut dyn Steps, group: Group, own: Span) -> Result<(), StepError> {
    let (vranks, output) = (VirtualRanks::new(group), own.at(Buffer::Output));
    if let Some(proxy) = vranks.proxy() {
        return butterfly::through_proxy(steps, proxy, own);
    }
    // A vector that is being sent cannot take the next result, so results alternate between
    // two buffers, in the phase that puts the last one in the output.
    let buffers = [output, own.at(Buffer::Scratch)];
    let mut turn = vranks.levels as usize % 2;
    let mut partial = vranks.fold_in(steps, own, buffers[turn])?;
    if partial == buffers[1 - turn] {
        turn = 1 - turn;
    }
    for level in 0..vranks.levels {
        let partner = vranks.rank(vranks.vrank ^ (1 << level));
        let order = [Order::OwnFirst, Order::MessageFirst][(vranks.vrank >> level) & 1];
        turn = 1 - turn;
        steps.send(partner, partial)?;
        steps.recv_reduce(partner, partial, buffers[turn], order)?;
        steps.wait()?;
        partial = buffers[turn];
    }
    steps.copy(partial, output)?;
    vranks.fold_out(steps, output)
}
