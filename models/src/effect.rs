//! Whether forcing an algorithm changed anything.
//!
//! Reading a setting back does not prove that the library heeds it. Different algorithms take
//! different times somewhere, so a grid in which they never do is suspect.

use std::collections::BTreeMap;

use crate::grid::Grid;
use crate::noise::Noise;
use crate::stats;

/// Fewer cells with two candidates cannot tell.
const LEAST_CELLS: usize = 4;
/// Separate launches of one algorithm can differ by this much.
const LEAST_DIFFERENCE: f64 = 0.05;
/// The standard errors by which a difference must exceed the noise.
const CERTAINTY: f64 = 4.5;
/// The share of unrepeated timings that may be spikes.
const SPIKES: f64 = 0.02;

/// The difference of a candidate from its rivals, summed over some cells.
#[derive(Clone, Copy, Default)]
struct Difference {
    sum: f64,
    variance: f64,
    cells: f64,
}

impl Difference {
    fn add(&mut self, other: Self) {
        self.sum += other.sum;
        self.variance += other.variance;
        self.cells += other.cells;
    }

    fn is_real(&self) -> bool {
        self.sum.abs() > (LEAST_DIFFERENCE * self.cells).max(CERTAINTY * self.variance.sqrt())
    }
}

/// Whether all candidates time alike: in each cell, at each size, and over the whole grid.
/// False if there are too few timings to tell.
///
/// On two ranks many algorithms send the same messages, so there one collective proves little.
pub fn no_effect(grid: &Grid) -> bool {
    let noise = Noise::of(grid);
    let mut totals = BTreeMap::<_, Difference>::new();
    let (mut outliers, mut count) = (0.0, 0.0);
    for (cell, timings) in grid.contested() {
        let log_times = timings.iter().map(|(_, timing)| timing.median.0.ln());
        let log_times: Vec<f64> = log_times.collect();
        for (at, variance) in noise.variances(timings).enumerate() {
            let (choice, timing) = &timings[at];
            // The next few candidates stand for all, which keeps the work linear.
            let rivals = (1..timings.len().min(8)).map(|n| log_times[(at + n) % timings.len()]);
            let mut rivals: Vec<f64> = rivals.collect();
            let own = f64::from(timing.steady.median).ln();
            let difference = Difference {
                sum: own - stats::median(&mut rivals).unwrap_or(own),
                variance: variance * (1.0 + 1.5 / rivals.len() as f64),
                cells: 1.0,
            };
            count += 1.0;
            if !difference.is_real() {
                for size in [Some(cell.bytes), None] {
                    totals.entry((choice, size)).or_default().add(difference);
                }
            } else if timing.steady.repeats > 2 && difference.sum.abs() > 4.0 * LEAST_DIFFERENCE {
                return false;
            } else {
                outliers += 1.0;
            }
        }
    }
    grid.contested().count() >= LEAST_CELLS
        && outliers <= SPIKES * count
        && !totals.values().any(Difference::is_real)
}
