//! The `ship/` folder: a tuning file, and all that makes jobs use it.

mod scripts;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

pub use self::scripts::{Activation, Scripts, lines};
use crate::LibraryVersion;
use crate::Target;
use crate::formats::Tuning;
use crate::formats::export::{self, Destination, ExportError};
use crate::formats::lint::{self, LintOptions};
use colltune_decision_tables::files::{self, ReadError, WriteError};
use colltune_decision_tables::yaml::{self, Version};
use colltune_decision_tables::{Collective, Table};

pub const MANIFEST: &str = "ship.yaml";
pub const TABLE: &str = "table.yaml";
pub const ENV: &str = "env.sh";
pub const MODULES: &str = "modulefiles";
pub const MODULE: &str = "colltune-table";
pub const SITE_WIDE: &str = "site-wide.txt";

/// What a folder ships.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Manifest {
    version: Version<1>,
    pub target: Target,
    /// The product and version that the tuning file was written for.
    pub library: Option<String>,
    /// The collectives for which the tuning file replaces a default.
    pub tuned: BTreeSet<Collective>,
    /// Where the tuning file chooses otherwise than the table, and why.
    pub losses: Vec<String>,
    /// What else a site should know, such as how far a switch reaches.
    pub notes: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct Shipment {
    /// An absolute path.
    pub folder: PathBuf,
    pub manifest: Manifest,
}

#[derive(Debug, thiserror::Error)]
pub enum ShipError {
    #[error(transparent)]
    Export(#[from] ExportError),
    #[error(transparent)]
    Write(#[from] WriteError),
    #[error("{} exists, and its folder is no ship folder\n  remedy: choose a new folder for --out", .0.display())]
    Occupied(PathBuf),
}

impl Shipment {
    /// Fills `folder`, or renews an earlier shipment there. A refused table changes nothing.
    pub fn write(table: &Table, to: Destination, folder: &Path) -> Result<Self, ShipError> {
        let exported = export::export(table, to)?;
        let unwritable = |cause| WriteError {
            path: folder.into(),
            cause,
        };
        let folder = std::path::absolute(folder).map_err(unwritable)?;
        let scripts = Scripts::new(table.source(), to.target, &exported, &folder);
        let manifest = Manifest {
            version: Version,
            target: to.target,
            library: to
                .library
                .map(|library| library.to_string())
                .or(table.source().library.clone()),
            tuned: exported.tuned.clone(),
            losses: exported.losses.clone(),
            notes: exported.notes.clone(),
        };
        // The manifest comes first, so that a folder left half written can be shipped to again.
        let mut contents = vec![
            (
                MANIFEST.to_owned(),
                scripts.comment("#") + &yaml::to_string(&manifest),
            ),
            (TABLE.to_owned(), table.to_yaml()),
            (to.target.file_name().to_owned(), exported.text.clone()),
        ];
        contents.extend(
            exported
                .component_file
                .clone()
                .map(|(file, text)| (file.name(to.target), text)),
        );
        contents.extend(scripts.files());
        if !folder.join(MANIFEST).exists()
            && let Some(taken) = contents
                .iter()
                .map(|(name, _)| folder.join(name))
                .find(|path| path.exists())
        {
            return Err(ShipError::Occupied(taken));
        }
        std::fs::create_dir_all(folder.join(MODULES)).map_err(unwritable)?;
        for (name, content) in contents {
            files::write_atomically(&folder.join(name), content)?;
        }
        Ok(Self { folder, manifest })
    }

    /// Reads the manifest alone. [`Self::faults`] judges the rest.
    pub fn read(folder: &Path) -> Result<Self, ReadError> {
        let manifest = yaml::read(&folder.join(MANIFEST))?;
        let folder = folder
            .canonicalize()
            .map_err(|cause| ReadError::new(folder, None, cause))?;
        Ok(Self { folder, manifest })
    }

    pub fn tuning_file(&self) -> PathBuf {
        self.folder.join(self.manifest.target.file_name())
    }

    /// The table that was shipped.
    pub fn table(&self) -> Result<Table, ReadError> {
        Table::load(self.folder.join(TABLE))
    }

    /// What the tuning file really says, after the format's losses and any edits.
    pub fn tuning(&self) -> Result<Tuning, ReadError> {
        Tuning::load(&self.tuning_file(), Some(self.manifest.target), None)
    }

    /// Why the tuning file would be ignored, be misread or break a program, under the table's
    /// own assumptions. A missing file is such a fault.
    /// What the library in `library_file` would do untuned is not the folder's fault.
    pub fn faults(&self, library_file: Option<&Path>) -> Vec<String> {
        let path = self.tuning_file();
        let report = self.table().and_then(|table| {
            let options = LintOptions {
                target: Some(self.manifest.target),
                library: self
                    .manifest
                    .library
                    .as_deref()
                    .and_then(LibraryVersion::parse),
                library_file,
                assume: &table.source().assume,
            };
            lint::lint(&path, options)
        });
        match report {
            Ok(report) => report
                .faults()
                .map(|f| ReadError::new(&path, f.line, &f.cause).to_string())
                .collect(),
            Err(error) => vec![format!("a shipped file is missing or malformed: {error}")],
        }
    }
}
