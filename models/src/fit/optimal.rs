//! The tree with the least loss, by dynamic programming over every block that cuts can make.
//!
//! A block is a band of rows across a run of columns. Its best tree is a leaf, or a cut with the
//! best trees of two smaller blocks, so blocks are solved from the smallest up.

use std::collections::HashMap;
use std::ops::Range;

use super::budget::Budget;
use super::coarsen::cuts_by_worth;
use super::lattice::{Cut, Rectangle, Rows, TestAxis};
use super::problem::Problem;
use super::shape::IndexTree;

/// The most values held at once.
const MOST_VALUES: usize = 20 << 20;

/// The best tree for each answer of `budget`, and whether cuts had to be left out to stay within
/// about `effort` additions.
pub fn solve(
    problem: &Problem,
    budget: &Budget,
    depth: Option<usize>,
    effort: usize,
) -> (Vec<IndexTree>, bool) {
    let unbounded = solve_layers(problem, budget, None, effort);
    let deepest = unbounded.0.iter().map(IndexTree::depth).max();
    match depth {
        Some(_) if depth < deepest => solve_layers(problem, budget, depth, effort),
        _ => unbounded,
    }
}

fn solve_layers(
    problem: &Problem,
    budget: &Budget,
    depth: Option<usize>,
    effort: usize,
) -> (Vec<IndexTree>, bool) {
    let layers = depth.map_or(1, |depth| depth + 1);
    let within = |cuts: &[Cut]| {
        Rectangles::new(problem, cuts, budget, effort / layers, MOST_VALUES / layers)
    };
    let exact = within(&problem.lattice.cuts);
    let coarsened = exact.is_none();
    let blocks = exact.unwrap_or_else(|| {
        let cuts = cuts_by_worth(problem);
        let counts: Vec<usize> = (1..=cuts.len()).collect();
        let count = counts.partition_point(|&count| within(&cuts[..count]).is_some());
        within(&cuts[..count]).expect("a single block is never too much")
    });
    let mut solver = Solver {
        problem,
        budget,
        layer: blocks.bands.len() * blocks.runs() * budget.slots(),
        blocks,
        bounded: depth.is_some(),
        values: Vec::new(),
    };
    solver.fill(layers);
    let whole = solver.blocks.bands.len() - 1;
    let all = 0..solver.blocks.ends.len() - 1;
    let shape = |slot| solver.shape(layers - 1, whole, all.clone(), slot);
    (budget.answers().map(shape).collect(), coarsened)
}

/// A set of rows that cuts can isolate, and each distinct way to cut it into two other bands.
struct RowSet {
    rows: Rows,
    splits: Vec<(Cut, [usize; 2])>,
}

struct Rectangles {
    /// A band comes after its parts.
    bands: Vec<RowSet>,
    /// The columns at which a run may start or end.
    ends: Vec<usize>,
}

impl Rectangles {
    /// `None` if solving would take more than `effort` additions or `room` values.
    fn new(
        problem: &Problem,
        cuts: &[Cut],
        budget: &Budget,
        effort: usize,
        room: usize,
    ) -> Option<Self> {
        let whole = problem.lattice.whole();
        let (by_size, mut by_rows): (Vec<Cut>, Vec<Cut>) =
            cuts.iter().partition(|cut| cut.axis == TestAxis::Bytes);
        by_rows.sort_by_key(|cut| (cut.axis, cut.passing));
        let mut ends: Vec<usize> = by_size.iter().map(|cut| cut.column()).collect();
        ends.extend([0, whole.columns.end]);
        ends.sort_unstable();

        let runs = ends.len() * (ends.len() - 1) / 2;
        let run_splits = runs * (ends.len() - 2) / 3;
        let mut work = 0;
        let mut splits = HashMap::<Rows, Vec<Cut>>::new();
        let mut pending = vec![whole.rows];
        while let Some(rows) = pending.pop() {
            if splits.contains_key(&rows) {
                continue;
            }
            let distinct = distinct_cuts(rows, &by_rows);
            for cut in &distinct {
                pending.extend([rows & cut.passing, rows & !cut.passing]);
            }
            let totals = 4 * rows.count_ones() as usize * whole.columns.len() + 4 * runs;
            work += (distinct.len() * runs + run_splits) * budget.work()
                + totals * problem.choices
                + 16 * by_rows.len();
            splits.insert(rows, distinct);
            if !cuts.is_empty() && (work > effort || splits.len() * runs * budget.slots() > room) {
                return None;
            }
        }

        // A part has fewer bits set than its band, and so is the smaller number.
        let mut order: Vec<Rows> = splits.keys().copied().collect();
        order.sort_unstable();
        let band = |&rows: &Rows| {
            let index = |part: Rows| order.partition_point(|&other| other < part);
            let split = |&cut: &Cut| (cut, [rows & cut.passing, rows & !cut.passing].map(index));
            let splits = splits[&rows].iter().map(split).collect();
            RowSet { rows, splits }
        };
        let bands = order.iter().map(band).collect();
        Some(Self { bands, ends })
    }

    fn runs(&self) -> usize {
        self.ends.len() * (self.ends.len() - 1) / 2
    }
}

/// The first of the `cuts` for each way in which they split `rows`.
fn distinct_cuts(rows: Rows, cuts: &[Cut]) -> Vec<Cut> {
    let smaller_part = |at: &usize| (rows & cuts[*at].passing).min(rows & !cuts[*at].passing);
    let mut kept: Vec<usize> = (0..cuts.len()).filter(|at| smaller_part(at) != 0).collect();
    kept.sort_by_key(smaller_part);
    kept.dedup_by_key(|at| smaller_part(at));
    kept.sort_unstable();
    kept.into_iter().map(|at| cuts[at]).collect()
}

/// Numbers the runs so that each comes after its parts.
fn run_index(run: &Range<usize>) -> usize {
    run.end * (run.end - 1) / 2 + run.len() - 1
}

struct Solver<'a> {
    problem: &'a Problem<'a>,
    budget: &'a Budget,
    blocks: Rectangles,
    /// With a bound on the depth, layer `n` holds trees of depth `n`, made from those of the
    /// layer before. Without one, the only layer is made from itself.
    bounded: bool,
    /// The number of values in a layer.
    layer: usize,
    /// By layer, band, run and slot.
    values: Vec<f32>,
}

impl Solver<'_> {
    fn offset(&self, layer: usize, band: usize, run: usize) -> usize {
        layer * self.layer + (band * self.blocks.runs() + run) * self.budget.slots()
    }

    /// The layer that holds the subtrees of this one.
    fn below(&self, layer: usize) -> Option<usize> {
        layer.checked_sub(usize::from(self.bounded))
    }

    fn fill(&mut self, layers: usize) {
        let (budget, slots) = (self.budget, self.budget.slots());
        let ends = self.blocks.ends.len();
        let runs = (1..ends).flat_map(|end| (0..end).rev().map(move |start| start..end));
        let runs: Vec<_> = runs.collect();
        let mut values = Vec::with_capacity(layers * self.layer);
        for band in &self.blocks.bands {
            let strip = self.problem.strip(band.rows, &self.blocks.ends);
            for run in &runs {
                let (_, cost) = strip.leaf(run.clone());
                values.extend((0..slots).map(|slot| budget.leaf(cost, slot)));
            }
        }
        for _ in 1..layers {
            values.extend_from_within(..self.layer);
        }
        for layer in 0..layers {
            let Some(below) = self.below(layer) else {
                continue;
            };
            for (at, band) in self.blocks.bands.iter().enumerate() {
                let (solved, rest) = values.split_at_mut(self.offset(layer, at, 0));
                for (_, parts) in &band.splits {
                    let part = |part| solved[self.offset(below, part, 0)..].chunks_exact(slots);
                    let bests = rest[..runs.len() * slots].chunks_exact_mut(slots);
                    for (best, (yes, no)) in bests.zip(part(parts[0]).zip(part(parts[1]))) {
                        budget.join(yes, no, best);
                    }
                }
                let first = self.offset(below, at, 0);
                for (index, run) in runs.iter().enumerate() {
                    let (solved, rest) = values.split_at_mut(self.offset(layer, at, index));
                    let part = |run| &solved[first + run_index(&run) * slots..][..slots];
                    for middle in run.start + 1..run.end {
                        let (yes, no) = (part(run.start..middle), part(middle..run.end));
                        budget.join(yes, no, &mut rest[..slots]);
                    }
                }
            }
        }
        self.values = values;
    }

    /// Retraces the choices that gave one block its value in `slot`.
    fn shape(&self, layer: usize, band: usize, run: Range<usize>, slot: usize) -> IndexTree {
        let (rows, ends) = (self.blocks.bands[band].rows, &self.blocks.ends);
        let columns = ends[run.start]..ends[run.end];
        let (choice, cost) = self.problem.leaf(&Rectangle { rows, columns });
        let Some(below) = self.below(layer) else {
            return IndexTree::Leaf(choice);
        };
        let by_rows = self.blocks.bands[band].splits.iter();
        let by_rows = by_rows.map(|(cut, parts)| (*cut, parts.map(|part| (part, run.clone()))));
        let by_size = (run.start + 1..run.end).map(|middle| {
            let parts = [run.start..middle, middle..run.end].map(|run| (band, run));
            (Cut::before_column(ends[middle]), parts)
        });
        let values = |(band, run): &(usize, Range<usize>)| {
            &self.values[self.offset(below, *band, run_index(run))..][..self.budget.slots()]
        };
        let valued = by_rows.chain(by_size).filter_map(|(cut, parts)| {
            let (value, slots) = self
                .budget
                .share(slot, values(&parts[0]), values(&parts[1]))?;
            Some((value, cut, parts, slots))
        });
        match valued.min_by(|a, b| a.0.total_cmp(&b.0)) {
            Some((value, cut, parts, slots)) if value < self.budget.leaf(cost, slot) => {
                let shape = |side: usize| {
                    self.shape(below, parts[side].0, parts[side].1.clone(), slots[side])
                };
                IndexTree::Split(cut, Box::new([0, 1].map(shape)))
            }
            _ => IndexTree::Leaf(choice),
        }
    }
}
