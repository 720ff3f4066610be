//! `colltune sweep`.

use anyhow::Result;

use crate::cli::output::{Output, Status};
use crate::cluster::RuntimeFlags;
use crate::workflow::sweep::{self, GridFlags, Purpose, RunFlags, RunSettings, Started};

#[derive(clap::Args)]
pub struct SweepArgs {
    /// Seeds the order of the measurements
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    #[command(flatten)]
    run: RunFlags,
    #[command(flatten)]
    runtime: RuntimeFlags,
    #[command(flatten)]
    grid: GridFlags,
}

pub fn run(args: SweepArgs, output: &Output) -> Result<Status> {
    let mut settings = RunSettings {
        runtime: args.runtime,
        grid: args.grid,
        ..RunSettings::default()
    };
    settings.fit.seed = args.seed;
    let mut run = match sweep::begin(Purpose::Sweep, &args.run, &settings, output)? {
        Started::Ready(run) => run,
        Started::Ended(status) => return Ok(status),
    };
    let swept = run.sweep().map_err(|error| run.resumable(error))?;
    output.result(
        &swept,
        format_args!(
            "{swept}The timings are in {}.",
            run.folder.timings().display()
        ),
    )?;
    Ok(if swept.missing.is_empty() {
        Status::Done
    } else {
        Status::Incomplete
    })
}
