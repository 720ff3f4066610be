//! `colltune sweep`.

use anyhow::Result;

use super::flags::{GridFlags, RunFlags, RuntimeFlags};
use crate::cli::output::{Output, Status};
use crate::workflow::sweep::{self, EarlyEnd, Purpose, RunSettings, Started};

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
        runtime: args.runtime.into(),
        grid: args.grid.into(),
        ..RunSettings::default()
    };
    settings.fit.seed = args.seed;
    let mut run = match sweep::begin(Purpose::Sweep, &args.run.into(), settings)? {
        Started::Ready(run) => run,
        Started::Ended(end) => return show_early_end(end, output),
    };
    let swept = run.sweep().map_err(|error| run.resumable(error))?;
    let place = format!("The timings are in {}.", run.folder.timings().display());
    output.result(&swept, format_args!("{swept}{place}"))?;
    Ok(Status::done_if(swept.is_complete()))
}

pub fn show_early_end(end: EarlyEnd, output: &Output) -> Result<Status> {
    match end {
        EarlyEnd::Planned(plan) => output.result(&plan, &plan).map(|()| Status::Done),
        EarlyEnd::Submitted(job) => {
            output.result(&job, &job)?;
            Ok(Status::done_if(job.queued.exit_status == 0))
        }
        EarlyEnd::Refused => {
            log::error!("timings taken now would be worthless; mend the fault, or give --force");
            Ok(Status::Problem)
        }
    }
}
