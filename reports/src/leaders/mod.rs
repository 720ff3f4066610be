//! Which algorithm leads where. The strips, the lists, the maps and the readouts all show this.
//!
//! Curves that run together cross at random. So each cell first gets the set of candidates that
//! are within noise of its fastest, and a slice then takes one from each set, with the fewest
//! changes along the way. A decision map's rows are the slices by size.

mod cell;
mod changes;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use colltune_decision_tables::Cell;
use colltune_models::grid::Grid;
use colltune_models::noise::Noise;

pub use self::cell::AppliedRule;
use self::cell::{PREFERENCE, Ranking};
pub use self::changes::{Change, ChangeCause};
use crate::plot::axis::place;
use crate::slice::Slice;

/// What a slice can say about one of its cells. Candidates are indices into the grid's choices.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Winner {
    Is(usize),
    /// One candidate was timed alone.
    NoRival,
    /// This candidate was not timed here, and the cell's fastest is beaten on both sides.
    RivalMissing(usize),
    /// The sweep had the default ahead of all others, but fresh launches upheld a rule.
    Disputed,
}

impl Winner {
    pub fn choice(self) -> Option<usize> {
        match self {
            Self::Is(choice) => Some(choice),
            Self::NoRival | Self::RivalMissing(_) | Self::Disputed => None,
        }
    }
}

pub struct SliceLeaders {
    /// One for each of the slice's cells.
    pub winners: Vec<Winner>,
    pub changes: Vec<Change>,
}

/// The sizes or process counts over which one candidate leads.
pub struct LeadRange {
    pub choice: usize,
    pub counts: RangeInclusive<f64>,
}

impl SliceLeaders {
    pub fn crossovers(&self) -> impl Iterator<Item = &Change> {
        let changes = self.changes.iter();
        changes.filter(|change| change.cause == ChangeCause::Crossover)
    }

    /// The ranges pass over a cell in which one candidate was timed alone, as over a size that
    /// was not timed at all. They leave out any other cell without a leader.
    pub fn ranges(&self, slice: &Slice) -> Vec<LeadRange> {
        let counts = slice.cells.iter().map(|cell| slice.count(cell));
        let contested = counts
            .zip(&self.winners)
            .filter(|(_, w)| **w != Winner::NoRival);
        let contested = Vec::from_iter(contested.map(|(count, w)| (count, w.choice())));
        let mut ranges: Vec<LeadRange> = Vec::new();
        let mut changes = self.changes.iter().map(|change| change.crossing.at);
        let mut groups = contested.chunk_by(|a, b| a.1 == b.1).peekable();
        let mut start = contested.first().map_or(0.0, |&(count, _)| count as f64);
        while let Some(group) = groups.next() {
            let (last, leader) = group[group.len() - 1];
            let next = groups.peek().map(|next| next[0]);
            let before = leader.or(ranges.last().map(|range| range.choice));
            let changed = before
                .zip(next.and_then(|next| next.1))
                .is_some_and(|(a, b)| a != b);
            let change = changed.then(|| changes.next()).flatten();
            let end = match (change.filter(|_| leader.is_some()), next) {
                (Some(at), _) => at,
                (None, Some((next, _))) => halfway(last, next),
                (None, None) => last as f64,
            };
            let counts = start..=end;
            ranges.extend(leader.map(|choice| LeadRange { choice, counts }));
            start = end;
        }
        ranges
    }
}

/// The middle of two counts on a log axis.
fn halfway(low: u64, high: u64) -> f64 {
    place(low as f64).midpoint(place(high as f64)).exp2()
}

pub struct Leaders<'a> {
    grid: &'a Grid,
    rankings: BTreeMap<Cell, Ranking>,
    /// The cells in which fresh launches timed a rule that they upheld.
    verified: Vec<Cell>,
    /// From the slices by size.
    winners: BTreeMap<Cell, Winner>,
}

impl<'a> Leaders<'a> {
    pub fn new(
        grid: &'a Grid,
        by_size: &[Slice],
        rule: impl Fn(Cell) -> Option<AppliedRule>,
        verified: Vec<Cell>,
    ) -> Self {
        let (noise, default) = (Noise::of(grid), grid.default_index());
        let rank = |(cell, timings)| (cell, Ranking::new(timings, noise, default, rule(cell)));
        let mut leaders = Self {
            grid,
            rankings: grid.contested().map(rank).collect(),
            verified,
            winners: BTreeMap::new(),
        };
        let row = |slice: &Slice| slice.cells.clone().into_iter().zip(leaders.choose(slice));
        leaders.winners = by_size.iter().flat_map(row).collect();
        leaders
    }

    /// A cell's winner in its slice by size. `None` if nothing was timed there.
    pub fn winner(&self, cell: Cell) -> Option<Winner> {
        self.winners.get(&cell).copied()
    }

    /// The candidates within noise of a cell's fastest, from the fastest on. Empty without rivals.
    pub fn close(&self, cell: Cell) -> &[usize] {
        self.rankings.get(&cell).map_or(&[], |cell| &cell.close)
    }

    pub fn along(&self, slice: &Slice) -> SliceLeaders {
        let winners = match slice.is_by_size() {
            true => slice.cells.iter().map(|cell| self.winners[cell]).collect(),
            false => self.choose(slice),
        };
        SliceLeaders {
            changes: changes::find(self, slice, &winners),
            winners,
        }
    }

    /// The winners with the fewest changes, and among those the ones with the least time.
    fn choose(&self, slice: &Slice) -> Vec<Winner> {
        /// The best way to reach one candidate in one column.
        struct PathEnd {
            choice: usize,
            /// The number of changes, and the sum of the costs.
            total: (u32, f64),
            /// The index of the end in the column before.
            before: usize,
        }
        let least = |ends: &[PathEnd]| {
            let order = |a: (u32, f64), b: (u32, f64)| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1));
            (0..ends.len()).min_by(|&a, &b| order(ends[a].total, ends[b].total))
        };

        let mut winners = self.missing_rivals(slice);
        let mut paths: Vec<(usize, Vec<PathEnd>)> = Vec::new();
        for (column, cell) in slice.cells.iter().enumerate() {
            let Some(ranking) = self.rankings.get(cell) else {
                continue;
            };
            if ranking.eligible.is_empty() {
                winners[column] = Winner::Disputed;
            }
            if winners[column] != Winner::NoRival {
                continue;
            }
            let ends = paths.last().map_or(&[][..], |(_, ends)| ends);
            let changed = least(ends).map_or(((0, 0.0), 0), |before| {
                let (changes, cost) = ends[before].total;
                ((changes + 1, cost), before)
            });
            let extend = |&(choice, mut cost): &(usize, f64)| {
                if self.winner(*cell) == Some(Winner::Is(choice)) {
                    cost -= PREFERENCE;
                }
                let same = ends.iter().position(|end| end.choice == choice);
                let kept = same.map(|before| (ends[before].total, before));
                let ((changes, sum), before) = kept.filter(|k| k.0 <= changed.0).unwrap_or(changed);
                let total = (changes, sum + cost);
                PathEnd {
                    choice,
                    total,
                    before,
                }
            };
            let ends = ranking.eligible.iter().map(extend).collect();
            paths.push((column, ends));
        }
        let mut index = paths.last().and_then(|(_, ends)| least(ends)).unwrap_or(0);
        for (column, ends) in paths.iter().rev() {
            winners[*column] = Winner::Is(ends[index].choice);
            index = ends[index].before;
        }
        winners
    }

    /// Marks the cells whose fastest is so only because a faster candidate was left out.
    /// All others are `NoRival`.
    fn missing_rivals(&self, slice: &Slice) -> Vec<Winner> {
        let ranked = |(column, cell)| Some((column, self.rankings.get(cell)?));
        let rankings = Vec::from_iter(slice.cells.iter().enumerate().filter_map(ranked));
        let mut timed: BTreeMap<usize, Vec<(usize, &Ranking)>> = BTreeMap::new();
        for &(column, ranking) in &rankings {
            for choice in ranking.candidates() {
                timed.entry(choice).or_default().push((column, ranking));
            }
        }
        let mut winners = vec![Winner::NoRival; slice.cells.len()];
        for (column, ranking) in rankings {
            let could_run = |rival| {
                !self
                    .grid
                    .inapplicable
                    .contains(&(slice.cells[column], rival))
            };
            let absent = timed
                .iter()
                .filter(|&(&c, _)| !ranking.has(c) && could_run(c));
            // Each absent candidate with its nearest timings below and above.
            let absent = absent.filter_map(|(&rival, columns)| {
                let next = columns.partition_point(|&(other, _)| other < column);
                Some((rival, [columns[..next].last()?.1, columns.get(next)?.1]))
            });
            let faster = |side: usize| {
                let mut absent = absent.clone();
                absent.find(|(rival, sides)| sides[side].beats(*rival, ranking.close[0]))
            };
            if let Some(((rival, _), _)) = faster(0).zip(faster(1)) {
                winners[column] = Winner::RivalMissing(rival);
            }
        }
        winners
    }
}
