//! Fresh launches under a shipped table: is it obeyed, safe and no slower?

mod checks;
mod paired;
mod probes;
pub mod prune;
mod run;
mod shipped;

use std::time::Instant;

use anyhow::Result;
use colltune_decision_tables::table::Caveat;
use colltune_decision_tables::{Cell, Collective};
use colltune_models::run::{SpeedUp, Verification};
use colltune_models::timings::Row;
use itertools::Itertools;
use probes::{Measured, Probe};

use crate::cluster::Cluster;
use crate::protocol::Layout;
use crate::workflow::sweep::Capacity;

pub use paired::PairedResults;
pub use run::{VerifyOutcome, verify};
pub use shipped::{ShippedTable, UNPIN};

/// More cells than this are thinned evenly, which bounds the cost of a large table.
const MOST_PROBES: usize = 600;

pub struct Verifier<'a> {
    pub cluster: &'a mut Cluster,
    /// After this, timing stops as soon as it can give intervals.
    pub deadline: Option<Instant>,
    measured: Measured,
}

impl<'a> Verifier<'a> {
    /// `rows` are the sweep's, where they are at hand.
    pub fn new(cluster: &'a mut Cluster, rows: &[Row]) -> Self {
        let measured = rows
            .iter()
            .filter(|row| row.time.is_ok())
            .map(|row| (row.collective.clone(), row.cell));
        Self {
            cluster,
            deadline: None,
            measured: measured.collect(),
        }
    }

    fn probes(&self, shipped: &ShippedTable) -> Vec<Probe> {
        let usual = Capacity::of(&self.cluster.pool).usual;
        let possible = |layout| self.cluster.can_run(layout);
        let all = probes::choose(shipped, &self.measured, &usual, possible);
        probes::spread(&all, MOST_PROBES)
    }

    /// Times the table against the default wherever it changes anything.
    pub fn time(&mut self, title: &str, shipped: &ShippedTable) -> Result<PairedResults> {
        self.time_probes(title, shipped, &self.probes(shipped))
    }

    /// Times the slower cells once more. Among many cells, one seems slower by chance.
    pub fn confirm_losses(
        &mut self,
        shipped: &ShippedTable,
        results: &mut PairedResults,
    ) -> Result<()> {
        let slower = results.cells.extract_if(.., |timed| timed.is_slower());
        let slower = Vec::from_iter(slower.map(|timed| timed.probe));
        let again = self.time_probes("Timing the slower cells again", shipped, &slower)?;
        results.cells.extend(again.cells);
        results.cells.sort_by(|a, b| a.probe.cmp(&b.probe));
        results.failed.extend(again.failed);
        results.skipped.extend(again.skipped);
        Ok(())
    }
}

impl PairedResults {
    /// Enters the timings, and what they show to be wrong, into a verification.
    pub fn record(&self, verification: &mut Verification) {
        let place = |probe: &Probe| call_text(&probe.collective, probe.cell);
        for (probe, failure) in &self.failed {
            let (place, how, rule) = (place(probe), failure.name(), &probe.rule);
            let fault = format!("{place} fails under the table ({how}), by rule {rule}");
            verification.faults.push(fault);
        }
        for (probe, failure) in &self.skipped {
            let (place, how) = (place(probe), failure.name());
            let note = format!("{place} was not timed: {how} also without the table");
            verification.notes.push(note);
        }
        for timed in self.cells.iter().filter(|timed| timed.is_slower()) {
            let (speed_up, rule) = (speed_up_text(timed.speed_up()), &timed.probe.rule);
            let fault = format!("rule {rule} is slower than the default: {speed_up}");
            verification
                .faults
                .push(format!("{fault} for {}", place(&timed.probe)));
        }
        let ruled = self.cells.iter().filter(|it| !it.probe.choice.is_default());
        let with_own_cores = ruled.clone().filter(|timed| !timed.oversubscribed);
        verification.speed_up =
            paired::speed_up(with_own_cores).or_else(|| paired::speed_up(ruled));
        verification.cells = self.cells.iter().map(|timed| timed.comparison()).collect();
        if self.cells.iter().any(|timed| timed.oversubscribed) {
            verification.caveats.insert(Caveat::Oversubscribed);
        }
    }

    /// The speed-up over one rule's cells, and whether ranks outnumbered cores in any of them.
    pub fn of_rule(&self, rule: &str) -> Option<(SpeedUp, bool)> {
        let cells = self.cells.iter().filter(|timed| timed.probe.rule == rule);
        Some((
            paired::speed_up(cells.clone())?,
            cells.clone().any(|timed| timed.oversubscribed),
        ))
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
    verification.notes.iter().for_each(|it| line("Note", it));
    verification.faults.iter().for_each(|it| line("FAULT", it));
    text
}
