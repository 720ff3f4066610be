//! Writes a table as one library's tuning file.

use std::path::Path;

use anyhow::{Result, bail, ensure};
use colltune_decision_tables::Table;
use colltune_libraries::formats::export::{Destination, Exported, export};
use colltune_libraries::ship::ENV;
use colltune_libraries::{Identity, Installation, Target, TargetName};
use colltune_models::output::{TABLE, TUNING_FILE};

use crate::cluster::{RuntimeName, RuntimeSettings, library};

/// The library that the settings name, or else the one that is `needed`.
pub fn named_library(
    settings: &RuntimeSettings,
    needed: Option<TargetName>,
) -> Result<Option<Installation>> {
    let name = match settings.runtime.clone().unwrap_or_default() {
        RuntimeName::Target(name) if name != TargetName::BUILTIN => Some(name),
        RuntimeName::Auto | RuntimeName::Target(_) => needed.filter(|_| settings.library.is_none()),
        other => bail!("--runtime {other} names no library"),
    };
    let (launcher, path) = (settings.launcher_words()?, settings.library.as_deref());
    if name.is_none() && launcher.is_none() && path.is_none() {
        return Ok(None);
    }
    library::find(name, &launcher.unwrap_or_default(), path).map(Some)
}

/// The target that `to` stands for, and the installed library if the settings name one or it is needed.
pub fn resolve(
    table: &Table,
    to: TargetName,
    settings: &RuntimeSettings,
) -> Result<(Target, Option<Installation>)> {
    let measured = Identity::of(table.source());
    let version_is_known =
        measured.version.is_some() || matches!(measured.name, Some(Ok(TargetName::Target(_))));
    let needed =
        to.target(None).needs_library_file() || to.targets().len() > 1 && !version_is_known;
    let library = match to == TargetName::BUILTIN {
        false => named_library(settings, needed.then_some(to))?,
        true => None,
    };
    check_product(to, library.as_ref())?;
    let likely = library.as_ref().map(Installation::target);
    Ok((to.target(likely.or(measured.target())), library))
}

/// Refuses a library that is another product than the one named, even if both have one target.
pub fn check_product(name: TargetName, library: Option<&Installation>) -> Result<()> {
    match (name, library) {
        (TargetName::Product(..), Some(library)) if !name.covers(library.version) => bail!(
            "the library is {}, and not {name}\n  remedy: name the right one with --library, or change the target",
            library.version
        ),
        _ => Ok(()),
    }
}

/// Writes the tuning file `out`. If it exists, the collectives that the table lacks are kept.
pub fn write_file(
    table: &Table,
    target: Target,
    library: Option<&Installation>,
    out: &Path,
) -> Result<Exported> {
    let kind = match target.has_own_algorithms() {
        true => &TABLE,
        false => &TUNING_FILE,
    };
    let existing =
        Some(out).filter(|out| out.metadata().is_ok_and(|it| it.is_file() && it.len() > 0));
    let mut exported = export(table, Destination::new(target, library, existing))?;
    if let Some((file, text)) = &exported.component_file {
        kind.check(out)?;
        ensure!(
            out.is_file() || !out.exists(),
            "this table needs a second file beside {}\n  remedy: give --out a plain file",
            out.display()
        );
        let path = std::path::absolute(file.beside(out))?;
        TUNING_FILE.write(&path, &**text)?;
        exported
            .switches
            .insert(file.variable.into(), path.display().to_string());
    }
    kind.write(out, &*exported.text)?;
    Ok(exported)
}

/// The one line that makes a shell's jobs use the table in `folder`.
pub fn source_line(folder: &Path) -> String {
    format!(". {}", quoted(&folder.join(ENV)))
}

pub fn quoted(path: &Path) -> String {
    let text = path.to_string_lossy();
    shlex::try_quote(&text).map_or_else(|_| text.to_string(), String::from)
}
