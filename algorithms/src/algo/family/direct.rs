//! The ranks split into r runs of neighbours, and each run reduces by the same method. Every rank
//! then gets the other runs' results at once, and combines them from left to right. With r ≥ p it
//! is one exchange among all, and with r = 2 it is like recursive doubling.
//!
//! Cost: ⌈log_r p⌉(α + (r − 1)(nβ + nγ)) for radix r.
//! Restrictions: none. It keeps rank order.

use crate::algo::catalogue::{Entry, Kind, Need, Param, ParamValues};
use crate::algo::parts::group::Group;
use crate::steps::{Buffer, Call, Order, Span, StepError, Steps};

/// A longer vector goes in pieces, whose operands fit this many bytes.
const MOST_SCRATCH: usize = 1 << 20;

pub const PARAMS: &[Param] = &[Param::Radix(&[8, 3])];

pub static ALLREDUCE: Entry = Entry {
    params: PARAMS,
    needs: &[Need::Procs(3)],
    keeps_order: true,
    scratch,
    ..Entry::new(Kind::Allreduce, "direct", |steps, call, settings| {
        allreduce(steps, Group::everyone(call), call.input(), call, settings)
    })
};

/// The radix, and the elements in a piece.
fn shape(call: &Call, settings: ParamValues) -> (usize, usize) {
    let radix = settings.radix.min(call.placement.procs()) as usize;
    (
        radix,
        (MOST_SCRATCH / radix / call.element.max(1))
            .min(call.count)
            .max(1),
    )
}

pub(super) fn scratch(call: &Call, settings: ParamValues) -> usize {
    let (radix, piece) = shape(call, settings);
    radix * piece
}

/// Reduces each member's `own` into its output.
pub(super) fn allreduce(
    steps: &mut dyn Steps,
    group: Group,
    own: Span,
    call: &Call,
    settings: ParamValues,
) -> Result<(), StepError> {
    let (radix, len) = shape(call, settings);
    let places = Span::whole(Buffer::Input, group.size);
    own.segments(len).try_for_each(|piece| {
        let result = among(steps, group, places, radix, piece)?;
        steps.copy(result, piece.at(Buffer::Output))
    })
}

/// Reduces over `places`, which hold the caller's, and returns where the result is.
fn among(
    steps: &mut dyn Steps,
    group: Group,
    places: Span,
    radix: usize,
    own: Span,
) -> Result<Span, StepError> {
    let runs = radix.min(places.len);
    let run = |index| places.block(index, runs);
    let Some(mine) = (0..runs)
        .rfind(|&index| run(index).start <= group.me)
        .filter(|_| runs > 1)
    else {
        return Ok(own);
    };
    let mut partial = among(steps, group, run(mine), radix, own)?;
    let (offset, output) = (group.me - run(mine).start, own.at(Buffer::Output));
    let slot = |index| Span::scratch(index * own.len, own.len);
    for other in (mine + 1..runs).chain(0..mine) {
        let theirs = run(other);
        steps.recv(group.rank(theirs.start + offset % theirs.len), slot(other))?;
        // A run may be longer by one, so a rank may serve two of it, or none.
        for served in (offset..theirs.len).step_by(run(mine).len) {
            steps.send(group.rank(theirs.start + served), partial)?;
        }
    }
    steps.wait()?;
    if partial == output && mine > 0 {
        steps.copy(partial, slot(mine))?;
        partial = slot(mine);
    }
    let operand = |index| if index == mine { partial } else { slot(index) };
    steps.copy(operand(0), output)?;
    (1..runs).try_for_each(|index| steps.reduce(operand(index), output, Order::OwnFirst))?;
    Ok(output)
}
