//! Writes a table for a library: as one tuning file, or as a ship folder.

use std::path::Path;

use anyhow::{Result, bail, ensure};
use colltune_algorithms::algo::Algorithm;
use colltune_decision_tables::formats::export::{
    Destination, ExportError, Exported, check_origin, export,
};
use colltune_decision_tables::ship::{ENV, Shipment};
use colltune_decision_tables::target::Target;
use colltune_decision_tables::{Choice, Collective, Table, files};

use crate::cluster::{RuntimeName, RuntimeSettings, launcher_words};
use crate::library::{Family, Library};

/// The library that the settings name, or else one of the `needed` family.
pub fn named_library(
    settings: &RuntimeSettings,
    needed: Option<Family>,
) -> Result<Option<Library>> {
    let family = match &settings.runtime {
        Some(RuntimeName::Mpi(family)) => Some(*family),
        None | Some(RuntimeName::Auto | RuntimeName::Builtin) => {
            needed.filter(|_| settings.library.is_none())
        }
        Some(other) => bail!("--runtime {other} names no library"),
    };
    let launcher = settings
        .launcher
        .as_deref()
        .map(launcher_words)
        .transpose()?;
    if family.is_none() && launcher.is_none() && settings.library.is_none() {
        return Ok(None);
    }
    Library::find(
        family,
        &launcher.unwrap_or_default(),
        settings.library.as_deref(),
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
fn deliver<T, E: Into<anyhow::Error>>(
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

/// Writes the tuning file `out`. If it exists, the collectives that the table lacks are kept.
pub fn write_file(
    table: &Table,
    target: Target,
    library: Option<&Library>,
    out: &Path,
) -> Result<Exported> {
    let existing = Some(out).filter(|out| out.exists());
    let exported = deliver(table, target, library, existing, |to| export(table, to))?;
    files::write_atomically(out, &exported.text)?;
    Ok(exported)
}

/// Writes a ship folder. `keep` is a tuning file whose other collectives stay.
pub fn ship(
    table: &Table,
    target: Target,
    library: Option<&Library>,
    keep: Option<&Path>,
    folder: &Path,
) -> Result<Shipment> {
    deliver(table, target, library, keep, |to| {
        Shipment::write(table, to, folder)
    })
}

/// The one line that makes a shell's jobs use the table in `folder`.
pub fn source_line(target: Target, folder: &Path) -> String {
    let size = if target == Target::Intel {
        " RANKS"
    } else {
        ""
    };
    format!(". {}{size}", quoted(&folder.join(ENV)))
}

pub fn quoted(path: &Path) -> String {
    let text = path.to_string_lossy();
    shlex::try_quote(&text).map_or_else(|_| text.to_string(), String::from)
}
