//! The first batch, which needs no timings.

use std::collections::HashMap;

use colltune_decision_tables::Choice;

use super::measurements::Measurements;
use super::space::PlannedCell;
use super::{CellRequest, interleave};

/// Two corners and a cell between them.
const FEWEST_CELLS: usize = 3;
/// The part of a budget that those may take before candidates are left out of them.
const LARGEST_PART: f64 = 0.6;

/// Every pair of the plan.
pub(super) fn whole(done: &Measurements) -> Vec<CellRequest> {
    let request = |site: &PlannedCell| done.request_open(site.request.cell, &site.request.choices);
    done.space.sites.iter().filter_map(request).collect()
}

/// About `pairs` of a `budget` of pairs, spread evenly over each collective's grid.
pub(super) fn spread(
    collectives: &[Measurements],
    pairs: usize,
    budget: usize,
) -> Vec<CellRequest> {
    let cost = |site: &PlannedCell| site.request.choices.len();
    let size = |done: &Measurements| done.space.sites.iter().map(cost).sum::<usize>();
    let total: usize = collectives.iter().map(size).sum();
    interleave(collectives.iter().map(|done| {
        let part = size(done) as f64 / total as f64;
        let mut room = pairs as f64 * part;
        let sites = &done.space.sites;
        let affordable = sites.iter().take_while(|site| {
            room -= cost(site) as f64;
            room >= 0.0
        });
        let largest = (budget as f64 * part * LARGEST_PART) as usize;
        let (cells, most) = match affordable.count() {
            cells @ FEWEST_CELLS.. => (cells, usize::MAX),
            _ => (FEWEST_CELLS, largest / FEWEST_CELLS),
        };
        let mut asked = HashMap::new();
        let sites = sites.iter().take(cells);
        let requests = sites.filter_map(|site| {
            let CellRequest { cell, choices, .. } = &site.request;
            done.request_open(*cell, varied(choices, most.max(2), &mut asked))
        });
        requests.collect()
    }))
}

/// At most `most` of `choices`: the default, then one setting of each algorithm before a second
/// of any, and among those what has been `asked` least.
fn varied<'a>(
    choices: &'a [Choice],
    most: usize,
    asked: &mut HashMap<&'a Choice, u32>,
) -> Vec<&'a Choice> {
    let mut varied: Vec<&Choice> = choices.iter().collect();
    if varied.len() > most {
        varied.sort_by_key(|choice| asked.get(choice).copied());
        let mut settings = HashMap::<&str, u32>::new();
        varied.sort_by_cached_key(|choice| {
            let seen = settings.entry(&choice.algorithm).or_default();
            *seen += 1;
            (!choice.is_default(), *seen)
        });
        varied.truncate(most);
    }
    for choice in &varied {
        *asked.entry(choice).or_default() += 1;
    }
    varied
}
