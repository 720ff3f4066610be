//! `colltune export`, and the flags that say where a table is going.

use std::fmt::Write as _;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use colltune_algorithms::algo::Algorithm;
use colltune_decision_tables::formats::export::{Destination, ExportError, check_origin, export};
use colltune_decision_tables::target::{Assumption, Target};
use colltune_decision_tables::{Choice, Collective, Table, files};
use serde_json::json;

use crate::cli::output::{self, Output, Status};
use crate::cluster::{RuntimeFlags, RuntimeName, launcher_words};
use crate::library::{Family, Library};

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
            _ => named_library(&self.runtime, needed)?,
        };
        Ok((table, library))
    }
}

/// The library that the flags name, or else one of the `needed` family.
pub fn named_library(flags: &RuntimeFlags, needed: Option<Family>) -> Result<Option<Library>> {
    let family = match &flags.runtime {
        Some(RuntimeName::Mpi(family)) => Some(*family),
        None | Some(RuntimeName::Auto | RuntimeName::Builtin) => {
            needed.filter(|_| flags.library.is_none())
        }
        Some(other) => bail!("--runtime {other} names no library"),
    };
    let launcher = flags.launcher.as_deref().map(launcher_words).transpose()?;
    if family.is_none() && launcher.is_none() && flags.library.is_none() {
        return Ok(None);
    }
    Library::find(
        family,
        &launcher.unwrap_or_default(),
        flags.library.as_deref(),
    )
    .map(Some)
}

/// Why the built-in runtime would not load a table with this choice.
pub fn builtin_refuses(collective: &Collective, choice: &Choice) -> Option<String> {
    Algorithm::resolve(collective, choice)
        .err()
        .map(|why| why.to_string())
}

/// Runs `write` with the destination, once the table is known to suit a built-in target.
pub fn deliver<T, E: Into<anyhow::Error>>(
    table: &Table,
    target: Target,
    library: Option<&Library>,
    existing: Option<&Path>,
    write: impl FnOnce(Destination) -> Result<T, E>,
) -> Result<T> {
    let release = library.map(Library::to_string);
    let destination = Destination {
        target,
        library: release.as_deref(),
        library_file: library.map(|library| &*library.path),
        existing,
    };
    check_origin(table.source(), destination)?;
    let builtin_rules = table.rules().filter(|_| target == Target::Builtin);
    let refusals = builtin_rules.filter_map(|(collective, leaf)| {
        let why = builtin_refuses(collective, &leaf.choice)?;
        Some(format!("{} uses {}: {why}", leaf.rule, leaf.choice))
    });
    let rules: Vec<_> = refusals.collect();
    ensure!(rules.is_empty(), ExportError::Refused { target, rules });
    write(destination).map_err(Into::into)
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
        output::warn(format_args!("lost in this format: {loss}"));
    }
}

pub fn run(args: ExportArgs, output: &Output) -> Result<Status> {
    let (table, library) = args.export.open()?;
    let (target, out) = (args.export.to, &*args.out);
    let existing = Some(out).filter(|out| out.exists());
    let exported = deliver(&table, target, library.as_ref(), existing, |to| {
        export(&table, to)
    })?;
    files::write_atomically(out, &exported.text)?;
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
