//! Measuring where the table is most in doubt.
//!
//! A cell's *stake* is the time that its measured neighbours would lose if all of them had to
//! use one candidate. It is nil inside one winner's region and high at a crossover. Stake times
//! the unmeasured area around a cell peaks half way between two winners, so taking the peaks
//! bisects the crossovers, the costly ones first.

use std::ptr;

use colltune_decision_tables::Choice;

use super::CellRequest;
use super::measurements::Measurements;
use super::nearby::{MeasuredCell, NearbyResults};
use super::space::PlannedCell;

/// The stake of a cell whose neighbours agree, since a surprise may hide between them.
const LEAST_COST: f64 = 0.02;
/// A remainder below this part of what is spent is not worth a launch.
const LEAST_BATCH: f64 = 0.05;

/// A cell that could be measured.
struct UnmeasuredCell<'a> {
    measurements: &'a Measurements<'a>,
    site: &'a PlannedCell,
    choices: Vec<&'a Choice>,
    stake: f64,
    /// The distance to the nearest cell that is measured, or in this batch.
    gap: f32,
}

impl UnmeasuredCell<'_> {
    fn worth_per_pair(&self) -> f64 {
        self.stake * f64::from(self.gap * self.gap) / self.choices.len() as f64
    }
}

/// The most useful asks that bring the `spent` pairs to at most `end`.
pub(super) fn batch(collectives: &[Measurements], spent: usize, end: usize) -> Vec<CellRequest> {
    let mut room = end.saturating_sub(spent);
    if (room as f64) < spent as f64 * LEAST_BATCH {
        return Vec::new();
    }
    let mut offers: Vec<UnmeasuredCell> = collectives.iter().flat_map(offers).collect();
    let mut batch = Vec::new();
    loop {
        offers.retain(|offer| offer.choices.len() <= room);
        let worths = offers
            .iter()
            .map(UnmeasuredCell::worth_per_pair)
            .enumerate();
        let Some((best, _)) = worths.max_by(|a, b| a.1.total_cmp(&b.1)) else {
            return batch;
        };
        let taken = offers.swap_remove(best);
        for offer in offers
            .iter_mut()
            .filter(|offer| ptr::eq(offer.measurements, taken.measurements))
        {
            offer.gap = offer.gap.min(offer.site.point.distance(taken.site.point));
        }
        room -= taken.choices.len();
        batch.push(
            taken
                .measurements
                .request(taken.site.request.cell, taken.choices),
        );
    }
}

fn offers<'a>(measurements: &'a Measurements) -> Vec<UnmeasuredCell<'a>> {
    let known = MeasuredCell::all(measurements);
    let offer = |site: &'a PlannedCell| {
        let nearby = NearbyResults::new(measurements, site, &known);
        let choices = nearby.worth_timing();
        (choices.len() > 1).then(|| UnmeasuredCell {
            measurements,
            site,
            choices,
            stake: nearby.least_loss() + LEAST_COST,
            gap: nearby.gap,
        })
    };
    let sites = measurements.space.sites.iter();
    sites
        .filter(|site| !measurements.visited(site.request.cell))
        .filter_map(offer)
        .collect()
}
