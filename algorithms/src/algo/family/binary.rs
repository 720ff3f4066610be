//! A complete binary tree, numbered like a heap: 0→1,2; 1→3,4; 2→5,6.
//!
//! Cost: 2(k + ⌊log₂ p⌋ − 1)(α + nβ/k). A reduction adds γ to β.
//! Restrictions: the reduction needs a commutative operation.

use crate::algo::catalogue::{Entry, Kind, Param};
use crate::algo::parts::group::Group;
use crate::algo::parts::tree::{Children, Links};

pub static BCAST: Entry = Entry {
    params: &[Param::WHOLE_OR_SEGMENTS],
    ..Entry::new(Kind::Bcast, "binary", |steps, call, settings| {
        links(Group::everyone(call)).bcast(steps, call.output(), settings.segment_len(call))
    })
};

pub static REDUCE: Entry = Entry {
    params: &[Param::WHOLE_OR_SEGMENTS],
    ..Entry::new(Kind::Reduce, "binary", |steps, call, settings| {
        links(Group::everyone(call)).reduce(steps, call, settings.segment_len(call))
    })
};

fn links(group: Group) -> Links<impl Children> {
    let parent = group.me.checked_sub(1).map(|place| place / 2);
    group.links(parent, 2 * group.me + 1..2 * group.me + 3)
}
