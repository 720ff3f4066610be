//! Choosing one tree for a grid.

use rayon::prelude::*;

use super::budget::PRICES;
use super::context::{Effort, FitContext, TreeSequence};
use super::samples::{self, CellLosses, MeanLoss, TimingStatistic};
use super::validation::{FitMethod, Validation, ValidationResult};
use super::{HeldOut, Model, ModelResult, SizeScore};
use crate::stats;

/// The smoothings to try, in octaves of process counts.
const REACHES: [f32; 3] = [0.1, 0.0, 0.3];
/// The mean loss that a leaf must save to be worth reading, verifying and shipping.
const LEAST_SAVING: f64 = 5e-4;
/// Jobs also run at the measured points. In a tree's rating they count as much as this many
/// held-out process counts or sizes.
const SEEN_UNITS: f64 = 4.0;
/// The price of a leaf unless validation shows that another is better.
const USUAL_PRICE: usize = 5;

pub struct ModelSelection {
    pub models: Vec<ModelResult>,
    /// The index of the best of `models`.
    pub chosen: usize,
    pub held_out: Option<HeldOut>,
    pub coarsened: bool,
}

/// Fits each of `models`, and chooses among them unless the options do.
pub fn select(context: &FitContext, models: &[Model]) -> ModelSelection {
    let scored = context.losses(TimingStatistic::Median);
    let steady = (!context.is_exact()).then(|| context.losses(TimingStatistic::Steady));
    let fitted = steady.as_ref().unwrap_or(&scored);
    let validation = Validation::new(context, fitted);
    let lead = context.options.model.unwrap_or(Model::Optimal);
    let run = |methods: Vec<FitMethod>| match &validation {
        Some(validation) if !methods.is_empty() => validation.run(&methods, fitted, &scored),
        _ => Vec::new(),
    };

    let held_out = validation.as_ref().map(|validation| validation.held_out);
    let smooth = held_out == Some(HeldOut::ProcessCounts) && !context.is_exact();
    let reaches: &[f32] = if !smooth { &[0.0] } else { &REACHES };
    let smoothed = |&reach| FitMethod { model: lead, reach };
    let smoothings = run(reaches.iter().map(smoothed).collect());
    let smoothing = best_smoothing(context, smoothings);
    let reach = smoothing.as_ref().map_or(0.0, |trial| trial.method.reach);
    let others = models.iter().filter(|&&model| model != lead);
    let mut trials = run(others.map(|&model| FitMethod { model, reach }).collect());
    trials.extend(smoothing);

    let training = context.prepare(&fitted.iter().collect::<Vec<_>>());
    let effort = match context.options.model {
        Some(Model::Optimal) => Effort::Exact,
        _ => Effort::Final,
    };
    let fit = |&model: &Model| {
        let trial = trials.iter().find(|trial| trial.method.model == model);
        let sequence = training.sequence(model, reach, effort);
        CandidateModel::new(context, model, sequence, trial, &scored)
    };
    let candidates: Vec<CandidateModel> = models.par_iter().map(fit).collect();
    let usual = models.iter().position(|&model| model == lead).unwrap_or(0);
    let chosen = match context.options.model {
        Some(_) => usual,
        None => best_model(&candidates, usual),
    };
    ModelSelection {
        coarsened: candidates[chosen].sequence.coarsened,
        models: candidates.iter().map(CandidateModel::result).collect(),
        chosen,
        held_out,
    }
}

/// The prices to choose from. Under a limit on the size there is only the lowest.
fn slots(context: &FitContext) -> std::ops::Range<usize> {
    match context.has_size_limit() {
        true => 0..1,
        false => 1..PRICES,
    }
}

/// One model at its best size.
struct CandidateModel<'a> {
    model: Model,
    sequence: TreeSequence,
    /// Each tree's mean loss on the timings that it was fitted to.
    losses: Vec<MeanLoss>,
    trial: Option<&'a ValidationResult>,
    slot: usize,
}

/// How one tree did in a trial.
#[derive(Clone, Copy)]
struct TreeRating<'a> {
    trial: &'a ValidationResult,
    slot: usize,
    /// What counts against it besides its held-out loss.
    penalty: f64,
}
impl<'a> TreeRating<'a> {
    fn new(trial: &'a ValidationResult, slot: usize, penalty: f64) -> Self {
        Self {
            trial,
            slot,
            penalty,
        }
    }

    /// How far this tree is ahead of `usual`, less what chance explains.
    fn sure_lead(self, usual: TreeRating) -> f64 {
        let rating = |tree: TreeRating| tree.trial.loss(tree.slot) + tree.penalty;
        let error = self.trial.error(self.slot, usual.trial, usual.slot);
        let doubt = stats::student_95(self.trial.units() - 1);
        rating(usual) - rating(self) - doubt * error
    }
}

/// The key of the rival that is surely ahead of `usual` by the most, if any is.
fn surely_better<'a>(
    usual: TreeRating,
    rivals: impl Iterator<Item = (usize, TreeRating<'a>)>,
) -> Option<usize> {
    let leads = rivals.map(|(key, rival)| (key, rival.sure_lead(usual)));
    let ahead = leads.filter(|&(_, lead)| lead > 0.0);
    Some(ahead.max_by(|a, b| a.1.total_cmp(&b.1))?.0)
}

/// The first of `trials`, unless another is surely better when both are at their best size.
fn best_smoothing(context: &FitContext, trials: Vec<ValidationResult>) -> Option<ValidationResult> {
    let rating_of = |at: usize| {
        let trial = trials.get(at)?;
        let slot = slots(context).min_by(|&a, &b| trial.loss(a).total_cmp(&trial.loss(b)))?;
        Some((at, TreeRating::new(trial, slot, 0.0)))
    };
    let best = surely_better(rating_of(0)?.1, (1..).map_while(rating_of)).unwrap_or(0);
    trials.into_iter().nth(best)
}

fn best_model(candidates: &[CandidateModel], usual: usize) -> usize {
    let rating_of = |at: usize| candidates[at].rating_of(candidates[at].slot);
    let rivals = (0..candidates.len()).filter_map(|at| Some((at, rating_of(at)?)));
    let better = rating_of(usual).and_then(|it| surely_better(it, rivals));
    better.unwrap_or(usual)
}

impl<'a> CandidateModel<'a> {
    fn new(
        context: &FitContext,
        model: Model,
        sequence: TreeSequence,
        trial: Option<&'a ValidationResult>,
        scored: &[CellLosses],
    ) -> Self {
        let mut samples: Vec<&CellLosses> = scored.iter().collect();
        let loss = |root| samples::mean_loss(context, root, &mut samples);
        let slot = USUAL_PRICE.min(slots(context).end - 1);
        let usual = Self {
            model,
            losses: sequence.trees.iter().map(loss).collect(),
            sequence,
            trial,
            slot,
        };
        let rivals = slots(context).filter_map(|slot| Some((slot, usual.rating_of(slot)?)));
        let rating = usual.rating_of(slot);
        let better = rating.and_then(|it| surely_better(it, rivals));
        Self {
            slot: better.unwrap_or(slot),
            ..usual
        }
    }

    fn rating_of(&self, slot: usize) -> Option<TreeRating<'a>> {
        let trial = self.trial?;
        let seen = self.losses[slot].rated * SEEN_UNITS / trial.units() as f64;
        let leaves = self.sequence.trees[slot].leaf_count() as f64;
        Some(TreeRating::new(trial, slot, seen + LEAST_SAVING * leaves))
    }

    fn result(&self) -> ModelResult {
        let point = |slot: usize| SizeScore {
            leaves: self.sequence.trees[slot].leaf_count(),
            slowdown: self.losses[slot].plain.exp(),
            held_out_slowdown: self.trial.map(|trial| trial.slowdown(slot)),
        };
        let chosen = point(self.slot);
        let mut curve = vec![chosen];
        curve.extend((0..PRICES).rev().map(point));
        curve.sort_by_key(|point| point.leaves);
        curve.dedup_by_key(|point| point.leaves);
        ModelResult {
            model: self.model,
            root: self.sequence.trees[self.slot].clone(),
            chosen,
            curve,
        }
    }
}
