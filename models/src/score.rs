//! How much time a table loses.

use colltune_decision_tables::{Cell, Choice};
use serde::Serialize;

use crate::grid::{self, Grid, Timing};
use crate::stats;

/// How a selector did on one grid. Slowdowns are geometric means, over the cells with at least
/// two candidates, of the chosen one's time divided by the best one's.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Scored {
    pub cells: usize,
    pub slowdown: f64,
    /// `None` if the default was not measured.
    pub default_slowdown: Option<f64>,
    /// Cells in which the choice was not measured.
    pub unmeasured: usize,
    pub worst_cell: Cell,
    pub worst_slowdown: f64,
}

/// Scores the selector `choose`. `None` if no cell has two candidates.
pub fn score<'a>(grid: &Grid, choose: impl Fn(Cell) -> &'a Choice) -> Option<Scored> {
    let default = grid.default_index();
    let mut unmeasured = 0;
    let mut ratios = Vec::new();
    for (cell, timings) in grid.contested() {
        let choice = grid.index_of(choose(cell));
        unmeasured += usize::from(choice.and_then(|c| grid::find(timings, c)).is_none());
        ratios.push((cell, ratio(timings, choice, default)));
    }
    let &(worst_cell, worst_slowdown) = ratios.iter().max_by(|a, b| a.1.total_cmp(&b.1))?;
    let defaults = grid.contested().map(|(_, t)| ratio(t, default, default));
    Some(Scored {
        cells: ratios.len(),
        slowdown: stats::geometric_mean(ratios.iter().map(|&(_, ratio)| ratio))?,
        default_slowdown: default.and(stats::geometric_mean(defaults)),
        unmeasured,
        worst_cell,
        worst_slowdown,
    })
}

/// The time of `choice` over the best time among one cell's `timings`. A choice that was not
/// measured there counts as the default, and failing that as the slowest.
pub fn ratio(timings: &[(usize, Timing)], choice: Option<usize>, default: Option<usize>) -> f64 {
    let times = || timings.iter().map(|(_, timing)| timing.median.0);
    let time = |index: Option<usize>| Some(grid::find(timings, index?)?.median.0);
    let chosen = time(choice).or_else(|| time(default));
    chosen.unwrap_or_else(|| times().fold(0.0, f64::max)) / times().fold(f64::INFINITY, f64::min)
}
