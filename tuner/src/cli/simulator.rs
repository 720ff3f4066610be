//! `colltune simulator`, the hidden command that a simulated sweep runs SimGrid in.

use std::path::PathBuf;

use crate::cli::output::{Output, Status};
use crate::worker::simulator;

#[derive(clap::Args)]
pub struct SimulatorArgs {
    platform: PathBuf,
}

pub fn run(args: SimulatorArgs, _output: &Output) -> anyhow::Result<Status> {
    simulator::serve(&args.platform).map(|()| Status::Done)
}
