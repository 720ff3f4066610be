//! `colltune tune`.

use anyhow::{Result, bail};

use super::fit::FitFlags;
use super::report;
use crate::cli::output::{self, Output, Status};
use crate::cluster::{RuntimeFlags, Stop};
use crate::workflow::sweep::{
    self, GridFlags, Purpose, RunFlags, RunSettings, Started, SweepRun, TimingSource,
};
use crate::workflow::tune::{self, TuneSummary};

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
        runtime: args.runtime,
        grid: args.grid,
        fit: args.fit,
    };
    let mut run = match sweep::begin(Purpose::Tune, &args.run, &settings, output)? {
        Started::Ready(run) => run,
        Started::Ended(status) => return Ok(status),
    };
    let summary = tune(&mut run).map_err(|error| run.resumable(error))?;
    output.result(&summary, &summary)?;
    Ok(match (summary.has_fault(), summary.is_complete()) {
        (true, _) => Status::Problem,
        (false, false) => Status::Incomplete,
        (false, true) => Status::Done,
    })
}

fn tune(run: &mut SweepRun) -> Result<TuneSummary> {
    let swept = run.sweep().inspect_err(|error| {
        // What was measured already makes a table, though an unverified one.
        let first_table = error.is::<Stop>() && !run.folder.ship().exists();
        if first_table && tune::fit(run, &Default::default()).is_ok() {
            output::note(format_args!(
                "{} is fitted to the timings so far, and not verified.",
                run.folder.table().display()
            ));
        }
    })?;
    let checked = tune::check_unlisted(run)?;
    let fitting = tune::fit(run, &checked)?;
    let outcome = match &mut run.timing_source {
        TimingSource::Live(live) => {
            if let Some(library) = live
                .cluster
                .runtime
                .library()
                .filter(|library| library.release.target().is_none())
            {
                report::write_into(&run.folder.0)?;
                bail!(
                    "{} and the report are written, but nothing can be shipped for {library}\n  \
                     cause: it misreads the classic rules file, and colltune's tests cannot run its JSON form",
                    run.folder.table().display()
                );
            }
            Some(tune::ship_what_holds(
                live,
                &run.folder,
                run.journal.rows(),
                &fitting.table,
            )?)
        }
        TimingSource::Replay(_) | TimingSource::Simulated(_) => None,
    };
    report::write_into(&run.folder.0)?;
    Ok(TuneSummary::new(
        &run.folder,
        swept,
        &fitting.table,
        fitting.summary.assume_hint(),
        outcome,
    ))
}
