//! Cross-validation: which smoothing, size and model do best on timings that a fit did not see.

use std::collections::{BTreeMap, BTreeSet};

use colltune_decision_tables::Cell;
use rayon::prelude::*;

use super::budget::PRICES;
use super::context::{Effort, FitContext};
use super::samples::{self, CellLosses, MeanLoss, TimingStatistic};
use super::{HeldOut, Model};

const FOLDS: usize = 4;
/// With fewer process counts, repeats make the better test, where there are any.
const ENOUGH_COUNTS: usize = 5;

/// A way to fit.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct FitMethod {
    pub model: Model,
    /// The octaves of process counts over which losses are smoothed.
    pub reach: f32,
}

/// The mean held-out loss of the tree at each price, in each unit that was held out.
pub struct ValidationResult {
    pub method: FitMethod,
    /// By unit, and then by price.
    units: Vec<[MeanLoss; PRICES]>,
    /// The cells of each unit.
    cells: Vec<f64>,
}

impl ValidationResult {
    /// The loss by which trees are compared.
    pub fn loss(&self, slot: usize) -> f64 {
        self.mean(|unit| unit[slot].rated)
    }

    pub fn slowdown(&self, slot: usize) -> f64 {
        self.mean(|unit| unit[slot].plain).exp()
    }

    fn mean(&self, of: impl Fn(&[MeanLoss; PRICES]) -> f64) -> f64 {
        let units = self.units.iter().zip(&self.cells);
        let weighted = units.map(|(unit, cells)| of(unit) * cells);
        weighted.sum::<f64>() / self.cells.iter().sum::<f64>()
    }

    /// The standard error of the difference from `other`. Infinite if there is only one unit.
    pub fn error(&self, slot: usize, other: &Self, other_slot: usize) -> f64 {
        let mean = self.loss(slot) - other.loss(other_slot);
        let pairs = self.units.iter().zip(&other.units);
        let errors = pairs.map(|(a, b)| a[slot].rated - b[other_slot].rated - mean);
        let squares: f64 = errors.map(|error| error.powi(2)).sum();
        match self.units.len() {
            0 | 1 => f64::INFINITY,
            count => (squares / (count * (count - 1)) as f64).sqrt(),
        }
    }

    pub fn units(&self) -> usize {
        self.units.len()
    }
}

/// Splits a grid's samples into those to fit and those to score.
pub struct Validation<'a> {
    context: &'a FitContext<'a>,
    pub held_out: HeldOut,
    /// The fold in which each process count or size is held out. Empty for repeats.
    folds: BTreeMap<u64, usize>,
}

impl<'a> Validation<'a> {
    /// `None` if there is nothing to hold out.
    pub fn new(context: &'a FitContext<'a>, samples: &[CellLosses]) -> Option<Self> {
        let values = |kind| BTreeSet::from_iter(samples.iter().map(|it| key(kind, it.cell)));
        let counts = values(HeldOut::ProcessCounts).len();
        let held_out = match counts {
            ENOUGH_COUNTS.. => HeldOut::ProcessCounts,
            _ if context.noise.from_repeats => HeldOut::Repeats,
            3.. => HeldOut::ProcessCounts,
            _ => HeldOut::Sizes,
        };
        let folds = match held_out {
            HeldOut::Repeats => BTreeMap::new(),
            _ => deal(&values(held_out), context.options.seed)?,
        };
        Some(Self {
            context,
            held_out,
            folds,
        })
    }

    /// Tries each of `methods`. `fitted` and `scored` are two readings of the same cells.
    pub fn run(
        &self,
        methods: &[FitMethod],
        fitted: &[CellLosses],
        scored: &[CellLosses],
    ) -> Vec<ValidationResult> {
        let fold = |fold: usize| {
            if self.held_out == HeldOut::Repeats {
                let half = |half| self.context.losses(TimingStatistic::Half(half));
                let (fitted, scored) = (half(fold), half(1 - fold));
                return self.try_fold(methods, fitted.iter().collect(), scored.iter().collect());
            }
            let hidden = |sample: &&CellLosses| {
                self.folds.get(&key(self.held_out, sample.cell)) == Some(&fold)
            };
            let seen = fitted.iter().filter(|sample| !hidden(sample));
            let unseen = scored.iter().filter(hidden);
            self.try_fold(methods, seen.collect(), unseen.collect())
        };
        let folds = if self.folds.is_empty() { 2 } else { FOLDS };
        let folds: Vec<Vec<ValidationResult>> = (0..folds).into_par_iter().map(fold).collect();
        let merged = folds.into_iter().reduce(|mut trials, more| {
            for (trial, more) in trials.iter_mut().zip(more) {
                trial.units.extend(more.units);
                trial.cells.extend(more.cells);
            }
            trials
        });
        merged.unwrap_or_default()
    }

    fn try_fold(
        &self,
        methods: &[FitMethod],
        seen: Vec<&CellLosses>,
        mut hidden: Vec<&CellLosses>,
    ) -> Vec<ValidationResult> {
        let unit = |sample: &CellLosses| key(self.held_out, sample.cell);
        hidden.sort_by_key(|sample| unit(sample));
        let training = (!hidden.is_empty()).then(|| self.context.prepare(&seen));
        let try_method = |&method: &FitMethod| {
            let sequence =
                (training.as_ref()).map(|t| t.sequence(method.model, method.reach, Effort::Trial));
            let (mut units, mut cells) = (Vec::new(), Vec::new());
            for samples in hidden.chunk_by_mut(|a, b| unit(a) == unit(b)) {
                let mut losses = [MeanLoss::default(); PRICES];
                let trees = sequence.iter().flat_map(|it| &it.trees);
                for (loss, tree) in losses.iter_mut().zip(trees) {
                    *loss = samples::mean_loss(self.context, tree, samples);
                }
                units.push(losses);
                cells.push(samples.len() as f64);
            }
            ValidationResult {
                method,
                units,
                cells,
            }
        };
        methods.iter().map(try_method).collect()
    }
}

/// What cells that are held out together share. Their errors are not independent.
fn key(held_out: HeldOut, cell: Cell) -> u64 {
    match held_out {
        HeldOut::ProcessCounts => cell.procs.0.into(),
        HeldOut::Repeats | HeldOut::Sizes => cell.bytes.0,
    }
}

/// Deals all but the two outermost values to folds, so that each fold covers the whole range.
/// A table does not decide outside its range, so holding out an end would test nothing.
fn deal(values: &BTreeSet<u64>, seed: u64) -> Option<BTreeMap<u64, usize>> {
    let inner = values.len().checked_sub(2).filter(|&inner| inner > 0)?;
    let mut rng = fastrand::Rng::with_seed(seed);
    let rounds = std::iter::repeat_with(|| {
        let mut folds: [usize; FOLDS] = std::array::from_fn(|fold| fold);
        rng.shuffle(&mut folds);
        folds
    });
    let inner = values.iter().copied().skip(1).take(inner);
    Some(inner.zip(rounds.flatten()).collect())
}
