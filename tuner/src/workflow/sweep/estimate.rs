//! What a sweep will cost, for `--dry-run` and the progress bar.

use std::collections::BTreeSet;
use std::fmt;
use std::time::Duration;

use colltune_decision_tables::{Bytes, Collective};
use colltune_libraries::catalogue::key_factor;
use colltune_models::sampling::{self, CellRequest};
use serde::Serialize;

use crate::protocol::Layout;

const LAUNCH: Duration = Duration::from_secs(2);

/// A rough time for an ask: some 20 calls a candidate, at 2 µs and 5 GB/s a tree level, and never under three blocks.
pub fn duration(ask: &CellRequest) -> Duration {
    let levels = f64::from(ask.cell.procs.0.max(2)).log2();
    let volume = ask.cell.bytes.0 as f64 * key_factor(&ask.collective, ask.cell.procs) as f64;
    let call = levels * (2e-6 + volume / 5e9);
    let candidate = (20.0 * call).max((300.0 * call).min(4.5e-3));
    Duration::from_secs_f64(candidate * ask.choices.len() as f64)
}

/// The result of `--dry-run`.
#[derive(Serialize)]
pub struct DryRun {
    runtime: String,
    collectives: BTreeSet<Collective>,
    layouts: BTreeSet<Layout>,
    sizes: BTreeSet<Bytes>,
    pairs: usize,
    /// The command line of each launch of the first pass.
    launches: Vec<String>,
    seconds: f64,
    node_hours: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub batch_script: Option<String>,
}

impl DryRun {
    /// `share` of `asks` is measured, for at most `limit`.
    pub fn new(
        runtime: String,
        asks: &[CellRequest],
        launches: Vec<String>,
        share: f64,
        limit: Option<Duration>,
    ) -> Self {
        let layouts: BTreeSet<_> = asks.iter().map(|ask| Layout::of(ask.cell)).collect();
        // The second pass launches again, and repeats about a third of the pairs.
        let measuring = asks
            .iter()
            .map(duration)
            .sum::<Duration>()
            .mul_f64(share * 1.3);
        let time =
            (measuring + LAUNCH * 2 * launches.len() as u32).min(limit.unwrap_or(Duration::MAX));
        let nodes = layouts
            .iter()
            .map(|layout| layout.nodes.0)
            .max()
            .unwrap_or(1);
        Self {
            runtime,
            collectives: asks.iter().map(|ask| ask.collective.clone()).collect(),
            layouts,
            sizes: asks.iter().map(|ask| ask.cell.bytes).collect(),
            pairs: (sampling::pairs(asks) as f64 * share) as usize,
            launches,
            seconds: time.as_secs_f64().ceil(),
            node_hours: time.as_secs_f64() / 3600.0 * f64::from(nodes),
            batch_script: None,
        }
    }
}

impl fmt::Display for DryRun {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let list = |items: &mut dyn Iterator<Item = String>| items.collect::<Vec<_>>().join(", ");
        writeln!(f, "Plan for {}", self.runtime)?;
        writeln!(
            f,
            "  collectives  {}",
            list(&mut self.collectives.iter().map(ToString::to_string))
        )?;
        writeln!(
            f,
            "  layouts      {}",
            list(&mut self.layouts.iter().map(ToString::to_string))
        )?;
        writeln!(
            f,
            "  sizes        {}",
            list(&mut self.sizes.iter().map(ToString::to_string))
        )?;
        writeln!(f, "  measurements {} (cell, algorithm) pairs", self.pairs)?;
        writeln!(
            f,
            "  launches     {}, and up to as many again to repeat close calls",
            self.launches.len()
        )?;
        self.launches
            .iter()
            .try_for_each(|launch| writeln!(f, "    {launch}"))?;
        let time = humantime::format_duration(Duration::from_secs_f64(self.seconds));
        writeln!(
            f,
            "The sweep takes about {time}, or {:.3} node-hours, on a fast fabric.",
            self.node_hours
        )?;
        self.batch_script
            .iter()
            .try_for_each(|script| write!(f, "\nThe batch script:\n{script}"))
    }
}
