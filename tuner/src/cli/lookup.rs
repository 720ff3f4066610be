//! `colltune lookup`.

mod batch;

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::Result;
use colltune_decision_tables::{Bytes, Cell, Choice, Collective, Nodes, Procs};
use colltune_libraries::formats::Tuning;
use colltune_libraries::formats::export::names;
use serde::Serialize;

use super::flags::TuningFileFlags;
use crate::cli::output::{Output, Status};

#[derive(clap::Args)]
pub struct LookupArgs {
    /// A colltune table, a library's own tuning file, a run folder or a ship folder
    table: PathBuf,
    /// The collective, such as bcast
    #[arg(long, value_name = "NAME", required_unless_present = "batch")]
    collective: Option<Collective>,
    /// The communicator's size
    #[arg(long, value_name = "COUNT", required_unless_present = "batch")]
    procs: Option<Procs>,
    /// The nodes that it spans [default: the densest layout that was swept]
    #[arg(long, value_name = "COUNT")]
    nodes: Option<Nodes>,
    /// The message size, such as 4096 or 4K; one rank's block for gather, scatter, allgather and alltoall
    #[arg(long, value_name = "SIZE", required_unless_present = "batch")]
    bytes: Option<Bytes>,
    /// Answer each row of a file with the columns collective, procs, bytes and optionally nodes
    #[arg(long, value_name = "CSV", conflicts_with_all = ["collective", "procs", "nodes", "bytes"])]
    batch: Option<PathBuf>,
    #[command(flatten)]
    reading: TuningFileFlags,
}

#[derive(Serialize)]
struct Answer<'a> {
    collective: Collective,
    #[serde(flatten)]
    cell: Cell,
    #[serde(flatten)]
    choice: &'a Choice,
    rule: &'a str,
}

impl<'a> Answer<'a> {
    fn new(tuning: &'a Tuning, collective: Collective, cell: Cell) -> Self {
        let decision = tuning.lookup(&collective, cell);
        Self {
            collective,
            cell,
            choice: decision.choice,
            rule: decision.rule,
        }
    }
}

pub fn run(args: LookupArgs, output: &Output) -> Result<Status> {
    let (tuning, file) = args.reading.reader()?.load(&args.table)?;
    if let Some(what) = tuning.component() {
        log::info!("{} is {what}.", file.display());
    }
    if let Some(path) = &args.batch {
        let calls = batch::read(path)?;
        for collective in BTreeSet::from_iter(calls.iter().map(|call| &call.0)) {
            tuning.check_understood(collective, &file)?;
        }
        let answers: Vec<_> = calls
            .into_iter()
            .map(|(collective, cell)| Answer::new(&tuning, collective, cell))
            .collect();
        output.result(&answers, batch::to_csv(&answers)?)?;
    } else if let (Some(collective), Some(procs), Some(bytes)) =
        (args.collective, args.procs, args.bytes)
    {
        let cell = Cell::new(procs, args.nodes, bytes);
        anyhow::ensure!(
            cell.nodes.is_none_or(|nodes| nodes.0 <= procs.0),
            "--nodes is more than --procs"
        );
        tuning.check_understood(&collective, &file)?;
        let held = tuning.collectives();
        if !held.contains(&collective) && !held.is_empty() {
            log::info!("The table has no {collective}; it has {}.", names(&held));
        }
        let answer = Answer::new(&tuning, collective, cell);
        output.result(
            &answer,
            format_args!("{}\nrule: {}", answer.choice, describe(&tuning, &answer)),
        )?;
    }
    Ok(Status::Done)
}

/// The rule's name, and what it covers.
fn describe(tuning: &Tuning, answer: &Answer) -> String {
    let Tuning::Table(table) = tuning else {
        return answer.rule.to_owned();
    };
    let leaf = table
        .leaves(&answer.collective)
        .iter()
        .find(|leaf| leaf.rule == answer.rule);
    match (leaf, table.trees().get(&answer.collective)) {
        (Some(leaf), _) => format!("{} ({})", leaf.rule, leaf.region),
        (None, Some(tree)) => format!("{} (outside {})", answer.rule, tree.region()),
        (None, None) => answer.rule.to_owned(),
    }
}
