//! Times a shipped table against the default.
//!
//! Two launches are alive at once, one under `env.sh` and one untouched, and take turns in each
//! cell, so that drift hits both alike. Times also differ from launch to launch, so one pair of
//! launches gives one ratio, and intervals come from several pairs.

use std::time::Instant;

use anyhow::Result;
use colltune_models::run::{SpeedUp, VerifiedCell};
use colltune_models::stats::{geometric_mean, geometric_mean_interval, median};
use colltune_models::timings::{Failure, Micros};
use itertools::Itertools;

use super::probes::Probe;
use super::{ShippedTable, Verifier};
use crate::cluster::{Job, LaunchLost, Stop};
use crate::protocol::{Environment, Layout, MeasureCell, Switch};
use crate::workflow::progress::TaskProgress;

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
        let probe = self.probe.clone();
        VerifiedCell {
            collective: probe.collective,
            cell: probe.cell,
            rule: probe.rule,
            choice: probe.choice,
            swept: probe.swept,
            default_us: typical(DEFAULT),
            table_us: typical(TABLE),
            speed_up: self.speed_up(),
        }
    }
}

/// The geometric mean over cells. Cells of one launch are not independent, so the interval is over launches.
pub fn speed_up<'a>(cells: impl IntoIterator<Item = &'a CellTimes>) -> Option<SpeedUp> {
    let cells = Vec::from_iter(cells);
    let pairs = cells.iter().map(|cell| cell.times.len()).min()?;
    let ratio = |times: [Micros; 2]| times[DEFAULT].0 / times[TABLE].0;
    let of_pair = |pair: usize| geometric_mean(cells.iter().map(|cell| ratio(cell.times[pair])));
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

impl Verifier<'_> {
    pub(super) fn time_probes(
        &mut self,
        title: &str,
        shipped: &ShippedTable,
        probes: &[Probe],
    ) -> Result<PairedResults> {
        let layout = |cell: &CellTimes| Layout::of(cell.probe.cell);
        let layouts = probes.iter().map(|probe| Layout::of(probe.cell));
        let layouts = layouts.sorted().dedup().collect_vec();
        let mut progress = TaskProgress::new(title.into(), (PAIRS * probes.len()) as u64);
        let mut results = PairedResults::default();
        results.cells.extend(probes.iter().map(|probe| CellTimes {
            probe: probe.clone(),
            times: Vec::new(),
            oversubscribed: false,
        }));
        for pair in 0..PAIRS {
            if pair >= FEWEST_PAIRS && self.deadline.is_some_and(|end| Instant::now() > end) {
                break;
            }
            // A lost launch leaves cells untimed, which the next turn of this loop picks up.
            loop {
                results.cells.retain(|it| self.cluster.holds(layout(it)));
                let launch = |cell| self.cluster.launch_layout(layout(cell), &layouts);
                let untimed = |cell: &CellTimes| cell.times.len() == pair;
                let launches = Vec::from_iter(
                    results
                        .cells
                        .iter()
                        .map(|it| untimed(it).then(|| launch(it))),
                );
                let Some(&launched) = launches.iter().flatten().min() else {
                    break;
                };
                let cells = launches.iter().positions(|it| *it == Some(launched));
                let tuned = shipped.environment(launched.procs)?;
                self.time_launch_pair((launched, &tuned), cells, &mut results, &mut progress)?;
            }
        }
        Ok(results)
    }

    /// Times `cells` in one pair of launches, up to the first that fails.
    fn time_launch_pair(
        &mut self,
        (launched, tuned): (Layout, &Environment),
        cells: impl Iterator<Item = usize>,
        results: &mut PairedResults,
        progress: &mut TaskProgress,
    ) -> Result<()> {
        let mut jobs = match Job::start_pair(self.cluster, launched, [&Environment::new(), tuned]) {
            Err(error) if error.is::<LaunchLost>() && self.cluster.drop_dead_hosts(launched)? => {
                return Ok(());
            }
            Err(error) if error.is::<LaunchLost>() => {
                let cause = format!("cannot start {launched} to time the table: {error}");
                return Err(Stop::Failed(cause).into());
            }
            started => started?,
        };
        for index in cells {
            self.cluster.pool.check_time_limit()?;
            let cell = &mut results.cells[index];
            cell.oversubscribed |= jobs[TABLE].oversubscribed();
            match Self::time_cell(&mut jobs, &cell.probe, cell.times.len())? {
                Ok(times) => cell.times.push(times),
                Err((side, failure)) => {
                    drop(jobs);
                    let lost = matches!(failure, Failure::Crashed | Failure::Hung);
                    if !(lost && self.cluster.drop_dead_hosts(launched)?) {
                        let entry = (results.cells.remove(index).probe, failure);
                        match side {
                            TABLE => results.failed.push(entry),
                            _ => results.skipped.push(entry),
                        }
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
        jobs: &mut [Job; 2],
        probe: &Probe,
        pair: usize,
    ) -> Result<Result<[Micros; 2], (usize, Failure)>> {
        let mut blocks = [Vec::new(), Vec::new()];
        let [first, second] = [pair % 2, (pair + 1) % 2];
        for side in [first, second, second, first] {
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
            let outcome = match jobs[side].ask(&task) {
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
