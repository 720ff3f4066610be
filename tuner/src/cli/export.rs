//! `colltune export`, and the flags that say where a table is going.

use std::fmt::Write as _;
use std::path::PathBuf;

use anyhow::Result;
use colltune_decision_tables::Assumption;
use colltune_decision_tables::{Collective, Table};
use colltune_libraries::formats::export::names;
use colltune_libraries::{Installation, Target, TargetName};
use serde_json::json;

use super::flags::LibraryFlags;
use crate::cli::output::{Output, Status};
use crate::workflow::export::{resolve, write_file};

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
    /// builtin, or a library: openmpi, openmpi4, openmpi5, mpich, mvapich or intel
    #[arg(long, value_name = "TARGET")]
    to: TargetName,
    /// Promises about the site's programs besides the table's own: commutative, same-datatypes,
    /// basic-datatypes, valid-ignored-arguments, under-2gib
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    assume: Vec<Assumption>,
    /// Components that may be switched off for every call of every job, such as hcoll
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    switch_off: Vec<String>,
    #[command(flatten)]
    runtime: LibraryFlags,
}

impl ExportFlags {
    /// The table, its target, and the installed library if the flags name one or it is needed.
    pub fn open(&self) -> Result<(Table, Target, Option<Installation>)> {
        let mut table = Table::load(&self.table)?;
        table.source_mut().assume.extend(&self.assume);
        table
            .source_mut()
            .switch_off_everywhere
            .extend(self.switch_off.clone());
        let (target, library) = resolve(&table, self.to, &self.runtime.clone().into())?;
        Ok((table, target, library))
    }
}

/// `rules for bcast, reduce`, or that there are none.
pub fn rules_for<'a>(tuned: impl IntoIterator<Item = &'a Collective>) -> String {
    match names(tuned).as_str() {
        "" => "no rule that replaces a default".into(),
        names => format!("rules for {names}"),
    }
}

pub fn report_losses(losses: &[String]) {
    for loss in losses {
        log::warn!("lost in this format: {loss}");
    }
}

pub fn run(args: ExportArgs, output: &Output) -> Result<Status> {
    let (table, target, library) = args.export.open()?;
    let out = &*args.out;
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
