//! Measuring where the table is most in doubt.
//!
//! A cell's *stake* is the time that its measured neighbours would lose if all of them had to
//! use one candidate. It is nil inside one winner's region and high at a crossover. Stake times
//! the distance to the nearest measurement peaks half way between two winners, so taking the
//! peaks bisects the crossovers, the costly ones first.

use colltune_decision_tables::Choice;

use super::Ask;
use super::ledger::Ledger;
use super::space::{Point, Site};
use crate::grid::{self, Timing};

/// A measured cell.
struct Known<'a> {
    point: Point,
    timings: &'a [(usize, Timing)],
    best: f64,
}

impl Known<'_> {
    /// The logarithm of a candidate's slowdown here, if it was measured.
    fn loss(&self, choice: usize) -> Option<f64> {
        Some((grid::find(self.timings, choice)?.median.0 / self.best).ln())
    }
}

/// A cell that could be measured.
struct Offer<'a> {
    ledger: &'a Ledger<'a>,
    site: &'a Site,
    choices: Vec<&'a Choice>,
    stake: f64,
    /// The distance to the nearest cell that is measured, or in this batch.
    gap: f32,
}

/// The most useful asks that together have at most `room` pairs.
pub(super) fn batch(ledgers: &[Ledger], mut room: usize) -> Vec<Ask> {
    let spent: usize = ledgers.iter().map(Ledger::spent).sum();
    // A remainder this small is what an earlier batch could not fill, and not worth a launch.
    if room * 20 < spent {
        return Vec::new();
    }
    let mut offers: Vec<Offer> = ledgers.iter().flat_map(offers).collect();
    let mut batch = Vec::new();
    let power = 2.0;
    let worth =
        |offer: &Offer| offer.stake * f64::from(offer.gap.powf(power)) / offer.choices.len() as f64;
    loop {
        offers.retain(|offer| offer.choices.len() <= room);
        let worths = offers.iter().map(worth).enumerate();
        let Some((best, _)) = worths.max_by(|a, b| a.1.total_cmp(&b.1)) else {
            return batch;
        };
        let Offer {
            ledger,
            site,
            choices,
            ..
        } = offers.swap_remove(best);
        for offer in offers
            .iter_mut()
            .filter(|offer| std::ptr::eq(offer.ledger, ledger))
        {
            offer.gap = offer.gap.min(offer.site.point.distance(site.point));
        }
        room -= choices.len();
        batch.push(ledger.ask(site.ask.cell, choices));
    }
}

fn offers<'a>(ledger: &'a Ledger) -> Vec<Offer<'a>> {
    let sites = &ledger.space.sites;
    let known = sites.iter().filter_map(|site| {
        Some(Known {
            point: site.point,
            timings: ledger.grid.cells.get(&site.ask.cell)?,
            best: ledger.grid.winner(site.ask.cell)?.1.median.0,
        })
    });
    let known: Vec<Known> = known.collect();
    let open = sites.iter().filter(|site| !ledger.visited(site.ask.cell));
    open.filter_map(|site| offer(ledger, site, &known))
        .collect()
}

fn offer<'a>(ledger: &'a Ledger, site: &'a Site, known: &[Known]) -> Option<Offer<'a>> {
    let k = 4;
    let cap = 0.7;
    let mut near: Vec<(f32, &Known)> = known
        .iter()
        .map(|cell| (cell.point.distance(site.point), cell))
        .collect();
    near.sort_by(|a, b| a.0.total_cmp(&b.0));
    // Each candidate's losses in the neighbouring cells; where it was dropped, its nearest loss.
    let mut untried = Vec::new();
    let mut tried: Vec<(&Choice, Vec<f64>)> = Vec::new();
    for choice in site
        .ask
        .choices
        .iter()
        .filter(|choice| ledger.is_open(site.ask.cell, choice))
    {
        let losses = ledger.grid.index_of(choice).and_then(|index| {
            let nearest = near.iter().find_map(|(_, cell)| cell.loss(index))?;
            Some(
                near.iter()
                    .take(k)
                    .map(|(_, cell)| cell.loss(index).unwrap_or(nearest).min(cap))
                    .collect(),
            )
        });
        match losses {
            Some(losses) => tried.push((choice, losses)),
            None => untried.push(choice),
        }
    }
    let mean = |losses: &[f64]| losses.iter().sum::<f64>() / losses.len() as f64;
    let least = |losses: &[f64]| losses.iter().copied().fold(f64::INFINITY, f64::min);
    tried.sort_by(|a, b| mean(&a.1).total_cmp(&mean(&b.1)));
    let stake = tried.first().map_or(0.0, |(_, losses)| mean(losses)) + 0.02;
    let keep = 0.1;
    let hopeful = tried.iter().enumerate().filter(|(rank, (choice, losses))| {
        !choice.is_default() && (*rank < 2 || least(losses) <= keep)
    });
    let mut choices: Vec<&Choice> = hopeful.map(|(_, (choice, _))| *choice).take(3).collect();
    choices.extend(
        untried
            .into_iter()
            .filter(|choice| !choice.is_default())
            .take(1),
    );
    choices.extend(
        site.ask
            .choices
            .iter()
            .filter(|choice| choice.is_default() && ledger.is_open(site.ask.cell, choice)),
    );
    (choices.len() > 1).then(|| Offer {
        ledger,
        site,
        choices,
        stake,
        gap: near.first().map_or(1.0, |(distance, _)| *distance),
    })
}
