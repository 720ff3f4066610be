//! Times a shipped table against the default.
//!
//! Two launches are alive at once, one under `env.sh` and one untouched, and take turns in each
//! cell, so that drift hits both alike. Times also differ from launch to launch, so one pair of
//! launches gives one ratio, and intervals come from several pairs.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use anyhow::Result;
use colltune_models::run::{SpeedUp, VerifiedCell};
use colltune_models::stats::{geometric_mean, geometric_mean_interval, median};
use colltune_models::timings::{Failure, Micros};

use super::ShippedTable;
use super::probes::Probe;
use crate::cluster::{Cluster, Job, LaunchLost, Stop};
use crate::protocol::{Environment, Layout, MeasureCell, Switch};
use crate::workflow::progress::TaskProgress;
use crate::workflow::sweep::check_time_limit;

const PAIRS: usize = 5;
/// With fewer pairs an interval is too wide to show anything.
const FEWEST_PAIRS: usize = 3;
const DEFAULT: usize = 0;
const TABLE: usize = 1;

/// One cell's times.
#[derive(Clone, Debug)]
pub struct CellTimes {
    pub probe: Probe,
    /// The default's time and the table's, from each pair of launches.
    pub times: Vec<[Micros; 2]>,
    pub oversubscribed: bool,
}

impl CellTimes {
    pub fn speed_up(&self) -> SpeedUp {
        speed_up([self]).expect("a cell has at least one pair of times")
    }

    /// Slower beyond noise, and by more than a placement in memory explains.
    pub fn is_slower(&self) -> bool {
        let SpeedUp { ratio, high, .. } = self.speed_up();
        !self.oversubscribed && high < 1.0 && ratio < 0.95
    }

    pub fn comparison(&self) -> VerifiedCell {
        let typical = |side: usize| {
            let mut times: Vec<_> = self.times.iter().map(|pair| pair[side].0).collect();
            Micros(median(&mut times).unwrap_or_default())
        };
        let Probe {
            collective,
            cell,
            rule,
            choice,
            swept,
        } = self.probe.clone();
        VerifiedCell {
            collective,
            cell,
            rule,
            choice,
            swept,
            default_us: typical(DEFAULT),
            table_us: typical(TABLE),
            speed_up: self.speed_up(),
        }
    }
}

/// The geometric mean over cells. Cells of one launch are not independent, so the interval is over launches.
pub fn speed_up<'a>(cells: impl IntoIterator<Item = &'a CellTimes> + Clone) -> Option<SpeedUp> {
    let pairs = cells
        .clone()
        .into_iter()
        .map(|cell| cell.times.len())
        .min()?;
    let of_pair = |pair: usize| {
        geometric_mean(
            cells
                .clone()
                .into_iter()
                .map(|cell| cell.times[pair][DEFAULT].0 / cell.times[pair][TABLE].0),
        )
    };
    let estimate = geometric_mean_interval(&(0..pairs).filter_map(of_pair).collect::<Vec<_>>())?;
    Some(SpeedUp {
        ratio: estimate.value,
        low: estimate.low,
        high: estimate.high,
    })
}

/// The cells that finished, and the cells in which the table failed where the default did not.
#[derive(Default)]
pub struct PairedResults {
    pub cells: Vec<CellTimes>,
    pub failed: Vec<(Probe, Failure)>,
    /// Cells that say nothing: too large for two launches, or failing untuned too.
    pub skipped: Vec<(Probe, Failure)>,
}

pub struct PairedTiming<'a> {
    pub cluster: &'a mut Cluster,
    pub shipped: &'a ShippedTable,
    /// No further pair of launches starts after this, once there are enough for an interval.
    pub deadline: Option<Instant>,
    pub stop_by: Option<Instant>,
}

impl PairedTiming<'_> {
    pub fn run(&mut self, title: &str, probes: &[Probe]) -> Result<PairedResults> {
        let layouts = Vec::from_iter(
            probes
                .iter()
                .map(|probe| Layout::of(probe.cell))
                .collect::<BTreeSet<_>>(),
        );
        let mut progress = TaskProgress::new(title.into(), (PAIRS * probes.len()) as u64);
        let mut results = PairedResults::default();
        results.cells.extend(probes.iter().map(|probe| CellTimes {
            probe: probe.clone(),
            times: Vec::new(),
            oversubscribed: false,
        }));
        for pair in 0..PAIRS {
            if pair >= FEWEST_PAIRS
                && self
                    .deadline
                    .is_some_and(|deadline| Instant::now() > deadline)
            {
                break;
            }
            // A lost launch leaves cells untimed, which the next turn of this loop picks up.
            loop {
                results
                    .cells
                    .retain(|cell| self.cluster.holds(Layout::of(cell.probe.cell)));
                let mut launches = BTreeMap::<Layout, Vec<usize>>::new();
                for (index, cell) in results
                    .cells
                    .iter()
                    .enumerate()
                    .filter(|(_, cell)| cell.times.len() == pair)
                {
                    launches
                        .entry(
                            self.cluster
                                .launch_layout(Layout::of(cell.probe.cell), &layouts),
                        )
                        .or_default()
                        .push(index);
                }
                let Some((launched, cells)) = launches.pop_first() else {
                    break;
                };
                self.time_launch_pair(launched, &cells, pair, &mut results, &mut progress)?;
            }
        }
        Ok(results)
    }

    /// Times `cells` in one pair of launches, up to the first that fails.
    fn time_launch_pair(
        &mut self,
        launched: Layout,
        cells: &[usize],
        pair: usize,
        results: &mut PairedResults,
        progress: &mut TaskProgress,
    ) -> Result<()> {
        let environments = [
            &Environment::new(),
            &self.shipped.environment(launched.procs)?,
        ];
        let mut jobs = match Job::start_pair(self.cluster, launched, environments) {
            Err(error) if error.is::<LaunchLost>() && self.cluster.drop_dead_hosts(launched)? => {
                return Ok(());
            }
            Err(error) if error.is::<LaunchLost>() => {
                return Err(Stop::Failed(format!(
                    "cannot start {launched} to time the table: {error}"
                ))
                .into());
            }
            started => started?,
        };
        for &index in cells {
            check_time_limit(self.stop_by)?;
            let cell = &mut results.cells[index];
            cell.oversubscribed |= jobs[TABLE].oversubscribed();
            match self.time_cell(&mut jobs, &cell.probe, pair)? {
                Ok(times) => cell.times.push(times),
                Err((side, failure)) => {
                    drop(jobs);
                    if !(matches!(failure, Failure::Crashed | Failure::Hung)
                        && self.cluster.drop_dead_hosts(launched)?)
                    {
                        let list = if side == TABLE {
                            &mut results.failed
                        } else {
                            &mut results.skipped
                        };
                        list.push((results.cells.remove(index).probe, failure));
                    }
                    return Ok(());
                }
            }
            progress.advance(1);
        }
        Ok(())
    }

    /// Both sides' times in one cell, or which side failed and how.
    fn time_cell(
        &self,
        jobs: &mut [Job; 2],
        probe: &Probe,
        pair: usize,
    ) -> Result<Result<[Micros; 2], (usize, Failure)>> {
        let mut blocks = [Vec::new(), Vec::new()];
        let turns = if pair.is_multiple_of(2) {
            [DEFAULT, TABLE, TABLE, DEFAULT]
        } else {
            [TABLE, DEFAULT, DEFAULT, TABLE]
        };
        for side in turns {
            let task = MeasureCell {
                members: jobs[side].members(Layout::of(probe.cell))?,
                collective: probe.collective.clone(),
                bytes: probe.cell.bytes,
                candidates: vec![Switch::Untouched],
                baseline: Some(0),
                rounds: 2,
                seed: 0,
            };
            if !task.fits(jobs[side].rank_infos()) {
                return Ok(Err((DEFAULT, Failure::TooLarge)));
            }
            let outcome =
                match jobs[side].ask_within(&task, self.cluster.timeout + task.allowance()) {
                    Ok(mut outcomes) => outcomes.remove(0),
                    Err(error) => Err(error.downcast::<LaunchLost>()?.failure()),
                };
            match outcome {
                Ok(times) => blocks[side].extend(times.iter().map(|time| time.0)),
                Err(failure) => return Ok(Err((side, failure))),
            }
        }
        Ok(Ok(blocks.map(|mut times| {
            Micros(median(&mut times).unwrap_or_default())
        })))
    }
}
