//! Where an MPI library may be.

use std::collections::HashSet;
use std::env;
use std::path::{Path, PathBuf};

use colltune_libraries::{LIBRARIES, Library};

use crate::cluster::scheduler::launcher_named;

/// Variables in which any MPI's modules may name their installation.
const MODULE_ROOTS: [&str; 4] = ["MPI_HOME", "MPI_ROOT", "MPI_DIR", "CONDA_PREFIX"];

/// The files that may be the library: beside the launcher, where a module points, and on the
/// system's path, in that order and each once.
pub fn places(library: Option<&'static dyn Library>, launcher: Option<&str>) -> Vec<PathBuf> {
    let found = |program| which::which(program).ok()?.canonicalize().ok();
    let prefix_of = |program| Some(found(program)?.parent()?.parent()?.to_owned());
    let listed =
        |name| env::split_paths(&env::var_os(name).unwrap_or_default()).collect::<Vec<_>>();

    let mut folders: Vec<PathBuf> = Vec::new();
    // A scheduler's launcher is the same whichever module is loaded.
    let launcher = launcher.filter(|program| launcher_named(program).is_none());
    folders.extend(
        launcher
            .and_then(prefix_of)
            .iter()
            .flat_map(library_folders),
    );
    folders.extend(listed("MPI_LIB"));
    folders.extend(listed("LD_LIBRARY_PATH"));
    let own = LIBRARIES
        .iter()
        .flat_map(|it| it.description().module_roots);
    let roots = own
        .chain(&MODULE_ROOTS)
        .copied()
        .flat_map(listed)
        .chain(prefix_of("mpirun"));
    let roots = roots.chain(["/usr/local", "/usr"].map(PathBuf::from));
    folders.extend(
        roots
            .filter(|root| root.is_absolute())
            .flat_map(library_folders),
    );

    let wanted = LIBRARIES
        .iter()
        .filter(|&&it| library.is_none_or(|library| library == it));
    let names = Vec::from_iter(wanted.flat_map(|it| it.description().file_names));
    let mut seen = HashSet::new();
    let folders = folders.iter().filter(|folder| folder.is_absolute());
    folders
        .flat_map(|folder| names.iter().map(|name| folder.join(name)))
        .filter(|file| file.canonicalize().is_ok_and(|real| seen.insert(real)))
        .collect()
}

fn library_folders(prefix: impl AsRef<Path>) -> [PathBuf; 4] {
    let multiarch = format!("lib/{}-linux-gnu", env::consts::ARCH);
    ["lib/release", "lib", "lib64", &multiarch].map(|folder| prefix.as_ref().join(folder))
}

/// One of the library's launchers: beside its file, else on `PATH`.
pub fn launcher(library: &'static dyn Library, file: &Path) -> Option<PathBuf> {
    let names = library.description().launchers;
    // Open MPI refuses to run as /bin/mpirun, whose prefix is only a slash.
    let prefixes = file
        .ancestors()
        .skip(2)
        .take(2)
        .filter(|prefix| prefix.parent().is_some());
    let beside = prefixes.flat_map(|prefix| names.iter().map(|name| prefix.join("bin").join(name)));
    let on_path = names.iter().flat_map(which::which_all).flatten();
    let fits =
        |program: &PathBuf| super::of_launcher(&[program.display().to_string()]) == Some(library);
    beside.chain(on_path).find(fits)
}
