//! Measuring on real ranks: as few launches as will do, and no failure ends the sweep.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::Result;
use colltune_decision_tables::table::Caveat;
use colltune_decision_tables::{Choice, Collective};
use colltune_models::sampling::{Ask, ROWS_PER_ASK};
use colltune_models::timings::{Failure, Micros, Origin, Row};

use super::progress::Progress;
use crate::cluster::{Cluster, Job, Lost, Stop};
use crate::protocol::{Environment, Layout, Measure, Switch, by_host};
use crate::workflow::proof;

/// The part of an [`Ask`] that one launch can measure.
pub struct Errand {
    pub ask: Ask,
    pub environment: Environment,
    /// The layout to launch, which may be larger than the cell's.
    pub stage: Layout,
    switches: Vec<Switch>,
}

struct Launch {
    job: Job,
    environment: Environment,
    layout: Layout,
}

pub struct Live {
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
    launch: Option<Launch>,
    disqualified: BTreeSet<(Collective, Choice)>,
    warned_of_crowding: bool,
    rng: fastrand::Rng,
}

impl Live {
    pub fn new(cluster: Cluster, layouts: Vec<Layout>, asks: &[Ask], seed: u64) -> Self {
        let forces = |ask: &&Ask| ask.choices.iter().any(|choice| !choice.is_default());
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
            warned_of_crowding: false,
            rng: fastrand::Rng::with_seed(seed),
        }
    }

    /// Splits asks by launch, and orders them so that each launch is made once.
    pub fn errands(&self, asks: &[Ask]) -> Result<Vec<Errand>> {
        let mut errands = Vec::new();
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
            let stage = self.cluster.stage(layout, &self.layouts);
            errands.extend(
                groups
                    .into_iter()
                    .map(|(environment, (choices, switches))| Errand {
                        ask: Ask {
                            choices,
                            ..ask.clone()
                        },
                        environment,
                        stage,
                        switches,
                    }),
            );
        }
        errands.sort_by(|a, b| (a.stage, &a.environment).cmp(&(b.stage, &b.environment)));
        Ok(errands)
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
        errand: &Errand,
        progress: &Progress,
        mut keep: impl FnMut(Vec<Row>) -> Result<(), Stop>,
    ) -> Result<()> {
        let Ask {
            collective,
            cell,
            choices,
        } = &errand.ask;
        let in_good_standing = |&index: &usize| {
            !self
                .disqualified
                .contains(&(collective.clone(), choices[index].clone()))
        };
        let mut pending = vec![(
            (0..choices.len())
                .filter(in_good_standing)
                .collect::<Vec<_>>(),
            false,
        )];
        while let Some((indices, on_trial)) = pending.pop() {
            if indices.is_empty() {
                continue;
            }
            let Some((task, origin)) = self.prepare(errand, &indices, progress)? else {
                self.missing.insert(Layout::of(*cell));
                return Ok(());
            };
            let launch = self.launch.as_mut().expect("`prepare` made the launch");
            let outcomes = if task.fits(launch.job.seats()) {
                launch
                    .job
                    .ask_within(&task, self.cluster.timeout + task.allowance())
            } else {
                progress.warn(format_args!(
                    "skipping {collective} of {} on {}: its buffers do not fit a node's memory",
                    cell.bytes,
                    Layout::of(*cell)
                ));
                Ok(vec![Err(Failure::TooLarge); indices.len()])
            };
            let outcomes = match outcomes {
                Ok(outcomes) => outcomes,
                Err(error) => {
                    let (lost, layout) = (error.downcast::<Lost>()?, launch.layout);
                    self.launch = None;
                    if progress.suspend(|| self.cluster.drop_dead_hosts(layout))? {
                        pending.push((indices, on_trial));
                        continue;
                    } else if !on_trial {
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
                    progress.warn(format_args!(
                        "{collective} {choice} is left out: {} at {} on {}",
                        failure.name(),
                        cell.bytes,
                        Layout::of(*cell)
                    ));
                    self.disqualified
                        .insert((collective.clone(), choice.clone()));
                }
                rows.extend(rows_of(&errand.ask, choice, outcome, &origin));
            }
            keep(rows)?;
        }
        Ok(())
    }

    /// Gets a launch ready for the errand. `None` if too few hosts are left.
    fn prepare(
        &mut self,
        errand: &Errand,
        indices: &[usize],
        progress: &Progress,
    ) -> Result<Option<(Measure, Arc<Origin>)>> {
        let layout = Layout::of(errand.ask.cell);
        let job = loop {
            if !self.cluster.holds(layout) {
                return Ok(None);
            }
            let stage = self.cluster.stage(layout, &self.layouts);
            match &self.launch {
                Some(launch)
                    if (launch.layout, &launch.environment) == (stage, &errand.environment) =>
                {
                    break &launch.job;
                }
                _ => self.launch = None,
            }
            self.launches += 1;
            let mut job =
                progress.suspend(|| self.cluster.try_start(stage, &errand.environment))?;
            if let Some(job) = job.as_mut().filter(|_| self.forcing_unproven) {
                proof::forcing_works(
                    &self.cluster,
                    stage,
                    &self.forced,
                    (job, &errand.environment),
                )?;
                self.forcing_unproven = false;
            }
            self.launch = job.map(|job| Launch {
                job,
                environment: errand.environment.clone(),
                layout: stage,
            });
        };
        let members = job.members(layout)?;
        let hosts = by_host(
            members
                .iter()
                .map(|&rank| (&job.seats()[rank as usize], rank)),
        );
        let hosts: Vec<_> = hosts
            .iter()
            .map(|(host, ranks)| format!("{host}:{}", ranks.len()))
            .collect();
        let mut origin = Origin {
            hosts: Some(hosts.join(" ")),
            ..self.origin()
        };
        if job.crowded() {
            origin.caveats.insert(Caveat::Oversubscribed);
            if !std::mem::replace(&mut self.warned_of_crowding, true) {
                progress.warn(format_args!("ranks outnumber cores from {layout} on: those timings say little, and are marked oversubscribed"));
            }
        }
        let task = Measure {
            members,
            collective: errand.ask.collective.clone(),
            bytes: errand.ask.cell.bytes,
            candidates: indices
                .iter()
                .map(|&index| errand.switches[index].clone())
                .collect(),
            baseline: indices
                .iter()
                .position(|&index| errand.ask.choices[index].is_default()),
            rounds: ROWS_PER_ASK as usize,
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
    ask: &Ask,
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
