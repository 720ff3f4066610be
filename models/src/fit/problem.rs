//! What every fitter minimises: the cost of a leaf on any block of the lattice.

use std::ops::Range;

use super::context::FitContext;
use super::evidence::Evidence;
use super::lattice::{Lattice, Rectangle, Rows, members};
use super::losses::Losses;

/// The loss of a default that was never measured, or that failed: it is the last resort.
const UNMEASURED_DEFAULT_LOSS: f32 = 20.0;

/// One choice's totals over some places.
#[derive(Clone, Copy, Default)]
struct Totals {
    cost: f64,
    gain: f64,
    variance: f64,
    cells: f64,
}

pub struct Problem<'a> {
    pub lattice: &'a Lattice,
    /// The cells that each place stands for.
    pub weights: Vec<f32>,
    pub total_weight: f32,
    pub choices: usize,
    /// Weighted losses, by place and then by choice, with the penalties of rules.
    costs: Vec<f32>,
    evidence: &'a Evidence,
    pub default: usize,
    /// Whether the format can keep the default for only some sizes.
    pub default_ranges: bool,
}

impl<'a> Problem<'a> {
    pub fn new(
        context: &FitContext,
        lattice: &'a Lattice,
        evidence: &'a Evidence,
        losses: Losses,
    ) -> Self {
        let choices = context.choices.len();
        let total_weight: f32 = losses.weights.iter().sum();
        let forbidden = 10.0 * UNMEASURED_DEFAULT_LOSS * total_weight;
        let (rule_penalty, has_default) = (context.rule_penalty(), context.has_default());
        let cost = |at: usize| {
            let (place, choice) = (at / choices, at % choices);
            let (weight, loss) = (losses.weights[place], losses.at(place)[choice]);
            match choice == context.default {
                _ if weight == 0.0 && !evidence.barred[at] => 0.0,
                true if has_default => weight * loss,
                // Each of the names then stands for the default.
                true if context.alike => 0.0,
                true => weight * UNMEASURED_DEFAULT_LOSS,
                false if evidence.barred[at] => forbidden,
                false => weight * (loss + rule_penalty),
            }
        };
        Self {
            lattice,
            costs: (0..lattice.len() * choices).map(cost).collect(),
            weights: losses.weights,
            total_weight,
            choices,
            evidence,
            default: context.default,
            default_ranges: context.format.default_ranges || !has_default,
        }
    }

    /// What each choice costs in one place.
    pub fn costs(&self, row: usize, column: usize) -> &[f32] {
        &self.costs[self.lattice.index(row, column) * self.choices..][..self.choices]
    }

    pub fn weight(&self, row: usize, column: usize) -> f32 {
        self.weights[self.lattice.index(row, column)]
    }

    /// The best choice for `block`, and its cost.
    pub fn leaf(&self, block: &Rectangle) -> (usize, f32) {
        let ends = [block.columns.start, block.columns.end];
        self.strip(block.rows, &ends).leaf(0..1)
    }

    /// Prepares the leaves on `rows` between any two of the rising columns `ends`.
    pub fn strip(&self, rows: Rows, ends: &[usize]) -> Strip<'_> {
        let mut totals = vec![Totals::default(); ends.len() * self.choices];
        for (at, columns) in ends.windows(2).enumerate() {
            let (before, after) = totals.split_at_mut((at + 1) * self.choices);
            let running = &mut after[..self.choices];
            running.copy_from_slice(&before[at * self.choices..]);
            for row in members(rows) {
                for column in columns[0]..columns[1] {
                    let leads =
                        &self.evidence.leads[self.lattice.index(row, column) * self.choices..];
                    let place = self.costs(row, column).iter().zip(leads);
                    for (totals, (&cost, lead)) in running.iter_mut().zip(place) {
                        totals.cost += f64::from(cost);
                        totals.gain += f64::from(lead.gain);
                        totals.variance += f64::from(lead.variance);
                        totals.cells += f64::from(lead.cells);
                    }
                }
            }
        }
        let every_size = ends[0] == 0 && ends[ends.len() - 1] == self.lattice.columns.len();
        Strip {
            problem: self,
            every_size: every_size.then_some(0..ends.len() - 1),
            totals,
        }
    }
}

/// Running totals along the columns of some rows.
pub struct Strip<'a> {
    problem: &'a Problem<'a>,
    /// The run that covers all sizes, if there is one.
    every_size: Option<Range<usize>>,
    totals: Vec<Totals>,
}

impl Strip<'_> {
    /// The best choice between two of the strip's ends, and its cost.
    ///
    /// A choice that does not clear the threshold gets no credit for its gain, and the default wins
    /// ties. So such a choice stands only where the format leaves no room for the default.
    pub fn leaf(&self, run: Range<usize>) -> (usize, f32) {
        let Problem {
            choices, default, ..
        } = *self.problem;
        let start = &self.totals[run.start * choices..][..choices];
        let end = &self.totals[run.end * choices..][..choices];
        let default_cost = end[default].cost - start[default].cost;
        let rounding = 1e-6 * default_cost + 1e-9;
        let sayable = self.problem.default_ranges || self.every_size.as_ref() == Some(&run);
        let unsayable = f64::from(UNMEASURED_DEFAULT_LOSS * self.problem.total_weight);
        let handicap = if sayable { -rounding } else { unsayable };
        let mut best = (default, default_cost + handicap);
        for (choice, (start, end)) in start.iter().zip(end).enumerate() {
            let cost = end.cost - start.cost;
            if choice == default || cost >= best.1 {
                continue;
            }
            let (gain, variance) = (end.gain - start.gain, end.variance - start.variance);
            let threshold = self.problem.evidence.threshold;
            let real = threshold.is_cleared(gain, variance, end.cells - start.cells);
            // Among choices that get no credit, the fastest still wins.
            let credited = match real {
                true => cost,
                false => cost.max(default_cost + 1e-3 * cost),
            };
            if credited < best.1 {
                best = (choice, credited);
            }
        }
        (best.0, best.1 as f32)
    }
}
