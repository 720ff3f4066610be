//! Fits every model to timings, and tests it on timings that it did not see.

use std::collections::{BTreeMap, BTreeSet};

use colltune_decision_tables::{Cell, Choice, Collective, Nodes, Procs};
use rayon::prelude::*;
use serde::Serialize;

use super::matching::{Job, Subject};
use super::network::{Example, Network};
use super::{Accuracy, Link, Mapping, Model, Parameter, Setup, Statistic};
use crate::grid::Grid;
use crate::timings::Micros;

/// A few dozen parameters need no more timings than this.
const MOST_EXAMPLES: usize = 600;
/// Errors are taken on at most about this many timings, in whole cells drawn at random.
const MOST_TESTED: usize = 12_000;
/// Another setup than colltune's own must cut the loss to this share.
const CLEARLY_BETTER: f64 = 0.9;

/// Which timings the parameters come from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Source {
    #[default]
    All,
    /// Only the point-to-point ones. All collectives are then held out.
    PingPong,
}

/// What is `None` is inferred: from the candidates, the one that explains the timings best.
#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    pub source: Source,
    /// The size in [`Mapping::Fill`] is replaced by the most ranks a node in the timings.
    pub mapping: Option<Mapping>,
    pub statistic: Option<Statistic>,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum CostError {
    #[error(
        "no timing can be priced\n  \
         cause: cost models need bcast, reduce or allreduce by a named algorithm that matches \
         a built-in one, or pingpong, on 2 to 16384 ranks\n  \
         remedy: measure some with `colltune sweep`"
    )]
    NothingToPrice,
    #[error(
        "the timings have no point-to-point measurement\n  \
         remedy: make one with `colltune sweep --collectives pingpong`"
    )]
    NoPingPong,
}

/// A model with its parameters.
#[derive(Clone, Debug, Serialize)]
pub struct Fitted {
    pub model: Model,
    pub parameters: Vec<Parameter>,
    pub in_sample: Accuracy,
    /// Of a fit that did not see these timings. `None` with only one process count.
    pub held_out: Option<Accuracy>,
    #[serde(skip)]
    pub(super) network: Network,
}

#[derive(Clone, Debug, Serialize)]
pub struct Calibration {
    pub source: Source,
    #[serde(flatten)]
    pub setup: Setup,
    /// Empty if the parameters come from a ping-pong.
    pub held_out_procs: BTreeSet<Procs>,
    pub models: Vec<Fitted>,
    /// Algorithms that match no built-in schedule.
    pub unpriced: BTreeMap<Collective, BTreeSet<String>>,
    /// The most ranks on a node, if any timing spans nodes.
    #[serde(skip)]
    density: Option<u32>,
}

/// A median time that a schedule can be held against.
#[derive(Clone, Copy)]
struct Sample<'a> {
    collective: &'a Collective,
    cell: Cell,
    subject: Subject,
    time: f64,
}

impl Calibration {
    /// Fits one set of parameters to all of `grids`. The same grids give the same result.
    pub fn fit(grids: &[Grid], options: &Options) -> Result<Self, CostError> {
        let samples = samples(grids);
        let from_pingpong = options.source == Source::PingPong;
        let teaches = |sample: &Sample| !from_pingpong || sample.subject == Subject::PingPong;
        let mut teachers: Vec<_> = samples.iter().copied().filter(teaches).collect();
        fastrand::Rng::with_seed(0).shuffle(&mut teachers);
        teachers.truncate(MOST_EXAMPLES);

        let counts = teachers.iter().map(|it| it.cell.procs);
        let held_out_procs = hold_out(counts.filter(|_| !from_pingpong).collect());
        let is_held_out = |it: &Sample| !teaches(it) || held_out_procs.contains(&it.cell.procs);
        let density = density(grids);
        let nothing = match options.source {
            Source::All => CostError::NothingToPrice,
            Source::PingPong => CostError::NoPingPong,
        };
        let setups = setups(options, &teachers, density);
        let (setup, jobs) = infer(&setups, &teachers, is_held_out).ok_or(nothing.clone())?;

        let fit = |examples: Vec<_>| Network::fit(&Model::ALL, &examples, setup.statistic);
        let full = fit(examples(&jobs, |_| true));
        let blind = match held_out_procs.is_empty() {
            true => full.clone(),
            false => fit(examples(&jobs, |it| !is_held_out(it))),
        };
        drop(jobs);

        let in_sample = |it: &Sample| teaches(it).then_some(&full[..]);
        let held_out = |it: &Sample| is_held_out(it).then_some(&blind[..]);
        let [in_sample, held_out] = test(&samples, setup.mapping, [&in_sample, &held_out]);
        let fitted = |(index, network): (usize, Network)| {
            Some(Fitted {
                model: Model::ALL[index],
                parameters: network.parameters(),
                in_sample: in_sample[index]?,
                held_out: held_out[index],
                network,
            })
        };
        let models: Option<_> = full.into_iter().enumerate().map(fitted).collect();
        Ok(Self {
            source: options.source,
            setup,
            models: models.ok_or(nothing)?,
            held_out_procs,
            unpriced: unpriced(grids),
            density,
        })
    }

    /// The simplest model whose median error, held out if possible, is within a tenth of a
    /// percentage point of the least.
    pub fn best(&self) -> &Fitted {
        let error = |it: &Fitted| it.held_out.unwrap_or(it.in_sample).median_error;
        let least = self.models.iter().map(error).fold(f64::INFINITY, f64::min);
        let best = self.models.iter().find(|it| error(it) <= least + 1e-3);
        best.unwrap_or(&self.models[0])
    }

    /// `None` where `choice` has no schedule, or would not run as itself.
    pub fn predict(
        &self,
        fitted: &Fitted,
        collective: &Collective,
        choice: &Choice,
        cell: Cell,
    ) -> Option<Micros> {
        let job = Subject::of(collective, choice)?.job(cell, self.setup.mapping)?;
        Some(Micros(fitted.network.time(&job)))
    }

    /// The nodes that `procs` ranks fill, if nodes are as full as in the timings.
    pub fn nodes_for(&self, procs: Procs) -> Nodes {
        Nodes(self.density.map_or(1, |each| procs.0.div_ceil(each)))
    }

    /// Whether the fit saw this kind of link. If not, it is priced as the other kind.
    pub fn saw(&self, link: Link) -> bool {
        self.models[0].network.coverage.links[link as usize]
    }
}

fn samples(grids: &[Grid]) -> Vec<Sample<'_>> {
    let mut cells = Vec::new();
    for grid in grids {
        let collective = &grid.collective;
        let subjects = Vec::from_iter(grid.choices.iter().map(|it| Subject::of(collective, it)));
        for (&cell, timings) in grid.cells.iter().filter(|it| it.0.procs.0 > 1) {
            let samples = timings.iter().filter_map(|(choice, timing)| {
                let (subject, time) = (subjects[*choice]?, timing.median.0);
                Some(Sample {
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
        (cells.into_iter().flatten()).partition(|it| it.subject == Subject::PingPong);
    pingpong
        .into_iter()
        .chain(others)
        .take(MOST_TESTED)
        .collect()
}

fn unpriced(grids: &[Grid]) -> BTreeMap<Collective, BTreeSet<String>> {
    let mut unpriced = BTreeMap::<_, BTreeSet<_>>::new();
    for Grid {
        collective,
        choices,
        ..
    } in grids
    {
        for choice in choices
            .iter()
            .filter(|it| Subject::of(collective, it).is_none())
        {
            let names = unpriced.entry(collective.clone()).or_default();
            names.insert(choice.algorithm.clone());
        }
    }
    unpriced
}

fn density(grids: &[Grid]) -> Option<u32> {
    let cells = || grids.iter().flat_map(|grid| grid.cells.keys());
    let layouts = || cells().filter_map(|cell| Some((cell.procs.0, cell.nodes?.0)));
    let most = layouts().map(|(procs, nodes)| procs.div_ceil(nodes)).max();
    most.filter(|_| layouts().any(|(_, nodes)| nodes > 1))
}

/// Every other process count, but neither the smallest nor, of three or more, the largest.
fn hold_out(mut counts: BTreeSet<Procs>) -> BTreeSet<Procs> {
    if counts.len() > 2 {
        counts.pop_last();
    }
    counts.into_iter().skip(1).step_by(2).collect()
}

/// The mappings and statistics to try, colltune's own first.
fn setups(
    options: &Options,
    samples: &[Sample],
    density: Option<u32>,
) -> (Vec<Mapping>, Vec<Statistic>) {
    let fill = Mapping::Fill(density.unwrap_or(1));
    let shares_nodes = |cell: Cell| {
        cell.nodes
            .is_some_and(|it| (2..cell.procs.0).contains(&it.0))
    };
    let mappings = match options.mapping {
        Some(Mapping::Fill(_)) => vec![fill],
        Some(mapping) => vec![mapping],
        None if samples.iter().any(|it| shares_nodes(it.cell)) => {
            vec![Mapping::Block, fill, Mapping::RoundRobin]
        }
        None => vec![Mapping::Block],
    };
    let statistics = match options.statistic {
        Some(statistic) => vec![statistic],
        // With one algorithm, either fits about as well, under different parameters.
        None if samples.iter().all(|it| it.subject == samples[0].subject) => {
            vec![Statistic::Slowest]
        }
        None => vec![Statistic::Slowest, Statistic::Mean],
    };
    (mappings, statistics)
}

type Jobs<'a> = Vec<(Sample<'a>, Job)>;

fn examples<'a>(jobs: &'a Jobs, keep: impl Fn(&Sample) -> bool) -> Vec<Example<'a>> {
    let kept = jobs.iter().filter(|(sample, _)| keep(sample));
    kept.map(|(sample, job)| (job, sample.time)).collect()
}

/// The setup under which LogGP fits best, with the samples' calls under it.
fn infer<'a>(
    (mappings, statistics): &(Vec<Mapping>, Vec<Statistic>),
    samples: &[Sample<'a>],
    is_held_out: impl Fn(&Sample) -> bool,
) -> Option<(Setup, Jobs<'a>)> {
    let mut best: Option<(f64, Setup, Jobs)> = None;
    for &mapping in mappings {
        let job = |&sample: &Sample<'a>| Some((sample, sample.subject.job(sample.cell, mapping)?));
        let jobs: Jobs = samples.par_iter().filter_map(job).collect();
        let seen = examples(&jobs, |it| !is_held_out(it));
        seen.first()?;
        let (mut bar, mut winner) = (best.as_ref().map_or(f64::INFINITY, |it| it.0), None);
        for &statistic in statistics {
            let loss = Network::fit(&[Model::LogGP], &seen, statistic)[0]
                .solution
                .loss;
            if loss < bar {
                (bar, winner) = (loss * CLEARLY_BETTER, Some(Setup { mapping, statistic }));
            }
        }
        if let Some(setup) = winner {
            best = Some((bar, setup, jobs));
        }
    }
    best.map(|(_, setup, jobs)| (setup, jobs))
}

/// Gives a sample's networks, one for each model, or `None` to leave the sample out.
type Trial<'a> = &'a (dyn Fn(&Sample) -> Option<&'a [Network]> + Sync);

/// Each model's accuracy in each trial. A schedule is followed once, and then dropped.
fn test(samples: &[Sample], mapping: Mapping, trials: [Trial; 2]) -> [[Option<Accuracy>; 4]; 2] {
    let predict = |sample: &Sample| {
        let job = sample.subject.job(sample.cell, mapping)?;
        let times = |networks: &[Network]| Vec::from_iter(networks.iter().map(|it| it.time(&job)));
        Some(trials.map(|trial| trial(sample).map(times)))
    };
    let predictions: Vec<_> = samples.par_iter().map(predict).collect();
    std::array::from_fn(|trial| {
        std::array::from_fn(|model| {
            let timings = samples.iter().zip(&predictions).filter_map(|(it, times)| {
                let predicted = times.as_ref()?[trial].as_ref()?[model];
                Some(((it.collective, it.cell), predicted, it.time))
            });
            Accuracy::of(timings)
        })
    })
}
