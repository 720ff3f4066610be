//! `colltune sweep`.

use anyhow::Result;

use crate::cli::output::{Output, Status};
use crate::cluster::RuntimeFlags;
use crate::workflow::sweep::{self, Begun, GridFlags, Purpose, RunFlags, Settings};

#[derive(clap::Args)]
pub struct Args {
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

pub fn run(args: Args, output: &Output) -> Result<Status> {
    let mut settings = Settings {
        runtime: args.runtime,
        grid: args.grid,
        ..Settings::default()
    };
    settings.fit.seed = args.seed;
    let mut run = match sweep::begin(Purpose::Sweep, &args.run, &settings, output)? {
        Begun::Ready(run) => run,
        Begun::Ended(status) => return Ok(status),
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
