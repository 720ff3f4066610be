//! Each of p blocks goes around the ring twice: once to collect every operand, and once to
//! hand out the result.
//!
//! Cost: 2(p − 1)α + (2β + γ)n(p − 1)/p.
//! Restrictions: a commutative operation. With fewer elements than ranks, some ranks have no
//! block.

use crate::algo::catalogue::{Entry, Kind, Need};
use crate::algo::parts::group::Group;
use crate::steps::{Buffer, Order, Span, StepError, Steps};

pub static ALLREDUCE: Entry = Entry {
    needs: &[Need::ElementPerRank],
    ..Entry::new(Kind::Allreduce, "ring", |steps, call, _| {
        allreduce(steps, Group::everyone(call), call.input())
    })
};

/// Reduces one stretch of the input into the same stretch of the output.
pub fn allreduce(steps: &mut dyn Steps, group: Group, input: Span) -> Result<(), StepError> {
    let (size, output) = (group.size, input.at(Buffer::Output));
    if size == 1 {
        return steps.copy(input, output);
    }
    let (next, previous) = (group.rank(group.ahead(1)), group.rank(group.behind(1)));
    // Each round passes on the block that the round before brought.
    let mut latest = input.block(group.me, size);
    for round in 1..size {
        steps.send(next, latest)?;
        latest = output.block(group.behind(round), size);
        steps.recv_reduce(
            previous,
            latest.at(Buffer::Input),
            latest,
            Order::MessageFirst,
        )?;
        steps.wait()?;
    }
    for round in 0..size - 1 {
        steps.send(next, latest)?;
        latest = output.block(group.behind(round), size);
        steps.recv(previous, latest)?;
        steps.wait()?;
    }
    Ok(())
}
