//! CART: greedy splits by the Gini impurity of the winners, found by `linfa-trees`.
//!
//! Deep fits of that crate go wrong where many rows share a feature value, as they do on a grid,
//! so this module recurses over its stumps. With three or more classes it also breaks ties by
//! the order of a hash map, so each stump sets one winner against all others.

use std::cmp::Reverse;

use itertools::Itertools;
use linfa::Dataset;
use linfa::traits::Fit;
use linfa_trees::DecisionTree;
use ndarray::{Array1, Array2};

use super::greedy::FullTree;
use super::lattice::{Cut, Rectangle, Rows};
use super::problem::Problem;

/// The commonest winners in a block, each of which proposes a cut.
const PROPOSALS: usize = 3;

struct Cart<'a> {
    problem: &'a Problem<'a>,
    /// The cuts of each axis. A feature is the number of them that a place fails.
    axes: Vec<&'a [Cut]>,
    /// Each place's best choice.
    winners: Vec<usize>,
}

/// Grows a tree of at most `depth` tests on any path.
pub fn grow(problem: &Problem, depth: usize) -> FullTree {
    let lattice = problem.lattice;
    let winner = |(row, column)| {
        let costs = problem.costs(row, column).iter();
        costs.position_min_by(|a, b| a.total_cmp(b)).unwrap_or(0)
    };
    let cart = Cart {
        problem,
        axes: lattice.cuts.chunk_by(|a, b| a.axis == b.axis).collect(),
        winners: lattice.whole().places().map(winner).collect(),
    };
    let next = |block: &Rectangle, left: usize| {
        let left = left.checked_sub(1)?;
        Some((cart.best_cut(block)?, left))
    };
    FullTree::new(problem, &lattice.whole(), depth, &next)
}

impl Cart<'_> {
    /// The rows with a winner other than the default, if the others must be cut off first. Some
    /// formats can keep the default only for whole rows, which a cut by size would rule out.
    fn rows_to_set_apart(&self, block: &Rectangle) -> Option<Rows> {
        let (lattice, default) = (self.problem.lattice, self.problem.default);
        if self.problem.default_ranges || block.columns.len() < lattice.columns.len() {
            return None;
        }
        let beaten =
            |&(row, column): &(usize, usize)| self.winners[lattice.index(row, column)] != default;
        let tuned = block
            .places()
            .filter(beaten)
            .fold(0, |rows, (row, _)| rows | 1 << row);
        (tuned != 0 && tuned != block.rows).then_some(tuned)
    }

    /// Of the proposed cuts, the one after which the least time is lost.
    fn best_cut(&self, block: &Rectangle) -> Option<Cut> {
        let timed = |&(row, column): &(usize, usize)| self.problem.weight(row, column) > 0.0;
        let places: Vec<_> = block.places().filter(timed).collect();
        let winner = |&(row, column)| self.winners[self.problem.lattice.index(row, column)];
        let mut winners: Vec<usize> = places.iter().map(winner).collect();
        if let Some(tuned) = self.rows_to_set_apart(block) {
            winners = places
                .iter()
                .map(|(row, _)| (tuned >> row & 1) as usize)
                .collect();
        }
        let mut sorted = winners.clone();
        sorted.sort_unstable();
        let mut classes: Vec<&[usize]> = sorted.chunk_by(|a, b| a == b).collect();
        classes.sort_by_key(|class| Reverse(class.len()));
        // Two classes propose the same cut, and one class none.
        let proposals = match classes.len() {
            count @ ..=2 => count.saturating_sub(1),
            _ => PROPOSALS,
        };

        let features = Array2::from_shape_fn((places.len(), self.axes.len()), |(at, axis)| {
            let (row, column) = places[at];
            self.axes[axis].partition_point(|cut| !cut.passes(row, column)) as f32
        });
        let rated = classes.iter().take(proposals).filter_map(|class| {
            let labels = winners.iter().map(|&winner| winner == class[0]).collect();
            let (axis, cut) = stump(features.clone(), labels)?;
            let cut = self.axes[axis][cut];
            let cost: f32 = block
                .split(cut)?
                .iter()
                .map(|part| self.problem.leaf(part).1)
                .sum();
            Some((cost, cut))
        });
        Some(rated.min_by(|a, b| a.0.total_cmp(&b.0))?.1)
    }
}

/// The feature, and the greatest value of it on the lower side, of the purest split.
fn stump(features: Array2<f32>, labels: Array1<bool>) -> Option<(usize, usize)> {
    let parameters = DecisionTree::params().max_depth(Some(1));
    let tree = parameters.fit(&Dataset::new(features, labels)).ok()?;
    // The split stays readable even where the crate prunes it for having equal majorities.
    let (feature, threshold, purer) = tree.root_node().split();
    (purer > 0.0).then_some((feature, threshold as usize))
}
