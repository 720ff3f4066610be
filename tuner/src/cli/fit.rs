//! `colltune fit`.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::ensure;
use colltune_models::output::TABLE;

use super::flags::FitFlags;
use super::merging::MergeFlags;
use crate::cli::output::{Output, Status};
use crate::workflow::fit::{Fitting, fit_rows, read_rows};

#[derive(clap::Args)]
pub struct FitArgs {
    /// Timings files. Rows that agree in all but the time are repeats
    #[arg(required = true, value_name = "CSV")]
    timings: Vec<PathBuf>,
    /// The table to write
    #[arg(long, value_name = "YAML")]
    out: PathBuf,
    #[command(flatten)]
    merging: MergeFlags,
    #[command(flatten)]
    flags: FitFlags,
}

pub fn run(args: FitArgs, output: &Output) -> anyhow::Result<Status> {
    ensure!(
        !args.timings.iter().any(|path| same_file(path, &args.out)),
        "{} holds the timings\n  remedy: give --out another name, such as table.yaml",
        args.out.display()
    );
    let rows = read_rows(&args.timings, &args.merging.policy())?;
    let Fitting { table, summary } = fit_rows(&rows, &args.flags.into(), &BTreeMap::new(), None)?;
    TABLE.write(&args.out, table.to_yaml())?;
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
