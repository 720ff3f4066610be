//! `colltune simulator`, the hidden command that a simulated sweep runs SimGrid in.

use std::path::PathBuf;

use crate::output::{Output, Status};
use crate::simulate;

#[derive(clap::Args)]
pub struct Args {
    platform: PathBuf,
}

pub fn run(args: Args, _output: &Output) -> anyhow::Result<Status> {
    simulate::child::serve(&args.platform).map(|()| Status::Done)
}
