//! `colltune verify`.

use std::path::PathBuf;

use anyhow::Result;

use super::flags::RuntimeFlags;
use crate::cli::output::{Output, Status};
use crate::cluster::TimeSpan;
use crate::workflow::release::standing_text;
use crate::workflow::verify::{VerifyOutcome, verdict_text, verify};

#[derive(clap::Args)]
#[command(
    after_help = "Exits 1 if the table is ignored, gives wrong results, is stale, or is slower \
                        than the default beyond noise. No gain is no fault."
)]
pub struct VerifyArgs {
    /// A run folder, or a ship/ folder
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    /// After this time, such as 90 (seconds) or 5m, stop timing as soon as there are intervals to give
    #[arg(long, value_name = "TIME", default_value = "2m")]
    budget: TimeSpan,
    #[command(flatten)]
    runtime: RuntimeFlags,
    /// An application's launcher line or script, to be run several times with the table and without
    #[arg(last = true, value_name = "COMMAND")]
    command: Vec<String>,
}

pub fn run(args: VerifyArgs, output: &Output) -> Result<Status> {
    let (shipment, verification, outcome) = verify(
        &args.folder,
        args.runtime.into(),
        args.budget.0,
        &args.command,
    )?;
    let (status, verdict) = match outcome {
        VerifyOutcome::Refused => (Status::Problem, "The table must not be used."),
        VerifyOutcome::NoRules => (
            Status::Done,
            "The table has no rules, and leaves every choice to the library.",
        ),
        VerifyOutcome::Untried => (
            Status::Incomplete,
            "No rule could be tried: they need more nodes or ranks than are at hand.",
        ),
        VerifyOutcome::Passed => (
            Status::Done,
            "The table is obeyed, safe and no slower than the default.",
        ),
    };
    let standing = standing_text(&shipment, verification.standing);
    let text = format!("{}{standing} {verdict}", verdict_text(&verification));
    output.result(&verification, text)?;
    Ok(status)
}
