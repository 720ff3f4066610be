//! `colltune import`.

use std::path::{Path, PathBuf};
use std::{fmt, fs, io};

use anyhow::{Context, ensure};
use colltune_decision_tables::{Bytes, Collective, Nodes, Parameters, Procs};
use colltune_libraries::TargetName;
use colltune_libraries::formats::export::names;
use colltune_models::cost::Statistic;
use colltune_models::effect::no_effect;
use colltune_models::fit::FitWarning;
use colltune_models::grid::Grid;
use colltune_models::import::{self, ColumnMapping, ImportBatch, ImportedFile, TimeUnit};
use colltune_models::output::TIMINGS;
use colltune_models::timings::{self, Row};
use serde::Serialize;

use super::merging::MergeFlags;
use crate::cli::output::{Output, Status};
use crate::workflow::text::only_if;

const UNSAID: &str = "What a file does not say";
const CSV: &str = "Other tools' CSV files";

#[derive(clap::Args)]
#[command(after_help = "Examples:
  colltune import osu.txt --procs 64 --nodes 2 --algorithm default --out timings.csv
  colltune import osu-ring.txt --procs 64 --nodes 2 --algorithm ring --out timings.csv --append
  colltune import mine.csv --collective bcast --column time=T --time-unit ms --out mine-timings.csv")]
pub struct ImportArgs {
    /// Output of the OSU benchmarks, IMB or ReproMPI, PICO summaries, any CSV, or the output
    /// folder of Open MPI's tuning scripts
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// The timings file to write
    #[arg(long, value_name = "CSV")]
    out: PathBuf,
    /// Add to the timings that are already in --out
    #[arg(long)]
    append: bool,
    /// Take the mean over ranks, also where a file has the slowest rank's time
    #[arg(long)]
    mean: bool,
    /// Refuse a file that lacks the slowest rank's time
    #[arg(long, conflicts_with = "mean")]
    slowest: bool,
    #[command(flatten)]
    merging: MergeFlags,

    /// The collective, such as bcast
    #[arg(long, value_name = "NAME", help_heading = UNSAID)]
    collective: Option<Collective>,
    /// The algorithm that was forced [default: default, the library's own choice]
    #[arg(long, value_name = "NAME", help_heading = UNSAID, value_parser = name)]
    algorithm: Option<String>,
    /// Its settings, such as "fanout=4 segment=8K"
    #[arg(long, value_name = "LIST", help_heading = UNSAID)]
    parameters: Option<Parameters>,
    /// The number of ranks
    #[arg(long, value_name = "N", help_heading = UNSAID)]
    procs: Option<Procs>,
    /// The number of nodes that they occupied
    #[arg(long, value_name = "N", help_heading = UNSAID)]
    nodes: Option<Nodes>,
    /// Ranks on a full node, for a file with several process counts
    #[arg(long, value_name = "N", help_heading = UNSAID, conflicts_with = "nodes")]
    ranks_per_node: Option<Procs>,
    /// The message size, for a CSV of one size
    #[arg(long, value_name = "SIZE", help_heading = UNSAID)]
    bytes: Option<Bytes>,
    /// The library that was timed, which turns algorithm numbers into names: openmpi,
    /// openmpi4, openmpi5, mpich, mvapich or intel
    #[arg(long = "for", value_name = "TARGET", help_heading = UNSAID)]
    target: Option<TargetName>,

    /// The heading of the column for collective, algorithm, parameters, procs, nodes, bytes or
    /// time. Usual headings need none
    #[arg(long = "column", value_name = "ROLE=HEADING", value_delimiter = ',', help_heading = CSV)]
    columns: Vec<ColumnMapping>,
    /// The unit of times whose heading states none: ns, us, ms or s
    #[arg(long, value_name = "UNIT", help_heading = CSV)]
    time_unit: Option<TimeUnit>,
    /// The bytes in one element, where sizes are element counts
    #[arg(long, value_name = "SIZE", help_heading = CSV, value_parser = element_size)]
    element_size: Option<Bytes>,
}

fn name(text: &str) -> anyhow::Result<String> {
    ensure!(!text.trim().is_empty(), "the name is empty");
    Ok(text.into())
}

fn element_size(text: &str) -> anyhow::Result<Bytes> {
    let size: Bytes = text.parse()?;
    ensure!(size.0 > 0, "an element has at least one byte");
    Ok(size)
}

impl ImportArgs {
    fn options(&self) -> import::ImportOptions {
        import::ImportOptions {
            collective: self.collective.clone(),
            algorithm: self.algorithm.clone(),
            parameters: self.parameters.clone().unwrap_or_default(),
            procs: self.procs,
            nodes: self.nodes,
            ranks_per_node: self.ranks_per_node,
            columns: self.columns.clone(),
            time_unit: self.time_unit,
            element_size: self.element_size,
            bytes: self.bytes,
            statistic: (self.mean.then_some(Statistic::Mean))
                .or(self.slowest.then_some(Statistic::Slowest)),
            policy: self.merging.policy(),
            target: self.target,
        }
    }
}

#[derive(Serialize)]
struct ImportSummary {
    out: String,
    /// The rows that this import added.
    rows: usize,
    files: Vec<ImportedFile>,
    warnings: Vec<String>,
}

pub fn run(args: ImportArgs, output: &Output) -> anyhow::Result<Status> {
    let mut rows = earlier_rows(&args.out, args.append)?;
    let earlier = rows.len();
    let mut batch = ImportBatch::read(&args.files, &rows, &args.options())?;
    let mut warnings = batch.warnings();
    rows.append(&mut batch.timings.rows);
    TIMINGS.write(&args.out, timings::to_csv(&rows))?;

    for grid in Grid::all(&rows).into_iter().filter(no_effect) {
        warnings.push(FitWarning::NoEffect(grid.collective).to_string());
    }
    warnings.iter().for_each(|line| log::warn!("{line}"));
    let summary = ImportSummary {
        out: args.out.display().to_string(),
        rows: rows.len() - earlier,
        files: batch.files,
        warnings,
    };
    output.result(&summary, &summary)?;
    Ok(Status::Done)
}

/// The rows of the file that is being continued.
fn earlier_rows(out: &Path, append: bool) -> anyhow::Result<Vec<Row>> {
    let shown = out.display();
    ensure!(
        !out.exists() || out.is_file(),
        "{shown} is not a plain file\n  remedy: give --out the name of a file, such as timings.csv"
    );
    let content = match fs::read(out) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
        read => read.with_context(|| format!("cannot read {shown}"))?,
    };
    if content.is_empty() {
        return Ok(Vec::new());
    }
    ensure!(
        append,
        "{shown} exists, and import overwrites nothing\n  \
         remedy: add --append to continue it, or choose another name"
    );
    // The file is written anew, so it must hold nothing that its rows do not.
    let rows = timings::parse(out, &content).map_or(Vec::new(), |read| read.rows);
    ensure!(
        timings::to_csv(&rows) == content,
        "cannot append to {shown}, which is not as colltune wrote it\n  \
         remedy: name it as one more input, and choose another --out"
    );
    Ok(rows)
}

impl fmt::Display for ImportSummary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rows = |count| format!("{count} {}", if count == 1 { "row" } else { "rows" });
        for file in &self.files {
            let names = names(&file.collectives);
            let of = only_if(!names.is_empty(), " of ");
            let (path, rows) = (&file.path, rows(file.rows));
            writeln!(f, "{path} ({}): {rows}{of}{names}", file.format)?;
        }
        write!(f, "Wrote {} to {}.", rows(self.rows), self.out)
    }
}
