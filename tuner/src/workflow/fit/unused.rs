//! Why a table does not pick a candidate that was faster.

use std::fmt;

use colltune_decision_tables::{Cell, Choice, Collective, Table};
use colltune_models::grid::Grid;
use colltune_models::noise::Noise;
use serde::Serialize;

use super::limits::{self, TargetLimits};
use crate::workflow::text::size_on_layout;

/// A smaller gain is not named.
const LARGE: f64 = 1.25;
/// Within so many standard errors, a lead may be luck.
const LUCK: f64 = 4.0;

/// A table with all that went into it.
pub struct Decisions<'a> {
    pub table: &'a Table,
    /// The table before `tune` tried it on fresh launches, where that is at hand.
    pub fitted: Option<&'a Table>,
    /// What `tune` removed, each with its reason.
    pub dropped: &'a [String],
    limits: Option<TargetLimits>,
}

/// The largest gain in one collective that a table leaves unused.
#[derive(Serialize)]
pub struct UnusedGain {
    collective: Collective,
    #[serde(flatten)]
    cell: Cell,
    choice: String,
    /// Over the table's choice, by the sweep's timings.
    speed_up: f64,
    reason: String,
    /// The cells with a large unused gain.
    cells: usize,
}

impl<'a> Decisions<'a> {
    pub fn new(table: &'a Table, target: Option<colltune_libraries::Target>) -> Self {
        let target = target.or_else(|| limits::target(table.source(), None).ok()?);
        Self {
            table,
            fitted: None,
            dropped: &[],
            limits: target.map(|it| TargetLimits::new(it, table.source().clone())),
        }
    }

    /// Why no rule may pick `choice`.
    pub fn bar(&self, collective: &Collective, choice: &Choice) -> Option<String> {
        let refusal = self.limits.as_ref()?.refusal(collective, choice)?;
        Some(refusal.to_string())
    }

    /// Why the candidate with this index, which beat the table's choice in `cell`, is not picked there.
    pub fn why_not(&self, grid: &Grid, cell: Cell, index: usize) -> String {
        let (collective, choice) = (&grid.collective, &grid.choices[index]);
        let was_fitted = self.fitted.map(|it| it.lookup(collective, cell).choice);
        let is_pruned =
            was_fitted.is_none_or(|it| it != self.table.lookup(collective, cell).choice);
        let names = [
            format!("{collective} {} for ", was_fitted.unwrap_or(choice)),
            format!("all of {collective}: "),
        ];
        let dropped = self
            .dropped
            .iter()
            .find(|it| is_pruned && names.iter().any(|name| it.starts_with(name)));
        let timings = &grid.cells[&cell];
        let logs = Vec::from_iter(
            timings
                .iter()
                .zip(Noise::of(grid).variances(timings))
                .map(|((at, timing), variance)| (*at, timing.median.0.ln(), variance)),
        );
        let picked = grid.index_of(self.table.lookup(collective, cell).choice);
        let (own, other) = (
            logs.iter().find(|it| it.0 == index),
            logs.iter().find(|it| Some(it.0) == picked),
        );
        let errors = own.zip(other).map_or(f64::INFINITY, |(own, other)| {
            (other.1 - own.1) / (own.2 + other.2).sqrt()
        });
        if let Some(bar) = self.bar(collective, choice) {
            format!("it is barred: {bar}")
        } else if let Some(dropped) = dropped {
            format!("fresh launches did not bear its rule out ({dropped})")
        } else if grid.oversubscribed.contains(&cell) {
            "ranks outnumbered cores there, so its timings say little".into()
        } else if errors < LUCK {
            format!(
                "its lead is {errors:.1} standard errors, which luck gives among so many candidates; more repeats would tell"
            )
        } else {
            "its lead does not hold in enough neighbouring cells to earn a rule of its own; \
             `tune --workload` fits single cells, and so does `--model optimal` with a high --max-leaves"
                .into()
        }
    }

    /// Gains that a promise would admit are left out, since `--assume` has its own hint.
    pub fn unused_gain(&self, grid: &Grid) -> Option<UnusedGain> {
        let collective = &grid.collective;
        let may_stand = Vec::from_iter(grid.choices.iter().map(|it| {
            self.limits
                .as_ref()
                .is_none_or(|limits| limits.promises_for(collective, [it].into_iter()).is_empty())
        }));
        let gain = |(cell, timings): (Cell, &[(usize, colltune_models::grid::Timing)])| {
            let picked = grid.timing(
                cell,
                grid.index_of(self.table.lookup(collective, cell).choice)?,
            )?;
            let (index, best) = timings
                .iter()
                .filter(|it| may_stand[it.0])
                .min_by(|a, b| a.1.median.0.total_cmp(&b.1.median.0))?;
            Some((cell, *index, picked.median.0 / best.median.0)).filter(|it| it.2 >= LARGE)
        };
        let gains = Vec::from_iter(grid.contested().filter_map(gain));
        let &(cell, index, speed_up) = gains.iter().max_by(|a, b| a.2.total_cmp(&b.2))?;
        Some(UnusedGain {
            collective: collective.clone(),
            cell,
            choice: grid.choices[index].to_string(),
            speed_up,
            reason: self.why_not(grid, cell, index),
            cells: gains.len(),
        })
    }
}

impl fmt::Display for UnusedGain {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (speed_up, choice, reason) = (self.speed_up, &self.choice, &self.reason);
        let call = format!("{} of {}", self.collective, size_on_layout(self.cell));
        write!(f, "{speed_up:.2}x by {choice} for {call}, as {reason}.")?;
        match self.cells - 1 {
            0 => Ok(()),
            more => write!(
                f,
                " {more} more cell(s) leave {LARGE}x or more; `explain` says why."
            ),
        }
    }
}
