//! The quadtree: each level halves the layouts and the sizes, whatever the timings say.

use super::greedy::FullTree;
use super::lattice::{Cut, Rectangle, TestAxis};
use super::problem::Problem;

/// Grows at most `levels` levels, and so at most 4 to that power of leaves.
pub fn grow(problem: &Problem, levels: usize) -> FullTree {
    // A level is two steps: rows at even ones, columns at odd ones.
    let next = |block: &Rectangle, step: usize| {
        let steps = (step..levels.saturating_mul(2)).take(2);
        { steps }.find_map(|step| Some((halve(problem, block, step % 2 == 1)?, step + 1)))
    };
    FullTree::new(problem, &problem.lattice.whole(), 0, &next)
}

/// The most even cut of the columns or of the rows. Rows go by process count while they can.
fn halve(problem: &Problem, block: &Rectangle, columns: bool) -> Option<Cut> {
    let area = |block: &Rectangle| block.rows.count_ones() as usize * block.columns.len();
    let cuts = problem.lattice.cuts.iter().copied();
    let cuts = cuts.filter(|cut| (cut.axis == TestAxis::Bytes) == columns);
    let rated = cuts.filter_map(|cut| {
        let [yes, no] = block.split(cut)?;
        Some(((cut.axis, area(&yes).abs_diff(area(&no))), cut))
    });
    Some(rated.min_by_key(|&(rating, _)| rating)?.1)
}
