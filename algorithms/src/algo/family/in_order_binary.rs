//! A binary search tree over the ranks, with the call's root on top: each rank combines the
//! ranks below it, itself, and the ranks above it. With 7 ranks and root 2: 2←1←0 and 2←5←4,6
//! with 4←3.
//!
//! Cost: 2(k + ⌈log₂ p⌉ − 1)(α + n(β + γ)/k).
//! Restrictions: none. It keeps rank order, without an extra message to the root.

use core::ops::Range;

use crate::algo::catalogue::{Entry, Kind, Param, ParamValues};
use crate::algo::parts::tree;
use crate::steps::{Call, Order, Rank, StepError, Steps};

pub static REDUCE: Entry = Entry {
    params: &[Param::WHOLE_OR_SEGMENTS],
    keeps_order: true,
    ..Entry::new(Kind::Reduce, "in_order_binary", reduce)
};

fn reduce(steps: &mut dyn Steps, call: &Call, settings: ParamValues) -> Result<(), StepError> {
    let me = call.rank.0;
    let (mut subtree, mut top, mut parent) = (0..call.placement.procs(), call.root.0, None);
    while top != me {
        parent = Some(Rank(top));
        if me < top {
            subtree.end = top;
        } else {
            subtree.start = top + 1;
        }
        top = subtree.start.midpoint(subtree.end);
    }
    let top_of = |ranks: Range<u32>| (!ranks.is_empty()).then(|| ranks.start.midpoint(ranks.end));
    let above = top_of(me + 1..subtree.end).map(|rank| (Rank(rank), Order::OwnFirst));
    let below = top_of(subtree.start..me).map(|rank| (Rank(rank), Order::MessageFirst));
    let operands = above.into_iter().chain(below);
    tree::reduce(steps, call, parent, operands, settings.segment_len(call))
}
