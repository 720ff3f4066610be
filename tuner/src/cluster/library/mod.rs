//! Finding an installed MPI library and its launcher.

pub mod inspect;
mod search;

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, anyhow, bail};
use colltune_libraries::{Environment, Installation, Library, TargetName, Values, launcher};

use crate::cluster::command::{Captured, capture};

/// Takes the library at `path`, or else the first by that name that lies beside the launcher,
/// where a loaded module points, or on the system's path. `launcher` may be empty.
pub fn find(
    name: Option<TargetName>,
    launcher: &[String],
    path: Option<&Path>,
) -> Result<Installation> {
    let settings = launcher::settings_in(launcher);
    let at =
        |path: &Path| Installation::new(path, inspect::inspect(path, &settings)?, settings.clone());
    let is_named = |found: &Installation| name.is_none_or(|name| name.covers(found.version));
    if let Some(path) = path {
        let found = std::fs::metadata(path).and_then(|_| std::path::absolute(path));
        let cause = match (found.map_err(Into::into).and_then(|path| at(&path)), name) {
            (Ok(found), Some(name)) if !is_named(&found) => {
                format!("it is {found}, and --runtime asks for {name}")
            }
            (Ok(found), _) => return Ok(found),
            (Err(cause), _) => format!("{cause:#}"),
        };
        return Err(anyhow!(
            "cannot use the library {}\n  cause: {cause}\n  \
             remedy: give --library the libmpi.so of the MPI to tune, or leave the flag out",
            path.display()
        ));
    }
    let library = name
        .and_then(TargetName::library)
        .or_else(|| of_launcher(launcher));
    let mut rejected = String::new();
    for place in search::places(library, launcher.first().map(String::as_str)) {
        match at(&place) {
            Ok(found) if is_named(&found) && library.is_none_or(|it| it == found.library()) => {
                return Ok(found);
            }
            Ok(other) => rejected += &format!("\n    {} is {other}", place.display()),
            Err(error) => rejected += &format!("\n    {error:#}"),
        }
    }
    let title = match name {
        Some(TargetName::Product(_, product)) => product.title,
        Some(TargetName::Target(_)) | None => library.map_or("MPI", |it| it.description().title),
    };
    bail!(
        "cannot find the {title} library\n  \
         cause: none is beside the launcher, in a loaded module or on the system's path{rejected}\n  \
         remedy: load the MPI's module, or name its libmpi.so with --library"
    )
}

/// `None` for a launcher that serves any MPI, such as `srun`, or that does not answer.
pub fn of_launcher(words: &[String]) -> Option<&'static dyn Library> {
    let Captured { output, errors, .. } =
        capture(Command::new(words.first()?).arg("--version")).ok()?;
    launcher::library_of(&(output + &errors))
}

/// The launcher that was installed with this library, or else the first on `PATH` that fits it.
pub fn launcher_for(installed: &Installation) -> Result<PathBuf> {
    search::launcher(installed.library(), &installed.path).with_context(|| {
        format!(
            "cannot find a launcher for {installed}\n  \
             cause: no mpirun or mpiexec of {} is beside {} or on PATH\n  \
             remedy: load the MPI's module, or name the launcher with --launcher",
            installed.library(),
            installed.path.display(),
        )
    })
}

/// The library as a job finds it after these changes to the environment.
pub fn under(installed: &Installation, changes: &Environment) -> Result<Installation> {
    let set = changes
        .iter()
        .filter_map(|(name, value)| Some((name.clone(), value.clone()?)));
    let settings: Values = set.chain(installed.launcher_settings.clone()).collect();
    Ok(Installation {
        inspection: inspect::inspect(&installed.path, &settings)?,
        ..installed.clone()
    })
}
