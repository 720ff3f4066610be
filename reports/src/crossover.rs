//! Finds where the fastest algorithm of a slice changes, and how sharply.
//!
//! Curves that run together cross at random. So a slice is cut into the fewest stretches in
//! which one candidate stays within noise of the fastest, and only their borders count.

use std::ops::Range;

use colltune_models::grid::{self, Grid, Timing};

use crate::plot::axis::place;
use crate::plot::curves::Crossing;
use crate::slice::Slice;

/// No difference below this counts, however quiet the timings are.
const LEAST_DIFFERENCE: f64 = 0.02;

/// Tells a real difference between two timings from noise.
#[derive(Clone, Copy)]
pub struct Noise {
    /// The typical relative error of one measurement, for timings without repeats.
    pub typical: f64,
}

impl Noise {
    /// Whether `timing` is slower than `other` beyond doubt.
    pub fn behind(self, timing: &Timing, other: &Timing) -> bool {
        // Twice the standard error of the ratio of the two.
        let repeats = f64::from(timing.repeats.min(other.repeats));
        let margin = (2.0 * self.typical * (2.0 / repeats).sqrt()).max(LEAST_DIFFERENCE);
        timing.low.0 > other.high.0 && timing.median.0 > other.median.0 * (1.0 + margin)
    }
}

/// Columns in which one candidate is never clearly beaten.
pub struct Stretch {
    pub leader: usize,
    pub columns: Range<usize>,
    /// Where the leader passes the one before. `None` for the first, and where the lead changes
    /// only because one of the two was not measured.
    pub crossing: Option<Crossing>,
}

/// One candidate passing another, both by index into the grid's choices.
pub struct Crossover {
    pub from: usize,
    pub to: usize,
    /// Its interval runs from the last column where `from` is clearly good and `to` is not, to
    /// the first where it is the other way round.
    pub crossing: Crossing,
}

pub fn crossovers(stretches: &[Stretch]) -> impl Iterator<Item = Crossover> {
    stretches.windows(2).filter_map(|pair| {
        Some(Crossover {
            from: pair[0].leader,
            to: pair[1].leader,
            crossing: pair[1].crossing?,
        })
    })
}

pub fn stretches(grid: &Grid, slice: &Slice, noise: Noise) -> Vec<Stretch> {
    let race = Race::new(grid, slice, noise);
    let mut stretches: Vec<Stretch> = Vec::new();
    let mut start = 0;
    while start < slice.cells.len() {
        let (mut unbeaten, mut end) = (race.level[start].clone(), start + 1);
        while let Some(level) = race.level.get(end) {
            if !unbeaten.iter().any(|choice| level.contains(choice)) {
                break;
            }
            unbeaten.retain(|choice| level.contains(choice));
            end += 1;
        }
        // The default is usually one of the others in disguise, and a name says more.
        let cost = |&choice: &usize| {
            let times = (start..end).filter_map(|column| race.log_time(column, choice));
            (grid.choices[choice].is_default(), times.sum::<f64>())
        };
        let leader = unbeaten.iter().min_by(|a, b| {
            let (a, b) = (cost(a), cost(b));
            a.0.cmp(&b.0).then(a.1.total_cmp(&b.1))
        });
        let mut stretch = Stretch {
            leader: *leader.expect("a cell's fastest is level with itself"),
            columns: start..end,
            crossing: None,
        };
        stretch.crossing = stretches
            .last()
            .and_then(|before| race.crossing(before, &stretch));
        stretches.push(stretch);
        start = end;
    }
    stretches
}

struct Race<'a> {
    counts: Vec<u64>,
    timings: Vec<&'a [(usize, Timing)]>,
    /// In each column, the candidates within noise of the fastest.
    level: Vec<Vec<usize>>,
}

impl<'a> Race<'a> {
    fn new(grid: &'a Grid, slice: &Slice, noise: Noise) -> Self {
        let level = |&cell| {
            let (_, best) = grid.winner(cell).expect("a slice's cells have timings");
            let close = grid.cells[&cell]
                .iter()
                .filter(|(_, t)| !noise.behind(t, best));
            close.map(|&(choice, _)| choice).collect()
        };
        Self {
            counts: slice.columns(),
            timings: slice.cells.iter().map(|cell| &*grid.cells[cell]).collect(),
            level: slice.cells.iter().map(level).collect(),
        }
    }

    fn log_time(&self, column: usize, choice: usize) -> Option<f64> {
        Some(grid::find(self.timings[column], choice)?.median.0.ln())
    }

    fn crossing(&self, before: &Stretch, after: &Stretch) -> Option<Crossing> {
        let (from, to) = (before.leader, after.leader);
        let lead = |column| Some(self.log_time(column, to)? - self.log_time(column, from)?);
        let beaten =
            |column: usize, choice| lead(column).is_some() && !self.level[column].contains(&choice);
        let low = before.columns.clone().rfind(|&column| beaten(column, to))?;
        let high = after.columns.clone().find(|&column| beaten(column, from))?;

        // Between those two the curves may cross several times. Take the middle one.
        let x = |column: usize| place(self.counts[column] as f64);
        let leads: Vec<_> = (low..=high)
            .filter_map(|c| Some((x(c), lead(c)?)))
            .collect();
        let zeros: Vec<f64> = (leads.windows(2).map(|pair| (pair[0], pair[1])))
            .filter(|((_, a), (_, b))| (*a > 0.0) != (*b > 0.0))
            .map(|((x0, a), (x1, b))| x0 + (x1 - x0) * a / (a - b))
            .collect();
        Some(Crossing {
            at: zeros.get(zeros.len() / 2)?.exp2(),
            low: self.counts[low],
            high: self.counts[high],
        })
    }
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use colltune_models::timings;

    use super::*;
    use crate::slice;

    /// The crossovers of `a` and `b`, timed from 1 B to 1 MiB, as (leader, at, low, high).
    fn found(noise: f64, mut time: impl FnMut(char, f64) -> Option<f64>) -> Vec<(usize, Crossing)> {
        let mut csv = "collective,algorithm,procs,bytes,time_us\n".to_owned();
        for (name, power) in "ab"
            .chars()
            .flat_map(|name| (0..=20).map(move |n| (name, n)))
        {
            let bytes = 1 << power;
            let time = time(name, f64::from(bytes));
            csv.extend(time.map(|time| format!("bcast,{name},4,{bytes},{time:.6}\n")));
        }
        let rows = timings::parse(Path::new("t.csv"), csv.as_bytes())
            .unwrap()
            .rows;
        let grid = &Grid::all(&rows)[0];
        let cells: Vec<_> = grid.cells.keys().copied().collect();
        let stretches = stretches(grid, &slice::by_size(&cells)[0], Noise { typical: noise });
        crossovers(&stretches)
            .map(|found| (found.to, found.crossing))
            .collect()
    }

    #[test]
    fn two_lines_cross_once_within_the_stated_interval() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..200 {
            let truth = (5.0 + 10.0 * rng.f64()).exp2();
            let crossovers = found(0.02, |name, bytes| {
                let (latency, slope) = if name == 'a' { (1.0, 3.0) } else { (3.0, 1.0) };
                Some((latency + slope * bytes / truth) * (0.98 + 0.04 * rng.f64()))
            });
            let [(1, Crossing { at, low, high })] = crossovers[..] else {
                panic!("{crossovers:?}");
            };
            assert!((low as f64..high as f64).contains(&truth));
            assert!((0.85..1.18).contains(&(at / truth)), "{at} for {truth}");
        }
    }

    #[test]
    fn neither_noise_nor_a_gap_makes_a_crossover() {
        let mut rng = fastrand::Rng::with_seed(2);
        assert!(found(0.05, |_, _| Some(0.95 + 0.1 * rng.f64())).is_empty());
        let gap = |name, bytes| match name {
            'a' => (bytes != 1024.0).then_some(1.0),
            _ => Some(2.0),
        };
        assert!(found(0.0, gap).is_empty());
    }
}
