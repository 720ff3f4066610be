//! Which pair of launches to make next. A cell is timed only until it is decided.

use std::collections::BTreeSet;

use anyhow::Result;
use colltune_models::run::SpeedUp;
use itertools::Itertools;

use super::paired::{CellTimes, FEWEST_PAIRS, LEAST_RATIO, PairedResults};
use super::prune::LEAST_GAIN;
use crate::protocol::Layout;

/// The pairs that an undecided cell gets from one command.
pub const MOST_PAIRS: usize = 5;

/// A cell that does not seem slower is decided once its interval lies above this.
const CLEAR_BOUND: f64 = 0.85;

/// What makes the launches.
pub trait PairTimer {
    /// Adds a pair to those of `results.cells` that `indices` name, or takes out one that fails.
    /// False, and nothing done, if the time does not suffice.
    fn time_pair(
        &mut self,
        layout: Layout,
        indices: &[usize],
        results: &mut PairedResults,
    ) -> Result<bool>;
}

#[derive(Clone, Copy)]
pub struct Stopping {
    pub most_pairs: usize,
    /// Whether a rule's cell is given up once it seems slower. Otherwise it gets every pair, since
    /// it may fail the table.
    pub gives_up_losers: bool,
}

impl Stopping {
    /// Times the undecided cells. Layouts get their first pairs in the order of the cells, and
    /// only then does any get more.
    pub fn settle(self, timer: &mut impl PairTimer, results: &mut PairedResults) -> Result<()> {
        let mut unaffordable = BTreeSet::new();
        loop {
            let mut open = self.open_cells(results);
            open.retain(|&index| !unaffordable.contains(&results.cells[index].layout()));
            let pairs = |&&index: &&usize| results.cells[index].times.len().max(FEWEST_PAIRS - 1);
            let Some(layout) = open
                .iter()
                .min_by_key(pairs)
                .map(|&it| results.cells[it].layout())
            else {
                return Ok(());
            };
            open.retain(|&index| results.cells[index].layout() == layout);
            if !timer.time_pair(layout, &open, results)? {
                unaffordable.insert(layout);
            }
        }
    }

    fn open_cells(self, results: &PairedResults) -> Vec<usize> {
        let noise = results.noise();
        let is_lost = |cell: &CellTimes| {
            let speed_up = noise.of(cell);
            !cell.probe.choice.is_default() && speed_up.high < 1.0 && speed_up.ratio < LEAST_RATIO
        };
        let contending = results
            .timed()
            .filter(|it| !it.probe.choice.is_default() && !is_lost(it));
        let mut undecided_rules = contending.into_group_map_by(|it| &it.probe.rule);
        undecided_rules.retain(|_, cells| {
            let gain = noise.speed_up(cells.iter().copied());
            gain.is_some_and(|it| it.low <= 1.0 && it.high > LEAST_GAIN)
        });
        let is_clear = |it: SpeedUp| it.ratio >= LEAST_RATIO && it.low >= CLEAR_BOUND;
        let is_undecided = |cell: &CellTimes| match is_lost(cell) {
            true => !self.gives_up_losers,
            false => !is_clear(noise.of(cell)) || undecided_rules.contains_key(&cell.probe.rule),
        };
        let is_open = |cell: &CellTimes| {
            !cell.is_timed() || cell.times.len() < self.most_pairs && is_undecided(cell)
        };
        results.cells.iter().positions(is_open).collect()
    }
}
