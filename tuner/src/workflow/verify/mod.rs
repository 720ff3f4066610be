//! Fresh launches under a shipped table: is it obeyed, safe and no slower?

mod application;
mod checks;
mod launches;
mod layouts;
mod paired;
mod probes;
pub mod prune;
mod record;
mod run;
mod sequence;
mod shipped;
#[cfg(test)]
mod tests;

use std::path::PathBuf;
use std::time::Instant;

use anyhow::Result;
use colltune_decision_tables::{Cell, Collective};
use colltune_models::output::PROGRESS;
use colltune_models::run::{SpeedUp, Verification};
use colltune_models::timings::Row;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use self::launches::LivePairs;
use self::paired::{CellTimes, FEWEST_PAIRS};
use self::probes::{Measured, Probe};
use self::sequence::{MOST_PAIRS, Stopping};
use crate::cluster::{Cluster, DeadHosts, LaunchLost};
use crate::protocol::Layout;
use crate::workflow::progress::TaskProgress;
use crate::workflow::safety::{PassedCases, callers};
use crate::workflow::sweep::Prices;
use crate::workflow::text::only_if;

pub use paired::PairedResults;
pub use probes::InForce;
pub use run::{VerifyOutcome, verify};
pub use shipped::{ShippedTable, UNPIN};

/// What a `tune` has found out so far, so that the next one need not ask again.
#[derive(Default, Serialize, Deserialize)]
struct Findings {
    timed_cells: Vec<CellTimes>,
    passed_cases: PassedCases,
}

pub struct Verifier<'a> {
    pub cluster: &'a mut Cluster,
    /// No launch is begun that would end after this.
    pub deadline: Option<Instant>,
    /// The pairs that each cell gets whatever the deadline.
    assured_pairs: usize,
    stopping: Stopping,
    measured: Measured,
    prices: Prices,
    /// How long pairs have taken for their price.
    pace: f64,
    /// Whether an earlier table, of which later ones are a part, has been through the proof.
    has_proved: bool,
    findings: Findings,
    /// Where the findings are kept.
    file: Option<PathBuf>,
}

impl<'a> Verifier<'a> {
    /// For judging a table as it is. `rows` are the sweep's, where they are at hand.
    pub fn new(cluster: &'a mut Cluster, rows: &[Row], prices: Prices) -> Self {
        let measured = rows.iter().filter(|row| row.time.is_ok());
        Self {
            cluster,
            deadline: None,
            assured_pairs: FEWEST_PAIRS + 1,
            stopping: Stopping {
                most_pairs: MOST_PAIRS,
                gives_up_losers: false,
            },
            measured: measured
                .map(|row| (row.collective.clone(), row.cell))
                .collect(),
            prices: prices.corrected(rows),
            pace: 1.0,
            has_proved: false,
            findings: Findings::default(),
            file: None,
        }
    }

    /// For finding the part of a table that holds. It goes on from the findings in `file`.
    pub fn pruning(mut self, file: PathBuf) -> Self {
        let text = std::fs::read(&file).unwrap_or_default();
        self.findings = serde_json::from_slice(&text).unwrap_or_default();
        let earlier = self
            .findings
            .timed_cells
            .iter()
            .map(|it| it.times.len())
            .max();
        Self {
            assured_pairs: 0,
            stopping: Stopping {
                most_pairs: MOST_PAIRS.max(earlier.unwrap_or_default() + FEWEST_PAIRS),
                gives_up_losers: true,
            },
            file: Some(file),
            ..self
        }
    }

    /// The cells in which `shipped` changes anything, with the times that they already have.
    pub fn cells_for(&self, shipped: &ShippedTable) -> PairedResults {
        let probes = probes::choose(shipped, &self.measured, &*self.cluster);
        PairedResults::of(shipped, probes.iter(), &self.findings.timed_cells)
    }

    /// Times the table against the default in those cells that are undecided.
    pub fn time(&mut self, shipped: &ShippedTable, results: &mut PairedResults) -> Result<()> {
        self.forget_lost_layouts(results);
        let pairs = results
            .cells
            .iter()
            .map(|it| (FEWEST_PAIRS + 1).saturating_sub(it.times.len()));
        let progress = TaskProgress::new(
            "Timing table against default".into(),
            pairs.sum::<usize>() as u64,
        );
        let stopping = self.stopping;
        stopping.settle(
            &mut LivePairs {
                verifier: self,
                shipped,
                progress,
            },
            results,
        )
    }

    /// Keeps `cells` in place of the earlier times of the same calls.
    fn save(&mut self, cells: &[CellTimes]) -> Result<()> {
        let kept = &mut self.findings.timed_cells;
        kept.retain(|earlier| !cells.iter().any(|it| it.is_same_call(earlier)));
        kept.extend(cells.iter().filter(|it| !it.times.is_empty()).cloned());
        let text = serde_json::to_string(&self.findings)?;
        Ok(self
            .file
            .iter()
            .try_for_each(|file| PROGRESS.write(file, text.clone()))?)
    }

    /// Runs `check` on the hosts that live. If it is lost or `finds_fault` because a node has died,
    /// it runs again without that node.
    fn on_living<T>(
        &mut self,
        mut check: impl FnMut(&mut Self) -> Result<T>,
        finds_fault: impl Fn(&T) -> bool,
    ) -> Result<T> {
        loop {
            let outcome = check(self);
            let nodes = self.cluster.pool.hosts().len() as u32;
            let dead = match outcome
                .as_ref()
                .map(&finds_fault)
                .map_err(|it| (it.downcast_ref(), it.is::<LaunchLost>()))
            {
                Err((Some(DeadHosts(dead)), _)) => DeadHosts(Vec::clone(dead)),
                Ok(true) | Err((_, true)) => self.cluster.dead_hosts(Layout::new(nodes, nodes))?,
                Ok(false) | Err(_) => return outcome,
            };
            if !self.cluster.drop_hosts(dead) {
                return outcome;
            }
        }
    }
}

impl CellTimes {
    /// Whether both are one call that runs the same algorithms.
    fn is_same_call(&self, other: &Self) -> bool {
        let (a, b) = (&self.probe, &other.probe);
        (a.cell, a.root, a.round_robin) == (b.cell, b.root, b.round_robin)
            && (&a.collective, &a.choice, &self.inner) == (&b.collective, &b.choice, &other.inner)
    }
}

impl PairedResults {
    /// Those of `probes` that `shipped` changes. A call that runs as it did keeps its `earlier` times.
    fn of<'a>(
        shipped: &impl InForce,
        probes: impl Iterator<Item = &'a Probe>,
        earlier: &[CellTimes],
    ) -> Self {
        let cell = |probe: Probe| {
            let inner = Collective::SWEPT
                .into_iter()
                .filter(|it| callers(it).contains(&probe.collective));
            let inner = inner.map(|it| shipped.picks(&it, probe.cell)).collect();
            let cell = CellTimes::new(probe, inner);
            match earlier.iter().find(|it| it.is_same_call(&cell)) {
                Some(same) => CellTimes {
                    probe: cell.probe,
                    ..same.clone()
                },
                None => cell,
            }
        };
        let cells = probes
            .filter_map(|it| shipped.relabel(it))
            .map(cell)
            .collect();
        Self {
            cells,
            ..Self::default()
        }
    }

    /// These results under a table that has been pruned since.
    pub fn under(&self, shipped: &impl InForce) -> Self {
        let still = |(probe, failure): &(Probe, _)| Some((shipped.relabel(probe)?, *failure));
        Self {
            failed: self.failed.iter().filter_map(still).collect(),
            skipped: self.skipped.clone(),
            ..Self::of(shipped, self.cells.iter().map(|it| &it.probe), &self.cells)
        }
    }
}

fn call_text(collective: &Collective, cell: Cell) -> String {
    format!("{collective} of {} on {}", cell.bytes, Layout::of(cell))
}

pub fn speed_up_text(SpeedUp { ratio, low, high }: SpeedUp) -> String {
    format!("{ratio:.2}x ({low:.2} to {high:.2})")
}

/// The lines that `verify` and `tune` both print.
pub fn verdict_text(verification: &Verification) -> String {
    let mut text = String::new();
    let mut line = |label: &str, line: &str| text += &format!("{label:10}{line}\n");
    if let Some(speed_up) = verification.speed_up.map(speed_up_text) {
        let cells = verification.cells.iter();
        let ruled = cells.clone().filter(|it| !it.choice.is_default()).count();
        let labels = verification
            .caveats
            .iter()
            .map(|it| format!(" [{}]", it.name()));
        let scope = format!("over {ruled} cells under a rule, on fresh launches");
        line(
            "Speed-up",
            &format!("{speed_up} {scope}{}", labels.format("")),
        );
        if let Some(overall) = verification.overall_speed_up.map(speed_up_text) {
            line(
                "",
                &format!("{overall} over all swept cells, with those that keep the default"),
            );
        }
        if let Some((worst, best)) = cells.minmax_by_key(|it| it.speed_up.ratio).into_option() {
            for (name, cell) in [("best ", best), ("worst", worst)] {
                let call = call_text(&cell.collective, cell.cell);
                line(
                    "",
                    &format!("{name} {}: {call}", speed_up_text(cell.speed_up)),
                );
            }
        }
    }
    verification.obeyed.first().inspect(|it| line("Obeyed", it));
    if let cases @ 1.. = verification.safety_cases {
        line("Safe", &format!("{cases} cases gave the right result"));
    }
    for (index, sentence) in verification
        .application
        .iter()
        .flat_map(|it| it.sentences())
        .enumerate()
    {
        line(only_if(index == 0, "Wall time"), &sentence);
    }
    verification.notes.iter().for_each(|it| line("Note", it));
    verification.faults.iter().for_each(|it| line("FAULT", it));
    text
}
