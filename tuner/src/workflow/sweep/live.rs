//! Measuring on real ranks: as few launches as will do, and no failure ends the sweep.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::Result;
use colltune_decision_tables::table::Caveat;
use colltune_decision_tables::{Choice, Collective};
use colltune_models::sampling::{CellRequest, ROWS_PER_REQUEST};
use colltune_models::timings::{Failure, Micros, Origin, Row};

use crate::cluster::{Cluster, Job, LaunchLost, Stop};
use crate::protocol::{Environment, Layout, MeasureCell, Switch, by_host};
use crate::workflow::proof;

/// The part of an [`CellRequest`] that one launch can measure.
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
        let forced: BTreeSet<_> = asks
            .iter()
            .filter(forces)
            .map(|ask| ask.collective.clone())
            .collect();
        Self {
            cluster,
            caveats: BTreeSet::new(),
            layouts,
            launches: 0,
            missing: BTreeSet::new(),
            forcing_unproven: !forced.is_empty(),
            forced: forced.into_iter().collect(),
            launch: None,
            disqualified: BTreeSet::new(),
            warned_of_oversubscription: false,
            rng: fastrand::Rng::with_seed(seed),
        }
    }

    /// Splits asks by launch, and orders them so that each launch is made once.
    pub fn work_items(&self, asks: &[CellRequest]) -> Result<Vec<WorkItem>> {
        let mut work_items = Vec::new();
        for ask in asks {
            let layout = Layout::of(ask.cell);
            let mut groups = BTreeMap::<Environment, (Vec<Choice>, Vec<Switch>)>::new();
            for choice in &ask.choices {
                let forcing =
                    self.cluster
                        .runtime
                        .forcing(&ask.collective, choice, &self.forced, layout)?;
                let (choices, switches) = groups.entry(forcing.environment).or_default();
                choices.push(choice.clone());
                switches.push(forcing.switch);
            }
            let launched = self.cluster.launch_layout(layout, &self.layouts);
            work_items.extend(
                groups
                    .into_iter()
                    .map(|(environment, (choices, switches))| WorkItem {
                        ask: CellRequest {
                            choices,
                            ..ask.clone()
                        },
                        environment,
                        launched,
                        switches,
                    }),
            );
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
        let CellRequest {
            collective,
            cell,
            choices,
        } = &item.ask;
        let is_allowed = |&index: &usize| {
            !self
                .disqualified
                .contains(&(collective.clone(), choices[index].clone()))
        };
        let mut pending = vec![(
            (0..choices.len()).filter(is_allowed).collect::<Vec<_>>(),
            false,
        )];
        while let Some((indices, alone)) = pending.pop() {
            if indices.is_empty() {
                continue;
            }
            let Some((task, origin)) = self.prepare(item, &indices)? else {
                self.missing.insert(Layout::of(*cell));
                return Ok(());
            };
            let launch = self.launch.as_mut().expect("`prepare` made the launch");
            let outcomes = if task.fits(launch.job.rank_infos()) {
                launch
                    .job
                    .ask_within(&task, self.cluster.timeout + task.allowance())
            } else {
                log::warn!(
                    "skipping {collective} of {} on {}: its buffers do not fit a node's memory",
                    cell.bytes,
                    Layout::of(*cell)
                );
                Ok(vec![Err(Failure::TooLarge); indices.len()])
            };
            let outcomes = match outcomes {
                Ok(outcomes) => outcomes,
                Err(error) => {
                    let (lost, layout) = (error.downcast::<LaunchLost>()?, launch.layout);
                    self.launch = None;
                    if self.cluster.drop_dead_hosts(layout)? {
                        pending.push((indices, alone));
                        continue;
                    } else if !alone {
                        let named = lost
                            .step
                            .as_ref()
                            .and_then(|step| indices.get(step.parse::<usize>().ok()?).copied());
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
            for (choice, outcome) in indices.iter().map(|&index| &choices[index]).zip(outcomes) {
                if let Some(failure) = outcome
                    .as_ref()
                    .err()
                    .filter(|failure| failure.disqualifies())
                {
                    log::warn!(
                        "{collective} {choice} is left out: {} at {} on {}",
                        failure.name(),
                        cell.bytes,
                        Layout::of(*cell)
                    );
                    self.disqualified
                        .insert((collective.clone(), choice.clone()));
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
            match &self.launch {
                Some(launch)
                    if (launch.layout, &launch.environment) == (launched, &item.environment) =>
                {
                    break &launch.job;
                }
                _ => self.launch = None,
            }
            self.launches += 1;
            let mut job = self.cluster.try_start(launched, &item.environment)?;
            if let Some(job) = job.as_mut().filter(|_| self.forcing_unproven) {
                proof::forcing_works(
                    &self.cluster,
                    launched,
                    &self.forced,
                    (job, &item.environment),
                )?;
                self.forcing_unproven = false;
            }
            self.launch = job.map(|job| ActiveLaunch {
                job,
                environment: item.environment.clone(),
                layout: launched,
            });
        };
        let members = job.members(layout)?;
        let hosts = by_host(
            members
                .iter()
                .map(|&rank| (&job.rank_infos()[rank as usize], rank)),
        );
        let hosts: Vec<_> = hosts
            .iter()
            .map(|(host, ranks)| format!("{host}:{}", ranks.len()))
            .collect();
        let mut origin = Origin {
            hosts: Some(hosts.join(" ")),
            ..self.origin()
        };
        if job.oversubscribed() {
            origin.caveats.insert(Caveat::Oversubscribed);
            if !std::mem::replace(&mut self.warned_of_oversubscription, true) {
                log::warn!(
                    "ranks outnumber cores from {layout} on: those timings say little, and are marked oversubscribed"
                );
            }
        }
        let task = MeasureCell {
            members,
            collective: item.ask.collective.clone(),
            bytes: item.ask.cell.bytes,
            candidates: indices
                .iter()
                .map(|&index| item.switches[index].clone())
                .collect(),
            baseline: indices
                .iter()
                .position(|&index| item.ask.choices[index].is_default()),
            rounds: ROWS_PER_REQUEST as usize,
            seed: self.rng.u64(..),
        };
        Ok(Some((task, Arc::new(origin))))
    }

    pub fn origin(&self) -> Origin {
        Origin {
            runtime: Some(self.cluster.runtime.target().to_string()),
            library: self
                .cluster
                .runtime
                .library()
                .map(|library| library.to_string()),
            hosts: None,
            caveats: self.caveats.clone(),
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
