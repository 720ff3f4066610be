//! How far a grid's timings can be trusted. All figures are standard deviations of log time.

use std::collections::BTreeMap;
use std::f64::consts::FRAC_PI_2;

use colltune_decision_tables::Cell;

use crate::grid::{self, Grid, Timing};
use crate::stats;

/// No timing is better than this, however well its repeats agree.
const FLOOR: f64 = 0.005;
/// The noise assumed where the timings say nothing about it.
const USUAL: f64 = 0.05;
/// Cells are close if their sizes or process counts differ by less than this factor.
const CLOSE: f64 = 5.0;
/// With this many repeated timings, repeats speak for the whole grid.
const ENOUGH_REPEATED: usize = 30;
/// The number of repeats that a wider estimate is worth against a narrower one.
const PRIOR_WEIGHT: f64 = 4.0;
/// One stray repeat makes a timing's own noise look huge, but hardly moves its median.
const MOST_OVER_CELL: f64 = 3.0;

type CellTimings<'a> = &'a [(usize, Timing)];

/// The noise of one measurement.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Noise {
    /// The grid's typical figure: 0.05 is 5%.
    pub typical: f64,
    /// Whether repeats gave it. If not, neighbouring cells did.
    pub from_repeats: bool,
    /// The typical figure, raised by its own uncertainty.
    cautious: f64,
    /// The error of a median that no number of repeats reduces.
    least_error: f64,
}

impl Noise {
    pub fn of(grid: &Grid) -> Self {
        let timings = || grid.contested().flat_map(|(_, timings)| timings);
        let mut repeated: Vec<f64> = own_noises(timings()).collect();
        let from_repeats = repeated.len() >= ENOUGH_REPEATED.min(timings().count().div_ceil(4));
        let estimate = match stats::median(&mut repeated) {
            Some(noise) if from_repeats => Some((noise, repeated.len())),
            _ => roughness(grid),
        };
        let (typical, count) = estimate.unwrap_or((USUAL, usize::MAX));
        let typical = typical.max(FLOOR);
        Self {
            typical,
            from_repeats,
            // A spread taken from a median of n values is off by about 1.2 / √n of itself.
            cautious: typical * (1.0 + 1.2 / (count as f64).sqrt()),
            least_error: 0.0,
        }
    }

    /// This noise, where no median is known better than to `least_error`.
    pub fn with_error(self, least_error: f64) -> Self {
        Self {
            least_error,
            ..self
        }
    }

    /// The variance of the logarithm of each steady median in one cell.
    ///
    /// A few repeats can agree by luck, so a cell's or a timing's own scatter may raise its
    /// figure above the grid's, but never lower it.
    pub fn variances(self, timings: CellTimings<'_>) -> impl Iterator<Item = f64> {
        let blend = |wide: f64, narrow: f64, count: f64| {
            let squares = PRIOR_WEIGHT * wide.powi(2) + count * narrow.powi(2);
            (squares / (PRIOR_WEIGHT + count)).sqrt().max(wide)
        };
        let mut own: Vec<f64> = own_noises(timings).collect();
        let middle = stats::median(&mut own).unwrap_or(0.0);
        let cell = blend(self.cautious, middle, own.len() as f64);
        timings.iter().map(move |(_, timing)| {
            let repeats = f64::from(timing.steady.repeats);
            let own = f64::from(timing.steady.noise).min(MOST_OVER_CELL * cell);
            // The median of one or two values is their mean. That of more wastes some of them.
            let waste = if repeats > 2.0 { FRAC_PI_2 } else { 1.0 };
            (blend(cell, own, repeats - 1.0).powi(2) * waste / repeats)
                .max(self.least_error.powi(2))
        })
    }
}

fn own_noises<'a>(
    timings: impl IntoIterator<Item = &'a (usize, Timing)>,
) -> impl Iterator<Item = f64> {
    let steady = timings.into_iter().map(|(_, timing)| timing.steady);
    let repeated = steady.filter(|steady| steady.repeats > 1);
    repeated.map(|steady| f64::from(steady.noise))
}

/// The noise that neighbouring cells show, and the number of values behind it.
///
/// True bends also look like noise. So the smoother axis counts, and it takes many close
/// neighbours to show more than the usual noise.
fn roughness(grid: &Grid) -> Option<(f64, usize)> {
    let by_size = residuals(grid, |cell| ((cell.procs, cell.nodes), cell.bytes.0));
    let by_count = residuals(grid, |cell| (cell.bytes, cell.procs.0.into()));
    let most = by_size.0.len().max(by_count.0.len());
    let estimate = |(mut residuals, close): (Vec<f64>, usize)| {
        let limit = USUAL * (1.0 + close as f64 / 20.0);
        Some((stats::scatter(&mut residuals)?.min(limit), residuals.len()))
    };
    let axes = [by_size, by_count].into_iter();
    let estimates = axes.filter(|(residuals, _)| 4 * residuals.len() >= most);
    (estimates.filter_map(estimate)).min_by(|a, b| a.0.total_cmp(&b.0))
}

/// How far the ratio of two candidates lies from the line between the cells on either side,
/// scaled to the noise of one timing. `place` gives a cell's line and its position on it.
/// Also counts the values that come from close neighbours.
fn residuals<Line: Ord>(grid: &Grid, place: impl Fn(Cell) -> (Line, u64)) -> (Vec<f64>, usize) {
    let mut lines = BTreeMap::<Line, BTreeMap<u64, CellTimings>>::new();
    for (cell, timings) in grid.contested() {
        let (line, position) = place(cell);
        lines.entry(line).or_default().insert(position, timings);
    }
    let (mut residuals, mut close) = (Vec::new(), 0);
    for line in lines.into_values() {
        let logarithmic = |(position, timings)| ((position as f64).ln_1p(), timings);
        let line: Vec<(f64, CellTimings)> = line.into_iter().map(logarithmic).collect();
        for cells in line.windows(3) {
            let share = (cells[1].0 - cells[0].0) / (cells[2].0 - cells[0].0);
            let scale = (2.0 * (1.0 + share.powi(2) + (1.0 - share).powi(2))).sqrt();
            let bend = |&(choice, middle): &(usize, Timing)| {
                let log_time = |at: usize| Some(grid::find(cells[at].1, choice)?.median.0.ln());
                Some(middle.median.0.ln() - (1.0 - share) * log_time(0)? - share * log_time(2)?)
            };
            let bends: Vec<f64> = cells[1].1.iter().filter_map(bend).collect();
            residuals.extend(bends.windows(2).map(|pair| (pair[1] - pair[0]) / scale));
            if cells[2].0 - cells[0].0 <= 2.0 * CLOSE.ln() {
                close += bends.len().saturating_sub(1);
            }
        }
    }
    (residuals, close)
}
