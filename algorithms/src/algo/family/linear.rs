//! The root deals with every other rank itself.
//!
//! Cost: (p − 1)(α + nβ), and (p − 1)nγ more to reduce.
//! Restrictions: none. The reduction keeps rank order.

use crate::algo::catalogue::{Entry, Kind, ParamValues};
use crate::algo::parts::group::Group;
use crate::algo::parts::tree;
use crate::steps::{Call, Order, Rank, StepError, Steps};

pub static BCAST: Entry = Entry::new(Kind::Bcast, "linear", bcast);

pub static REDUCE: Entry = Entry {
    keeps_order: true,
    ..Entry::new(Kind::Reduce, "linear", reduce)
};

fn bcast(steps: &mut dyn Steps, call: &Call, _: ParamValues) -> Result<(), StepError> {
    if call.rank == call.root {
        let group = Group::everyone(call);
        for place in 1..group.size {
            steps.send(group.rank(place), call.output())?;
        }
    } else {
        steps.recv(call.root, call.output())?;
    }
    steps.wait()
}

/// The root's result grows outwards from its own operand: down to rank 0, then up.
fn reduce(steps: &mut dyn Steps, call: &Call, settings: ParamValues) -> Result<(), StepError> {
    if call.rank != call.root {
        steps.send(call.root, call.input())?;
        return steps.wait();
    }
    let (below, above) = (0..call.root.0, call.root.0 + 1..call.placement.procs());
    let below = below.rev().map(|rank| (Rank(rank), Order::MessageFirst));
    let above = above.map(|rank| (Rank(rank), Order::OwnFirst));
    let whole = settings.segment_len(call);
    tree::reduce(steps, call, None, below.chain(above), whole)
}
