//! Träff's round-optimal broadcast on a circulant graph, and its reverse.
//!
//! Halving p again and again, rounding up, gives q = ⌈log₂ p⌉ *skips*: 1, 2, 3, 5 and 9 for 17
//! ranks. In round i every rank sends one segment the (i mod q)th skip ahead and receives one
//! from as far behind. In each *phase* of q rounds the root sends out q new segments. A rank
//! gets one of them, its *base*, in that phase, and the others in the next.
//!
//! Cost: (k − 1 + ⌈log₂ p⌉)(α + nβ/k), the fewest rounds that k segments can take. A reduction
//! adds γ to β. A rank works its schedule out alone, in O(log² p) steps.
//! Restrictions: the reduction needs a commutative operation.

use crate::algo::catalogue::{Entry, Kind, Param, ParamValues};
use crate::algo::parts::group::Group;
use crate::algo::parts::rounds::RoundSchedule;
use crate::steps::{Call, Rank, Span};

pub static BCAST: Entry = Entry {
    params: &[Param::SEGMENTS],
    ..Entry::new(Kind::Bcast, "circulant", |steps, call, settings| {
        Circulant::new(call, settings).bcast(steps)
    })
};

pub static REDUCE: Entry = Entry {
    params: &[Param::SEGMENTS],
    ..Entry::new(Kind::Reduce, "circulant", |steps, call, settings| {
        Circulant::new(call, settings).reduce(steps, call)
    })
};

const MOST_SKIPS: usize = u32::BITS as usize;

/// For each round of a phase, a segment, counted from the first one of the phase before.
type Slots = [u8; MOST_SKIPS];

#[derive(Clone, Copy)]
struct Skips {
    procs: usize,
    count: usize,
}

impl Skips {
    fn new(procs: usize) -> Self {
        let count = procs.next_power_of_two().ilog2() as usize;
        Self { procs, count }
    }

    /// Skip number `count` is the whole circle.
    fn get(self, index: usize) -> usize {
        ((self.procs - 1) >> (self.count - index)) + 1
    }

    /// The last skip on the way from the root to `place`, taking the longest that fits each time.
    fn base(self, mut place: usize) -> usize {
        let last = (0..self.count).rev().find(|&index| {
            place = place.checked_sub(self.get(index)).unwrap_or(place);
            place == 0
        });
        last.unwrap_or(0)
    }

    /// What `place`, which is not the root, receives in each round of a phase.
    fn slots(self, place: usize) -> Slots {
        let base = self.base(place);
        let mut search = Search {
            skips: self,
            target: self.procs + place,
            taken: 1 << base,
            nearest: 2 * self.procs,
            round: 0,
            slots: [0; MOST_SKIPS],
        };
        search.extend(0, self.count);
        let whole_circle = self.count as u8;
        search.slots.map(|slot| match slot == whole_circle {
            true => whole_circle + base as u8,
            false => slot,
        })
    }
}

/// Finds, for round after round, the highest segment not yet taken that is the base of a place
/// between that round's skip and the next one behind the target. Places are sums of falling
/// skips, so a depth-first search meets them from the nearest to the farthest.
struct Search {
    skips: Skips,
    /// One whole circle up, so that no place behind it is negative.
    target: usize,
    taken: u64,
    /// The place that served the round before.
    nearest: usize,
    round: usize,
    slots: Slots,
}

impl Search {
    fn is_behind(&self, place: usize, skip: usize) -> bool {
        skip <= self.skips.count && place + self.skips.get(skip) <= self.target
    }

    /// Tries the places that lie one skip, of number `longest` at most, beyond `from`.
    fn extend(&mut self, from: usize, longest: usize) {
        for skip in (0..=longest).rev() {
            let place = from + self.skips.get(skip);
            let free = self.taken & (1 << skip) == 0;
            if !(free && place < self.nearest && self.is_behind(place, self.round)) {
                continue;
            }
            if self.is_behind(place, self.round + 1) {
                self.extend(place, skip);
            }
            if !self.is_behind(from, self.round + 1) {
                return;
            }
            self.slots[self.round] = skip as u8;
            self.taken |= 1 << skip;
            self.nearest = place;
            self.round += 1;
        }
    }
}

struct Circulant<'a> {
    group: Group<'a>,
    skips: Skips,
    sends: Slots,
    receives: Slots,
    data: Span,
    segment: usize,
    segments: usize,
    /// The first phase leaves out this many rounds, so that the last segment opens a phase.
    head_start: usize,
}

impl<'a> Circulant<'a> {
    fn new(call: &Call<'a>, settings: ParamValues) -> Self {
        let (group, segment) = (Group::everyone(call), settings.segment_len(call));
        let (skips, segments) = (Skips::new(group.size), call.count.div_ceil(segment).max(1));
        let mut sends = [0; MOST_SKIPS];
        for (round, slot) in sends.iter_mut().enumerate().take(skips.count) {
            *slot = skips.slots(group.ahead(skips.get(round)))[round];
        }
        Self {
            group,
            skips,
            sends,
            receives: skips.slots(group.me),
            data: call.output(),
            segment,
            segments,
            head_start: (segments - 1).next_multiple_of(skips.count.max(1)) - (segments - 1),
        }
    }

    /// The skip of `round`, and the segment that `slots` name in it.
    fn look_up(&self, slots: &Slots, round: usize) -> Option<(usize, Span)> {
        if round >= self.rounds() {
            return None;
        }
        let turn = (round + self.head_start) % self.skips.count;
        let index = (round + usize::from(slots[turn])).checked_sub(turn + self.skips.count)?;
        // In the last phase, every rank's base is the last segment.
        let piece = self
            .data
            .segment(index.min(self.segments - 1), self.segment)?;
        Some((self.skips.get(turn), piece))
    }
}

impl RoundSchedule for Circulant<'_> {
    fn rounds(&self) -> usize {
        match self.skips.count {
            0 => 0,
            skips => self.segments - 1 + skips,
        }
    }

    fn lifetime(&self) -> usize {
        2 * self.skips.count
    }

    fn outgoing(&self, round: usize) -> Option<(Rank, Span)> {
        let (skip, piece) = self.look_up(&self.sends, round)?;
        let to = self.group.ahead(skip);
        (to != 0).then(|| (self.group.rank(to), piece))
    }

    fn incoming(&self, round: usize) -> Option<(Rank, Span)> {
        let (skip, piece) = self.look_up(&self.receives, round)?;
        (self.group.me != 0).then(|| (self.group.rank(self.group.behind(skip)), piece))
    }
}
