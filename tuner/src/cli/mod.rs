//! The command line, with one module for each subcommand.

mod diff;
mod doctor;
mod explain;
mod export;
mod fit;
mod flags;
mod import;
mod lint;
mod lookup;
mod manual;
mod merging;
mod output;
mod predict;
mod profile;
mod report;
mod rollback;
mod score;
mod ship;
mod sweep;
mod terminal;
mod tune;
mod verify;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use colltune_algorithms::Transport;

use crate::cli::output::{Output, Status};
use crate::worker;

/// Tunes the collective algorithms of an MPI library on the real fabric.
#[derive(Parser)]
#[command(name = "colltune", version, max_term_width = 100)]
struct Cli {
    /// Print one JSON document instead of text
    #[arg(long, global = true, display_order = 900)]
    json: bool,
    #[command(subcommand)]
    command: Command,
}

/// Runs the command line, and turns its error into an exit status.
pub fn main() -> ExitCode {
    let cli = Cli::parse();
    terminal::install();
    let output = Output { json: cli.json };
    let status = cli.command.run(&output).unwrap_or_else(|error| {
        log::error!("{error:#}");
        Status::of(&error)
    });
    ExitCode::from(status.code())
}

#[derive(clap::Subcommand)]
pub enum Command {
    /// Check the fabric, sweep, fit, export, verify and report
    Tune(Box<tune::TuneArgs>),
    /// Record the collective calls of an application
    Profile(Box<profile::ProfileArgs>),
    /// Measure the algorithms and nothing more
    Sweep(Box<sweep::SweepArgs>),
    /// Turn other tools' timings into colltune's
    Import(Box<import::ImportArgs>),
    /// Fit a decision table to timings
    Fit(Box<fit::FitArgs>),
    /// Show what a table picks, and which rule says so
    Lookup(Box<lookup::LookupArgs>),
    /// Show the evidence behind one decision of a run
    Explain(Box<explain::ExplainArgs>),
    /// Compare a table with the best measured algorithms
    Score(Box<score::ScoreArgs>),
    /// Write a table as one library's tuning file
    Export(Box<export::ExportArgs>),
    /// Write a folder that makes jobs use a table
    Ship(Box<ship::ShipArgs>),
    /// Make the release before the current one current
    Rollback(Box<rollback::RollbackArgs>),
    /// Find faults in a table or a library's tuning file
    Lint(Box<lint::LintArgs>),
    /// Show where two tables choose differently
    Diff(Box<diff::DiffArgs>),
    /// Prove on fresh launches that a table is obeyed, safe and no slower
    Verify(Box<verify::VerifyArgs>),
    /// Draw plots and report.html
    Report(Box<report::ReportArgs>),
    /// Fit cost models to timings and show what they predict
    Predict(Box<predict::PredictArgs>),
    /// Check that the fast fabric is up and that the runtime uses it
    Doctor(Box<doctor::DoctorArgs>),
    #[command(hide = true)]
    Simulator { platform: PathBuf },
    #[command(hide = true)]
    Manual(Box<manual::ManualArgs>),
    #[command(hide = true)]
    Worker {
        /// The MPI library; without it, the built-in runtime
        #[arg(long)]
        library: Option<PathBuf>,
        #[arg(long)]
        transport: Option<Transport>,
        /// Which of the allowed processors to stay on
        #[arg(long)]
        pin: Option<usize>,
        /// Take a core of your own, if the launcher has given you none
        #[arg(long)]
        bind: bool,
    },
    #[command(hide = true)]
    Inspect { library: PathBuf },
}

impl Command {
    pub fn run(self, output: &Output) -> anyhow::Result<Status> {
        match self {
            Self::Tune(args) => tune::run(*args, output),
            Self::Profile(args) => profile::run(*args, output),
            Self::Explain(args) => explain::run(*args, output),
            Self::Sweep(args) => sweep::run(*args, output),
            Self::Import(args) => import::run(*args, output),
            Self::Fit(args) => fit::run(*args, output),
            Self::Lookup(args) => lookup::run(*args, output),
            Self::Score(args) => score::run(*args, output),
            Self::Export(args) => export::run(*args, output),
            Self::Ship(args) => ship::run(*args, output),
            Self::Rollback(args) => rollback::run(*args, output),
            Self::Lint(args) => lint::run(*args, output),
            Self::Diff(args) => diff::run(*args, output),
            Self::Verify(args) => verify::run(*args, output),
            Self::Report(args) => report::run(*args, output),
            Self::Predict(args) => predict::run(*args, output),
            Self::Doctor(args) => doctor::run(*args, output),
            Self::Simulator { platform } => {
                worker::simulator::serve(&platform).map(|()| Status::Done)
            }
            Self::Manual(args) => manual::run(*args, output),
            Self::Worker {
                library,
                transport,
                pin,
                bind,
            } => worker::serve(library.as_deref(), transport, pin, bind).map(|()| Status::Done),
            Self::Inspect { library } => {
                let inspection = colltune_libraries::Inspection::of(&library)?;
                output.result(&inspection, serde_json::to_string(&inspection)?)?;
                Ok(Status::Done)
            }
        }
    }
}
