//! The first batch, which needs no timings.

use std::collections::HashMap;

use colltune_decision_tables::Choice;

use super::ledger::Ledger;
use super::space::Site;
use super::{Ask, interleave};

/// Two corners and a cell between them.
const FEWEST_CELLS: usize = 3;
/// The part of a budget that those may take before candidates are left out of them.
const LARGEST_PART: f64 = 0.6;

/// Every pair of the plan.
pub(super) fn whole(ledger: &Ledger) -> Vec<Ask> {
    let ask = |site: &Site| ledger.ask_open(site.ask.cell, &site.ask.choices);
    ledger.space.sites.iter().filter_map(ask).collect()
}

/// About `pairs` of a `budget` of pairs, spread evenly over each collective's grid.
pub(super) fn spread(ledgers: &[Ledger], pairs: usize, budget: usize) -> Vec<Ask> {
    let cost = |site: &Site| site.ask.choices.len();
    let size = |ledger: &Ledger| ledger.space.sites.iter().map(cost).sum::<usize>();
    let total: usize = ledgers.iter().map(size).sum();
    interleave(ledgers.iter().map(|ledger| {
        let part = size(ledger) as f64 / total as f64;
        let mut room = pairs as f64 * part;
        let sites = &ledger.space.sites;
        let affordable = sites.iter().take_while(|site| {
            room -= cost(site) as f64;
            room >= 0.0
        });
        let (cells, most) = match affordable.count() {
            cells @ FEWEST_CELLS.. => (cells, usize::MAX),
            _ => (
                FEWEST_CELLS,
                (budget as f64 * part * LARGEST_PART) as usize / FEWEST_CELLS,
            ),
        };
        let mut asked = HashMap::new();
        let sites = sites.iter().take(cells);
        let asks = sites.filter_map(|site| {
            ledger.ask_open(
                site.ask.cell,
                varied(&site.ask.choices, most.max(2), &mut asked),
            )
        });
        asks.collect()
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
