//! The folder that Open MPI's tuning scripts leave: `COLLECTIVE/ID_Nranks_runR.out`.

use std::path::{Path, PathBuf};
use std::{fs, io};

use colltune_decision_tables::Procs;

use super::table::integer;

/// From the scripts' own folder, the files lie in `output/COLLECTIVE`.
const DEEPEST: usize = 2;

/// What a file's name says about its launch.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct RunName {
    pub procs: Procs,
    /// The number that was forced.
    pub algorithm: u64,
    run: u64,
}

impl RunName {
    pub fn of(path: &Path) -> Option<Self> {
        let name = path.file_name()?.to_str()?.strip_suffix(".out")?;
        let (start, run) = name.split_once("ranks_run")?;
        let (algorithm, procs) = start.split_once('_')?;
        Some(Self {
            procs: procs.parse().ok()?,
            algorithm: integer(algorithm)?,
            run: integer(run)?,
        })
    }
}

/// The launches' files in `folder`, in a fixed order. Other files are passed over.
pub(super) fn files(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let (mut found, mut folders) = (Vec::new(), vec![(folder.to_owned(), 0)]);
    while let Some((folder, depth)) = folders.pop() {
        for entry in fs::read_dir(&folder)? {
            let path = entry?.path();
            if path.is_dir() && depth < DEEPEST {
                folders.push((path, depth + 1));
            } else if let Some(name) = RunName::of(&path).filter(|_| path.is_file()) {
                found.push((folder.clone(), name, path));
            }
        }
    }
    found.sort();
    Ok(found.into_iter().map(|(.., path)| path).collect())
}
