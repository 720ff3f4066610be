//! Growing a tree one split at a time, and pruning it to the least loss for its size.

use super::budget::Budget;
use super::lattice::{Cut, Rectangle};
use super::problem::Problem;
use super::shape::IndexTree;

/// A fully grown tree, any split of which can be undone.
pub struct FullTree {
    choice: usize,
    cost: f32,
    split: Option<(Cut, Box<[FullTree; 2]>)>,
}

/// The best value of a subtree in each slot of a budget.
struct SubtreeValues {
    values: Vec<f32>,
    parts: Option<Box<[SubtreeValues; 2]>>,
}

impl FullTree {
    /// Splits `block` by the cuts that `next` gives. It passes a `State` down each branch.
    pub fn new<State: Copy>(
        problem: &Problem,
        block: &Rectangle,
        state: State,
        next: &impl Fn(&Rectangle, State) -> Option<(Cut, State)>,
    ) -> Self {
        let (choice, cost) = problem.leaf(block);
        let least = |(row, column)| problem.costs(row, column).iter().copied().reduce(f32::min);
        let floor: f32 = block.places().filter_map(least).sum();
        let grow = || {
            let (cut, state) = next(block, state)?;
            let subtree = |part| Self::new(problem, &part, state, next);
            Some((cut, Box::new(block.split(cut)?.map(subtree))))
        };
        let split = (cost > floor * (1.0 + 1e-6)).then(grow).flatten();
        Self {
            choice,
            cost,
            split,
        }
    }

    /// The best pruned tree for each answer of `budget`.
    pub fn pruned(&self, budget: &Budget) -> Vec<IndexTree> {
        let valued = self.valued(budget);
        budget
            .answers()
            .map(|slot| self.shape(&valued, budget, slot))
            .collect()
    }

    fn valued(&self, budget: &Budget) -> SubtreeValues {
        let leaf = |slot| budget.leaf(self.cost, slot);
        let mut values: Vec<f32> = (0..budget.slots()).map(leaf).collect();
        let parts = self.split.as_ref().map(|(_, parts)| {
            let parts = parts.each_ref().map(|part| part.valued(budget));
            budget.join(&parts[0].values, &parts[1].values, &mut values);
            Box::new(parts)
        });
        SubtreeValues { values, parts }
    }

    fn shape(&self, valued: &SubtreeValues, budget: &Budget, slot: usize) -> IndexTree {
        if let (Some((cut, parts)), Some(values)) = (&self.split, &valued.parts)
            && let Some((value, slots)) = budget.share(slot, &values[0].values, &values[1].values)
            && value < budget.leaf(self.cost, slot)
        {
            let parts = [0, 1].map(|side| parts[side].shape(&values[side], budget, slots[side]));
            return IndexTree::Split(*cut, Box::new(parts));
        }
        IndexTree::Leaf(self.choice)
    }
}
