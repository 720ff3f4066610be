//! What to measure next.
//!
//! A sweep is a few stages, each one batch. A stage asks only for what the rows still lack, so
//! a new [`SweepSampler`] continues an interrupted sweep.

mod between;
mod coarse;
mod measurements;
mod nearby;
mod refine;
mod repeat;
mod space;

use std::collections::{BTreeMap, BTreeSet};

use colltune_decision_tables::{Cell, Choice, Collective};

use crate::timings::Row;
use measurements::Measurements;
use space::Space;

/// The most rows that one live request gives a candidate. One with more was measured again.
pub const ROWS_PER_REQUEST: u32 = 3;

/// Candidates to time against each other in one cell.
#[derive(Clone, Debug, PartialEq)]
pub struct CellRequest {
    pub collective: Collective,
    pub cell: Cell,
    pub choices: Vec<Choice>,
}

/// Candidates that cannot be shipped. They are measured in the first stage alone.
pub type Barred = BTreeSet<(Collective, Choice)>;

/// What answers the requests.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SourceKind {
    /// Any size can be measured, and asking again gives new times.
    Live,
    /// Any size can be measured, but asking again gives the same times.
    Simulated,
    /// Only the plan's pairs exist, and one request gives all of a pair's repeats.
    Recorded,
}

#[derive(Clone, Copy, Debug)]
pub struct SamplerOptions {
    pub seed: u64,
    /// The share of the plan's (cell, candidate) pairs that may be measured: 0.25 is 25%.
    /// Repeats are free.
    pub share: Option<f64>,
    pub answers: SourceKind,
}

/// A stage's number is the part of the budget that may be spent when it ends.
#[derive(Clone, Copy, Debug)]
enum SweepStage {
    Whole,
    Coarse(f64),
    Refine(f64),
    Between(f64),
    Repeat,
}

const UNBUDGETED: &[SweepStage] = &[SweepStage::Whole, SweepStage::Repeat];
/// More stages would learn faster, but each may cost launches.
const BUDGETED: &[SweepStage] = &[
    SweepStage::Coarse(0.2),
    SweepStage::Refine(0.4),
    SweepStage::Refine(0.6),
    SweepStage::Refine(0.8),
    SweepStage::Between(0.85),
    SweepStage::Refine(1.0),
    SweepStage::Repeat,
];

pub struct SweepSampler {
    spaces: Vec<Space>,
    stages: std::slice::Iter<'static, SweepStage>,
    answers: SourceKind,
    most_pairs: usize,
    barred: Barred,
    repeats_all: bool,
}

impl SweepSampler {
    /// `plan` has each cell once, with the candidates that apply there.
    pub fn new(plan: Vec<CellRequest>, options: SamplerOptions) -> Self {
        let share = options.share.filter(|&share| share < 1.0);
        let most_pairs = (pairs(&plan) as f64 * share.unwrap_or(1.0)) as usize;
        let mut by_collective = BTreeMap::<_, Vec<_>>::new();
        // A candidate without a rival decides nothing, so no budget is spent on it.
        let fewest = if share.is_some() { 2 } else { 1 };
        for request in plan
            .into_iter()
            .filter(|request| request.choices.len() >= fewest)
        {
            by_collective
                .entry(request.collective.clone())
                .or_default()
                .push(request);
        }
        let space = |requests| Space::new(requests, options.seed);
        Self {
            spaces: by_collective.into_values().map(space).collect(),
            stages: share.map_or(UNBUDGETED, |_| BUDGETED).iter(),
            answers: options.answers,
            most_pairs,
            barred: Barred::new(),
            repeats_all: false,
        }
    }

    pub fn barring(self, barred: Barred) -> Self {
        Self { barred, ..self }
    }

    /// Has the last stage repeat every cell, also those that it has repeated before.
    pub fn repeating_all(self, repeats_all: bool) -> Self {
        Self {
            repeats_all,
            ..self
        }
    }

    /// The pairs of the plan that `rows` lack.
    pub fn unmeasured(&self, rows: &[Row]) -> usize {
        let lacking = |space| {
            pairs(&coarse::whole(&Measurements::new(
                space,
                rows,
                &Barred::new(),
            )))
        };
        self.spaces.iter().map(lacking).sum()
    }

    /// The most (cell, candidate) pairs that the whole sweep measures, repeats aside.
    pub fn most_pairs(&self) -> usize {
        self.most_pairs
    }

    /// The next batch, with the requests that matter most first. Empty when the sweep is done.
    ///
    /// Each stage is handed out once, so a request that gets no rows cannot stall a sweep.
    pub fn next(&mut self, rows: &[Row]) -> Vec<CellRequest> {
        let done = |space| Measurements::new(space, rows, &self.barred);
        let collectives: Vec<Measurements> = self.spaces.iter().map(done).collect();
        let spent: usize = collectives.iter().map(Measurements::spent).sum();
        let (budget, answers, repeats_all) = (self.most_pairs, self.answers, self.repeats_all);
        let pairs = |part: f64| (budget as f64 * part) as usize;
        let room = |part| pairs(part).saturating_sub(spent);
        let batch = |stage: &SweepStage| match *stage {
            SweepStage::Whole => interleave(collectives.iter().map(coarse::whole)),
            SweepStage::Coarse(end) => {
                within(room(1.0), coarse::spread(&collectives, pairs(end), budget))
            }
            SweepStage::Refine(end) => refine::batch(&collectives, spent, pairs(end)),
            SweepStage::Between(end) if answers != SourceKind::Recorded => {
                within(room(end), between::batch(&collectives))
            }
            SweepStage::Repeat if answers == SourceKind::Live => {
                interleave(collectives.iter().map(if repeats_all {
                    repeat::all
                } else {
                    repeat::close_calls
                }))
            }
            SweepStage::Between(_) | SweepStage::Repeat => Vec::new(),
        };
        let mut batches = self.stages.by_ref().map(batch);
        batches.find(|batch| !batch.is_empty()).unwrap_or_default()
    }
}

/// The (cell, candidate) pairs in `requests`.
pub fn pairs(requests: &[CellRequest]) -> usize {
    requests.iter().map(|request| request.choices.len()).sum()
}

/// The leading requests that together have at most `room` pairs.
fn within(mut room: usize, requests: Vec<CellRequest>) -> Vec<CellRequest> {
    let fits = |request: &CellRequest| {
        room.checked_sub(request.choices.len())
            .map(|left| room = left)
            .is_some()
    };
    requests.into_iter().take_while(fits).collect()
}

/// Merges the collectives' lists so that any leading part serves them all alike.
fn interleave(lists: impl Iterator<Item = Vec<CellRequest>>) -> Vec<CellRequest> {
    let placed = lists.flat_map(|list| {
        let length = list.len() as f64;
        let place = move |(index, request)| (index as f64 / length, request);
        list.into_iter().enumerate().map(place)
    });
    let mut placed: Vec<(f64, CellRequest)> = placed.collect();
    placed.sort_by(|a, b| a.0.total_cmp(&b.0));
    placed.into_iter().map(|(_, request)| request).collect()
}
