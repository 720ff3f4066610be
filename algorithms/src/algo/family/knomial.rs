//! A binomial tree in any base. With 9 ranks and radix 3: 0→3,6,1,2; 3→4,5; 6→7,8.
//!
//! Cost: (r − 1)⌈log_r p⌉(kα + nβ) for radix r, but only ⌈log_r p⌉ latencies lie end to end.
//! A reduction adds γ to β.
//! Restrictions: the reduction needs a commutative operation.

use crate::algo::catalogue::{Entry, Kind, Param};
use crate::algo::parts::group::Group;
use crate::algo::parts::tree::{Children, Links};

const PARAMS: &[Param] = &[Param::Radix(&[4, 8]), Param::WHOLE];

pub static BCAST: Entry = Entry {
    params: PARAMS,
    ..Entry::new(Kind::Bcast, "knomial", |steps, call, settings| {
        links(Group::everyone(call), settings.radix as usize).bcast(
            steps,
            call.output(),
            settings.segment_len(call),
        )
    })
};

pub static REDUCE: Entry = Entry {
    params: PARAMS,
    ..Entry::new(Kind::Reduce, "knomial", |steps, call, settings| {
        links(Group::everyone(call), settings.radix as usize).reduce(
            steps,
            call,
            settings.segment_len(call),
        )
    })
};

/// A child's place is its parent's with one more digit set, below the lowest that was set.
fn links(group: Group, radix: usize) -> Links<impl Children> {
    let me = group.me;
    let (mut levels, mut subtree) = (0, 1);
    while subtree < group.size && me.is_multiple_of(subtree * radix) {
        (levels, subtree) = (levels + 1, subtree * radix);
    }
    let parent = (me > 0).then(|| me - me % (subtree * radix));
    let at_level = move |level| (1..radix).map(move |digit| me + digit * radix.pow(level));
    group.links(parent, (0..levels).rev().flat_map(at_level))
}
