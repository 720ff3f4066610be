//! A sweep: its settings, its grid, and the run folder that it fills.

mod begin;
mod estimate;
mod folder;
mod journal;
mod layouts;
mod lists;
mod live;
mod plan;
mod settings;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use colltune_models::sampling::{self, CellRequest, SourceKind, SweepSampler};
use colltune_models::timings::{Failure, Row};
use journal::Journal;
use plan::SweepPlan;
use serde::Serialize;

use self::live::rows_of;
use crate::cluster::{Stop, signals};
use crate::protocol::Layout;
use crate::workflow::progress::TaskProgress;
use crate::workflow::replay::RecordedTimings;
use crate::workflow::simulate::Simulator;

pub use begin::{EarlyEnd, Purpose, RunOptions, Started, begin};
pub use colltune_models::run::{Excluded, RunRecord};
pub use folder::RunFolder;
pub use layouts::Capacity;
pub use lists::{Counts, NumberList, SweepBudget};
pub use live::LiveSweep;
pub use settings::{GridSettings, RunSettings};

/// Where timings come from.
pub enum TimingSource {
    Live(Box<LiveSweep>),
    Replay(RecordedTimings),
    Simulated(Box<Simulator>),
}

impl TimingSource {
    fn name(&self, settings: &RunSettings) -> String {
        match (self, &settings.runtime.runtime) {
            (Self::Live(live), _) => live.cluster.runtime.to_string(),
            (_, name) => name.clone().unwrap_or_default().to_string(),
        }
    }
}

/// A run that is ready to measure.
pub struct SweepRun {
    pub folder: RunFolder,
    pub settings: RunSettings,
    pub record: RunRecord,
    pub timing_source: TimingSource,
    purpose: Purpose,
    plan: SweepPlan,
    pub journal: Journal,
}

/// What a sweep did.
#[derive(Serialize)]
pub struct SweepSummary {
    pub runtime: String,
    /// All the journal's rows with a time, also an earlier job's.
    pub measurements: usize,
    pub launches: usize,
    pub seconds: f64,
    /// Layouts that too few hosts were left for.
    pub missing: BTreeSet<Layout>,
    /// Candidates that gave wrong results, crashed or hung.
    pub failed: BTreeSet<String>,
    /// Collectives that were not swept because the site has pinned their algorithm.
    pub pinned: Vec<String>,
}

impl SweepRun {
    pub fn rows(&self) -> &[Row] {
        self.journal.rows()
    }

    /// Measures whatever the journal still lacks.
    pub fn sweep(&mut self) -> Result<SweepSummary> {
        signals::catch()?;
        let started = Instant::now();
        self.note_inapplicable()?;
        let budget = self.settings.grid.budget;
        let options = sampling::SamplerOptions {
            seed: self.settings.seed(),
            share: budget.and_then(SweepBudget::share),
            answers: match self.timing_source {
                TimingSource::Live(_) => SourceKind::Live,
                TimingSource::Replay(_) => SourceKind::Recorded,
                TimingSource::Simulated(_) => SourceKind::Simulated,
            },
        };
        let mut sampler = SweepSampler::new(self.plan.asks.clone(), options);
        let deadline = budget.and_then(|budget| Some(started + budget.time()?));
        for pass in 1.. {
            let batch = sampler.next(self.rows());
            if batch.is_empty() || !self.pass(pass, &batch, deadline)? {
                break;
            }
        }
        Ok(self.outcome(started.elapsed()))
    }

    /// Measures one batch. False if the budget ran out.
    fn pass(
        &mut self,
        number: usize,
        batch: &[CellRequest],
        deadline: Option<Instant>,
    ) -> Result<bool> {
        let work = |ask: &CellRequest| estimate::duration(ask).as_micros() as u64;
        let title = format!("Sweep, pass {number}");
        let mut progress = TaskProgress::new(title, batch.iter().map(work).sum());
        let goes_on = || signals::check().map(|()| deadline.is_none_or(|end| Instant::now() < end));
        let mut answer: Box<dyn FnMut(&CellRequest) -> _> = match &mut self.timing_source {
            TimingSource::Replay(replay) => Box::new(|ask| Ok(replay.answer(ask))),
            TimingSource::Simulated(simulator) => Box::new(|ask| simulator.answer(ask)),
            TimingSource::Live(live) => {
                // Sorting by launch undoes the batch's coarse-first order, on which a time budget relies.
                let parts = if deadline.is_some() { 8 } else { 1 };
                for part in batch.chunks(batch.len().div_ceil(parts)) {
                    for item in live.work_items(part)? {
                        if !goes_on()? {
                            return Ok(false);
                        }
                        live.cluster.pool.check_time_limit()?;
                        live.measure(&item, |rows| self.journal.append(rows))?;
                        progress.advance(work(&item.ask));
                    }
                }
                // Times differ between launches, so repeats belong in a new one. A budget cannot afford that.
                if self.settings.grid.budget.is_none() {
                    live.end_launch();
                }
                return Ok(true);
            }
        };
        for ask in batch {
            if !goes_on()? {
                return Ok(false);
            }
            self.journal.append(answer(ask)?)?;
            progress.advance(work(ask));
        }
        Ok(true)
    }

    /// Records, once, the pairs that cannot be measured, so that a fit does not guess at them.
    fn note_inapplicable(&mut self) -> Result<(), Stop> {
        let TimingSource::Live(live) = &self.timing_source else {
            return Ok(());
        };
        let failed = self.journal.rows().iter().filter(|row| row.time.is_err());
        let known: BTreeSet<_> = failed
            .map(|row| (&row.collective, row.cell, &*row.choice))
            .collect();
        let (origin, mut rows) = (Arc::new(live.origin()), Vec::new());
        for ask in &self.plan.inapplicable {
            let is_new = |choice: &&_| !known.contains(&(&ask.collective, ask.cell, *choice));
            for choice in ask.choices.iter().filter(is_new) {
                rows.extend(rows_of(ask, choice, Err(Failure::NotApplicable), &origin));
            }
        }
        self.journal.append(rows)
    }

    fn outcome(&mut self, elapsed: Duration) -> SweepSummary {
        let (mut launches, mut missing) = (0, BTreeSet::new());
        if let TimingSource::Live(live) = &mut self.timing_source {
            live.end_launch();
            (launches, missing) = (live.launches, live.missing.clone());
        }
        let fault = |row: &Row| {
            let failure = row.time.err().filter(|it| it.disqualifies())?.name();
            Some(format!("{} {}: {failure}", row.collective, row.choice))
        };
        let pinned = (self.plan.excluded.iter()).filter(|it| it.algorithm == plan::EVERY_ALGORITHM);
        SweepSummary {
            runtime: self.timing_source.name(&self.settings),
            measurements: self.rows().iter().filter(|row| row.time.is_ok()).count(),
            launches,
            seconds: (elapsed.as_secs_f64() * 10.0).round() / 10.0,
            missing,
            pinned: pinned.map(|excluded| excluded.reason.clone()).collect(),
            failed: self.rows().iter().filter_map(fault).collect(),
        }
    }

    /// Adds the way to go on to an error that leaves the run resumable.
    pub fn resumable(&self, error: anyhow::Error) -> anyhow::Error {
        if error.is::<Stop>() {
            let (command, folder) = (self.purpose, self.folder.0.to_string_lossy());
            let folder = shlex::try_quote(&folder).unwrap_or_default();
            log::info!(
                "The measurements so far are kept. Continue with: colltune {command} --resume --out {folder}"
            );
        }
        error
    }
}

impl std::fmt::Display for SweepSummary {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let (runtime, measurements) = (&self.runtime, self.measurements);
        write!(f, "Swept {runtime}: {measurements} measurements")?;
        match self.launches {
            0 => writeln!(f, ".")?,
            1 => writeln!(f, " in 1 launch and {} s.", self.seconds)?,
            launches => writeln!(f, " in {launches} launches and {} s.", self.seconds)?,
        }
        for failed in &self.failed {
            writeln!(f, "  left out: {failed}")?;
        }
        for pinned in &self.pinned {
            writeln!(f, "  not tuned: {pinned}")?;
        }
        for layout in &self.missing {
            writeln!(
                f,
                "  missing: {layout}, as too few nodes were left; --resume in a new job adds it"
            )?;
        }
        Ok(())
    }
}
