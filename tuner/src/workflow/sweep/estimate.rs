//! What a run will cost, for `--dry-run`.

use std::collections::BTreeSet;
use std::fmt;
use std::time::Duration;

use anyhow::Result;
use colltune_decision_tables::{Bytes, Collective};
use colltune_models::sampling::{self, CellRequest};
use itertools::Itertools;
use serde::Serialize;

use super::{Prices, Purpose, RunSettings, SweepBudget, TimingSource};
use crate::protocol::Layout;

/// A time in whole seconds, such as `2m 5s`.
pub fn rounded(time: Duration) -> impl fmt::Display {
    humantime::format_duration(Duration::from_secs_f64(time.as_secs_f64().ceil()))
}

#[derive(Serialize)]
struct StagePrice {
    stage: &'static str,
    seconds: f64,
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
    /// What each stage would take without a time budget.
    stages: Vec<StagePrice>,
    /// The fabric that the times are for.
    fabric: String,
    seconds: f64,
    node_hours: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    batch_script: Option<String>,
}

impl DryRun {
    pub fn new(
        purpose: Purpose,
        settings: &RunSettings,
        source: &TimingSource,
        asks: &[CellRequest],
        batch_script: Option<String>,
    ) -> Result<Self> {
        let (mut launches, mut prices) = (Vec::new(), Prices::default());
        if let TimingSource::Live(live) = source {
            prices = live.prices;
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
        // One launch looks at the cluster, and the second pass launches again.
        let sweep =
            prices.sweep(asks, 0).mul_f64(share) + prices.sweep(&[], 1 + 2 * launches.len());
        let mut stages = vec![("sweep", sweep)];
        if purpose == Purpose::Tune && !launches.is_empty() {
            let after = prices.after_sweep(asks);
            stages.extend([
                ("proof", after.proof),
                ("safety checks", after.safety),
                ("verification", after.timing),
            ]);
        }
        let time = limit.min(stages.iter().map(|it| it.1).sum());
        let price = |(stage, time): (_, Duration)| StagePrice {
            stage,
            seconds: time.as_secs_f64().ceil(),
        };
        let layouts: BTreeSet<_> = asks.iter().map(|ask| Layout::of(ask.cell)).collect();
        let nodes = layouts.iter().map(|it| it.nodes.0).fold(1, u32::max);
        Ok(Self {
            runtime: source.name(settings),
            collectives: asks.iter().map(|ask| ask.collective.clone()).collect(),
            layouts,
            sizes: asks.iter().map(|ask| ask.cell.bytes).collect(),
            pairs: (sampling::pairs(asks) as f64 * share) as usize,
            launches,
            stages: stages.into_iter().map(price).collect(),
            fabric: prices.to_string(),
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
        let time = |seconds| rounded(Duration::from_secs_f64(seconds));
        let stages = self
            .stages
            .iter()
            .map(|it| format!("{} {}", it.stage, time(it.seconds)));
        writeln!(f, "  stages       {}", stages.format(", "))?;
        let cost = format!(
            "{}, or {:.3} node-hours",
            time(self.seconds),
            self.node_hours
        );
        writeln!(f, "The run takes about {cost}, at {}.", self.fabric)?;
        writeln!(f, "For another fabric, give --latency and --rate.")?;
        (self.batch_script.iter()).try_for_each(|script| write!(f, "\nThe batch script:\n{script}"))
    }
}
