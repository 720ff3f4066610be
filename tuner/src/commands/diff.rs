//! `colltune diff`.

use crate::output::{Output, Status};

#[derive(clap::Args)]
pub struct Args {}

pub fn run(_args: Args, _output: &Output) -> anyhow::Result<Status> {
    anyhow::bail!("`diff` is not built yet")
}
