//! One grid under one set of options: from samples to trees of every size.

use colltune_decision_tables::Choice;
use colltune_decision_tables::tree::Node;
use colltune_libraries::catalogue::Abilities;

use super::budget::Budget;
use super::evidence::Evidence;
use super::lattice::{self, Lattice};
use super::losses::Losses;
use super::problem::Problem;
use super::samples::{CellLosses, TimingStatistic};
use super::shape::IndexTree;
use super::{FitOptions, Model, cart, optimal, quadtree};
use crate::effect::{LAUNCH_NOISE, no_effect};
use crate::grid::Grid;
use crate::noise::Noise;

/// Unless told otherwise, a rule must gain this share of the noise in the mean.
const NOISE_PENALTY: f64 = 0.5;
/// Coarse rules can gain a little on average under any noise, so the penalty stops here.
const MOST_PENALTY: f64 = 0.02;
/// Where all candidates time alike. Neighbouring sizes share a launch, and so its error.
const ALIKE_ERROR: f64 = 2.0 * LAUNCH_NOISE;

/// The additions that the optimal fitter may spend.
#[derive(Clone, Copy)]
#[repr(u64)]
pub enum Effort {
    /// For one of the many fits of a validation.
    Trial = 40_000_000,
    Final = 600_000_000,
    /// For a fit that was asked to be exact.
    Exact = 8_000_000_000,
}

pub struct FitContext<'a> {
    pub grid: &'a Grid,
    pub options: &'a FitOptions<'a>,
    pub format: Abilities,
    pub noise: Noise,
    /// Whether all candidates time alike. Then the differences between them are those between
    /// launches, which neither repeats nor neighbouring cells show in full.
    pub alike: bool,
    /// The grid's choices, and the default at the end if it has no timings.
    pub choices: Vec<Choice>,
    pub default: usize,
}

/// One model's trees, one for each price of a leaf.
pub struct TreeSequence {
    pub trees: Vec<Node>,
    pub coarsened: bool,
}

impl<'a> FitContext<'a> {
    pub fn new(grid: &'a Grid, options: &'a FitOptions<'a>) -> Self {
        let mut choices = grid.choices.clone();
        let default = grid.default_index().unwrap_or(choices.len());
        choices.resize(choices.len().max(default + 1), Choice::default());
        let exact = options.model.is_some() && options.max_leaves.or(options.max_depth).is_some();
        let alike = options.min_gain.is_none() && !exact && no_effect(grid);
        Self {
            grid,
            options,
            format: options.limits.format(&grid.collective),
            noise: Noise::of(grid).with_error(if alike { ALIKE_ERROR } else { 0.0 }),
            alike,
            choices,
            default,
        }
    }

    pub fn losses(&self, statistic: TimingStatistic) -> Vec<CellLosses> {
        CellLosses::all(self.grid, self.noise, statistic)
    }

    pub fn has_default(&self) -> bool {
        self.default < self.grid.choices.len()
    }

    pub fn has_size_limit(&self) -> bool {
        self.options.max_leaves.is_some() || self.options.max_depth.is_some()
    }

    /// With both a model and a size given, the fit takes the timings as they are.
    pub fn is_exact(&self) -> bool {
        self.options.model.is_some() && self.has_size_limit()
    }

    /// The loss that a rule carries in every cell, so that the default wins ties.
    pub fn rule_penalty(&self) -> f32 {
        match self.options.min_gain {
            _ if self.alike => LAUNCH_NOISE as f32,
            _ if !self.has_default() || !self.format.default_ranges => 0.0,
            Some(gain) => gain.ln_1p() as f32,
            None => (NOISE_PENALTY * self.noise.typical).min(MOST_PENALTY) as f32,
        }
    }

    /// Lays out `samples`, which must be sorted and not empty, for fitting.
    pub fn prepare(&'a self, samples: &[&CellLosses]) -> Training<'a> {
        let choices = self.choices.len();
        let cells = samples.iter().map(|sample| sample.cell);
        let probes = if self.is_exact() {
            Vec::new()
        } else {
            lattice::probes(cells.clone())
        };
        let lattice = Lattice::new(cells.chain(probes), choices, self.format);
        let losses = match self.is_exact() {
            true => Losses::scored(&lattice, samples, choices, self.default),
            false => Losses::filled(&lattice, samples, choices, self.default),
        };
        let default_loss = |place| losses.at(place)[self.default];
        Training {
            context: self,
            evidence: Evidence::new(self, &lattice, samples, default_loss),
            lattice,
            losses,
        }
    }
}

pub struct Training<'a> {
    context: &'a FitContext<'a>,
    lattice: Lattice,
    losses: Losses,
    evidence: Evidence,
}

impl Training<'_> {
    /// Fits `model` to the losses, smoothed over `reach` octaves. Where a price would buy more
    /// leaves than the options allow, the best tree that they do allow stands in.
    pub fn sequence(&self, model: Model, reach: f32, effort: Effort) -> TreeSequence {
        let options = self.context.options;
        let (max_leaves, max_depth) = (options.max_leaves, options.max_depth);
        let losses = self.losses.smoothed(&self.lattice, reach);
        let problem = Problem::new(self.context, &self.lattice, &self.evidence, losses);
        let depth = max_depth.unwrap_or(usize::MAX);
        let grown = match model {
            Model::Optimal => None,
            Model::Cart => Some(cart::grow(&problem, depth)),
            Model::Quadtree => Some(quadtree::grow(&problem, depth)),
        };
        let solve = |budget: Budget| match &grown {
            Some(grown) => (grown.pruned(&budget), false),
            None => optimal::solve(&problem, &budget, max_depth, effort as usize),
        };

        let (mut shapes, mut coarsened) = solve(Budget::prices(problem.total_weight));
        if let Some(most) = max_leaves.filter(|&most| shapes[0].leaves() > most) {
            let (mut allowed, coarse) = solve(Budget::leaves(most.max(1), problem.total_weight));
            // Prices are cheaper to solve for, so one may have seen cuts that were left out here.
            let small = shapes.iter().filter(|it| coarse && it.leaves() <= most);
            allowed.extend(small.cloned());
            allowed.sort_by(|a, b| a.cost(&problem).total_cmp(&b.cost(&problem)));
            for shape in shapes.iter_mut().filter(|shape| shape.leaves() > most) {
                *shape = allowed[0].clone();
            }
            coarsened = coarse;
        }
        let node = |shape: &IndexTree| shape.to_node(&problem, &self.context.choices).simplified();
        TreeSequence {
            trees: shapes.iter().map(node).collect(),
            coarsened: coarsened || self.lattice.merged,
        }
    }
}
