//! Choosing one tree for a grid.

use rayon::prelude::*;

use super::budget::PRICES;
use super::samples::{self, MeanLoss, Reading, Sample};
use super::study::{Effort, Ladder, Study};
use super::validation::{Method, Trial, Validation};
use super::{Contender, HeldOut, Model, Point};
use crate::stats;

/// The smoothings to try, in octaves of process counts.
const REACHES: [f32; 3] = [0.1, 0.0, 0.3];
/// The mean loss that a leaf must save to be worth reading, verifying and shipping.
const ECONOMY: f64 = 5e-4;
/// Jobs also run at the measured points. In a tree's rating they count as much as this many
/// held-out process counts or sizes.
const SEEN_UNITS: f64 = 4.0;
/// The price of a leaf unless validation shows that another is better.
const USUAL_PRICE: usize = 5;

pub struct Selection {
    pub models: Vec<Contender>,
    /// The index of the best of `models`.
    pub chosen: usize,
    pub held_out: Option<HeldOut>,
    pub coarsened: bool,
}

/// Fits each of `models`, and chooses among them unless the options do.
pub fn select(study: &Study, models: &[Model]) -> Selection {
    let scored = Sample::all(study.grid, study.noise, Reading::Median);
    let steady = (!study.is_exact()).then(|| Sample::all(study.grid, study.noise, Reading::Steady));
    let fitted = steady.as_ref().unwrap_or(&scored);
    let validation = Validation::new(study, fitted);
    let lead = study.options.model.unwrap_or(Model::Optimal);
    let run = |methods: Vec<Method>| match &validation {
        Some(validation) if !methods.is_empty() => validation.run(&methods, fitted, &scored),
        _ => Vec::new(),
    };

    let held_out = validation.as_ref().map(|validation| validation.held_out);
    let smooth = held_out == Some(HeldOut::ProcessCounts) && !study.is_exact();
    let reaches: &[f32] = if !smooth { &[0.0] } else { &REACHES };
    let smoothings = run(reaches
        .iter()
        .map(|&reach| Method { model: lead, reach })
        .collect());
    let smoothing = best_smoothing(study, smoothings);
    let reach = smoothing.as_ref().map_or(0.0, |trial| trial.method.reach);
    let others = models.iter().filter(|&&model| model != lead);
    let mut trials = run(others.map(|&model| Method { model, reach }).collect());
    trials.extend(smoothing);

    let training = study.prepare(&fitted.iter().collect::<Vec<_>>());
    let effort = if study.options.model == Some(Model::Optimal) {
        Effort::Exact
    } else {
        Effort::Final
    };
    let fit = |&model: &Model| {
        let trial = trials.iter().find(|trial| trial.method.model == model);
        Candidate::new(
            study,
            model,
            training.ladder(model, reach, effort),
            trial,
            &scored,
        )
    };
    let candidates: Vec<Candidate> = models.par_iter().map(fit).collect();
    let usual = models.iter().position(|&model| model == lead).unwrap_or(0);
    let chosen = match study.options.model {
        Some(_) => usual,
        None => best_model(&candidates, usual),
    };
    Selection {
        coarsened: candidates[chosen].ladder.coarsened,
        models: candidates.iter().map(Candidate::contender).collect(),
        chosen,
        held_out,
    }
}

/// The prices to choose from. Under a limit on the size there is only the lowest.
fn slots(study: &Study) -> std::ops::Range<usize> {
    if study.has_size_limit() {
        0..1
    } else {
        1..PRICES
    }
}

/// One model at its best size.
struct Candidate<'a> {
    model: Model,
    ladder: Ladder,
    /// Each tree's mean loss on the timings that it was fitted to.
    losses: Vec<MeanLoss>,
    trial: Option<&'a Trial>,
    slot: usize,
}

/// How one tree did in a trial.
#[derive(Clone, Copy)]
struct Standing<'a> {
    trial: &'a Trial,
    slot: usize,
    /// What counts against it besides its held-out loss.
    penalty: f64,
}

impl Standing<'_> {
    /// How far this tree is ahead of `usual`, less what chance explains.
    fn sure_lead(self, usual: Self) -> f64 {
        let rating = |tree: Self| tree.trial.loss(tree.slot) + tree.penalty;
        let error = self.trial.error(self.slot, usual.trial, usual.slot);
        let doubt = stats::student_95(self.trial.units() - 1);
        rating(usual) - rating(self) - doubt * error
    }
}

/// The key of the rival that is surely ahead of `usual` by the most, if any is.
fn upset<'a>(
    usual: Standing,
    rivals: impl Iterator<Item = (usize, Standing<'a>)>,
) -> Option<usize> {
    let leads = rivals.map(|(key, rival)| (key, rival.sure_lead(usual)));
    let ahead = leads.filter(|&(_, lead)| lead > 0.0);
    Some(ahead.max_by(|a, b| a.1.total_cmp(&b.1))?.0)
}

/// The first of `trials`, unless another is surely better when both are at their best size.
fn best_smoothing(study: &Study, trials: Vec<Trial>) -> Option<Trial> {
    let standing = |at: usize| {
        let trial = trials.get(at)?;
        let slot = slots(study).min_by(|&a, &b| trial.loss(a).total_cmp(&trial.loss(b)))?;
        Some((
            at,
            Standing {
                trial,
                slot,
                penalty: 0.0,
            },
        ))
    };
    let best = upset(standing(0)?.1, (1..).map_while(standing)).unwrap_or(0);
    trials.into_iter().nth(best)
}

fn best_model(candidates: &[Candidate], usual: usize) -> usize {
    let standing = |at: usize| candidates[at].standing(candidates[at].slot);
    let rivals = (0..candidates.len()).filter_map(|at| Some((at, standing(at)?)));
    standing(usual)
        .and_then(|usual| upset(usual, rivals))
        .unwrap_or(usual)
}

impl<'a> Candidate<'a> {
    fn new(
        study: &Study,
        model: Model,
        ladder: Ladder,
        trial: Option<&'a Trial>,
        scored: &[Sample],
    ) -> Self {
        let mut samples: Vec<&Sample> = scored.iter().collect();
        let loss = |root| samples::mean_loss(study, root, &mut samples);
        let slot = if study.has_size_limit() {
            0
        } else {
            USUAL_PRICE
        };
        let usual = Self {
            model,
            losses: ladder.trees.iter().map(loss).collect(),
            ladder,
            trial,
            slot,
        };
        let rivals = slots(study).filter_map(|slot| Some((slot, usual.standing(slot)?)));
        let better = usual.standing(slot).and_then(|usual| upset(usual, rivals));
        Self {
            slot: better.unwrap_or(slot),
            ..usual
        }
    }

    fn standing(&self, slot: usize) -> Option<Standing<'a>> {
        let trial = self.trial?;
        let seen = self.losses[slot].rated * SEEN_UNITS / trial.units() as f64;
        Some(Standing {
            trial,
            slot,
            penalty: seen + ECONOMY * self.ladder.trees[slot].leaf_count() as f64,
        })
    }

    fn contender(&self) -> Contender {
        let point = |slot: usize| Point {
            leaves: self.ladder.trees[slot].leaf_count(),
            slowdown: self.losses[slot].plain.exp(),
            held_out_slowdown: self.trial.map(|trial| trial.slowdown(slot)),
        };
        let chosen = point(self.slot);
        let mut curve = vec![chosen];
        curve.extend((0..PRICES).rev().map(point));
        curve.sort_by_key(|point| point.leaves);
        curve.dedup_by_key(|point| point.leaves);
        Contender {
            model: self.model,
            root: self.ladder.trees[self.slot].clone(),
            chosen,
            curve,
        }
    }
}
