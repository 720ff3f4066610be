//! `colltune tune`.

use anyhow::Result;

use super::flags::{FitFlags, GridFlags, RunFlags, RuntimeFlags};
use crate::cli::output::{Output, Status};
use crate::workflow::sweep::{Purpose, RunSettings, Started, begin};
use crate::workflow::tune::tune;

#[derive(clap::Args)]
pub struct TuneArgs {
    #[command(flatten)]
    run: RunFlags,
    #[command(flatten)]
    runtime: RuntimeFlags,
    #[command(flatten)]
    grid: GridFlags,
    #[command(flatten)]
    fit: FitFlags,
}

pub fn run(args: TuneArgs, output: &Output) -> Result<Status> {
    let settings = RunSettings {
        runtime: args.runtime.into(),
        grid: args.grid.into(),
        fit: args.fit.into(),
    };
    let mut run = match begin(Purpose::Tune, &args.run.into(), settings)? {
        Started::Ready(run) => run,
        Started::Ended(end) => return super::sweep::show_early_end(end, output),
    };
    let summary = tune(&mut run).map_err(|error| run.resumable(error))?;
    output.result(&summary, &summary)?;
    Ok(match summary.has_fault() {
        true => Status::Problem,
        false => Status::done_if(summary.is_complete()),
    })
}
