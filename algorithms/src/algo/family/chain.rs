//! The root feeds `fanout` chains of neighbouring ranks. With 8 ranks and 2 chains:
//! 0→1→2→3→4 and 0→5→6→7.
//!
//! Cost: (kf + ⌈(p − 1)/f⌉ − 1)(α + nβ/k) for f chains. A reduction adds γ to β.
//! Restrictions: the reduction needs a commutative operation.

use crate::algo::catalogue::{Entry, Kind, Param};
use crate::algo::parts::group::Group;
use crate::algo::parts::tree::{Children, Links};

const PARAMS: &[Param] = &[Param::Fanout(&[4]), Param::WHOLE_OR_SEGMENTS];

pub static BCAST: Entry = Entry {
    params: PARAMS,
    ..Entry::new(Kind::Bcast, "chain", |steps, call, settings| {
        links(Group::everyone(call), settings.fanout as usize).bcast(
            steps,
            call.output(),
            settings.segment_len(call),
        )
    })
};

pub static REDUCE: Entry = Entry {
    params: PARAMS,
    ..Entry::new(Kind::Reduce, "chain", |steps, call, settings| {
        links(Group::everyone(call), settings.fanout as usize).reduce(
            steps,
            call,
            settings.segment_len(call),
        )
    })
};

pub fn links(group: Group, fanout: usize) -> Links<impl Children> {
    // The first `longer` chains have one rank more than the others.
    let (len, longer) = ((group.size - 1) / fanout, (group.size - 1) % fanout);
    let head = move |chain: usize| 1 + chain * len + chain.min(longer);
    let is_head = |place| (0..fanout).any(|chain| head(chain) == place);

    let me = group.me;
    let parent = (me > 0).then(|| if is_head(me) { 0 } else { me - 1 });
    let heads = (0..if me == 0 { fanout } else { 0 }).map(head);
    let next = (me > 0 && !is_head(me + 1)).then_some(me + 1);
    group.links(parent, heads.chain(next))
}
