//! Whether a rule's gain over the default is real, and where a rule may not stand at all.

use std::collections::BTreeSet;

use super::context::FitContext;
use super::lattice::Lattice;
use super::samples::CellLosses;

/// The standard errors by which a candidate must trail the default to count as slower.
const SLOWER: f32 = 3.0;
/// Added to the score that the luckiest rule would reach by chance, to make that event rare.
const MARGIN: f64 = 1.0;
/// The margin once some gain is sure. It lets about one false gain pass among 20 true ones.
const LATER_MARGIN: f64 = 0.3;
/// The noise of a guess at the default's time, where only other cells measured it.
const GUESS_NOISE: f32 = 0.15;

/// A choice's measured lead over the default, summed over cells.
#[derive(Clone, Copy, Default)]
pub struct SummedGain {
    pub gain: f32,
    pub variance: f32,
    pub cells: f32,
}

/// What the timings say for and against each rule, by place and then by choice.
pub struct Evidence {
    pub leads: Vec<SummedGain>,
    pub barred: Vec<bool>,
    pub threshold: GainThreshold,
}

/// The gain that a rule must show.
#[derive(Clone, Copy)]
pub enum GainThreshold {
    None,
    /// This much in the mean.
    Mean(f64),
    /// More than the best of this many tries at one cell would show by chance.
    Chance {
        tries: f64,
        margin: f64,
    },
}

impl GainThreshold {
    pub fn is_cleared(self, gain: f64, variance: f64, cells: f64) -> bool {
        match self {
            Self::None => true,
            Self::Mean(least) => cells > 0.5 && gain >= least * cells,
            Self::Chance { .. } if cells < 0.5 || gain <= 0.0 => false,
            Self::Chance { tries, margin } => {
                // The largest of n normal scores is near √(2 ln n). There are fewer large rules to
                // try than small ones, though more than fit side by side, since they may overlap.
                let luckiest = (2.0 * (tries / cells.sqrt()).max(1.0).ln()).sqrt();
                gain > (luckiest + margin) * variance.sqrt()
            }
        }
    }

    /// The threshold for a grid whose candidates lead the default by these numbers of standard
    /// errors. Where true gains are common, one more needs less proof.
    fn by_chance(scores: &[f32]) -> Self {
        let tries = scores.len() as f64;
        let first = Self::Chance {
            tries,
            margin: MARGIN,
        };
        let sure = |score: &&f32| first.is_cleared(f64::from(**score), 1.0, 1.0);
        match scores.iter().filter(sure).count() {
            0 => first,
            winners => Self::Chance {
                tries: tries / winners as f64,
                margin: LATER_MARGIN,
            },
        }
    }
}

impl Evidence {
    /// `default_loss` guesses the default's loss in a place, for cells that did not measure it.
    pub fn new(
        context: &FitContext,
        lattice: &Lattice,
        samples: &[&CellLosses],
        default_loss: impl Fn(usize) -> f32,
    ) -> Self {
        let choices = context.choices.len();
        let mut leads = vec![SummedGain::default(); lattice.len() * choices];
        let mut barred = refusals(context, lattice);
        let mut scores = Vec::new();
        let ambiguous = ambiguous_counts(context, samples);
        for sample in samples {
            let Some(place) = lattice.index_of(sample.cell) else {
                continue;
            };
            let default = sample.entry(context.default);
            let (loss, noise) = match default {
                Some(default) => (default.loss, default.variance),
                None => (default_loss(place), GUESS_NOISE.powi(2)),
            };
            for entry in sample
                .entries
                .iter()
                .filter(|e| e.choice != context.default)
            {
                let (gain, variance) = (loss - entry.loss, noise + entry.variance);
                let at = place * choices + entry.choice;
                leads[at].gain += gain;
                leads[at].variance += variance;
                leads[at].cells += 1.0;
                scores.extend((!barred[at]).then(|| gain / variance.sqrt()));
                barred[at] |= default.is_some()
                    && ambiguous.contains(&sample.cell.procs.0)
                    && -gain > SLOWER * variance.sqrt();
            }
        }
        let threshold = match context.options.min_gain {
            _ if !context.has_default() => GainThreshold::None,
            Some(0.0) => GainThreshold::None,
            Some(gain) => GainThreshold::Mean(gain.ln_1p()),
            None => GainThreshold::by_chance(&scores),
        };
        Self {
            leads,
            barred,
            threshold,
        }
    }
}

/// Where the runtime may not or cannot run a choice.
fn refusals(context: &FitContext, lattice: &Lattice) -> Vec<bool> {
    let (grid, limits) = (context.grid, context.options.limits);
    let mut barred = Vec::with_capacity(lattice.len() * context.choices.len());
    for layouts in &lattice.rows {
        let refused = context.choices.iter().map(|choice| {
            let admitted = |procs| limits.admits(&grid.collective, choice, procs);
            !choice.is_default() && !layouts.iter().all(|cell| admitted(cell.procs))
        });
        barred.extend(refused.collect::<Vec<_>>().repeat(lattice.columns.len()));
    }
    for &(cell, choice) in grid.inapplicable.iter().filter(|i| i.1 != context.default) {
        if let Some(place) = lattice.index_of(cell) {
            barred[place * context.choices.len() + choice] = true;
        }
    }
    barred
}

/// The process counts with several layouts that the format cannot tell apart. A rule for such a
/// count must be no slower on any of them.
fn ambiguous_counts(context: &FitContext, samples: &[&CellLosses]) -> BTreeSet<u32> {
    let cells = samples.iter().map(|sample| sample.cell);
    let pairs = cells.clone().zip(cells.skip(1));
    let pairs = pairs.filter(|(a, b)| a.procs == b.procs && a.nodes != b.nodes);
    let counts = pairs.map(|(cell, _)| cell.procs.0);
    counts.filter(|_| !context.format.layouts).collect()
}
