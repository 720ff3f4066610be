//! What to measure next.
//!
//! A sweep is a few stages, each one batch. A stage asks only for what the rows still lack, so
//! a new [`Sampler`] continues an interrupted sweep.

mod between;
mod coarse;
mod ledger;
mod outlook;
mod refine;
mod repeat;
mod space;

use std::collections::BTreeMap;

use colltune_decision_tables::{Cell, Choice, Collective};

use crate::timings::Row;
use ledger::Ledger;
use space::Space;

/// The most rows that one live ask gives a candidate. One with more was measured again.
pub const ROWS_PER_ASK: u32 = 3;

/// Candidates to time against each other in one cell.
#[derive(Clone, Debug, PartialEq)]
pub struct Ask {
    pub collective: Collective,
    pub cell: Cell,
    pub choices: Vec<Choice>,
}

/// What answers the asks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Answers {
    /// Any size can be measured, and asking again gives new times.
    Live,
    /// Any size can be measured, but asking again gives the same times.
    Simulated,
    /// Only the plan's pairs exist, and one ask gives all of a pair's repeats.
    Recorded,
}

#[derive(Clone, Copy, Debug)]
pub struct Options {
    pub seed: u64,
    /// The share of the plan's (cell, candidate) pairs that may be measured: 0.25 is 25%.
    /// Repeats are free.
    pub share: Option<f64>,
    pub answers: Answers,
}

/// A stage's number is the part of the budget that may be spent when it ends.
#[derive(Clone, Copy, Debug)]
enum Stage {
    Whole,
    Coarse(f64),
    Refine(f64),
    Between(f64),
    Repeat,
}

const UNBUDGETED: &[Stage] = &[Stage::Whole, Stage::Repeat];
/// More stages would learn faster, but each may cost launches.
const BUDGETED: &[Stage] = &[
    Stage::Coarse(0.2),
    Stage::Refine(0.4),
    Stage::Refine(0.6),
    Stage::Refine(0.8),
    Stage::Between(0.85),
    Stage::Refine(1.0),
    Stage::Repeat,
];

pub struct Sampler {
    spaces: Vec<Space>,
    stages: std::slice::Iter<'static, Stage>,
    answers: Answers,
    most_pairs: usize,
}

impl Sampler {
    /// `plan` has each cell once, with the candidates that apply there.
    pub fn new(plan: Vec<Ask>, options: Options) -> Self {
        let share = options.share.filter(|&share| share < 1.0);
        let most_pairs = (pairs(&plan) as f64 * share.unwrap_or(1.0)) as usize;
        let mut by_collective = BTreeMap::<_, Vec<_>>::new();
        // A candidate without a rival decides nothing, so no budget is spent on it.
        let fewest = if share.is_some() { 2 } else { 1 };
        for ask in plan.into_iter().filter(|ask| ask.choices.len() >= fewest) {
            by_collective
                .entry(ask.collective.clone())
                .or_default()
                .push(ask);
        }
        let space = |asks| Space::new(asks, options.seed);
        Self {
            spaces: by_collective.into_values().map(space).collect(),
            stages: share.map_or(UNBUDGETED, |_| BUDGETED).iter(),
            answers: options.answers,
            most_pairs,
        }
    }

    /// The most (cell, candidate) pairs that the whole sweep measures, repeats aside.
    pub fn most_pairs(&self) -> usize {
        self.most_pairs
    }

    /// The next batch, with the asks that matter most first. Empty when the sweep is done.
    ///
    /// Each stage is handed out once, so an ask that gets no rows cannot stall a sweep.
    pub fn next(&mut self, rows: &[Row]) -> Vec<Ask> {
        let ledger = |space| Ledger::new(space, rows);
        let ledgers: Vec<Ledger> = self.spaces.iter().map(ledger).collect();
        let spent: usize = ledgers.iter().map(Ledger::spent).sum();
        let (budget, answers) = (self.most_pairs, self.answers);
        let pairs = |part: f64| (budget as f64 * part) as usize;
        let room = |part| pairs(part).saturating_sub(spent);
        let batch = |stage: &Stage| match *stage {
            Stage::Whole => interleave(ledgers.iter().map(coarse::whole)),
            Stage::Coarse(end) => within(room(1.0), coarse::spread(&ledgers, pairs(end), budget)),
            Stage::Refine(end) => refine::batch(&ledgers, spent, pairs(end)),
            Stage::Between(end) if answers != Answers::Recorded => {
                within(room(end), between::batch(&ledgers))
            }
            Stage::Repeat if answers == Answers::Live => {
                interleave(ledgers.iter().map(repeat::close_calls))
            }
            Stage::Between(_) | Stage::Repeat => Vec::new(),
        };
        let mut batches = self.stages.by_ref().map(batch);
        batches.find(|batch| !batch.is_empty()).unwrap_or_default()
    }
}

/// The (cell, candidate) pairs in `asks`.
pub fn pairs(asks: &[Ask]) -> usize {
    asks.iter().map(|ask| ask.choices.len()).sum()
}

/// The leading asks that together have at most `room` pairs.
fn within(mut room: usize, asks: Vec<Ask>) -> Vec<Ask> {
    let fits = |ask: &Ask| {
        room.checked_sub(ask.choices.len())
            .map(|left| room = left)
            .is_some()
    };
    asks.into_iter().take_while(fits).collect()
}

/// Merges the collectives' lists so that any leading part serves them all alike.
fn interleave(lists: impl Iterator<Item = Vec<Ask>>) -> Vec<Ask> {
    let placed = lists.flat_map(|list| {
        let length = list.len() as f64;
        let place = move |(index, ask)| (index as f64 / length, ask);
        list.into_iter().enumerate().map(place)
    });
    let mut placed: Vec<(f64, Ask)> = placed.collect();
    placed.sort_by(|a, b| a.0.total_cmp(&b.0));
    placed.into_iter().map(|(_, ask)| ask).collect()
}
