//! Growing a tree one split at a time, and pruning it to the least loss for its size.

use super::budget::Budget;
use super::lattice::{Block, Cut};
use super::problem::Problem;
use super::shape::Shape;

/// A fully grown tree, any split of which can be undone.
pub struct Grown {
    choice: usize,
    cost: f32,
    split: Option<(Cut, Box<[Grown; 2]>)>,
}

/// The best value of a subtree in each slot of a budget.
struct Valued {
    values: Vec<f32>,
    parts: Option<Box<[Valued; 2]>>,
}

impl Grown {
    /// Splits `block` by the cuts that `next` gives. It passes a `State` down each branch.
    pub fn new<State: Copy>(
        problem: &Problem,
        block: &Block,
        state: State,
        next: &impl Fn(&Block, State) -> Option<(Cut, State)>,
    ) -> Self {
        let (choice, cost) = problem.leaf(block);
        let least = |(row, column)| problem.costs(row, column).iter().copied().reduce(f32::min);
        let floor: f32 = block.places().filter_map(least).sum();
        let grow = || {
            let (cut, state) = next(block, state)?;
            let parts = block.split(cut)?;
            Some((
                cut,
                Box::new(parts.map(|part| Self::new(problem, &part, state, next))),
            ))
        };
        let split = if cost > floor * (1.0 + 1e-6) {
            grow()
        } else {
            None
        };
        Self {
            choice,
            cost,
            split,
        }
    }

    /// The best pruned tree for each answer of `budget`.
    pub fn pruned(&self, budget: &Budget) -> Vec<Shape> {
        let valued = self.valued(budget);
        budget
            .answers()
            .map(|slot| self.shape(&valued, budget, slot))
            .collect()
    }

    fn valued(&self, budget: &Budget) -> Valued {
        let leaf = |slot| budget.leaf(self.cost, slot);
        let mut values: Vec<f32> = (0..budget.slots()).map(leaf).collect();
        let parts = self.split.as_ref().map(|(_, parts)| {
            let parts = parts.each_ref().map(|part| part.valued(budget));
            budget.join(&parts[0].values, &parts[1].values, &mut values);
            Box::new(parts)
        });
        Valued { values, parts }
    }

    fn shape(&self, valued: &Valued, budget: &Budget, slot: usize) -> Shape {
        if let (Some((cut, parts)), Some(values)) = (&self.split, &valued.parts)
            && let Some((value, slots)) = budget.share(slot, &values[0].values, &values[1].values)
            && value < budget.leaf(self.cost, slot)
        {
            let parts = [0, 1].map(|side| parts[side].shape(&values[side], budget, slots[side]));
            return Shape::Split(*cut, Box::new(parts));
        }
        Shape::Leaf(self.choice)
    }
}
