//! The `colltune` command. Only this file turns errors into exit statuses.

mod cluster;
mod commands;
mod doctor;
mod library;
mod mpi;
mod output;
mod proof;
mod replay;
mod safety;
mod signals;
mod simulate;
mod slurm;
mod sweep;
mod tune;
mod verify;
mod worker;

use std::process::ExitCode;

use clap::Parser;

use crate::output::{Output, Status};

/// Tunes the collective algorithms of an MPI library on the real fabric.
#[derive(Parser)]
#[command(name = "colltune", version, max_term_width = 100)]
struct Cli {
    /// Print one JSON document instead of text
    #[arg(long, global = true, display_order = 900)]
    json: bool,
    #[command(subcommand)]
    command: commands::Command,
}

fn main() -> ExitCode {
    let cli = Cli::parse();
    let status = cli
        .command
        .run(&Output::new(cli.json))
        .unwrap_or_else(|error| {
            output::note(format_args!("error: {error:#}"));
            Status::of(&error)
        });
    ExitCode::from(status as u8)
}
