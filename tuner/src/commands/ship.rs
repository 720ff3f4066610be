//! `colltune ship`.

use crate::output::{Output, Status};

#[derive(clap::Args)]
pub struct Args {}

pub fn run(_args: Args, _output: &Output) -> anyhow::Result<Status> {
    anyhow::bail!("`ship` is not built yet")
}
