//! Fits every model to timings, and tests it on timings that it did not see.

use std::collections::{BTreeMap, BTreeSet};

use colltune_decision_tables::{Cell, Choice, Collective, Nodes, Procs};
use serde::Serialize;

use super::inference::infer;
use super::matching::MeasuredOperation;
use super::network::NetworkCosts;
use super::samples::{MeasuredCall, samples};
use super::{Accuracy, CostModel, LinkKind, Mapping, MeasurementSetup, ModelParameter, Statistic};
use crate::grid::Grid;
use crate::timings::Micros;

/// A few dozen parameters need no more timings than this.
const MOST_EXAMPLES: usize = 600;

/// Which timings the parameters come from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum CalibrationSource {
    #[default]
    All,
    /// Only the point-to-point ones. All collectives are then held out.
    PingPong,
}

/// What is `None` is inferred: from the candidates, the one that explains the timings best.
#[derive(Clone, Copy, Debug, Default)]
pub struct CalibrationOptions {
    pub source: CalibrationSource,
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
pub struct FittedModel {
    pub model: CostModel,
    pub parameters: Vec<ModelParameter>,
    pub in_sample: Accuracy,
    /// Of a fit that did not see these timings. `None` with only one process count.
    pub held_out: Option<Accuracy>,
    #[serde(skip)]
    pub(super) network: NetworkCosts,
}

#[derive(Clone, Debug, Serialize)]
pub struct Calibration {
    pub source: CalibrationSource,
    #[serde(flatten)]
    pub setup: MeasurementSetup,
    /// Empty if the parameters come from a ping-pong.
    pub held_out_procs: BTreeSet<Procs>,
    pub models: Vec<FittedModel>,
    /// Algorithms that match no built-in schedule.
    pub unpriced: BTreeMap<Collective, BTreeSet<String>>,
    /// The most ranks on a node, if any timing spans nodes.
    #[serde(skip)]
    density: Option<u32>,
}

impl Calibration {
    /// Fits one set of parameters to all of `grids`. The same grids give the same result.
    pub fn fit(grids: &[Grid], options: &CalibrationOptions) -> Result<Self, CostError> {
        let samples = samples(grids);
        let from_pingpong = options.source == CalibrationSource::PingPong;
        let is_fitted =
            |sample: &MeasuredCall| !from_pingpong || sample.subject == MeasuredOperation::PingPong;
        let mut training: Vec<_> = samples.iter().copied().filter(is_fitted).collect();
        fastrand::Rng::with_seed(0).shuffle(&mut training);
        training.truncate(MOST_EXAMPLES);

        let counts = training.iter().map(|it| it.cell.procs);
        let held_out_procs = hold_out(counts.filter(|_| !from_pingpong).collect());
        let is_held_out =
            |it: &MeasuredCall| !is_fitted(it) || held_out_procs.contains(&it.cell.procs);
        let density = density(grids);
        let nothing = match options.source {
            CalibrationSource::All => CostError::NothingToPrice,
            CalibrationSource::PingPong => CostError::NoPingPong,
        };
        let (unseen, seen): (Vec<_>, Vec<_>) = training.iter().copied().partition(is_held_out);
        let inferred = infer(options, &seen, density.unwrap_or(1));
        let (setup, mut jobs) = inferred.ok_or(nothing.clone())?;
        jobs.add(&unseen);

        let fit =
            |samples| NetworkCosts::fit(&CostModel::ALL, &jobs.examples(samples), setup.statistic);
        let full = fit(&training);
        let partial = match unseen.is_empty() {
            true => full.clone(),
            false => fit(&seen),
        };

        let networks = [full, partial];
        let times = jobs.map(&samples, |job| {
            let times =
                |fits: &Vec<NetworkCosts>| Vec::from_iter(fits.iter().map(|it| it.time(job)));
            networks.each_ref().map(times)
        });
        let accuracy = |fit: usize, model: usize, counts: &dyn Fn(&MeasuredCall) -> bool| {
            Accuracy::of(samples.iter().filter(|it| counts(it)).filter_map(|it| {
                let predicted = times.get(&it.key())?[fit][model];
                Some(((it.collective, it.cell), predicted, it.time))
            }))
        };
        let fitted = |(index, network): (usize, NetworkCosts)| {
            Some(FittedModel {
                model: CostModel::ALL[index],
                parameters: network.parameters(),
                in_sample: accuracy(0, index, &is_fitted)?,
                held_out: accuracy(1, index, &is_held_out),
                network,
            })
        };
        let [full, _] = networks;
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

    /// The simplest model whose error, held out if possible, is within a tenth of a percentage
    /// point of the least. The tail counts as much as the median: a model that is far off for a
    /// few algorithms misplaces their crossovers.
    pub fn best(&self) -> &FittedModel {
        let error = |it: &FittedModel| {
            let accuracy = it.held_out.unwrap_or(it.in_sample);
            (accuracy.median_error * accuracy.p90_error).sqrt()
        };
        let least = self.models.iter().map(error).fold(f64::INFINITY, f64::min);
        let best = self.models.iter().find(|it| error(it) <= least + 1e-3);
        best.unwrap_or(&self.models[0])
    }

    /// `None` where `choice` has no schedule, or would not run as itself.
    pub fn predict(
        &self,
        fitted: &FittedModel,
        collective: &Collective,
        choice: &Choice,
        cell: Cell,
    ) -> Option<Micros> {
        let job = MeasuredOperation::of(collective, choice)?.job(cell, self.setup.mapping)?;
        Some(Micros(fitted.network.time(&job)))
    }

    /// The nodes that `procs` ranks fill, if nodes are as full as in the timings.
    pub fn nodes_for(&self, procs: Procs) -> Nodes {
        Nodes(self.density.map_or(1, |each| procs.0.div_ceil(each)))
    }

    /// Whether the fit saw this kind of link. If not, it is priced as the other kind.
    pub fn saw(&self, link: LinkKind) -> bool {
        self.models[0].network.coverage.links[link as usize]
    }
}

fn unpriced(grids: &[Grid]) -> BTreeMap<Collective, BTreeSet<String>> {
    let names = |grid: &Grid| {
        let is_unpriced = |it: &&Choice| MeasuredOperation::of(&grid.collective, it).is_none();
        let choices = grid.choices.iter().filter(is_unpriced);
        let names = BTreeSet::from_iter(choices.map(|it| it.algorithm.clone()));
        (!names.is_empty()).then(|| (grid.collective.clone(), names))
    };
    grids.iter().filter_map(names).collect()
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
