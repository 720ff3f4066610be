//! The timings that can be priced, and their calls.

use std::collections::{HashMap, HashSet};

use colltune_decision_tables::{Cell, Collective};
use rayon::prelude::*;

use super::Mapping;
use super::matching::{CallSchedule, MeasuredOperation};
use super::network::TrainingCall;
use crate::grid::Grid;

/// Errors are taken on at most this many timings, in whole cells drawn at random.
const MOST_TESTED: usize = 12_000;

/// A median time that a schedule can be held against.
#[derive(Clone, Copy)]
pub struct MeasuredCall<'a> {
    pub collective: &'a Collective,
    pub cell: Cell,
    pub subject: MeasuredOperation,
    pub time: f64,
}

pub fn samples(grids: &[Grid]) -> Vec<MeasuredCall<'_>> {
    let mut cells = Vec::new();
    for grid in grids {
        let collective = &grid.collective;
        let subject = |choice| MeasuredOperation::of(collective, choice);
        let subjects = Vec::from_iter(grid.choices.iter().map(subject));
        for (&cell, timings) in grid.cells.iter().filter(|it| it.0.procs.0 > 1) {
            let samples = timings.iter().filter_map(|(choice, timing)| {
                let (subject, time) = (subjects[*choice]?, timing.median.0);
                Some(MeasuredCall {
                    collective,
                    cell,
                    subject,
                    time,
                })
            });
            cells.push(samples.collect::<Vec<_>>());
        }
    }
    fastrand::Rng::with_seed(0).shuffle(&mut cells);
    let (pingpong, others): (Vec<_>, Vec<_>) =
        (cells.into_iter().flatten()).partition(|it| it.subject == MeasuredOperation::PingPong);
    Vec::from_iter(pingpong.into_iter().chain(others).take(MOST_TESTED))
}

/// Several names can stand for one algorithm, whose schedule is then followed once.
type ScheduleKey = (MeasuredOperation, Cell);

impl MeasuredCall<'_> {
    pub fn key(&self) -> ScheduleKey {
        (self.subject, self.cell)
    }
}

fn keys(samples: &[MeasuredCall]) -> HashSet<ScheduleKey> {
    samples.iter().map(MeasuredCall::key).collect()
}

/// The calls of some samples under one mapping.
pub struct CallSchedules {
    mapping: Mapping,
    kept: HashMap<ScheduleKey, CallSchedule>,
}

impl CallSchedules {
    pub fn new(samples: &[MeasuredCall], mapping: Mapping) -> Self {
        let kept = HashMap::new();
        let mut jobs = Self { mapping, kept };
        jobs.add(samples);
        jobs
    }

    pub fn add(&mut self, samples: &[MeasuredCall]) {
        let job = |(subject, cell): ScheduleKey| {
            Some(((subject, cell), subject.job(cell, self.mapping)?))
        };
        self.kept
            .par_extend(keys(samples).into_par_iter().filter_map(job));
    }

    pub fn examples(&self, samples: &[MeasuredCall]) -> Vec<TrainingCall<'_>> {
        let example = |sample: &MeasuredCall| Some((self.kept.get(&sample.key())?, sample.time));
        samples.iter().filter_map(example).collect()
    }

    /// Applies `price` to the call of each of `samples`. A call that is new is not kept.
    pub fn map<T: Send>(
        &self,
        samples: &[MeasuredCall],
        price: impl Fn(&CallSchedule) -> T + Sync,
    ) -> HashMap<ScheduleKey, T> {
        let priced = |key: ScheduleKey| match self.kept.get(&key) {
            Some(job) => Some((key, price(job))),
            None => Some((key, price(&key.0.job(key.1, self.mapping)?))),
        };
        keys(samples).into_par_iter().filter_map(priced).collect()
    }
}
