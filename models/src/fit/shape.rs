//! A tree over the lattice, and its translation into thresholds between the measured points.

use colltune_decision_tables::Choice;
use colltune_decision_tables::tree::Node;
use itertools::Itertools;

use super::lattice::{Cut, Rectangle, TestAxis};
use super::problem::Problem;

/// A threshold keeps this share of a gap, in logarithms, away from either measured point.
const CLEARANCE: f64 = 0.25;
/// A size threshold may move by this share of its gap to become a round number.
const ROUNDING: f64 = 0.15;

#[derive(Clone, Debug, PartialEq)]
pub enum IndexTree {
    Leaf(usize),
    /// The subtrees that pass and that fail the cut.
    Split(Cut, Box<[IndexTree; 2]>),
}

/// The measured places next to a cut on one side.
struct CutSide {
    value: u64,
    /// The mean loss of giving them to the subtree on the other side.
    stake: f64,
}

impl IndexTree {
    pub fn leaves(&self) -> usize {
        match self {
            Self::Leaf(_) => 1,
            Self::Split(_, parts) => parts.iter().map(Self::leaves).sum(),
        }
    }

    pub fn depth(&self) -> usize {
        match self {
            Self::Leaf(_) => 0,
            Self::Split(_, parts) => 1 + parts[0].depth().max(parts[1].depth()),
        }
    }

    fn cost_at(&self, problem: &Problem, row: usize, column: usize) -> f64 {
        match self {
            Self::Leaf(choice) => problem.costs(row, column)[*choice].into(),
            Self::Split(cut, parts) => {
                parts[usize::from(!cut.passes(row, column))].cost_at(problem, row, column)
            }
        }
    }

    pub fn cost(&self, problem: &Problem) -> f64 {
        let places = problem.lattice.whole().places();
        places
            .map(|(row, column)| self.cost_at(problem, row, column))
            .sum()
    }

    pub fn to_node(&self, problem: &Problem, choices: &[Choice]) -> Node {
        self.node_in(&problem.lattice.whole(), problem, choices)
    }

    fn node_in(&self, block: &Rectangle, problem: &Problem, choices: &[Choice]) -> Node {
        let (cut, parts) = match self {
            Self::Leaf(choice) => return Node::Leaf(choices[*choice].clone()),
            Self::Split(cut, parts) => (*cut, parts),
        };
        let blocks = block.split(cut).expect("a fitter's cut splits its block");
        let node = |side: usize| parts[side].node_in(&blocks[side], problem, choices);
        let edge = |side: usize| edge(problem, cut.axis, &blocks[side], parts, side);
        match (edge(0), edge(1), node(0), node(1)) {
            (Some(below), Some(above), yes, no) if yes != no => {
                Node::split(cut.axis.below(threshold(cut.axis, &below, &above)), yes, no)
            }
            (None, _, _, no) => no,
            (_, _, yes, _) => yes,
        }
    }
}

/// The top edge of the passing block (side 0), or the bottom edge of the failing one.
fn edge(
    problem: &Problem,
    axis: TestAxis,
    block: &Rectangle,
    parts: &[IndexTree; 2],
    side: usize,
) -> Option<CutSide> {
    let value = |&(row, column): &(usize, usize)| {
        let (low, high) = problem.lattice.span(axis, row, column);
        [high, low][side]
    };
    // A place without timings still counts if some choice is barred there.
    let known = |&(row, column): &(usize, usize)| {
        problem.weight(row, column) > 0.0 || problem.costs(row, column).iter().any(|&c| c > 0.0)
    };
    let places: Vec<_> = block
        .places()
        .filter(known)
        .map(|p| (value(&p), p))
        .collect();
    let (least, most) = places.iter().map(|it| it.0).minmax().into_option()?;
    let nearest = [most, least][side];
    let (mut stake, mut weight) = (0.0, 0.0);
    for &(_, (row, column)) in places.iter().filter(|(value, _)| *value == nearest) {
        stake += parts[1 - side].cost_at(problem, row, column)
            - parts[side].cost_at(problem, row, column);
        weight += f64::from(problem.weight(row, column));
    }
    Some(CutSide {
        value: nearest,
        stake: (stake / weight.max(1e-9)).max(1e-9),
    })
}

/// Where the two sides' losses cross, if they change evenly with the logarithm of the value.
/// The side with more at stake gets more of the gap.
fn threshold(axis: TestAxis, below: &CutSide, above: &CutSide) -> u64 {
    let share = (below.stake / (below.stake + above.stake)).clamp(CLEARANCE, 1.0 - CLEARANCE);
    let low = (below.value as f64).max(0.5);
    let gap = (above.value as f64 / low).ln();
    let crossing = low * (share * gap).exp();
    let with_bits = |bits: i32| {
        let unit = 2_f64.powi(crossing.log2() as i32 + 1 - bits);
        (crossing / unit).round() * unit
    };
    let near =
        |value: &f64| axis == TestAxis::Bytes && (value / crossing).ln().abs() <= ROUNDING * gap;
    let rounded = (1..=8).map(with_bits).find(near).unwrap_or(crossing);
    (rounded.ceil() as u64).clamp(below.value + 1, above.value)
}
