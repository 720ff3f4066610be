//! A binomial tree over one leader for each node, and another below each leader. The data
//! crosses the network once for each node, however ranks are placed.
//!
//! Cost: ⌈log₂ N⌉(kα + nβ) between N nodes, and ⌈log₂ m⌉(kα′ + nβ′) among a node's m ranks.
//! A reduction adds γ to β and β′.
//! Restrictions: without a hierarchy it is a binomial tree. The reduction needs a commutative
//! operation.

use super::binomial;
use crate::algo::catalogue::{Entry, Kind, Need, Param};
use crate::algo::parts::group::Group;
use crate::algo::parts::tree::{Children, Links};
use crate::steps::Call;

pub static BCAST: Entry = Entry {
    params: &[Param::WHOLE_OR_SEGMENTS],
    needs: &[Need::Hierarchy],
    ..Entry::new(Kind::Bcast, "node_leader", |steps, call, settings| {
        links(call).bcast(steps, call.output(), settings.segment_len(call))
    })
};

pub static REDUCE: Entry = Entry {
    params: &[Param::WHOLE_OR_SEGMENTS],
    needs: &[Need::Hierarchy],
    ..Entry::new(Kind::Reduce, "node_leader", |steps, call, settings| {
        links(call).reduce(steps, call, settings.segment_len(call))
    })
};

fn links(call: &Call) -> Links<impl Children> {
    let within = binomial::links(Group::node(call));
    let between = binomial::links(Group::leaders(call));
    let leads = within.parent.is_none();
    let other_nodes = between.children.filter(move |_| leads);
    Links {
        parent: within.parent.or(between.parent),
        children: other_nodes.chain(within.children),
    }
}
