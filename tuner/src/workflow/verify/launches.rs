//! Times cells in a launch of their own size under a table, and in one without. Only one job runs
//! at a time: a second may find no room on the adapters, and its ranks would disturb the first.

use std::time::{Duration, Instant};

use anyhow::Result;
use colltune_models::stats::median;
use colltune_models::timings::{Failure, Micros};

use super::paired::{FEWEST_PAIRS, PairTimes, PairedResults};
use super::probes::Probe;
use super::sequence::PairTimer;
use super::{ShippedTable, Verifier};
use crate::cluster::{Job, LaunchLost};
use crate::protocol::{Candidate, Environment, Layout, MeasureCell, RaceRole, Switch, round_robin};
use crate::workflow::progress::TaskProgress;

/// References that differ by more than this factor do not show mere drift.
const MOST_DRIFT: f64 = 4.0;
/// The blocks that a launch gives a cell.
pub const BLOCKS: usize = 3;

pub struct LivePairs<'a, 'b> {
    pub verifier: &'a mut Verifier<'b>,
    pub shipped: &'a ShippedTable,
    pub progress: TaskProgress,
}

/// Each cell's time, or which one failed and how.
type LaunchTimes = Result<Vec<CellTime>, (usize, Failure)>;

#[derive(Clone, Copy)]
struct CellTime {
    time: Micros,
    /// The reference's time beside it.
    reference: Option<Micros>,
}

impl CellTime {
    /// Each block is held against the reference's block of the same round.
    fn of(blocks: &[Micros], reference: &[Micros]) -> Self {
        let time = median(&mut Vec::from_iter(blocks.iter().map(|it| it.0))).unwrap_or_default();
        let shares = reference
            .iter()
            .zip(blocks)
            .map(|(reference, block)| reference.0 / block.0);
        let reference = median(&mut Vec::from_iter(shares)).map(|share| Micros(share * time));
        Self {
            time: Micros(time),
            reference,
        }
    }
}

impl PairTimer for LivePairs<'_, '_> {
    fn time_pair(
        &mut self,
        layout: Layout,
        indices: &[usize],
        results: &mut PairedResults,
    ) -> Result<bool> {
        let verifier = &mut *self.verifier;
        verifier.cluster.pool.check_time_limit()?;
        let probes = Vec::from_iter(indices.iter().map(|&it| &results.cells[it].probe));
        let pairs = indices.iter().map(|&it| results.cells[it].times.len());
        let pairs = pairs.min().unwrap_or_default();
        let price = verifier
            .prices
            .pair(probes.iter().map(|it| (&it.collective, it.cell)));
        if !verifier.affords(pairs, price.mul_f64(verifier.pace)) {
            return Ok(false);
        }
        let (began, tuned) = (Instant::now(), self.shipped.environment(layout.procs)?);
        let (mut times, mut oversubscribed) = ([Vec::new(), Vec::new()], false);
        // The sides take turns to go first, so that a steady drift hits both alike.
        for under_table in [pairs % 2 == 1, pairs % 2 == 0] {
            let untouched = Environment::new();
            let environment = if under_table { &tuned } else { &untouched };
            let Some(mut job) = verifier.cluster.try_start(layout, environment)? else {
                verifier.forget_lost_layouts(results);
                return Ok(true);
            };
            oversubscribed |= job.oversubscribed();
            let settling = verifier.cluster.runtime.calls_to_settle();
            let outcome = time_cells(&mut job, layout, &probes, settling)?;
            drop(job);
            let (index, failure) = match outcome {
                Ok(measured) => {
                    times[usize::from(under_table)] = measured;
                    continue;
                }
                Err(failed) => failed,
            };
            if matches!(failure, Failure::Crashed | Failure::Hung)
                && verifier.cluster.drop_dead_hosts(layout)?
            {
                verifier.forget_lost_layouts(results);
            } else {
                let entry = (results.cells.remove(indices[index]).probe, failure);
                match under_table && failure != Failure::TooLarge {
                    true => results.failed.push(entry),
                    false => results.skipped.push(entry),
                }
            }
            return Ok(true);
        }
        verifier.pace = began
            .elapsed()
            .div_duration_f64(price)
            .midpoint(verifier.pace);
        let earlier = results.cells.iter().flat_map(|it| &it.times);
        let pair = earlier.map(|it| it.pair + 1).max().unwrap_or_default();
        for (&index, &default, &table) in itertools::izip!(indices, &times[0], &times[1]) {
            let cell = &mut results.cells[index];
            let drift = default
                .reference
                .zip(table.reference)
                .map_or(1.0, |(a, b)| a.0 / b.0);
            let drift = drift.clamp(1.0 / MOST_DRIFT, MOST_DRIFT);
            cell.times.push(PairTimes {
                pair,
                default: default.time,
                table: table.time,
                drift,
            });
            cell.oversubscribed |= oversubscribed;
        }
        self.progress.advance(indices.len() as u64);
        verifier.save(&results.cells)?;
        Ok(true)
    }
}

impl Verifier<'_> {
    /// Whether cells that have so many pairs may get another. A first one is worthless alone.
    fn affords(&self, pairs: usize, price: Duration) -> bool {
        let needed = FEWEST_PAIRS.saturating_sub(pairs).max(1) as u32;
        pairs < self.assured_pairs
            || self
                .deadline
                .is_none_or(|end| Instant::now() + price * needed < end)
    }

    /// A layout that the living hosts cannot hold can no longer be checked.
    pub(super) fn forget_lost_layouts(&self, results: &mut PairedResults) {
        results.cells.retain(|it| self.cluster.holds(it.layout()));
    }
}

fn time_cells(
    job: &mut Job,
    layout: Layout,
    probes: &[&Probe],
    calls_to_settle: usize,
) -> Result<LaunchTimes> {
    let mut times = Vec::new();
    for probe in probes {
        let members = job.members(layout)?;
        let task = MeasureCell {
            members: match probe.round_robin {
                true => round_robin(&members, job.rank_infos()),
                false => members,
            },
            collective: probe.collective.clone(),
            bytes: probe.cell.bytes,
            root: probe.root,
            candidates: [RaceRole::Baseline, RaceRole::Reference]
                .map(|role| Candidate {
                    switch: Switch::Untouched,
                    role,
                })
                .into(),
            calls_to_settle,
            rounds: BLOCKS,
            seed: 0,
        };
        let outcome = match task.fits(job.rank_infos()).then(|| job.ask(&task)) {
            None => Err(Failure::TooLarge),
            Some(Ok(mut outcomes)) => {
                let reference = outcomes.remove(1).unwrap_or_default();
                outcomes
                    .remove(0)
                    .map(|blocks| CellTime::of(&blocks, &reference))
            }
            Some(Err(error)) => Err(error.downcast::<LaunchLost>()?.failure()),
        };
        match outcome {
            Ok(time) => times.push(time),
            Err(failure) => return Ok(Err((times.len(), failure))),
        }
    }
    Ok(Ok(times))
}
