//! `colltune explain`.

use std::path::PathBuf;

use anyhow::Result;
use colltune_decision_tables::{Bytes, Cell, Collective, Nodes, Procs};

use crate::cli::output::{Output, Status};
use crate::workflow::explain::explain;
use crate::workflow::sweep::RunFolder;

#[derive(clap::Args)]
pub struct ExplainArgs {
    /// A run folder
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    /// The collective, such as bcast
    #[arg(long, value_name = "NAME")]
    collective: Collective,
    /// The communicator's size
    #[arg(long, value_name = "COUNT")]
    procs: Procs,
    /// The nodes that it spans [default: the densest layout that was swept]
    #[arg(long, value_name = "COUNT")]
    nodes: Option<Nodes>,
    /// The message size, such as 4096 or 4K
    #[arg(long, value_name = "SIZE")]
    bytes: Bytes,
}

pub fn run(args: ExplainArgs, output: &Output) -> Result<Status> {
    let cell = Cell::new(args.procs, args.nodes, args.bytes);
    let explanation = explain(&RunFolder(args.folder), args.collective, cell)?;
    output.result(&explanation, &explanation)?;
    Ok(Status::Done)
}
