//! `colltune report`.

use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};

use colltune_decision_tables::{Bytes, Procs};
use colltune_libraries::TargetName;
use colltune_reports::{PlotOptions, ReportSummary, RunReport, StoredRun, TableSource};

use crate::cli::output::{Output, Status};
use crate::workflow::fit::{limits_for, target_for};

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  colltune report colltune-run                   redraw a run's report in its folder
  colltune report timings.csv --out report       fit a table on the fly, and report on it
  colltune report before after --out upgrade     compare two runs
  colltune report run --out paper --png --procs 64 --title 'Open MPI on InfiniBand'")]
pub struct ReportArgs {
    /// Run folders or timings files. Each is one run, and the others are compared with the first
    #[arg(required = true, value_name = "DIR|CSV")]
    runs: Vec<PathBuf>,
    /// The folder to write [default: the run's folder if there is just one and it keeps its table, else colltune-report]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Fit the table to what this target can run safely, such as openmpi4 [default: the run's own
    /// table, or else a fit for the timings' runtime]
    #[arg(long = "for", value_name = "TARGET")]
    target: Option<TargetName>,
    /// Judge this table by the timings
    #[arg(long, value_name = "YAML", conflicts_with = "target")]
    table: Option<PathBuf>,
    /// Write each plot as PNG as well as SVG
    #[arg(long)]
    png: bool,
    /// The process counts that get plot files [default: four that span the range]
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    procs: Vec<Procs>,
    /// The message sizes that get plot files [default: four that span the range]
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    sizes: Vec<Bytes>,
    /// A heading for the page and for each plot file [default: the runs' names, and what each
    /// plot shows]
    #[arg(long, value_name = "TEXT")]
    title: Option<String>,
}

pub fn run(args: ReportArgs, output: &Output) -> anyhow::Result<Status> {
    let folder = match (&args.out, &args.runs[..]) {
        (Some(folder), _) => folder,
        // A run's own page speaks of its own table.
        (None, [folder]) if folder.is_dir() && args.table.is_none() && args.target.is_none() => {
            folder
        }
        (None, _) => Path::new("colltune-report"),
    };
    let options = PlotOptions {
        png: args.png,
        procs: args.procs,
        sizes: args.sizes,
        title: args.title.filter(|title| !title.trim().is_empty()),
    };
    let target = args
        .target
        .map(|asked| target_for(&args.runs, asked))
        .transpose()?;
    let from = match (&args.table, target) {
        (Some(file), _) => TableSource::File(file),
        (None, target) => target.map(TableSource::FittedFor).unwrap_or_default(),
    };
    let runs = StoredRun::load_for(
        &args.runs,
        &|source| limits_for(source, target),
        from,
        &options,
    )?;
    runs.iter()
        .flat_map(|run| &run.warnings)
        .for_each(|line| log::warn!("{line}"));
    let report = RunReport::new(&runs);
    let written = report.write(folder, &options)?;
    let coloured = io::stdout().is_terminal() && std::env::var_os("NO_COLOR").is_none();
    let summary = ReportSummary::new(&report, &written, coloured);
    output.result(&summary, &summary)?;
    Ok(Status::Done)
}
