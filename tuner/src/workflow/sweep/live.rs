//! Measuring on real ranks: as few launches as will do, and no failure ends the sweep.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::Result;
use colltune_decision_tables::table::Caveat;
use colltune_decision_tables::{Choice, Collective};
use colltune_models::sampling::{Barred, CellRequest, ROWS_PER_REQUEST};
use colltune_models::timings::conditions::{AGREED_INSTANT, START};
use colltune_models::timings::{Failure, Micros, Origin, Row};
use itertools::Itertools;

use super::Prices;
use crate::cluster::{Cluster, Job, LaunchLost, Stop};
use crate::protocol::{Candidate, Environment, Layout, MeasureCell, RaceRole, Switch, by_host};
use crate::workflow::proof;

/// The part of a [`CellRequest`] that one launch can measure.
pub struct WorkItem {
    pub ask: CellRequest,
    pub environment: Environment,
    /// The layout to launch, which may be larger than the cell's.
    pub launched: Layout,
    switches: Vec<Switch>,
}

struct ActiveLaunch {
    job: Job,
    environment: Environment,
    layout: Layout,
}

pub struct LiveSweep {
    pub cluster: Cluster,
    /// What holds for every timing of this run.
    pub caveats: BTreeSet<Caveat>,
    pub layouts: Vec<Layout>,
    pub launches: usize,
    pub prices: Prices,
    /// The candidates that cannot be shipped, and so are timed only roughly.
    pub barred: Barred,
    /// Layouts that the surviving hosts cannot hold.
    pub missing: BTreeSet<Layout>,
    /// The collectives with a candidate besides `default`.
    forced: Vec<Collective>,
    forcing_unproven: bool,
    launch: Option<ActiveLaunch>,
    disqualified: BTreeSet<(Collective, Choice)>,
    warned_of_oversubscription: bool,
    rng: fastrand::Rng,
}

impl LiveSweep {
    pub fn new(cluster: Cluster, layouts: Vec<Layout>, asks: &[CellRequest], seed: u64) -> Self {
        let forces = |ask: &&CellRequest| ask.choices.iter().any(|choice| !choice.is_default());
        let forced = asks.iter().filter(forces).map(|ask| ask.collective.clone());
        let forced = forced.sorted().dedup().collect_vec();
        Self {
            cluster,
            caveats: BTreeSet::new(),
            layouts,
            launches: 0,
            prices: Prices::default(),
            barred: Barred::new(),
            missing: BTreeSet::new(),
            forcing_unproven: !forced.is_empty(),
            forced,
            launch: None,
            disqualified: BTreeSet::new(),
            warned_of_oversubscription: false,
            rng: fastrand::Rng::with_seed(seed),
        }
    }

    /// Splits asks by launch, and orders them so that each launch is made once.
    pub fn work_items(&self, asks: &[CellRequest]) -> Result<Vec<WorkItem>> {
        let (runtime, mut work_items) = (&self.cluster.runtime, Vec::new());
        for ask in asks {
            let layout = Layout::of(ask.cell);
            let launched = self.cluster.launch_layout(layout, &self.layouts);
            let mut groups = BTreeMap::<Environment, (Vec<Choice>, Vec<Switch>)>::new();
            for choice in &ask.choices {
                let forcing = runtime.forcing(&ask.collective, choice, &self.forced, layout)?;
                let group = groups.entry(forcing.environment).or_default();
                group.extend([(choice.clone(), forcing.switch)]);
            }
            for (environment, (choices, switches)) in groups {
                let mut ask = ask.clone();
                ask.choices = choices;
                work_items.push(WorkItem {
                    ask,
                    environment,
                    launched,
                    switches,
                });
            }
        }
        work_items.sort_by(|a, b| (a.launched, &a.environment).cmp(&(b.launched, &b.environment)));
        Ok(work_items)
    }

    /// Makes the next measurement start new ranks.
    pub fn end_launch(&mut self) {
        self.launch = None;
    }

    /// Measures, and hands rows to `keep` as they come.
    ///
    /// A crash or hang counts against a candidate only if no node has died, and the candidate
    /// does it again when run alone in a new launch.
    pub fn measure(
        &mut self,
        item: &WorkItem,
        mut keep: impl FnMut(Vec<Row>) -> Result<(), Stop>,
    ) -> Result<()> {
        let (collective, choices) = (&item.ask.collective, &item.ask.choices);
        let (bytes, layout) = (item.ask.cell.bytes, Layout::of(item.ask.cell));
        let candidate = |index: usize| (collective.clone(), choices[index].clone());
        let allowed = (0..choices.len()).filter(|&it| !self.disqualified.contains(&candidate(it)));
        let mut pending = vec![(allowed.collect_vec(), false)];
        while let Some((indices, alone)) = pending.pop() {
            if indices.is_empty() {
                continue;
            }
            let Some((task, origin)) = self.prepare(item, &indices)? else {
                self.missing.insert(layout);
                return Ok(());
            };
            let launch = self.launch.as_mut().expect("`prepare` made the launch");
            let outcomes = if task.fits(launch.job.rank_infos()) {
                launch.job.ask(&task)
            } else {
                log::warn!(
                    "skipping {collective} of {bytes} on {layout}: its buffers do not fit a node's memory"
                );
                Ok(vec![Err(Failure::TooLarge); indices.len()])
            };
            let outcomes = match outcomes {
                Ok(outcomes) => outcomes,
                Err(error) => {
                    let (lost, launched) = (error.downcast::<LaunchLost>()?, launch.layout);
                    self.launch = None;
                    if self.cluster.drop_dead_hosts(launched)? {
                        pending.push((indices, alone));
                        continue;
                    } else if !alone {
                        let step = lost.step.and_then(|step| step.parse::<usize>().ok());
                        let named = step.and_then(|step| indices.get(step).copied());
                        let (suspects, others): (Vec<_>, _) = indices
                            .iter()
                            .partition(|&&index| named.is_none_or(|named| named == index));
                        pending.push((others, false));
                        pending.extend(suspects.into_iter().map(|index| (vec![index], true)));
                        continue;
                    }
                    vec![Err(lost.failure())]
                }
            };
            let mut rows = Vec::new();
            for (&index, outcome) in indices.iter().zip(outcomes) {
                let choice = &choices[index];
                if let Err(failure) = outcome
                    && failure.disqualifies()
                {
                    let how = failure.name();
                    log::warn!("{collective} {choice} is left out: {how} at {bytes} on {layout}");
                    self.disqualified.insert(candidate(index));
                }
                rows.extend(rows_of(&item.ask, choice, outcome, &origin));
            }
            keep(rows)?;
        }
        Ok(())
    }

    /// Gets a launch ready for the item. `None` if too few hosts are left.
    fn prepare(
        &mut self,
        item: &WorkItem,
        indices: &[usize],
    ) -> Result<Option<(MeasureCell, Arc<Origin>)>> {
        let layout = Layout::of(item.ask.cell);
        let job = loop {
            if !self.cluster.holds(layout) {
                return Ok(None);
            }
            let launched = self.cluster.launch_layout(layout, &self.layouts);
            self.launch
                .take_if(|it| (it.layout, &it.environment) != (launched, &item.environment));
            if let Some(launch) = &self.launch {
                break &launch.job;
            }
            self.launches += 1;
            let mut job = self.cluster.try_start(launched, &item.environment)?;
            if job.is_some() && self.forcing_unproven {
                let launch = (&mut job, &item.environment);
                let proved = proof::forcing_works(&self.cluster, launched, &self.forced, launch);
                let is_lost = proved.as_ref().is_err_and(|it| it.is::<LaunchLost>());
                if is_lost && self.cluster.drop_dead_hosts(launched)? {
                    continue;
                }
                proved?;
                self.forcing_unproven = false;
            }
            self.launch = job.map(|job| ActiveLaunch {
                job,
                environment: item.environment.clone(),
                layout: launched,
            });
        };
        let members = job.members(layout)?;
        let ranks = members
            .iter()
            .map(|&rank| (&job.rank_infos()[rank as usize], rank));
        let host = |(host, ranks): (_, Vec<_>)| format!("{host}:{}", ranks.len());
        let mut origin = self.origin();
        origin.set_condition(START, AGREED_INSTANT);
        origin.hosts = Some(by_host(ranks).into_iter().map(host).join(" "));
        if job.oversubscribed() {
            origin.caveats.insert(Caveat::Oversubscribed);
            if !std::mem::replace(&mut self.warned_of_oversubscription, true) {
                log::warn!(
                    "ranks outnumber cores from {layout} on: those timings say little, and are marked oversubscribed"
                );
            }
        }
        let candidate = |&index: &usize| Candidate {
            switch: item.switches[index].clone(),
            role: match (item.ask.collective.clone(), item.ask.choices[index].clone()) {
                (_, choice) if choice.is_default() => RaceRole::Baseline,
                candidate if self.barred.contains(&candidate) => RaceRole::Barred,
                _ => RaceRole::Rival,
            },
        };
        let task = MeasureCell {
            members,
            collective: item.ask.collective.clone(),
            bytes: item.ask.cell.bytes,
            root: 0,
            candidates: indices.iter().map(candidate).collect(),
            calls_to_settle: self.cluster.runtime.calls_to_settle(),
            rounds: ROWS_PER_REQUEST as usize,
            seed: self.rng.u64(..),
        };
        Ok(Some((task, Arc::new(origin))))
    }

    pub fn origin(&self) -> Origin {
        Origin {
            runtime: Some(self.cluster.runtime.target().to_string()),
            library: self.cluster.runtime.library().map(ToString::to_string),
            caveats: self.caveats.clone(),
            ..Origin::default()
        }
    }
}

/// A row for each time, or one that says why there is none.
pub fn rows_of(
    ask: &CellRequest,
    choice: &Choice,
    outcome: Result<Vec<Micros>, Failure>,
    origin: &Arc<Origin>,
) -> Vec<Row> {
    let choice = Arc::new(choice.clone());
    let row = |time| Row {
        collective: ask.collective.clone(),
        choice: Arc::clone(&choice),
        cell: ask.cell,
        time,
        origin: Arc::clone(origin),
    };
    match outcome {
        Ok(times) => times.into_iter().map(|time| row(Ok(time))).collect(),
        Err(failure) => vec![row(Err(failure))],
    }
}
