//! `colltune score`.

use std::collections::BTreeSet;
use std::fmt::{self, Display, Formatter};
use std::path::PathBuf;

use anyhow::{Context, Result};
use colltune_decision_tables::table::Caveat;
use colltune_decision_tables::{Cell, Choice, Collective};
use colltune_libraries::formats::Tuning;
use colltune_models::grid::Grid;
use colltune_models::score::{Scored, score};
use serde::Serialize;

use super::flags::TuningFileFlags;
use super::merging::MergeFlags;
use crate::cli::output::{Output, Status};
use crate::workflow::fit::{figure, read_rows};
use crate::workflow::text::{columns, row};

#[derive(clap::Args)]
pub struct ScoreArgs {
    /// A colltune table, a library's own tuning file, a run folder or a ship folder
    table: PathBuf,
    /// Timings files. For a fair figure, use ones that the table was not fitted to
    #[arg(required = true, value_name = "CSV")]
    timings: Vec<PathBuf>,
    #[command(flatten)]
    merging: MergeFlags,
    #[command(flatten)]
    reading: TuningFileFlags,
}

#[derive(Serialize)]
struct Scores {
    cells: usize,
    /// Over the cells of all collectives.
    slowdown: f64,
    /// `None` unless every collective has timings of the default.
    default_slowdown: Option<f64>,
    collectives: Vec<ScoredCollective>,
    caveats: BTreeSet<Caveat>,
}

#[derive(Serialize)]
struct ScoredCollective {
    collective: Collective,
    #[serde(flatten)]
    scored: Scored,
}

pub fn run(args: ScoreArgs, output: &Output) -> Result<Status> {
    let (tuning, file) = args.reading.reader()?.load(&args.table)?;
    tuning.check_picks_algorithms(&file)?;
    let rows = read_rows(&args.timings, &args.merging.policy())?;
    let grids = Grid::all(&rows);
    for grid in &grids {
        tuning.check_understood(&grid.collective, &file)?;
    }
    let collectives: Vec<ScoredCollective> = grids
        .iter()
        .filter_map(|grid| part(&tuning, grid))
        .collect();
    let caveats = rows.iter().flat_map(|row| &row.origin.caveats).copied();

    let cells = collectives.iter().map(|part| part.scored.cells).sum();
    let overall = |slowdown: fn(&Scored) -> Option<f64>| {
        let weighted =
            |part: &ScoredCollective| Some(slowdown(&part.scored)?.ln() * part.scored.cells as f64);
        let sum: f64 = collectives.iter().map(weighted).sum::<Option<_>>()?;
        (cells > 0).then(|| (sum / cells as f64).exp())
    };
    let scores = Scores {
        cells,
        slowdown: overall(|scored| Some(scored.slowdown)).context(
            "no cell has timings of two algorithms, so there is nothing to compare\n  \
             remedy: time the algorithms at the same process counts, nodes and sizes",
        )?,
        default_slowdown: overall(|scored| scored.default_slowdown),
        caveats: caveats.collect(),
        collectives,
    };
    output.result(&scores, &scores)?;
    Ok(Status::Done)
}

/// Scores one collective, and warns of the choices that its timings cannot vouch for.
fn part(tuning: &Tuning, grid: &Grid) -> Option<ScoredCollective> {
    let collective = &grid.collective;
    let choose = |cell| tuning.lookup(collective, cell).choice;
    let picked: BTreeSet<&Choice> = grid.cells.keys().map(|&cell| choose(cell)).collect();
    for choice in picked {
        if let Some((_, failure)) = grid.disqualified.get(choice) {
            let status = failure.name();
            log::warn!("the table picks {choice} for {collective}, which failed: `{status}`");
        } else if grid.index_of(choice).is_none() {
            log::warn!("the table picks {choice} for {collective}, which has no timings");
        }
    }
    Some(ScoredCollective {
        collective: collective.clone(),
        scored: score(grid, choose)?,
    })
}

impl Display for Scores {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let mut rows = vec![row![
            "collective",
            "cells",
            "table",
            "default",
            "the table's worst cell"
        ]];
        for ScoredCollective { collective, scored } in &self.collectives {
            let Cell { procs, bytes, .. } = scored.worst_cell;
            let worst = format!(
                "{:.2} at {procs} processes and {bytes}",
                scored.worst_slowdown
            );
            let [table, default] = [Some(scored.slowdown), scored.default_slowdown].map(figure);
            rows.push(row![collective, scored.cells, table, default, worst]);
        }
        let [table, default] = [Some(self.slowdown), self.default_slowdown].map(figure);
        rows.extend((rows.len() > 2).then(|| row!["all", self.cells, table, default]));
        for line in columns(rows, 1..4).lines() {
            writeln!(f, "{}", line.trim_start())?;
        }
        writeln!(
            f,
            "\nA slowdown is the chosen algorithm's time over the best measured; 1.000 is perfect."
        )?;
        let unmeasured = self.collectives.iter().map(|part| part.scored.unmeasured);
        let unmeasured: usize = unmeasured.sum();
        if unmeasured > 0 {
            writeln!(
                f,
                "The choice was not measured in {unmeasured} of {} cells. There it counts as the default, \
                 or else as the slowest.",
                self.cells
            )?;
        }
        for caveat in &self.caveats {
            writeln!(f, "Some or all of these timings are {}.", caveat.name())?;
        }
        Ok(())
    }
}
