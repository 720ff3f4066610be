//! One collective's timings, by cell and candidate.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use colltune_decision_tables::table::Caveat;
use colltune_decision_tables::{Cell, Choice, Collective};

use crate::drift::{self, Rounds};
use crate::stats;
use crate::timings::{Failure, Micros, Row};

/// A candidate's repeats in one cell.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Timing {
    pub median: Micros,
    /// A confidence interval of the median. Without repeats both ends equal it.
    pub low: Micros,
    pub high: Micros,
    pub repeats: u32,
    /// The repeats without their spikes, and without the drift that they share with their rivals'.
    pub steady: Steady,
}

/// A repeat that takes this many times as long as is usual was disturbed.
const SPIKE: f64 = 4.0;
/// The most cells that are looked at to tell whether a grid drifts.
const DRIFT_SAMPLE: usize = 256;

/// The repeats that are no spikes. Unlike the median of all, it survives a spike in one of two.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Steady {
    pub repeats: u32,
    /// Their median, in microseconds.
    pub median: f32,
    /// The medians of the even and of the odd ones. For one repeat both equal `median`.
    pub halves: [f32; 2],
    /// Their relative standard deviation. For one repeat it is 0.
    pub noise: f32,
}

impl Timing {
    /// Sums up times that are in the order of their measurement.
    pub fn of(times: &[f64]) -> Option<Self> {
        let mut scratch = times.to_vec();
        let median = stats::median_interval(&mut scratch)?;
        let usual = scratch[(times.len() - 1) / 2];
        let steady = || times.iter().copied().filter(|&time| time <= SPIKE * usual);
        let mut median_of = |first: usize, step: usize| {
            scratch.clear();
            scratch.extend(steady().skip(first).step_by(step));
            stats::median(&mut scratch).unwrap_or(usual) as f32
        };
        let steady: Vec<f64> = steady().collect();
        Some(Self {
            median: Micros(median.value),
            low: Micros(median.low),
            high: Micros(median.high),
            repeats: times.len() as u32,
            steady: Steady {
                repeats: steady.len() as u32,
                median: median_of(0, 1),
                halves: [median_of(0, 2), median_of(1, 2)],
                noise: stats::noise(&steady).unwrap_or(0.0) as f32,
            },
        })
    }
}

#[derive(Clone, Debug)]
pub struct Grid {
    pub collective: Collective,
    /// The candidates that have a time and are not disqualified. Sorted.
    pub choices: Vec<Choice>,
    /// Each cell's measured candidates, by rising index into `choices`. No list is empty.
    pub cells: BTreeMap<Cell, Vec<(usize, Timing)>>,
    /// Where a candidate cannot run as itself, by index into `choices`.
    pub inapplicable: BTreeSet<(Cell, usize)>,
    /// Candidates that failed somewhere, each with its first failure. Their times are left out.
    pub disqualified: BTreeMap<Choice, (Cell, Failure)>,
    /// Cells whose times all come from runs with more ranks than cores.
    pub oversubscribed: BTreeSet<Cell>,
}

impl Grid {
    /// A grid for each collective in `rows`, sorted by collective. A grid has no cells if all
    /// its measurements failed.
    pub fn all(rows: &[Row]) -> Vec<Self> {
        let mut groups = BTreeMap::<&Collective, Vec<&Row>>::new();
        for row in rows {
            groups.entry(&row.collective).or_default().push(row);
        }
        let grid = |(collective, rows): (&Collective, Vec<&Row>)| Self::of(collective, rows);
        groups.into_iter().map(grid).collect()
    }

    /// The grid of those `rows` that time `collective`.
    pub fn of<'a>(collective: &Collective, rows: impl IntoIterator<Item = &'a Row>) -> Self {
        let mine = rows.into_iter().filter(|row| row.collective == *collective);
        let rows: Vec<&Row> = mine.collect();

        let mut disqualified = BTreeMap::new();
        let mut indices = HashMap::<&Choice, usize>::new();
        for row in &rows {
            match row.time {
                Ok(_) => _ = indices.insert(&row.choice, 0),
                Err(failure) if failure.disqualifies() => {
                    let choice = Choice::clone(&row.choice);
                    disqualified.entry(choice).or_insert((row.cell, failure));
                }
                Err(_) => {}
            }
        }
        indices.retain(|choice, _| !disqualified.contains_key(choice));
        let mut choices: Vec<Choice> = indices.keys().map(|&choice| choice.clone()).collect();
        choices.sort();
        for (choice, index) in &mut indices {
            *index = choices.partition_point(|other| other < choice);
        }

        let mut grid = Self {
            collective: collective.clone(),
            choices,
            cells: BTreeMap::new(),
            inapplicable: BTreeSet::new(),
            disqualified,
            oversubscribed: BTreeSet::new(),
        };
        let indexed = |row: &'a Row| Some((row.cell, *indices.get(&*row.choice)?, row));
        let mut rows: Vec<_> = rows.into_iter().filter_map(indexed).collect();
        rows.sort_by_key(|&(cell, choice, _)| (cell, choice));
        let cells = Vec::from_iter(rows.chunk_by(|a, b| a.0 == b.0));
        let sample = cells.iter().step_by(cells.len() / DRIFT_SAMPLE + 1);
        let drifts = drift::is_present(sample.map(|rows| Repeats::of(rows).times));
        for rows in cells {
            grid.add_cell(rows[0].0, Repeats::of(rows), drifts);
        }
        grid
    }

    fn add_cell(&mut self, cell: Cell, repeats: Repeats, drifts: bool) {
        let inapplicable = repeats.inapplicable.iter().map(|&choice| (cell, choice));
        self.inapplicable.extend(inapplicable);
        let candidates = repeats.times.iter().map(Vec::as_slice);
        let rounds = drifts.then(|| Rounds::of(candidates.clone())).flatten();
        let timing = |(&choice, times): (&usize, &[f64])| {
            let mut timing = Timing::of(times)?;
            if let Some(rounds) = &rounds {
                timing.steady = Timing::of(&rounds.levelled(times))?.steady;
                timing.steady.noise = rounds.noise(times).unwrap_or(0.0) as f32;
            }
            Some((choice, timing))
        };
        let mut timings = Vec::from_iter(repeats.choices.iter().zip(candidates).filter_map(timing));
        if !timings.is_empty() {
            timings.shrink_to_fit();
            self.cells.insert(cell, timings);
            self.oversubscribed
                .extend(repeats.oversubscribed.then_some(cell));
        }
    }

    /// The index of `choice`, if it has a time anywhere.
    pub fn index_of(&self, choice: &Choice) -> Option<usize> {
        self.choices.binary_search(choice).ok()
    }

    /// The index of the library's own choice, if it has a time anywhere.
    pub fn default_index(&self) -> Option<usize> {
        self.index_of(&Choice::default())
    }

    /// The timing of the candidate with this index in `cell`.
    pub fn timing(&self, cell: Cell, choice: usize) -> Option<&Timing> {
        find(self.cells.get(&cell)?, choice)
    }

    /// The fastest candidate in `cell`.
    pub fn winner(&self, cell: Cell) -> Option<&(usize, Timing)> {
        let timings = self.cells.get(&cell)?.iter();
        timings.min_by(|a, b| a.1.median.0.total_cmp(&b.1.median.0))
    }

    /// The cells in which at least two candidates were timed. Only they can rank a choice.
    pub fn contested(&self) -> impl Iterator<Item = (Cell, &[(usize, Timing)])> + Clone {
        let cells = self.cells.iter().filter(|(_, timings)| timings.len() > 1);
        cells.map(|(&cell, timings)| (cell, timings.as_slice()))
    }

    /// This grid with only the cells that `keep` accepts. The choices keep their indices.
    pub fn subset(&self, keep: impl Fn(Cell) -> bool) -> Self {
        let cells = self.cells.iter().filter(|(cell, _)| keep(**cell));
        let inapplicable = self.inapplicable.iter().filter(|(cell, _)| keep(*cell));
        let oversubscribed = self.oversubscribed.iter().filter(|cell| keep(**cell));
        Self {
            collective: self.collective.clone(),
            choices: self.choices.clone(),
            cells: cells.map(|(&cell, list)| (cell, list.clone())).collect(),
            inapplicable: inapplicable.copied().collect(),
            disqualified: self.disqualified.clone(),
            oversubscribed: oversubscribed.copied().collect(),
        }
    }
}

/// The times that count in one cell.
#[derive(Default)]
struct Repeats {
    choices: Vec<usize>,
    /// For each of `choices`, in the order of their measurement.
    times: Vec<Vec<f64>>,
    inapplicable: Vec<usize>,
    /// Whether ranks outnumbered cores. Such times count only where there are no others.
    oversubscribed: bool,
}

impl Repeats {
    /// `rows` are sorted by candidate.
    fn of(rows: &[(Cell, usize, &Row)]) -> Self {
        let oversubscribed = |row: &Row| row.origin.caveats.contains(&Caveat::Oversubscribed);
        let mut all = Self {
            oversubscribed: rows
                .iter()
                .all(|(.., r)| r.time.is_err() || oversubscribed(r)),
            ..Self::default()
        };
        for repeats in rows.chunk_by(|a, b| a.1 == b.1) {
            let choice = repeats[0].1;
            let repeats = repeats.iter().map(|&(.., row)| row);
            if (repeats.clone()).any(|row| row.time == Err(Failure::NotApplicable)) {
                all.inapplicable.push(choice);
                continue;
            }
            let counted = repeats.filter(|row| all.oversubscribed || !oversubscribed(row));
            let times = counted.filter_map(|row| Some(row.time.ok()?.0)).collect();
            all.choices.push(choice);
            all.times.push(times);
        }
        all
    }
}

/// The timing of the candidate with this index among one cell's timings.
pub fn find(timings: &[(usize, Timing)], choice: usize) -> Option<&Timing> {
    let place = timings.binary_search_by_key(&choice, |&(index, _)| index);
    Some(&timings[place.ok()?].1)
}
