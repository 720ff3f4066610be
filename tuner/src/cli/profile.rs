//! `colltune profile`.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;
use colltune_models::output::PROFILE;

use crate::cli::output::{Output, Status};
use crate::cluster::foreground;
use crate::workflow::profile::{ProfileSummary, Profiler};

#[derive(clap::Args)]
#[command(
    after_help = "The command keeps its input, output and exit status. The summary goes to standard error."
)]
pub struct ProfileArgs {
    /// The profile to write
    #[arg(long, value_name = "CSV")]
    out: PathBuf,
    /// A launcher line or a script
    #[arg(last = true, required = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

pub fn run(args: ProfileArgs, output: &Output) -> Result<Status> {
    PROFILE.check(&args.out)?;
    let whole = std::path::absolute(&args.out)?;
    let folder = whole.parent().unwrap_or(&whole);
    // The job may take hours, which a mistyped folder must not cost.
    if !whole.exists() {
        tempfile::tempfile_in(folder)
            .map_err(|cause| anyhow::anyhow!("cannot write in {}: {cause}", folder.display()))?;
    }
    let profiler = Profiler::start(folder)?;
    let mut command = Command::new(&args.command[0]);
    profiler.add_to(command.args(&args.command[1..]));
    let status = foreground::run(&mut command)?;
    let (profile, counts) = profiler.finish();
    if !profile.rows.is_empty() {
        PROFILE.write(&args.out, profile.to_csv())?;
    }
    let summary = ProfileSummary::new(&args.out, &profile, counts);
    output.aside(&summary, &summary)?;
    Ok(Status::OfCommand(status))
}
