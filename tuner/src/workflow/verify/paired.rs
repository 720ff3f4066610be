//! What pairs of launches say about a table.
//!
//! One launch runs under the table and the next or last one untouched. Times differ from launch
//! to launch, and alike in all cells of one, so intervals are taken over launches.

use std::collections::{BTreeMap, BTreeSet};

use colltune_decision_tables::Choice;
use colltune_models::run::{SpeedUp, VerifiedCell};
use colltune_models::stats::{Z_95, median, scatter, student_95};
use colltune_models::timings::{Failure, Micros};
use serde::{Deserialize, Serialize};

use super::probes::Probe;
use crate::protocol::Layout;

/// With fewer pairs a cell counts as not timed.
pub const FEWEST_PAIRS: usize = 2;
/// A placement in memory can explain a speed-up down to this one.
pub const LEAST_RATIO: f64 = 0.95;
/// No ratio is known better, however well the pairs agree.
const LEAST_NOISE: f64 = 0.005;
/// The most degrees of freedom that the noise of other cells is worth.
const POOLED_WEIGHT: usize = 4;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct PairTimes {
    /// Numbers the pair of launches.
    pub pair: u32,
    pub default: Micros,
    pub table: Micros,
    /// How much slower the nodes were during the default's launch, as point-to-point messages show.
    pub drift: f64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CellTimes {
    pub probe: Probe,
    /// What the file picks there for the collectives that this one may be built from.
    pub inner: Vec<Choice>,
    pub times: Vec<PairTimes>,
    pub oversubscribed: bool,
}

impl CellTimes {
    pub fn new(probe: Probe, inner: Vec<Choice>) -> Self {
        Self {
            probe,
            inner,
            times: Vec::new(),
            oversubscribed: false,
        }
    }

    pub fn layout(&self) -> Layout {
        Layout::of(self.probe.cell)
    }

    pub fn is_timed(&self) -> bool {
        self.times.len() >= FEWEST_PAIRS
    }

    fn log_ratios(&self) -> impl Iterator<Item = f64> {
        self.times
            .iter()
            .map(|it| (it.default.0 / it.table.0 / it.drift).ln())
    }

    fn mean(&self) -> f64 {
        self.log_ratios().sum::<f64>() / self.times.len() as f64
    }

    /// Each pair's distance from the mean, scaled to the noise of one pair.
    fn residuals(&self) -> impl Iterator<Item = f64> {
        let (mean, pairs) = (self.mean(), self.times.len() as f64);
        self.log_ratios()
            .map(move |it| (it - mean) * (pairs / (pairs - 1.0)).sqrt())
    }
}

/// The cells, and those in which a launch failed.
#[derive(Default)]
pub struct PairedResults {
    pub cells: Vec<CellTimes>,
    /// The table failed where the default did not.
    pub failed: Vec<(Probe, Failure)>,
    /// Cells that say nothing: too large for the nodes, or failing untuned too.
    pub skipped: Vec<(Probe, Failure)>,
}

impl PairedResults {
    pub fn timed(&self) -> impl Iterator<Item = &CellTimes> + Clone {
        self.cells.iter().filter(|it| it.is_timed())
    }

    pub fn noise(&self) -> PairNoise {
        let mut residuals = Vec::from_iter(self.timed().flat_map(CellTimes::residuals));
        let cells = self.timed().count();
        PairNoise {
            deviation: scatter(&mut residuals).unwrap_or_default().max(LEAST_NOISE),
            freedom: if cells > 1 {
                freedom(self.timed()).min(POOLED_WEIGHT)
            } else {
                0
            },
            cells,
        }
    }
}

/// The pairs of launches behind these cells, less one for each layout.
fn freedom<'a>(cells: impl Iterator<Item = &'a CellTimes>) -> usize {
    let (mut pairs, mut layouts) = (BTreeSet::new(), BTreeSet::new());
    for cell in cells {
        pairs.extend(cell.times.iter().map(|it| it.pair));
        layouts.insert(cell.layout());
    }
    pairs.len().saturating_sub(layouts.len())
}

/// The scatter of a pair's ratio over all cells. It steadies the intervals of few pairs.
#[derive(Clone, Copy)]
pub struct PairNoise {
    deviation: f64,
    freedom: usize,
    cells: usize,
}

impl PairNoise {
    /// The geometric mean over those of `cells` that are timed.
    pub fn speed_up<'a>(self, cells: impl IntoIterator<Item = &'a CellTimes>) -> Option<SpeedUp> {
        let cells = Vec::from_iter(cells.into_iter().filter(|it| it.is_timed()));
        let count = cells.len() as f64;
        // Each pair's part in the mean's error, and its weight in the mean.
        let mut pairs = BTreeMap::<u32, (f64, f64)>::new();
        for cell in &cells {
            let weight = 1.0 / (count * cell.times.len() as f64);
            for (times, residual) in cell.times.iter().zip(cell.residuals()) {
                let sums = pairs.entry(times.pair).or_default();
                *sums = (sums.0 + weight * residual, sums.1 + weight);
            }
        }
        let own: f64 = pairs.values().map(|it| it.0.powi(2)).sum();
        let pooled: f64 = pairs
            .values()
            .map(|it| (it.1 * self.deviation).powi(2))
            .sum();
        let own_freedom = freedom(cells.iter().copied()).max(1);
        let freedom = own_freedom + self.freedom;
        let variance = (own * own_freedom as f64 + pooled * self.freedom as f64) / freedom as f64;
        let mean = cells.iter().map(|it| it.mean()).sum::<f64>() / count;
        let half = student_95(freedom) * variance.sqrt();
        (!cells.is_empty()).then(|| SpeedUp {
            ratio: mean.exp(),
            low: (mean - half).exp(),
            high: (mean + half).exp(),
        })
    }

    /// `cell` must be timed.
    pub fn of(self, cell: &CellTimes) -> SpeedUp {
        self.speed_up([cell]).expect("the cell is timed")
    }

    /// Whether a timed cell is slower by more than chance would make any of so many.
    pub fn is_slower(self, cell: &CellTimes) -> bool {
        let SpeedUp { ratio, high, .. } = self.of(cell);
        let widening = (1.0 + 2.0 * (self.cells as f64).ln() / Z_95.powi(2)).sqrt();
        !cell.oversubscribed
            && cell.times.len() > FEWEST_PAIRS
            && cell.log_ratios().all(|it| it < 0.0)
            && ratio < LEAST_RATIO
            && ratio * (high / ratio).powf(widening) < 1.0
    }

    pub fn comparison(self, cell: &CellTimes) -> VerifiedCell {
        let typical = |side: fn(&PairTimes) -> f64| {
            Micros(median(&mut Vec::from_iter(cell.times.iter().map(side))).unwrap_or_default())
        };
        let probe = cell.probe.clone();
        VerifiedCell {
            collective: probe.collective,
            cell: probe.cell,
            root: probe.root,
            round_robin: probe.round_robin,
            rule: probe.rule,
            choice: probe.choice,
            swept: probe.swept,
            default_us: typical(|it| it.default.0),
            table_us: typical(|it| it.table.0),
            speed_up: self.of(cell),
        }
    }
}
