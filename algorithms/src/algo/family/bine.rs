//! The Bine (binomial negabinary) tree of De Sensi and others, in its distance-halving form.
//!
//! Write each virtual rank in base −2, modulo their number. In each round, every
//! one that holds the data flips its lowest digits to find a child: all of them at first, then
//! one fewer each time. With 8 ranks: 0→3; 0→7, 3→4; 0→1, 3→2, 4→5, 7→6. Partners are about a
//! third closer around the ring of ranks than in a binomial tree, so fewer messages leave a
//! switch or a group of switches.
//!
//! Cost: ⌈log₂ p⌉(kα + nβ). A reduction adds γ to β. Ranks beyond a power of two are leaves
//! under their neighbours.
//! Restrictions: the reduction needs a commutative operation.

use crate::algo::catalogue::{Entry, Kind, Param};
use crate::algo::parts::group::{Group, VirtualRanks};
use crate::algo::parts::tree::{Children, Links};

pub static BCAST: Entry = Entry {
    params: &[Param::WHOLE],
    ..Entry::new(Kind::Bcast, "bine", |steps, call, settings| {
        links(Group::everyone(call)).bcast(steps, call.output(), settings.segment_len(call))
    })
};

pub static REDUCE: Entry = Entry {
    params: &[Param::WHOLE],
    ..Entry::new(Kind::Reduce, "bine", |steps, call, settings| {
        links(Group::everyone(call)).reduce(steps, call, settings.segment_len(call))
    })
};

/// The digits that weigh −2, −8, −32 and so on.
const NEGATIVE: usize = usize::MAX / 3 * 2;

/// The digits of `number` in base −2. The lowest k depend only on `number` modulo 2^k.
pub fn to_negabinary(number: usize) -> usize {
    number.wrapping_add(NEGATIVE) ^ NEGATIVE
}

/// The number with these digits in base −2, in two's complement.
pub fn from_negabinary(digits: usize) -> usize {
    (digits ^ NEGATIVE).wrapping_sub(NEGATIVE)
}

fn links(group: Group) -> Links<impl Children> {
    let vranks = VirtualRanks::new(group);
    let lowest = |count: u32| (1 << count) - 1;
    let digits = to_negabinary(vranks.vrank);
    let flipping =
        move |count| vranks.rank(from_negabinary(digits ^ lowest(count)) & lowest(vranks.levels));
    // A virtual rank is reached by the flip of its whole run of equal lowest digits.
    let run = digits.trailing_zeros().max(digits.trailing_ones());
    let run = run.min(vranks.levels);
    let (parent, flips) = match vranks.proxy() {
        Some(proxy) => (Some(proxy), 0..0),
        None if vranks.vrank == 0 => (None, 1..run + 1),
        None => (Some(flipping(run)), 1..run),
    };
    let children = flips.rev().map(flipping).chain(vranks.extra());
    Links { parent, children }
}
