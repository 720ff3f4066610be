//! `colltune tune`.

use anyhow::{Result, bail};

use super::fit::FitFlags;
use super::report;
use crate::cli::output::{self, Output, Status};
use crate::cluster::{RuntimeFlags, Stop};
use crate::workflow::sweep::{self, Begun, GridFlags, Meter, Purpose, Run, RunFlags, Settings};
use crate::workflow::tune::{self, Summary};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    run: RunFlags,
    #[command(flatten)]
    runtime: RuntimeFlags,
    #[command(flatten)]
    grid: GridFlags,
    #[command(flatten)]
    fit: FitFlags,
}

pub fn run(args: Args, output: &Output) -> Result<Status> {
    let settings = Settings {
        runtime: args.runtime,
        grid: args.grid,
        fit: args.fit,
    };
    let mut run = match sweep::begin(Purpose::Tune, &args.run, &settings, output)? {
        Begun::Ready(run) => run,
        Begun::Ended(status) => return Ok(status),
    };
    let summary = tune(&mut run).map_err(|error| run.resumable(error))?;
    output.result(&summary, &summary)?;
    Ok(match (summary.has_fault(), summary.is_complete()) {
        (true, _) => Status::Problem,
        (false, false) => Status::Incomplete,
        (false, true) => Status::Done,
    })
}

fn tune(run: &mut Run) -> Result<Summary> {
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
    let checked = tune::vet(run)?;
    let fitting = tune::fit(run, &checked)?;
    let outcome = match &mut run.meter {
        Meter::Live(live) => {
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
        Meter::Replay(_) | Meter::Simulated(_) => None,
    };
    report::write_into(&run.folder.0)?;
    Ok(Summary::new(
        &run.folder,
        swept,
        &fitting.table,
        fitting.summary.assume_hint(),
        outcome,
    ))
}
