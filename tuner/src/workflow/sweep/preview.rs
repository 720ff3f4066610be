//! What a few cells suggest that `--via preload` would gain over the library's defaults.

use std::time::Duration;

use anyhow::Result;
use colltune_algorithms::algo::{self, Algorithm};
use colltune_decision_tables::Choice;
use colltune_models::sampling::CellRequest;
use colltune_models::stats::{geometric_mean, median};
use itertools::Itertools;
use serde::Serialize;

use super::LiveSweep;
use crate::cluster::{Job, LaunchLost};
use crate::protocol::{Candidate, Element, Layout, MeasureCell, RaceRole, Switch};

/// The algorithms that most often win, on one node or on many.
const LIKELY: [&str; 8] = [
    "linear",
    "binomial",
    "recursive_doubling",
    "ring",
    "direct",
    "direct_scatter",
    "hierarchical_direct",
    "hierarchical_direct_scatter",
];
const LARGEST: u64 = 256 << 10;
/// The share of the run's time that the preview may take.
const SHARE: f64 = 0.05;

#[derive(Clone, Copy, Serialize)]
pub struct PreloadPreview {
    /// The default's time over the best one's, as a geometric mean. It has not been verified.
    pub speed_up: f64,
    pub cells: usize,
}

/// Times each collective's smallest size and a large one on all of `job`, if `time` allows.
pub fn measure(
    live: &LiveSweep,
    asks: &[CellRequest],
    job: &mut Job,
    time: Option<Duration>,
) -> Result<Option<PreloadPreview>> {
    let is_whole = |ask: &&CellRequest| {
        ask.cell.procs.0 as usize == job.rank_infos().len()
            && job.members(Layout::of(ask.cell)).is_ok()
    };
    let small = asks
        .iter()
        .filter(is_whole)
        .filter(|ask| ask.cell.bytes.0 <= LARGEST);
    let mut requests = Vec::new();
    for (collective, own) in &small.chunk_by(|ask| &ask.collective) {
        let ends = own.map(|ask| ask.cell).minmax().into_option().into_iter();
        for cell in ends.flat_map(<[_; 2]>::from).dedup() {
            let element = Element::of(collective, cell.bytes).size();
            let is_likely = |choice: &Choice| {
                LIKELY.contains(&&*choice.algorithm)
                    && Algorithm::resolve(collective, choice)
                        .is_ok_and(|it| it.runs_as_named(cell, element))
            };
            let likely = algo::candidates(collective)
                .into_iter()
                .filter(is_likely)
                .dedup_by(|a, b| a.algorithm == b.algorithm);
            let choices = Vec::from_iter([Choice::default()].into_iter().chain(likely));
            requests.extend((choices.len() > 1).then(|| CellRequest {
                collective: collective.clone(),
                cell,
                choices,
            }));
        }
    }
    let price: Duration = requests.iter().map(|it| live.prices.request(it)).sum();
    if job.oversubscribed() || time.is_some_and(|time| price > time.mul_f64(SHARE)) {
        return Ok(None);
    }
    let mut gains = Vec::new();
    for CellRequest {
        collective,
        cell,
        choices,
    } in requests
    {
        let candidate = |choice: Choice| Candidate {
            role: if choice.is_default() {
                RaceRole::Baseline
            } else {
                RaceRole::Rival
            },
            switch: Switch::Builtin(choice),
        };
        let task = MeasureCell {
            members: (0..cell.procs.0).collect(),
            collective,
            bytes: cell.bytes,
            root: 0,
            candidates: choices.into_iter().map(candidate).collect(),
            calls_to_settle: live.cluster.runtime.calls_to_settle(),
            rounds: 1,
            seed: 0,
        };
        let outcomes = match job.ask(&task) {
            Err(error) if error.is::<LaunchLost>() => return Ok(None),
            outcomes => outcomes?,
        };
        let time = |blocks: Result<Vec<_>, _>| {
            median(&mut Vec::from_iter(
                blocks
                    .ok()?
                    .iter()
                    .map(|it: &colltune_models::timings::Micros| it.0),
            ))
        };
        let mut times = outcomes.into_iter().map(time);
        let (default, best) = (times.next().flatten(), times.flatten().reduce(f64::min));
        gains.extend(
            default
                .zip(best)
                .map(|(default, best)| (default / best).max(1.0)),
        );
    }
    Ok(
        geometric_mean(gains.iter().copied()).map(|speed_up| PreloadPreview {
            speed_up,
            cells: gains.len(),
        }),
    )
}
