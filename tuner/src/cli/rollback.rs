//! `colltune rollback`.

use std::path::PathBuf;

use anyhow::Result;
use serde_json::json;

use super::export::rules_for;
use crate::cli::output::{Output, Status};
use crate::workflow::release::{Rollback, roll_back, standing_text};

#[derive(clap::Args)]
#[command(
    after_help = "Running jobs keep the release that they began with. No release is deleted."
)]
pub struct RollbackArgs {
    /// A run folder, or a ship/ folder
    #[arg(value_name = "DIR")]
    folder: PathBuf,
}

pub fn run(args: RollbackArgs, output: &Output) -> Result<Status> {
    let Rollback {
        replaced,
        shipment,
        standing,
    } = roll_back(&args.folder)?;
    let manifest = &shipment.manifest;
    for fault in shipment.faults(None) {
        log::warn!("{fault}");
    }
    let text = format!(
        "Rolled {} back from release {replaced}. It now serves {}, with {}.\n{}",
        shipment.ship.display(),
        manifest.target,
        rules_for(&manifest.tuned),
        standing_text(&shipment, standing)
    );
    let value = json!({
        "folder": shipment.ship.to_string_lossy(),
        "release": shipment.release,
        "replaced": replaced,
        "standing": standing,
        "target": manifest.target,
        "tuned": manifest.tuned,
    });
    output.result(&value, text)?;
    Ok(Status::Done)
}
