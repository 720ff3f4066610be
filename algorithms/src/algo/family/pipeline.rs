//! Segments stream along one line through all ranks: 0→1→2→3.
//!
//! Cost: (k + p − 2)(α + nβ/k). A reduction adds γ to β.
//! Restrictions: the reduction needs a commutative operation.

use crate::algo::catalogue::{Entry, Kind, Param};
use crate::algo::parts::group::Group;
use crate::algo::parts::tree::{Children, Links};

pub static BCAST: Entry = Entry {
    params: &[Param::SEGMENTS],
    ..Entry::new(Kind::Bcast, "pipeline", |steps, call, settings| {
        links(Group::everyone(call)).bcast(steps, call.output(), settings.segment_len(call))
    })
};

pub static REDUCE: Entry = Entry {
    params: &[Param::SEGMENTS],
    ..Entry::new(Kind::Reduce, "pipeline", |steps, call, settings| {
        links(Group::everyone(call)).reduce(steps, call, settings.segment_len(call))
    })
};

fn links(group: Group) -> Links<impl Children> {
    group.links(group.me.checked_sub(1), core::iter::once(group.me + 1))
}
