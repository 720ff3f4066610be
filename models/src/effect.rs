//! Whether forcing an algorithm changed anything.
//!
//! Reading a setting back does not prove that the library heeds it. Different algorithms take
//! different times somewhere, so a grid in which they never do is suspect.
//!
//! Two launches of the same code differ by more than the repeats within one, and by far more at
//! small sizes than at large ones. So each size is held against its own scatter.

use std::collections::BTreeMap;
use std::f64::consts::SQRT_2;

use colltune_decision_tables::Bytes;

use crate::grid::Grid;
use crate::noise::Noise;
use crate::stats;

/// Separate launches of one algorithm can differ by this much.
pub const LAUNCH_NOISE: f64 = 0.05;
/// Fewer cells with two candidates cannot tell.
const LEAST_CELLS: usize = 4;
/// Fewer steps from one layout to the next show no scatter.
const LEAST_STEPS: usize = 4;
/// The standard errors by which a difference must exceed the noise.
const CERTAINTY: f64 = 4.5;
/// The share of timings that may be spikes.
const SPIKES: f64 = 0.02;

/// The log time of a candidate less that of its rivals, summed over some cells.
#[derive(Clone, Copy, Default)]
struct TimeDifference {
    sum: f64,
    variance: f64,
    cells: f64,
    /// The part of one cell's difference that no spike explains.
    beyond_spikes: f64,
}

impl TimeDifference {
    fn add(&mut self, other: Self) {
        self.sum += other.sum;
        self.variance += other.variance;
        self.cells += other.cells;
    }

    fn is_real(&self) -> bool {
        self.sum.abs() > (LAUNCH_NOISE * self.cells).max(CERTAINTY * self.variance.sqrt())
    }
}

/// Whether all candidates time alike: in each cell, at each size, and over the whole grid.
/// False if there are too few timings to tell.
///
/// On two ranks many algorithms send the same messages, so there one collective proves little.
pub fn no_effect(grid: &Grid) -> bool {
    let mut overall = BTreeMap::<usize, TimeDifference>::new();
    let (mut outliers, mut count) = (0, 0);
    for candidates in differences(grid).into_values() {
        let scatter = scatter_over_layouts(candidates.values());
        for (choice, layouts) in candidates {
            let (mut at_size, mut slower, mut faster) = (TimeDifference::default(), 0, 0);
            for mut difference in layouts.iter().copied() {
                difference.variance = difference.variance.max(scatter.powi(2));
                match difference.is_real() {
                    false => at_size.add(difference),
                    true if difference.beyond_spikes > 4.0 * LAUNCH_NOISE => return false,
                    true if difference.sum > 0.0 => slower += 1,
                    true => faster += 1,
                }
            }
            // A spike does not come back in most layouts.
            if at_size.is_real() || usize::max(slower, faster) > (layouts.len() / 2).max(1) {
                return false;
            }
            overall.entry(choice).or_default().add(at_size);
            outliers += slower + faster;
            count += layouts.len();
        }
    }
    grid.contested().count() >= LEAST_CELLS
        && outliers as f64 <= SPIKES * count as f64
        && !overall.values().any(TimeDifference::is_real)
}

/// By size, then by candidate, and then in the order of the layouts.
fn differences(grid: &Grid) -> BTreeMap<Bytes, BTreeMap<usize, Vec<TimeDifference>>> {
    let noise = Noise::of(grid);
    let mut all = BTreeMap::<_, BTreeMap<_, Vec<_>>>::new();
    for (cell, timings) in grid.contested() {
        let log_times = timings.iter().map(|(_, timing)| timing.median.0.ln());
        let log_times: Vec<f64> = log_times.collect();
        for (at, variance) in noise.variances(timings).enumerate() {
            let (choice, timing) = &timings[at];
            // The next few candidates stand for all, which keeps the work linear.
            let rivals = (1..timings.len().min(8)).map(|n| log_times[(at + n) % timings.len()]);
            let mut rivals: Vec<f64> = rivals.collect();
            let own = f64::from(timing.steady.median).ln();
            let sum = own - stats::median(&mut rivals).unwrap_or(own);
            // A spike slows one timing down. It does not put one ahead of several rivals.
            let beyond_spikes = match rivals[..] {
                _ if timing.steady.repeats > 2 => sum.abs(),
                [fastest, _, ..] => fastest - own,
                _ => 0.0,
            };
            let at_size = all.entry(cell.bytes).or_default();
            at_size.entry(*choice).or_default().push(TimeDifference {
                sum,
                variance: variance * (1.0 + 1.5 / rivals.len() as f64),
                cells: 1.0,
                beyond_spikes,
            });
        }
    }
    all
}

/// How much the differences at one size change from each layout to the next, as far as separate
/// launches can explain it.
fn scatter_over_layouts<'a>(candidates: impl Iterator<Item = &'a Vec<TimeDifference>>) -> f64 {
    let pairs = candidates.flat_map(|layouts| layouts.windows(2));
    let mut steps = Vec::from_iter(pairs.map(|pair| (pair[1].sum - pair[0].sum) / SQRT_2));
    let scatter = stats::scatter(&mut steps).filter(|_| steps.len() >= LEAST_STEPS);
    scatter.unwrap_or(0.0).min(LAUNCH_NOISE)
}
