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
use colltune_models::run::{SpeedUp, Verification, VerifiedCell};
use colltune_models::timings::Row;
use paired::{CellTimes, PairedTiming};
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
    /// When the allocation ends, less a margin.
    pub stop_by: Option<Instant>,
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
            stop_by: cluster.pool.stop_by(),
            cluster,
            deadline: None,
            measured: measured.collect(),
        }
    }

    fn probes(&self, shipped: &ShippedTable) -> Vec<Probe> {
        let usual = Capacity::of(&self.cluster.pool).usual;
        let possible = |layout| self.cluster.can_run(layout);
        probes::spread(
            &probes::choose(shipped, &self.measured, &usual, possible),
            MOST_PROBES,
        )
    }

    /// Times the table against the default wherever it changes anything.
    pub fn time(&mut self, title: &str, shipped: &ShippedTable) -> Result<PairedResults> {
        let probes = self.probes(shipped);
        self.time_probes(title, shipped, &probes)
    }

    /// Times the slower cells once more. Among many cells, one seems slower by chance.
    pub fn confirm_losses(
        &mut self,
        shipped: &ShippedTable,
        results: &mut PairedResults,
    ) -> Result<()> {
        let slower: Vec<_> = results
            .cells
            .extract_if(.., |timed| timed.is_slower())
            .map(|timed| timed.probe)
            .collect();
        let again = self.time_probes("Timing the slower cells again", shipped, &slower)?;
        results.cells.extend(again.cells);
        results.cells.sort_by(|a, b| a.probe.cmp(&b.probe));
        results.failed.extend(again.failed);
        results.skipped.extend(again.skipped);
        Ok(())
    }

    fn time_probes(
        &mut self,
        title: &str,
        shipped: &ShippedTable,
        probes: &[Probe],
    ) -> Result<PairedResults> {
        PairedTiming {
            cluster: self.cluster,
            shipped,
            deadline: self.deadline,
            stop_by: self.stop_by,
        }
        .run(title, probes)
    }
}

impl PairedResults {
    /// Enters the timings, and what they show to be wrong, into a verification.
    pub fn record(&self, verification: &mut Verification) {
        let place = |probe: &Probe| {
            format!(
                "{} of {} on {}",
                probe.collective,
                probe.cell.bytes,
                Layout::of(probe.cell)
            )
        };
        for (probe, failure) in &self.failed {
            verification.faults.push(format!(
                "{} fails under the table ({}), by rule {}",
                place(probe),
                failure.name(),
                probe.rule
            ));
        }
        for (probe, failure) in &self.skipped {
            verification.notes.push(format!(
                "{} was not timed: {} also without the table",
                place(probe),
                failure.name()
            ));
        }
        for timed in self.cells.iter().filter(|timed| timed.is_slower()) {
            let speed_up = speed_up_text(timed.speed_up());
            verification.faults.push(format!(
                "rule {} is slower than the default: {speed_up} for {}",
                timed.probe.rule,
                place(&timed.probe)
            ));
        }
        let ruled: Vec<&CellTimes> = self
            .cells
            .iter()
            .filter(|timed| !timed.probe.choice.is_default())
            .collect();
        let with_own_cores = ruled.iter().copied().filter(|timed| !timed.oversubscribed);
        verification.speed_up =
            paired::speed_up(with_own_cores).or_else(|| paired::speed_up(ruled.iter().copied()));
        verification.cells = self.cells.iter().map(CellTimes::comparison).collect();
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

pub fn speed_up_text(SpeedUp { ratio, low, high }: SpeedUp) -> String {
    format!("{ratio:.2}x ({low:.2} to {high:.2})")
}

/// The lines that `verify` and `tune` both print.
pub fn verdict_text(verification: &Verification) -> String {
    let mut lines = Vec::new();
    if let Some(speed_up) = verification.speed_up {
        let ruled = verification
            .cells
            .iter()
            .filter(|cell| !cell.choice.is_default());
        let labels: String = verification
            .caveats
            .iter()
            .map(|caveat| format!(" [{}]", caveat.name()))
            .collect();
        lines.push(format!(
            "Speed-up  {} over {} cells under a rule, on fresh launches{labels}",
            speed_up_text(speed_up),
            ruled.count()
        ));
        let by_ratio =
            |a: &&VerifiedCell, b: &&VerifiedCell| a.speed_up.ratio.total_cmp(&b.speed_up.ratio);
        let ends = [
            ("best ", verification.cells.iter().max_by(by_ratio)),
            ("worst", verification.cells.iter().min_by(by_ratio)),
        ];
        for (name, cell) in ends
            .into_iter()
            .filter_map(|(name, cell)| Some((name, cell?)))
        {
            lines.push(format!(
                "          {name} {}: {} of {} on {}",
                speed_up_text(cell.speed_up),
                cell.collective,
                cell.cell.bytes,
                Layout::of(cell.cell)
            ));
        }
    }
    lines.extend(
        verification
            .obeyed
            .iter()
            .take(1)
            .map(|evidence| format!("Obeyed    {evidence}")),
    );
    if verification.safety_cases > 0 {
        lines.push(format!(
            "Safe      {} cases gave the right result",
            verification.safety_cases
        ));
    }
    lines.extend(
        verification
            .notes
            .iter()
            .map(|note| format!("Note      {note}")),
    );
    lines.extend(
        verification
            .faults
            .iter()
            .map(|fault| format!("FAULT     {fault}")),
    );
    lines.into_iter().map(|line| line + "\n").collect()
}
