//! The direct algorithms among one leader for each node, with a binomial tree below each leader.
//!
//! Cost: the direct algorithm's over N nodes, and ⌈log₂ m⌉(α′ + nβ′) for each pass through a node's m ranks.
//! Restrictions: a commutative operation. Without a hierarchy each is one of its parts.

use super::direct_scatter::{self, MOST_PEERS};
use super::{binomial, direct, hierarchical};
use crate::algo::catalogue::{Entry, Kind, Need, Param, ParamValues};
use crate::algo::parts::group::Group;
use crate::steps::{Call, StepError, Steps};

pub static ALLREDUCE: Entry = Entry {
    params: direct::PARAMS,
    needs: &[Need::Hierarchy],
    scratch: direct::scratch,
    ..Entry::new(
        Kind::Allreduce,
        "hierarchical_direct",
        |steps, call, settings| {
            hierarchical::allreduce(steps, call, |steps, leaders, own| {
                direct::allreduce(steps, leaders, own, call, settings)
            })
        },
    )
};

const fn scattering(plain: Entry) -> Entry {
    Entry {
        params: &[Param::EAGER_SEGMENTS],
        needs: &[
            Need::Hierarchy,
            Need::ElementPerRank,
            Need::AtMostNodes(MOST_PEERS),
        ],
        ..plain
    }
}

const SCATTER: &str = "hierarchical_direct_scatter";

pub static SCATTER_BCAST: Entry = scattering(Entry::new(Kind::Bcast, SCATTER, bcast));

pub static SCATTER_REDUCE: Entry = Entry {
    scratch: |call, settings| {
        direct_scatter::scratch(call, settings, call.placement.nodes().len() - 1)
    },
    ..scattering(Entry::new(Kind::Reduce, SCATTER, reduce))
};

pub static SCATTER_ALLREDUCE: Entry = Entry {
    scratch: |call, settings| direct_scatter::scratch(call, settings, call.placement.nodes().len()),
    ..scattering(Entry::new(
        Kind::Allreduce,
        SCATTER,
        |steps, call, settings| {
            hierarchical::allreduce(steps, call, |steps, leaders, own| {
                direct_scatter::allreduce(steps, leaders, own, settings.segment_len(call))
            })
        },
    ))
};

fn bcast(steps: &mut dyn Steps, call: &Call, settings: ParamValues) -> Result<(), StepError> {
    let within = binomial::links(Group::node(call));
    if within.parent.is_none() {
        direct_scatter::bcast(
            steps,
            Group::leaders(call),
            call.output(),
            settings.segment_len(call),
        )?;
    }
    within.bcast(steps, call.output(), call.count)
}

fn reduce(steps: &mut dyn Steps, call: &Call, settings: ParamValues) -> Result<(), StepError> {
    let (node, mut own) = (Group::node(call), call.input());
    if node.size > 1 {
        binomial::links(node).reduce(steps, call, call.count)?;
        own = call.output();
    }
    match node.me {
        0 => direct_scatter::reduce(steps, Group::leaders(call), own, settings.segment_len(call)),
        _ => Ok(()),
    }
}
