//! A sweep: its settings, its grid, and the run folder that it fills.

mod begin;
mod estimate;
mod folder;
mod journal;
mod layouts;
mod lists;
mod live;
mod plan;
mod preview;
mod prices;
mod settings;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use colltune_libraries::catalogue::Refusal;
use colltune_models::profile::Profile;
use colltune_models::sampling::{self, Barred, CellRequest, SourceKind, SweepSampler};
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
pub use preview::PreloadPreview;
pub use prices::{Latency, LinkRate, Prices};
pub use settings::{GridSettings, RunSettings};

/// Under a deadline, a pass is measured in so many parts, the coarsest first.
const PARTS: usize = 8;
/// The shares of the time that the sweep leaves for the rest of `tune`.
const LEAST_KEPT_BACK: f64 = 0.1;
const MOST_KEPT_BACK: f64 = 0.6;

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
    /// When the command began.
    began: Instant,
    pub journal: Journal,
    pub preview: Option<PreloadPreview>,
    pub workload: Option<Profile>,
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
    /// The (cell, algorithm) pairs of the first pass that the time did not suffice for.
    pub unmeasured: usize,
    /// Whether it was the job's time limit that ended the sweep.
    #[serde(skip)]
    met_time_limit: bool,
    /// Candidates that gave wrong results, crashed or hung.
    pub failed: BTreeSet<String>,
    /// Collectives that were not swept because the site has pinned their algorithm.
    pub pinned: Vec<String>,
}

impl SweepRun {
    pub fn rows(&self) -> &[Row] {
        self.journal.rows()
    }

    /// When the command must end: after its budget, or shortly before the job does.
    pub fn deadline(&self) -> Option<Instant> {
        self.budget_end().into_iter().chain(self.job_end()).min()
    }

    fn budget_end(&self) -> Option<Instant> {
        Some(self.began + self.settings.grid.budget?.time()?)
    }

    fn job_end(&self) -> Option<Instant> {
        match &self.timing_source {
            TimingSource::Live(live) => live.cluster.pool.stop_by(),
            TimingSource::Replay(_) | TimingSource::Simulated(_) => None,
        }
    }

    /// The candidates that `tune` could not ship. A sweep alone does not know what will be promised.
    pub fn barred(&self) -> Barred {
        let library = match &self.timing_source {
            TimingSource::Live(live) if self.purpose == Purpose::Tune => {
                live.cluster.runtime.library()
            }
            _ => None,
        };
        let assume = self.settings.fit.assume.iter().copied().collect();
        let mut planned = self.plan.candidates();
        planned.retain(|(collective, choice)| {
            let refusal = library.map(|it| it.catalogue.admit(collective, choice, &assume));
            matches!(
                refusal,
                Some(Err(Refusal::Unsafe { .. } | Refusal::Broken(_)))
            )
        });
        planned
    }

    /// Measures whatever the journal still lacks.
    pub fn sweep(&mut self) -> Result<SweepSummary> {
        signals::catch()?;
        let (started, barred) = (Instant::now(), self.barred());
        let options = sampling::SamplerOptions {
            seed: self.settings.seed(),
            share: self.settings.grid.budget.and_then(SweepBudget::share),
            answers: match self.timing_source {
                TimingSource::Live(_) => SourceKind::Live,
                TimingSource::Replay(_) => SourceKind::Recorded,
                TimingSource::Simulated(_) => SourceKind::Simulated,
            },
        };
        let new_sampler =
            |asks: &Vec<_>| SweepSampler::new(asks.clone(), options).barring(barred.clone());
        let mut sampler = new_sampler(&self.plan.asks).repeating_all(self.record.inconclusive);
        let mut batch = sampler.next(self.rows());
        if let TimingSource::Live(live) = &mut self.timing_source {
            live.barred = barred.clone();
            if !batch.is_empty() && self.journal.set_other_methods_aside()? {
                sampler = new_sampler(&self.plan.asks);
                batch = sampler.next(self.rows());
            }
        }
        self.note_inapplicable()?;
        let mut is_cut = false;
        for pass in 1.. {
            is_cut = !batch.is_empty() && !self.pass(pass, &batch)?;
            if batch.is_empty() || is_cut {
                break;
            }
            batch = sampler.next(self.rows());
        }
        let mut summary = self.outcome(started.elapsed());
        if is_cut {
            summary.unmeasured = new_sampler(&self.plan.asks).unmeasured(self.rows());
            summary.met_time_limit = self.deadline() != self.budget_end();
        }
        Ok(summary)
    }

    /// When the sweep must end, so that the rest of `tune` fits before the deadline.
    fn sweep_end(&self) -> Option<Instant> {
        let end = self.deadline()?;
        let (TimingSource::Live(live), Purpose::Tune) = (&self.timing_source, self.purpose) else {
            return Some(end);
        };
        let all = end - self.began;
        let rest = live.prices.after_sweep(&self.plan.asks).total();
        Some(end - rest.clamp(all.mul_f64(LEAST_KEPT_BACK), all.mul_f64(MOST_KEPT_BACK)))
    }

    /// Measures one batch. False if the time ran out.
    fn pass(&mut self, number: usize, mut batch: &[CellRequest]) -> Result<bool> {
        let usual = Prices::default();
        let work = |ask: &CellRequest| usual.request(ask).as_micros() as u64;
        let title = format!("Sweep, pass {number}");
        let mut progress = TaskProgress::new(title, batch.iter().map(work).sum());
        let part = batch.len().div_ceil(PARTS);
        while !batch.is_empty() {
            let (end, is_in_job) = (self.sweep_end(), self.job_end().is_some());
            let fits = |journal: &Journal, price| {
                let is_first = journal.rows().iter().all(|row| row.time.is_err());
                signals::check()
                    .map(|()| is_first || end.is_none_or(|end| Instant::now() + price < end))
            };
            let rows = match &mut self.timing_source {
                _ if !fits(&self.journal, Duration::ZERO)? && !is_in_job => return Ok(false),
                TimingSource::Replay(replay) => replay.answer(&batch[0]),
                TimingSource::Simulated(simulator) => simulator.answer(&batch[0])?,
                TimingSource::Live(live) => {
                    // Sorting by launch undoes the batch's coarse-first order, on which a deadline relies.
                    let is_priced = self.journal.rows().iter().any(|row| row.time.is_ok());
                    let rest: Duration = batch.iter().map(|ask| live.prices.request(ask)).sum();
                    let is_ample = end.is_none_or(|end| {
                        Instant::now() + rest * if is_priced { 2 } else { 100 } < end
                    });
                    let length = if is_ample { usize::MAX } else { part };
                    let (now, later) = batch.split_at(length.min(batch.len()));
                    for item in live.work_items(now)? {
                        live.cluster.pool.check_time_limit()?;
                        if !fits(&self.journal, live.prices.request(&item.ask))? {
                            return Ok(false);
                        }
                        live.measure(&item, |rows| self.journal.append(rows))?;
                        progress.advance(work(&item.ask));
                    }
                    live.prices = live.prices.corrected(self.journal.rows());
                    batch = later;
                    if !is_priced && !later.is_empty() {
                        let after = (self.purpose == Purpose::Tune)
                            .then(|| live.prices.after_sweep(&self.plan.asks));
                        let time = live.prices.sweep(&self.plan.asks, 2)
                            + after.map(|it| it.total()).unwrap_or_default();
                        log::info!(
                            "By the first timings, the whole run would take about {}.",
                            estimate::rounded(time)
                        );
                    }
                    continue;
                }
            };
            self.journal.append(rows)?;
            progress.advance(work(&batch[0]));
            batch = &batch[1..];
        }
        // Times differ between launches, so repeats belong in a new one. A share cannot afford that.
        let share = self.settings.grid.budget.and_then(SweepBudget::share);
        if let (TimingSource::Live(live), None) = (&mut self.timing_source, share) {
            live.end_launch();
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
            unmeasured: 0,
            met_time_limit: false,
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

impl SweepSummary {
    /// False if a later job should add to it. A budget is the user's own choice.
    pub fn is_complete(&self) -> bool {
        self.missing.is_empty() && !self.met_time_limit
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
        if self.unmeasured > 0 || self.met_time_limit {
            let cause = if self.met_time_limit {
                "the job's time limit is near"
            } else {
                "the budget is spent"
            };
            writeln!(
                f,
                "  stopped: {cause}, with {} (cell, algorithm) pairs unmeasured; --resume goes on",
                self.unmeasured
            )?;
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
