//! Measuring close calls again, since two launches differ by more than one launch's repeats.

use colltune_decision_tables::Cell;

use super::measurements::Measurements;
use super::{CellRequest, ROWS_PER_REQUEST};
use crate::grid::{self, Timing};

/// A candidate within this factor of a cell's best may win in another launch.
const CONTENDS_WITHIN: f64 = 1.25;
/// The default stands unless a rival is faster, or slower by less than this factor.
const CHALLENGES_WITHIN: f64 = 1.03;

/// The default and the contenders wherever a rule may come of it, the largest gains first.
pub(super) fn close_calls(done: &Measurements) -> Vec<CellRequest> {
    let cells = done.grid.contested();
    let calls = cells.filter_map(|(cell, timings)| close_call(done, cell, timings));
    let mut calls: Vec<(f64, CellRequest)> = calls.collect();
    calls.sort_by(|a, b| b.0.total_cmp(&a.0));
    calls.into_iter().map(|(_, request)| request).collect()
}

/// Every cell's default and the faster half of its rivals, for a run that was too noisy to tell.
pub(super) fn all(done: &Measurements) -> Vec<CellRequest> {
    let again = |(cell, timings): (Cell, &[(usize, Timing)])| {
        let mut timings = timings.to_vec();
        let is_rival = |it: &(usize, Timing)| Some(it.0) != done.grid.default_index();
        timings.sort_by(|a, b| {
            is_rival(a)
                .cmp(&is_rival(b))
                .then(a.1.median.0.total_cmp(&b.1.median.0))
        });
        timings.truncate(1 + timings.len() / 2);
        done.request(cell, timings.iter().map(|it| &done.grid.choices[it.0]))
    };
    done.grid.contested().map(again).collect()
}

fn close_call(
    done: &Measurements,
    cell: Cell,
    timings: &[(usize, Timing)],
) -> Option<(f64, CellRequest)> {
    let default = done.grid.default_index();
    let rivals = || timings.iter().filter(|it| Some(it.0) != default);
    if rivals().any(|(_, timing)| timing.repeats > ROWS_PER_REQUEST) {
        return None;
    }
    let best_rival = rivals().map(|it| it.1.median.0).reduce(f64::min)?;
    let default_time = default.and_then(|default| grid::find(timings, default));
    let gain = default_time.map_or(1.0, |timing| timing.median.0 / best_rival);
    let contends = |(choice, timing): &&(usize, Timing)| {
        Some(*choice) == default || timing.median.0 <= best_rival * CONTENDS_WITHIN
    };
    let contenders = timings.iter().filter(contends);
    let request = done.request(cell, contenders.map(|it| &done.grid.choices[it.0]));
    (gain * CHALLENGES_WITHIN >= 1.0 && request.choices.len() > 1).then_some((gain, request))
}
