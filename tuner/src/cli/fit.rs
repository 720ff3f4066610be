//! `colltune fit`.

mod flags;
mod limits;
mod summary;

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::ensure;
use colltune_decision_tables::target::Assumption;
use colltune_decision_tables::{Collective, Table, files};
use colltune_models::fit::{self, FitOptions, Limits, Unlimited};
use colltune_models::grid::Grid;
use colltune_models::timings::{self, Row};

use self::limits::TargetLimits;
use self::summary::MissedGain;
use crate::cli::output::{self, Output, Status};

pub use flags::FitFlags;
pub use limits::limits_for;
pub use summary::{FitSummary, figure};

#[derive(clap::Args)]
pub struct FitArgs {
    /// Timings files. Rows that agree in all but the time are repeats
    #[arg(required = true, value_name = "CSV")]
    timings: Vec<PathBuf>,
    /// The table to write
    #[arg(long, value_name = "YAML")]
    out: PathBuf,
    #[command(flatten)]
    flags: FitFlags,
}

pub fn run(args: FitArgs, output: &Output) -> anyhow::Result<Status> {
    ensure!(
        !args.timings.iter().any(|path| same_file(path, &args.out)),
        "{} holds the timings\n  remedy: give --out another name, such as table.yaml",
        args.out.display()
    );
    let rows = read_rows(&args.timings)?;
    let Fitting { table, summary } = fit_rows(&rows, &args.flags, &BTreeMap::new())?;
    files::write_atomically(&args.out, table.to_yaml())?;
    output.result(
        &summary,
        format_args!("{summary}\nWrote {}", args.out.display()),
    )?;
    Ok(Status::Done)
}

fn same_file(a: &Path, b: &Path) -> bool {
    let identity = |path: &Path| path.metadata().map(|data| (data.dev(), data.ino())).ok();
    identity(a).is_some_and(|a| Some(a) == identity(b))
}

/// Reads timings files and prints their warnings.
pub fn read_rows(paths: &[PathBuf]) -> anyhow::Result<Vec<Row>> {
    let timings = timings::read(paths)?;
    timings.warnings.iter().for_each(output::warn);
    Ok(timings.rows)
}

pub struct Fitting {
    pub table: Table,
    pub summary: FitSummary,
}

/// Fits a table and prints the warnings. `checked` names the algorithms outside the catalogue
/// that passed the safety checks.
pub fn fit_rows(
    rows: &[Row],
    flags: &FitFlags,
    checked: &BTreeMap<Collective, BTreeSet<String>>,
) -> anyhow::Result<Fitting> {
    let mut source = fit::source(rows)?;
    source.assume = flags.assume.iter().copied().collect();
    source.checked = checked.clone();
    let target = limits::target(&source, flags.target)?;
    let limits = target.map(|target| TargetLimits::new(target, source.clone()));
    let options = flags.options(limits.as_ref().map_or(&Unlimited, |l| l as &dyn Limits));

    let grids = Grid::all(rows);
    let fit = fit::fit_grids(&grids, source, &options)?;
    let mut summary = FitSummary::new(&fit, target);
    if let Some(limits) = &limits {
        for grid in &grids {
            summary.exclude(grid, limits.refusals(grid));
            let gains = forgone(grid, &fit.table, limits, options);
            summary.forgone.extend(gains);
        }
    }
    summary.warnings.iter().for_each(output::warn);
    Ok(Fitting {
        table: fit.table,
        summary,
    })
}

/// What promises would have gained for one collective, if anything.
fn forgone(
    grid: &Grid,
    table: &Table,
    limits: &TargetLimits,
    options: FitOptions,
) -> Option<MissedGain> {
    let needed = limits.promises_for(&grid.collective, grid.choices.iter());
    if needed.is_empty() {
        return None;
    }
    let safe = table.trees().get(&grid.collective)?;
    let promising = limits.assuming(Assumption::ALL);
    let limits_lifted = FitOptions {
        limits: &promising,
        ..options
    };
    let mut assuming = fit::tree_only(grid, &limits_lifted)?;
    let chosen = assuming
        .root
        .choices_mut()
        .into_iter()
        .map(|choice| &*choice);
    let assume = limits.promises_for(&grid.collective, chosen);
    MissedGain::between(grid, safe, &assuming, assume)
}
