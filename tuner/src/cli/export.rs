//! `colltune export`, and the flags that say where a table is going.

use std::fmt::Write as _;
use std::path::PathBuf;

use anyhow::Result;
use colltune_decision_tables::formats::export::ExportError;
use colltune_decision_tables::target::{Assumption, Target};
use colltune_decision_tables::{Collective, Table};
use serde_json::json;

use super::flags::RuntimeFlags;
use crate::cli::output::{Output, Status};
use crate::library::{Family, Library};
use crate::workflow::export::{named_library, write_file};

#[derive(clap::Args)]
pub struct ExportArgs {
    /// The tuning file to write. If it exists, the collectives that the table lacks are kept
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    #[command(flatten)]
    export: ExportFlags,
}

/// A table and its target.
#[derive(clap::Args)]
pub struct ExportFlags {
    /// A table that `fit` wrote, or one written by hand
    #[arg(value_name = "YAML")]
    table: PathBuf,
    /// openmpi4, openmpi5, mpich (also for MVAPICH), intel or builtin
    #[arg(long, value_name = "TARGET", value_parser = target)]
    pub to: Target,
    /// Promises about the site's programs besides the table's own: commutative, same-datatypes
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    assume: Vec<Assumption>,
    #[command(flatten)]
    runtime: RuntimeFlags,
}

/// Parses a target's name, and says why Open MPI 6 is none.
pub fn target(name: &str) -> Result<Target, String> {
    name.parse()
        .map_err(|error| match name.eq_ignore_ascii_case("openmpi6") {
            true => ExportError::OpenMpi6("there is no target for Open MPI 6".into()).to_string(),
            false => format!("{error}"),
        })
}

impl ExportFlags {
    /// The table, and the installed library if the flags name one or the format needs it.
    pub fn open(&self) -> Result<(Table, Option<Library>)> {
        let mut table = Table::load(&self.table)?;
        table.source_mut().assume.extend(&self.assume);
        let needed = (self.to == Target::Mpich).then_some(Family::Mpich);
        let library = match self.to {
            Target::Builtin => None,
            _ => named_library(&self.runtime.clone().into(), needed)?,
        };
        Ok((table, library))
    }
}

/// `rules for bcast, reduce`, or that there are none.
pub fn rules_for<'a>(tuned: impl IntoIterator<Item = &'a Collective>) -> String {
    let names: Vec<_> = tuned.into_iter().map(Collective::name).collect();
    match names.is_empty() {
        true => "no rule that replaces a default".into(),
        false => format!("rules for {}", names.join(", ")),
    }
}

pub fn report_losses(losses: &[String]) {
    for loss in losses {
        log::warn!("lost in this format: {loss}");
    }
}

pub fn run(args: ExportArgs, output: &Output) -> Result<Status> {
    let (table, library) = args.export.open()?;
    let (target, out) = (args.export.to, &*args.out);
    let exported = write_file(&table, target, library.as_ref(), out)?;
    report_losses(&exported.losses);

    let mut text = format!(
        "Wrote {} for {target}, with {}.\n",
        out.display(),
        rules_for(&exported.tuned)
    );
    for note in &exported.notes {
        writeln!(text, "Note: {note}.")?;
    }
    for (variable, value) in &exported.switches {
        writeln!(text, "Jobs also need {variable}={value}.")?;
    }
    text += "`colltune ship` writes the settings that make jobs load it.";
    let value = json!({
        "file": out.to_string_lossy(),
        "target": target,
        "tuned": exported.tuned,
        "switches": exported.switches,
        "losses": exported.losses,
        "notes": exported.notes,
    });
    output.result(&value, text)?;
    Ok(Status::Done)
}
