//! Joins the differences of neighbouring communicators, so that each is listed once.

use std::collections::HashMap;

use colltune_decision_tables::table::Region;
use colltune_decision_tables::{Collective, Nodes, Procs};

use crate::formats::counts::EXACT;
use crate::formats::{SizeThreshold, SizeUnit};

/// A range of sizes in which two choices differ. Conditions and choices go by number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RangeDifference {
    pub conditions: usize,
    pub from: SizeThreshold,
    pub below: Option<SizeThreshold>,
    pub choices: [usize; 2],
}

/// The first and last count of processes, of nodes and of ranks per node.
type CountRanges = [[u32; 2]; 3];

#[derive(Clone, Copy)]
struct PlacedDifference {
    range: RangeDifference,
    counts: CountRanges,
    power_of_two: Option<bool>,
}

pub struct DifferenceSet {
    /// Whether every size is a multiple of the process count.
    in_blocks: bool,
    placed: Vec<PlacedDifference>,
    /// Where each range was last seen.
    latest: HashMap<RangeDifference, usize>,
}

impl DifferenceSet {
    pub fn new(collective: &Collective) -> Self {
        Self {
            in_blocks: *collective == Collective::ReduceScatterBlock,
            placed: Vec::new(),
            latest: HashMap::new(),
        }
    }

    /// Process counts must come in rising order.
    pub fn add(&mut self, range: RangeDifference, counts: CountRanges) {
        let [first, last] = counts[0];
        let two_units = range.from.1 > 0 && range.below.is_some_and(|it| it.0 != range.from.0);
        if two_units && !self.holds_a_size(range, first) {
            return;
        }
        match self
            .latest
            .get(&range)
            .map(|&at| &mut self.placed[at].counts)
        {
            Some(known) if known[1..] == counts[1..] && known[0][1] == first - 1 => {
                known[0][1] = last
            }
            _ => {
                self.latest.insert(range, self.placed.len());
                self.placed.push(PlacedDifference {
                    range,
                    counts,
                    power_of_two: None,
                });
            }
        }
    }

    fn holds_a_size(&self, range: RangeDifference, procs: u32) -> bool {
        let step = if self.in_blocks { procs.into() } else { 1 };
        let steps = |threshold: SizeThreshold| threshold.message(Procs(procs)).div_ceil(step);
        range
            .below
            .is_none_or(|below| steps(range.from) < steps(below))
    }

    /// The differences that some call meets, by process count and size.
    pub fn merged(mut self) -> Vec<(RangeDifference, Region)> {
        let mut placed = std::mem::take(&mut self.placed);
        placed.retain(|it| {
            let [first, last] = it.counts[0];
            (first..=last)
                .take(EXACT as usize)
                .any(|procs| self.holds_a_size(it.range, procs))
        });
        placed.iter_mut().for_each(count_message_sizes);
        join(&mut placed, 0, |earlier, later| {
            neighbours(0, earlier, later)
        });
        join(&mut placed, 0, across_powers_of_two);
        for axis in [1, 2] {
            join(&mut placed, axis, |earlier, later| {
                neighbours(axis, earlier, later)
            });
        }
        let mut found =
            Vec::from_iter(placed.iter().filter_map(|it| Some((it.range, region(it)?))));
        found.sort_by_key(|(range, region)| {
            let (procs, layout) = (
                *region.procs.start(),
                (*region.nodes.start(), *region.ranks_per_node.start()),
            );
            (range.conditions, procs, layout, range.from.total(procs))
        });
        found
    }
}

/// A block that serves one count, or the 2% of them that export writes as one, reads best in
/// message sizes. In them it also equals its neighbours.
fn count_message_sizes(placed: &mut PlacedDifference) {
    let [first, last] = placed.counts[0];
    if first == last || first >= EXACT && last - first <= first / 50 {
        let plain = |it: SizeThreshold| SizeThreshold(SizeUnit::Message, it.message(Procs(first)));
        let range = &mut placed.range;
        (range.from, range.below) = (plain(range.from), range.below.map(plain));
    }
}

/// Lets each difference `extend` over the next one that is the same on all but one axis.
fn join(
    placed: &mut Vec<PlacedDifference>,
    axis: usize,
    extend: impl Fn(&mut PlacedDifference, &PlacedDifference) -> bool,
) {
    let others = |it: &PlacedDifference| {
        let mut counts = it.counts;
        counts[axis] = [0; 2];
        (it.range, counts, it.power_of_two.filter(|_| axis > 0))
    };
    placed.sort_by_key(|it| (others(it), it.counts[axis]));
    placed.dedup_by(|later, earlier| others(earlier) == others(later) && extend(earlier, later));
}

fn neighbours(axis: usize, earlier: &mut PlacedDifference, later: &PlacedDifference) -> bool {
    let touch = earlier.counts[axis][1] == later.counts[axis][0] - 1;
    if touch {
        earlier.counts[axis][1] = later.counts[axis][1];
    }
    touch
}

/// Joins one power of two to the next, or the counts on both sides of one.
fn across_powers_of_two(earlier: &mut PlacedDifference, later: &PlacedDifference) -> bool {
    const LAST_POWER: u32 = 1 << 30;
    let kind = |it: &PlacedDifference| {
        let [first, last] = it.counts[0];
        let all_powers = last <= 2 || first == last && first.is_power_of_two();
        let no_power = first > LAST_POWER || first.next_power_of_two() > last;
        it.power_of_two
            .or((all_powers || no_power).then_some(all_powers))
    };
    let (end, [first, last]) = (u64::from(earlier.counts[0][1]), later.counts[0]);
    let follows = match kind(earlier) {
        Some(true) => u64::from(first) == 2 * end,
        Some(false) => u64::from(first) == end + 2 && (end + 1).is_power_of_two(),
        None => false,
    };
    let joins = follows && kind(earlier) == kind(later);
    if joins {
        earlier.power_of_two = kind(later);
        earlier.counts[0][1] = if last == LAST_POWER { u32::MAX } else { last };
    }
    joins
}

/// `None` if no communicator has such counts.
fn region(placed: &PlacedDifference) -> Option<Region> {
    let [procs, nodes, ranks] = placed.counts;
    let fewest = (ranks[0] - 1)
        .saturating_mul(nodes[0])
        .saturating_add(1)
        .max(nodes[0]);
    let most = nodes[1].saturating_mul(ranks[1]);
    let region = Region {
        procs: Procs(procs[0].max(fewest))..=Procs(procs[1].min(most)),
        nodes: Nodes(nodes[0])..=Nodes(nodes[1]),
        ranks_per_node: ranks[0]..=ranks[1],
        power_of_two: placed.power_of_two,
        ..Region::ALL
    };
    (!region.is_empty()).then_some(region)
}
