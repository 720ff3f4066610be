//! Times `tune` beside an earlier release's, at 2 ranks over TCP up to 1 MiB.
//!
//! `cargo bench --bench tune_time -- PATH` takes that release's binary, and needs Debian's Open MPI
//! and two idle cores. Each table is then judged by this release's own sweep.

use std::path::Path;
use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use colltune_decision_tables::Table;
use colltune_models::grid::Grid;
use colltune_models::stats::{geometric_mean, median};
use colltune_models::timings;

const ROUNDS: usize = 3;
const MOST_TIME: f64 = 0.7;
/// Two runs of one release differ by about this much.
const LEAST_SPEED_UP: f64 = 0.97;

fn colltune(program: &str, command: &str, out: &Path) -> Result<()> {
    let output = Command::new(program)
        .args([
            command,
            "--runtime",
            "openmpi",
            "--procs",
            "2",
            "--sizes",
            "4:1M",
        ])
        .args(["--launcher", "mpirun.openmpi --mca btl tcp,self", "--out"])
        .arg(out)
        .output()?;
    // An inconclusive run counts with its empty table.
    ensure!(
        matches!(output.status.code(), Some(0 | 3)),
        "{}",
        String::from_utf8_lossy(&output.stdout)
    );
    Ok(())
}

/// Over all cells of `grids`.
fn speed_up(table: &Table, grids: &[Grid]) -> Option<f64> {
    let cells = grids
        .iter()
        .flat_map(|grid| grid.cells.keys().map(move |&cell| (grid, cell)));
    geometric_mean(cells.map(|(grid, cell)| {
        let time = |choice: Option<usize>| Some(grid.timing(cell, choice?)?.median.0);
        let chosen = time(grid.index_of(table.lookup(&grid.collective, cell).choice));
        time(grid.default_index())
            .zip(chosen)
            .map_or(1.0, |(default, chosen)| default / chosen)
    }))
}

fn main() -> Result<()> {
    let earlier = std::env::args().skip(1).find(|it| it != "--bench");
    let earlier = earlier.context("name the earlier release's binary")?;
    let (programs, folder) = (
        [&*earlier, env!("CARGO_BIN_EXE_colltune")],
        tempfile::tempdir()?,
    );
    colltune(programs[1], "sweep", &folder.path().join("judge"))?;
    let grids = Grid::all(&timings::read(&[folder.path().join("judge/timings.csv")])?.rows);
    let (mut seconds, mut gains) = ([Vec::new(), Vec::new()], [Vec::new(), Vec::new()]);
    for turn in 0..2 * ROUNDS {
        let (side, out, began) = (
            turn % 2,
            folder.path().join(turn.to_string()),
            Instant::now(),
        );
        colltune(programs[side], "tune", &out)?;
        seconds[side].push(began.elapsed().as_secs_f64());
        gains[side].extend(speed_up(&Table::load(out.join("table.yaml"))?, &grids));
    }
    println!(
        "earlier: {:.1?} s, {:.3?}x over all cells",
        seconds[0], gains[0]
    );
    println!(
        "this:    {:.1?} s, {:.3?}x over all cells",
        seconds[1], gains[1]
    );
    let ratio =
        |[mut earlier, mut this]: [Vec<f64>; 2]| Some(median(&mut this)? / median(&mut earlier)?);
    let (time, gain) = ratio(seconds).zip(ratio(gains)).context("no timings")?;
    println!(
        "This release takes {time:.2} of the time, and its table has {gain:.3} of the speed-up."
    );
    ensure!(
        time <= MOST_TIME && gain >= LEAST_SPEED_UP,
        "a target is missed"
    );
    Ok(())
}
