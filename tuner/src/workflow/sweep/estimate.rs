//! What a sweep will cost, for `--dry-run` and the progress bar.

use std::collections::BTreeSet;
use std::fmt;
use std::time::Duration;

use anyhow::Result;
use colltune_decision_tables::{Bytes, Collective};
use colltune_libraries::catalogue::key_factor;
use colltune_models::sampling::{self, CellRequest};
use itertools::Itertools;
use serde::Serialize;

use super::{RunSettings, SweepBudget, TimingSource};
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
    batch_script: Option<String>,
}

impl DryRun {
    pub fn new(
        settings: &RunSettings,
        source: &TimingSource,
        asks: &[CellRequest],
        batch_script: Option<String>,
    ) -> Result<Self> {
        let mut launches = Vec::new();
        if let TimingSource::Live(live) = source {
            let items = live.work_items(asks)?;
            let distinct = items
                .iter()
                .map(|it| (it.launched, &it.environment))
                .dedup();
            launches.extend(distinct.map(|it| live.cluster.describe(it.0, it.1)));
        }
        let budget = settings.grid.budget;
        let share = budget.and_then(SweepBudget::share).unwrap_or(1.0);
        let limit = budget.and_then(SweepBudget::time).unwrap_or(Duration::MAX);
        // The second pass launches again, and repeats about a third of the pairs.
        let one_pass: Duration = asks.iter().map(duration).sum();
        let time = limit.min(one_pass.mul_f64(share * 1.3) + LAUNCH * 2 * launches.len() as u32);
        let layouts: BTreeSet<_> = asks.iter().map(|ask| Layout::of(ask.cell)).collect();
        let nodes = layouts.iter().map(|it| it.nodes.0).fold(1, u32::max);
        Ok(Self {
            runtime: source.name(settings),
            collectives: asks.iter().map(|ask| ask.collective.clone()).collect(),
            layouts,
            sizes: asks.iter().map(|ask| ask.cell.bytes).collect(),
            pairs: (sampling::pairs(asks) as f64 * share) as usize,
            launches,
            seconds: time.as_secs_f64().ceil(),
            node_hours: time.as_secs_f64() / 3600.0 * f64::from(nodes),
            batch_script,
        })
    }
}

impl fmt::Display for DryRun {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "Plan for {}", self.runtime)?;
        writeln!(f, "  collectives  {}", self.collectives.iter().join(", "))?;
        writeln!(f, "  layouts      {}", self.layouts.iter().join(", "))?;
        writeln!(f, "  sizes        {}", self.sizes.iter().join(", "))?;
        writeln!(f, "  measurements {} (cell, algorithm) pairs", self.pairs)?;
        write!(f, "  launches     {}", self.launches.len())?;
        writeln!(f, ", and up to as many again to repeat close calls")?;
        for launch in &self.launches {
            writeln!(f, "    {launch}")?;
        }
        let time = humantime::format_duration(Duration::from_secs_f64(self.seconds));
        let cost = format!("{time}, or {:.3} node-hours", self.node_hours);
        writeln!(f, "The sweep takes about {cost}, on a fast fabric.")?;
        (self.batch_script.iter()).try_for_each(|script| write!(f, "\nThe batch script:\n{script}"))
    }
}
