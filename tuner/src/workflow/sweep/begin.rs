//! All that comes before a run's first measurement: settings, grid, folder and a look at the cluster.

use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Result, bail, ensure};
use colltune_decision_tables::table::Caveat;
use colltune_models::output::PROFILE;
use colltune_models::profile::{Profile, WORKLOAD};
use colltune_models::run::HIDDEN;
use itertools::Itertools;

use super::estimate::DryRun;
use super::journal::Journal;
use super::layouts::Capacity;
use super::plan::SweepPlan;
use super::preview;
use super::{
    Counts, GridSettings, LiveSweep, Prices, RunFolder, RunRecord, RunSettings, SweepBudget,
    SweepRun, TimingSource,
};
use crate::cluster::batch::{BatchJob, Submitted, utf8};
use crate::cluster::hosts::Pool;
use crate::cluster::scheduler::BatchOptions;
use crate::cluster::{Cluster, Job, LaunchLost, Runtime, RuntimeName, Via};
use crate::protocol::{Environment, Layout, RankInfo, by_host};
use crate::workflow::doctor;
use crate::workflow::replay::RecordedTimings;
use crate::workflow::simulate::Simulator;

/// The settings that a run cannot change once it has timings.
const FIXED_SETTINGS: [&str; 4] = ["runtime", "via", "launcher", "transport"];

/// Where a run goes, and how it begins.
pub struct RunOptions {
    pub out: Option<PathBuf>,
    pub resume: bool,
    pub config: Option<PathBuf>,
    /// The profiles whose cells are to be measured.
    pub workload: Vec<PathBuf>,
    pub dry_run: bool,
    pub force: bool,
    /// `None` to run here and now.
    pub submit: Option<BatchOptions>,
}

pub enum Started {
    Ready(Box<SweepRun>),
    Ended(EarlyEnd),
}

/// Why nothing is to be measured here.
pub enum EarlyEnd {
    Planned(Box<DryRun>),
    Submitted(Submitted),
    /// The check of the fabric found a fault.
    Refused,
}

/// The command that a run serves.
#[derive(Clone, Copy, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Purpose {
    Sweep,
    /// Also has the fabric checked first.
    Tune,
}

pub fn begin(purpose: Purpose, options: &RunOptions, given: RunSettings) -> Result<Started> {
    let began = Instant::now();
    let folder = RunFolder::choose(options.out.as_deref(), options.resume)?;
    let (mut settings, mut record) = options.settings(&folder, given)?;
    let workload = options.read_workload(&folder)?;
    if let Some(profile) = &workload {
        settings.take_cells_from(profile)?;
        let layouts = settings.grid.cells.iter().map(|it| Layout::of(it.1));
        record.layouts = layouts.sorted().dedup().collect();
    }
    let planned =
        (options.submit.as_ref()).map(|batch| plan_batch(batch, &settings.grid, &record.layouts));
    let (batch, pool) = planned.transpose()?.unzip();
    let (timing_source, plan) = open(&settings, &record, pool, options.dry_run)?;
    let rerun = || options.batch_arguments(purpose, &folder);
    if options.dry_run {
        let script = batch.map(|batch| batch.script_to_show(&folder.0, &rerun()?));
        let script = script.transpose()?;
        let dry_run = DryRun::new(purpose, &settings, &timing_source, &plan.asks, script)?;
        return Ok(Started::Ended(EarlyEnd::Planned(Box::new(dry_run))));
    }
    folder.create()?;
    folder.check_files(purpose)?;
    let journal = Journal::open(&folder.timings())?;
    if let Some(profile) = workload.as_ref().filter(|_| !options.workload.is_empty()) {
        PROFILE.write(&folder.0.join(WORKLOAD), profile.to_csv())?;
    }
    // From here on `--resume` finds the settings. A run that has begun keeps its own until the cluster is seen to be the same.
    if record.fingerprint.is_empty() || batch.is_some() {
        folder.write(&settings, &record)?;
    }
    if let Some(batch) = batch {
        drop(journal);
        let job = batch.submit(&folder.0, &rerun()?)?;
        return Ok(Started::Ended(EarlyEnd::Submitted(job)));
    }
    let mut run = SweepRun {
        folder,
        settings,
        record,
        timing_source,
        plan,
        journal,
        purpose,
        began,
        preview: None,
        workload,
    };
    if !run.examine_living(options)? {
        return Ok(Started::Ended(EarlyEnd::Refused));
    }
    run.record.excluded = run.plan.excluded.clone();
    run.folder.write(&run.settings, &run.record)?;
    Ok(Started::Ready(Box::new(run)))
}

impl SweepRun {
    /// Examines the cluster again for as long as that fails because a node has died.
    fn examine_living(&mut self, options: &RunOptions) -> Result<bool> {
        loop {
            let outcome = self.examine_cluster(options);
            let is_lost = outcome.as_ref().is_err_and(|it| it.is::<LaunchLost>());
            let TimingSource::Live(live) = &mut self.timing_source else {
                return outcome;
            };
            let nodes = live.cluster.pool.hosts().len() as u32;
            if !is_lost || !live.cluster.drop_dead_hosts(Layout::new(nodes, nodes))? {
                return outcome;
            }
        }
    }

    /// Takes the fingerprint and the real placement from a first launch. False on a fault that was not forced.
    fn examine_cluster(&mut self, options: &RunOptions) -> Result<bool> {
        let TimingSource::Live(live) = &mut self.timing_source else {
            return Ok(true);
        };
        let launched = Instant::now();
        let mut job = first_launch(live, !self.record.layouts.is_empty())?;
        live.prices = live
            .prices
            .with_launch(launched.elapsed())
            .corrected(self.journal.rows());
        self.record.mapping = Some(mapping(job.rank_infos()));
        let identity = if self.purpose == Purpose::Tune {
            let diagnosis = doctor::examine(Path::new("/"), &live.cluster, &mut job)?;
            self.folder.write_json("doctor.json", &diagnosis)?;
            diagnosis.problems().for_each(|line| log::info!("{line}"));
            if diagnosis.has_fault() && !options.force {
                return Ok(false);
            }
            diagnosis.identity
        } else {
            if let Some(library) = live.cluster.runtime.library() {
                for warning in library.site_warnings() {
                    log::warn!("{warning}");
                }
            }
            doctor::fingerprint(&live.cluster, &mut job)?
        };
        let changes = doctor::changes(&self.record.fingerprint, &identity.fingerprint);
        ensure!(
            changes.is_empty() || self.journal.rows().is_empty(),
            "cannot resume {}: the cluster has changed, and its timings must not be mixed\n  cause: {}\n  remedy: start a new run",
            self.folder.0.display(),
            changes.join("; ")
        );
        live.caveats
            .extend(identity.emulated.then_some(Caveat::Emulated));
        self.plan = SweepPlan::new(&self.settings.grid, &live.cluster.runtime, &live.layouts)?;
        // A smaller job cannot see all that an earlier one saw, such as the route between nodes.
        self.record.fingerprint.extend(identity.fingerprint);
        self.record.layouts = live.layouts.clone();
        if self.purpose == Purpose::Tune && live.cluster.runtime.native().is_some() {
            let time = self.settings.grid.budget.and_then(SweepBudget::time);
            self.preview = preview::measure(live, &self.plan.asks, &mut job, time)?;
        }
        Ok(true)
    }
}

/// The batch job that the grid needs, and its hosts as a login node foresees them.
fn plan_batch<'a>(
    options: &'a BatchOptions,
    grid: &GridSettings,
    earlier: &[Layout],
) -> Result<(BatchJob<'a>, Pool)> {
    let most = |counts: &Option<Counts>| counts.as_ref()?.values().pop();
    let procs = most(&grid.procs);
    let sparsest = || Some(procs?.div_ceil(grid.ranks_per_node.as_ref()?.values()[0]));
    let earlier = earlier.iter().map(|layout| layout.nodes.0).max();
    let nodes = earlier.or(most(&grid.nodes)).or(sparsest());
    BatchJob::plan(options, nodes, procs)
}

impl RunOptions {
    /// Flags, over `--config`, over the run that is resumed.
    fn settings(&self, folder: &RunFolder, given: RunSettings) -> Result<(RunSettings, RunRecord)> {
        let settings = match &self.config {
            Some(path) => given.over(&RunSettings::read(path)?),
            None => given,
        };
        let earlier = if self.resume { folder.read()? } else { None };
        let Some((mut before, mut record)) = earlier else {
            ensure!(
                !self.resume || folder.0.is_dir() || !settings.entries().is_empty(),
                "{} holds no run to resume\n  remedy: give --out the run's folder",
                folder.0.display()
            );
            return Ok((settings, RunRecord::default()));
        };
        if settings.grid.names_layouts() {
            record.layouts.clear();
        }
        before.runtime.via = before
            .runtime
            .via
            .or(settings.runtime.via.map(|_| Via::Native));
        let (now, then) = (settings.over(&before), before.entries());
        // Without the earlier launcher's values, only the rest of it can be compared.
        let lacks_values = (before.runtime.launcher.as_ref()).is_some_and(|it| it.contains(HIDDEN));
        let entries = match lacks_values {
            true => now.to_show().entries(),
            false => now.entries(),
        };
        let changed = |key: &&str| then.get(*key).is_some_and(|then| *then != entries[*key]);
        if let Some(key) = FIXED_SETTINGS.into_iter().find(changed)
            && folder.has_timings()
        {
            bail!(
                "cannot resume {}: --{key} has changed from {}, and the timings must not be mixed\n  remedy: leave the flag out, or start a new run",
                folder.0.display(),
                before.to_show().entries()[key]
            );
        }
        Ok((now, record))
    }

    /// A run that is resumed keeps its own copy.
    fn read_workload(&self, folder: &RunFolder) -> Result<Option<Profile>> {
        let kept =
            Vec::from_iter(Some(folder.0.join(WORKLOAD)).filter(|it| self.resume && it.exists()));
        let files = if self.workload.is_empty() {
            &kept
        } else {
            &self.workload
        };
        Ok((!files.is_empty())
            .then(|| Profile::read(files))
            .transpose()?)
    }

    fn batch_arguments(&self, purpose: Purpose, folder: &RunFolder) -> Result<Vec<String>> {
        let out = format!("--out={}", utf8(&folder.0)?);
        let mut words = vec![purpose.to_string(), "--resume".into(), out];
        words.extend(self.force.then(|| "--force".into()));
        Ok(words)
    }
}

fn open(
    settings: &RunSettings,
    record: &RunRecord,
    planned: Option<Pool>,
    dry_run: bool,
) -> Result<(TimingSource, SweepPlan)> {
    let grid = &settings.grid;
    if let Some(RuntimeName::Replay(path)) = &settings.runtime.runtime {
        let replay = RecordedTimings::open(path)?;
        let plan = SweepPlan::of_recording(grid, replay.plan())?;
        return Ok((TimingSource::Replay(replay), plan));
    }
    if let Some(RuntimeName::SimGrid(platform)) = &settings.runtime.runtime {
        let simulator = Simulator::open(platform)?;
        let layouts = grid.layouts(&Capacity::simulated(simulator.hosts()))?;
        let plan = SweepPlan::new(grid, &Runtime::Builtin { transport: None }, &layouts)?;
        return Ok((TimingSource::Simulated(Box::new(simulator)), plan));
    }
    let cluster = match planned.is_some() || dry_run {
        true => Cluster::plan(planned, &settings.runtime)?,
        false => Cluster::open(&settings.runtime)?,
    };
    let layouts = match record.layouts.as_slice() {
        [] => grid.layouts(&Capacity::of(&cluster.pool))?,
        earlier => earlier.to_vec(),
    };
    let plan = SweepPlan::new(grid, &cluster.runtime, &layouts)?;
    let mut live = LiveSweep::new(cluster, layouts, &plan.asks, settings.seed());
    let spans_nodes = live.layouts.iter().any(|it| it.spans_nodes());
    live.prices = Prices::given(grid.latency, grid.rate, spans_nodes);
    Ok((TimingSource::Live(Box::new(live)), plan))
}

/// How a launch's ranks lie on their nodes and cores, in words.
fn mapping(ranks: &[RankInfo]) -> String {
    let hosts = by_host(ranks.iter().zip(0..)).len();
    let is_block = ranks.iter().dedup_by(|a, b| a.host == b.host).count() == hosts;
    let order = if is_block {
        "neighbouring ranks share a node"
    } else {
        "ranks are dealt out to the nodes"
    };
    let cpus = ranks
        .iter()
        .map(|it| it.cpus.len())
        .max()
        .unwrap_or_default();
    format!("{order}, and each may use {cpus} processor(s)")
}

/// Launches the widest layout untouched. A launcher that picks its own hosts shows here which it picks.
fn first_launch(live: &mut LiveSweep, resuming: bool) -> Result<Job> {
    let (cluster, layouts) = (&mut live.cluster, &mut live.layouts);
    if let Some(&beyond) = layouts.iter().find(|&&it| !resuming && !cluster.holds(it)) {
        bail!(cluster.too_few_hosts(beyond));
    }
    let job = cluster.start_widest(layouts, &Environment::new())?;
    if cluster.pool.is_this_machine()
        || !cluster.places_ranks() && cluster.runtime.is_fixed_at_launch()
    {
        for layout in layouts.iter_mut() {
            let first = job.rank_infos().iter().zip(0..layout.procs.0);
            let real = Layout::new(layout.procs.0, by_host(first).len() as u32);
            let fits = !layout.spans_nodes() || *layout == real;
            ensure!(fits, cluster.too_few_hosts(*layout));
            *layout = real;
        }
        *layouts = layouts.iter().copied().sorted().dedup().collect();
    }
    Ok(job)
}
