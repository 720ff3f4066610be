//! Measuring where the table is most in doubt.
//!
//! A cell's *cost* is the time that its measured neighbours would lose if all of them had to
//! use one candidate. It is nil inside one winner's region and high at a crossover. Cost times
//! the unmeasured area around a cell peaks half way between two winners, so taking the peaks
//! bisects the crossovers, the costly ones first.

use std::ptr;

use colltune_decision_tables::Choice;

use super::CellRequest;
use super::measurements::Measurements;
use super::nearby::{MeasuredCell, NearbyResults};
use super::space::PlannedCell;

/// The cost of a cell whose neighbours agree, since a surprise may hide between them.
const LEAST_COST: f64 = 0.02;
/// A remainder below this part of what is spent is not worth a launch.
const LEAST_BATCH: f64 = 0.05;

/// A cell that could be measured.
struct UnmeasuredCell<'a> {
    done: &'a Measurements<'a>,
    site: &'a PlannedCell,
    choices: Vec<&'a Choice>,
    cost: f64,
    /// The distance to the nearest cell that is measured, or in this batch.
    gap: f32,
}

impl UnmeasuredCell<'_> {
    fn worth_per_pair(&self) -> f64 {
        self.cost * f64::from(self.gap * self.gap) / self.choices.len() as f64
    }
}

/// The most useful requests that bring the `spent` pairs to at most `end`.
pub(super) fn batch(collectives: &[Measurements], spent: usize, end: usize) -> Vec<CellRequest> {
    let mut room = end.saturating_sub(spent);
    if (room as f64) < spent as f64 * LEAST_BATCH {
        return Vec::new();
    }
    let mut cells = Vec::from_iter(collectives.iter().flat_map(unmeasured));
    let mut batch = Vec::new();
    loop {
        cells.retain(|cell| cell.choices.len() <= room);
        let worths = cells.iter().map(UnmeasuredCell::worth_per_pair);
        let Some((best, _)) = worths.enumerate().max_by(|a, b| a.1.total_cmp(&b.1)) else {
            return batch;
        };
        let taken = cells.swap_remove(best);
        for cell in cells.iter_mut().filter(|it| ptr::eq(it.done, taken.done)) {
            cell.gap = cell.gap.min(cell.site.point.distance(taken.site.point));
        }
        room -= taken.choices.len();
        batch.push(taken.done.request(taken.site.request.cell, taken.choices));
    }
}

fn unmeasured<'a>(done: &'a Measurements) -> Vec<UnmeasuredCell<'a>> {
    let known = MeasuredCell::all(done);
    let cell = |site: &'a PlannedCell| {
        let nearby = NearbyResults::new(done, site, &known);
        let choices = nearby.worth_timing();
        (choices.len() > 1).then(|| UnmeasuredCell {
            done,
            site,
            choices,
            cost: nearby.least_loss() + LEAST_COST,
            gap: nearby.gap,
        })
    };
    let sites = done.space.sites.iter();
    let open = sites.filter(|site| !done.visited(site.request.cell));
    open.filter_map(cell).collect()
}
