//! Each node reduces to its leader, the leaders run recursive doubling, and each leader
//! broadcasts to its node. Only leaders use the network.
//!
//! Cost: recursive doubling over N nodes, and ⌈log₂ m⌉(2α′ + 2nβ′ + nγ) among a node's m ranks.
//! Restrictions: a commutative operation, since a node's ranks need not be neighbours. Without
//! a hierarchy it is one of its parts.

use super::{binomial, recursive_doubling};
use crate::algo::catalogue::{Entry, Kind, Need};
use crate::algo::parts::group::Group;
use crate::steps::{Call, Span, StepError, Steps};

pub static ALLREDUCE: Entry = Entry {
    needs: &[Need::Hierarchy],
    scratch: recursive_doubling::scratch,
    ..Entry::new(Kind::Allreduce, "hierarchical", |steps, call, _| {
        allreduce(steps, call, recursive_doubling::allreduce)
    })
};

/// `between_nodes` reduces the leaders' spans into their outputs.
pub fn allreduce(
    steps: &mut dyn Steps,
    call: &Call,
    between_nodes: impl FnOnce(&mut dyn Steps, Group, Span) -> Result<(), StepError>,
) -> Result<(), StepError> {
    let (node, leaders) = (Group::node(call), Group::leaders(call));
    if node.size == 1 {
        return between_nodes(steps, leaders, call.input());
    }
    let within = binomial::links(node);
    within.reduce(steps, call, call.count)?;
    if within.parent.is_none() {
        between_nodes(steps, leaders, call.output())?;
    }
    within.bcast(steps, call.output(), call.count)
}
