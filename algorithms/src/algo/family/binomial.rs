//! The ranks that hold the data double in each round. With 6 ranks: 0→4, 0→2, 0→1, 4→5, 2→3.
//!
//! Cost: ⌈log₂ p⌉(kα + nβ). A reduction adds γ to β.
//! Restrictions: the reduction needs a commutative operation, since places count from the root.

use crate::algo::catalogue::{Entry, Kind, Param};
use crate::algo::parts::group::Group;
use crate::algo::parts::tree::{Children, Links};

pub static BCAST: Entry = Entry {
    params: &[Param::WHOLE],
    ..Entry::new(Kind::Bcast, "binomial", |steps, call, settings| {
        links(Group::everyone(call)).bcast(steps, call.output(), settings.segment_len(call))
    })
};

pub static REDUCE: Entry = Entry {
    params: &[Param::WHOLE],
    ..Entry::new(Kind::Reduce, "binomial", |steps, call, settings| {
        links(Group::everyone(call)).reduce(steps, call, settings.segment_len(call))
    })
};

pub fn links(group: Group) -> Links<impl Children> {
    let me = group.me;
    let parent = (me > 0).then(|| me & (me - 1));
    let levels = 0..levels(me, group.size);
    group.links(parent, levels.rev().map(move |level| me + (1 << level)))
}

/// The subtree of `place` is the places `place..place + 2^levels` that exist.
pub fn levels(place: usize, size: usize) -> u32 {
    (place | size.next_power_of_two()).trailing_zeros()
}
