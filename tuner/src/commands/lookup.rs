//! `colltune lookup`.

use crate::output::{Output, Status};

#[derive(clap::Args)]
pub struct Args {}

pub fn run(_args: Args, _output: &Output) -> anyhow::Result<Status> {
    anyhow::bail!("`lookup` is not built yet")
}
