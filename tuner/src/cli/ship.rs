//! `colltune ship`.

use std::fmt::Write as _;
use std::path::PathBuf;

use anyhow::Result;
use colltune_libraries::formats::export::Destination;
use colltune_libraries::ship::{MODULES, SITE_WIDE};
use serde_json::json;

use super::export::{ExportFlags, report_losses, rules_for};
use crate::cli::output::{Output, Status};
use crate::workflow::export::{quoted, source_line};
use crate::workflow::release::{files_for, ship, standing_text};

#[derive(clap::Args)]
pub struct ShipArgs {
    /// The folder to write: a new one, or an earlier ship folder
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// The site's present tuning file, whose other collectives the shipped one keeps
    #[arg(long, value_name = "FILE")]
    keep: Option<PathBuf>,
    /// The part of the cluster that the table is for, which goes into its module's name
    /// [default: that of the folder's current release]
    #[arg(long, value_name = "NAME")]
    partition: Option<String>,
    #[command(flatten)]
    export: ExportFlags,
}

pub fn run(args: ShipArgs, output: &Output) -> Result<Status> {
    let (table, target, library) = args.export.open()?;
    let to = Destination::new(target, library.as_ref(), args.keep.as_deref());
    let files = files_for(&table, to, &args.out, args.partition)?;
    let (shipment, standing) = ship(&files, &args.out)?;
    let (folder, manifest) = (&shipment.ship, &shipment.manifest);
    report_losses(&manifest.losses);

    let mut text = format!(
        "Shipped {} for {target}, with {}. {}\n",
        args.out.display(),
        rules_for(&manifest.tuned),
        standing_text(&shipment, standing)
    );
    for note in &manifest.notes {
        writeln!(text, "Note: {note}.")?;
    }
    let (modules, module) = (quoted(&folder.join(MODULES)), manifest.module());
    let (out, site_wide) = (quoted(&args.out), args.out.join(SITE_WIDE));
    writeln!(text, "\n  check it    colltune verify {out}")?;
    writeln!(text, "  one job     {}", source_line(folder))?;
    text += &format!("  as module   module use {modules}; module load {module}\n");
    writeln!(text, "  every job   see {}", site_wide.display())?;
    let value = json!({
        "folder": folder.to_string_lossy(),
        "file": folder.join(target.file_name()).to_string_lossy(),
        "release": shipment.release,
        "standing": standing,
        "module": module,
        "target": target,
        "tuned": manifest.tuned,
        "losses": manifest.losses,
        "notes": manifest.notes,
    });
    output.result(&value, text)?;
    Ok(Status::Done)
}
