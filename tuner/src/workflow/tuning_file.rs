//! Opens what `lookup`, `diff`, `lint` and `score` take: a file, a run folder or a ship folder.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use colltune_decision_tables::Assumption;
use colltune_libraries::formats::lint::{LintOptions, LintReport, lint};
use colltune_libraries::formats::{Tuning, target_for_file};
use colltune_libraries::ship::{MANIFEST, Shipment};
use colltune_libraries::{Installation, LibraryVersion, Target, TargetName};

use super::sweep::RunFolder;

/// What the flags say about a file.
pub struct TuningReader {
    pub target: Option<TargetName>,
    pub library: Option<Installation>,
}

/// The file that a path stands for: a run's table, or the tuning file of a ship folder's release.
pub fn locate(path: &Path) -> Result<(PathBuf, Option<Shipment>)> {
    if !path.is_dir() {
        return Ok((path.into(), None));
    } else if path.join(MANIFEST).exists() {
        let shipment = Shipment::read(path)?;
        return Ok((shipment.tuning_file(), Some(shipment)));
    }
    let table = RunFolder(path.into()).table();
    ensure!(
        table.exists(),
        "{} is a folder that holds no table\n  remedy: give a file, a ship folder, or the folder of a run that has fitted its table",
        path.display()
    );
    Ok((table, None))
}

impl TuningReader {
    fn target(&self, file: &Path, shipment: Option<&Shipment>) -> Option<Target> {
        let shipped = shipment.map(|it| it.manifest.target);
        let likely = self.library.as_ref().map(Installation::target).or(shipped);
        let named = self.target.map(|name| match likely {
            Some(_) => name.target(likely),
            None => target_for_file(name, file),
        });
        named.or(shipped)
    }

    /// The tuning, and the file that it came from.
    pub fn load(&self, path: &Path) -> Result<(Tuning, PathBuf)> {
        let (file, shipment) = locate(path)?;
        let library_file = self.library.as_ref().map(|it| &*it.path);
        let target = self.target(&file, shipment.as_ref());
        let tuning = Tuning::load(&file, target, library_file)?;
        if let Some(note) = tuning.file().and_then(|it| it.note()) {
            log::warn!("{}: {note}", file.display());
        }
        Ok((tuning, file))
    }

    /// A report for each file. A release is judged for its own library, under its table's promises.
    pub fn lint(
        &self,
        path: &Path,
        mut assume: BTreeSet<Assumption>,
    ) -> Result<Vec<(PathBuf, LintReport)>> {
        let (file, shipment) = locate(path)?;
        let target = self.target(&file, shipment.as_ref());
        let (mut version, mut beside) = (self.library.as_ref().map(|it| it.version), None);
        if let Some(shipment) = &shipment {
            let manifest = &shipment.manifest;
            assume.extend(&shipment.table()?.source().assume);
            version = version.or(manifest.library.as_deref().and_then(LibraryVersion::parse));
            beside = manifest.target.component_file().map(|it| it.beside(&file));
        }
        let options = LintOptions {
            target,
            library: version,
            library_file: self.library.as_ref().map(|it| &*it.path),
            assume: &assume,
        };
        let files = [file].into_iter().chain(beside.filter(|it| it.exists()));
        files
            .map(|file| Ok((file.clone(), lint(&file, options)?)))
            .collect()
    }
}
