//! A grid as the fitters see it: in each cell, the logarithm of each time over the best time.

use colltune_decision_tables::tree::Node;
use colltune_decision_tables::{Cell, Nodes};

use super::context::FitContext;
use crate::grid::{Grid, Timing};
use crate::noise::Noise;

/// Which of a timing's figures to use.
#[derive(Clone, Copy)]
pub enum TimingStatistic {
    /// The median of all repeats, by which tables are scored.
    Median,
    /// The median without spikes.
    Steady,
    /// The median of the even or of the odd repeats.
    Half(usize),
}

impl TimingStatistic {
    fn log_time(self, timing: &Timing) -> f64 {
        let narrow = match self {
            Self::Median => return timing.median.0.ln(),
            Self::Steady => timing.steady.median,
            Self::Half(half) => timing.steady.halves[half],
        };
        f64::from(narrow.clamp(f32::MIN_POSITIVE, f32::MAX)).ln()
    }
}

/// One candidate in one cell.
#[derive(Clone, Copy)]
pub struct CandidateLoss {
    pub choice: usize,
    /// 0 for the cell's fastest.
    pub loss: f32,
    pub variance: f32,
}

pub struct CellLosses {
    pub cell: Cell,
    /// By rising choice.
    pub entries: Vec<CandidateLoss>,
}

impl CellLosses {
    /// The cells that can rank candidates. If there are none, all cells.
    pub fn all(grid: &Grid, noise: Noise, reading: TimingStatistic) -> Vec<Self> {
        let least = grid.contested().next().map_or(1, |_| 2);
        let cells = grid.cells.iter().filter(|(_, list)| list.len() >= least);
        cells
            .map(|(&cell, timings)| Self::new(cell, timings, noise, reading))
            .collect()
    }

    fn new(
        cell: Cell,
        timings: &[(usize, Timing)],
        noise: Noise,
        reading: TimingStatistic,
    ) -> Self {
        let log_times = timings.iter().map(|(_, timing)| reading.log_time(timing));
        let best = log_times.fold(f64::INFINITY, f64::min);
        let entry = |((choice, timing), variance): (&(usize, Timing), f64)| {
            let halved = matches!(reading, TimingStatistic::Half(_)) && timing.steady.repeats > 1;
            CandidateLoss {
                choice: *choice,
                loss: (reading.log_time(timing) - best) as f32,
                variance: variance as f32 * if halved { 2.0 } else { 1.0 },
            }
        };
        let entries = timings.iter().zip(noise.variances(timings)).map(entry);
        Self {
            cell,
            entries: entries.collect(),
        }
    }

    pub fn entry(&self, choice: usize) -> Option<&CandidateLoss> {
        let place = self.entries.binary_search_by_key(&choice, |e| e.choice);
        Some(&self.entries[place.ok()?])
    }

    /// What a score charges for a choice that was not measured here.
    pub fn unmeasured_loss(&self, default: usize) -> f32 {
        let slowest = || self.entries.iter().map(|e| e.loss).fold(0.0, f32::max);
        self.entry(default).map_or_else(slowest, |entry| entry.loss)
    }
}

/// A tree's mean loss on some samples.
#[derive(Clone, Copy, Default)]
pub struct MeanLoss {
    /// As a score counts it.
    pub plain: f64,
    /// With the penalty of its rules, by which trees are compared.
    pub rated: f64,
}

/// The mean loss of `root` on `samples`, which it reorders.
pub fn mean_loss(context: &FitContext, root: &Node, samples: &mut [&CellLosses]) -> MeanLoss {
    let (loss, ruled) = total_loss(context.grid, root, samples);
    let cells = samples.len() as f64;
    MeanLoss {
        plain: loss / cells,
        rated: (loss + f64::from(context.rule_penalty()) * ruled as f64) / cells,
    }
}

/// The sum of the losses, and the number of samples under a rule.
fn total_loss(grid: &Grid, root: &Node, samples: &mut [&CellLosses]) -> (f64, usize) {
    match root {
        Node::Leaf(choice) => {
            let ruled = usize::from(!choice.is_default()) * samples.len();
            let none = grid.choices.len();
            let choice = grid.index_of(choice).unwrap_or(none);
            let default = grid.default_index().unwrap_or(none);
            let loss = |sample: &&CellLosses| match sample.entry(choice) {
                Some(entry) => f64::from(entry.loss),
                None => f64::from(sample.unmeasured_loss(default)),
            };
            (samples.iter().map(loss).sum(), ruled)
        }
        Node::Split { test, yes, no } => {
            let mut passed = 0;
            for at in 0..samples.len() {
                let cell = samples[at].cell;
                if test.holds(cell.procs, cell.nodes.unwrap_or(Nodes(1)), cell.bytes) {
                    samples.swap(passed, at);
                    passed += 1;
                }
            }
            let (passed, failed) = samples.split_at_mut(passed);
            let (yes, no) = (total_loss(grid, yes, passed), total_loss(grid, no, failed));
            (yes.0 + no.0, yes.1 + no.1)
        }
    }
}
