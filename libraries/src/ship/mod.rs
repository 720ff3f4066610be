//! The `ship/` folder: every release that was shipped into it, and links to the current one.
//!
//! ```text
//! releases/1/ releases/2/     each complete, and never changed
//! current                  -> releases/2, replaced in one step
//! env.sh                   -> current/env.sh, and so for each file of the release
//! modulefiles/NAME         -> ../current/modulefiles/NAME
//! verifications/DIGEST.json   what `verify` found for a release with that content
//! ```
//!
//! A script finds its release by resolving every link in its own path, the last one too.

mod contents;
mod disk;
pub mod guard;
mod history;
mod links;
mod release;
mod scripts;

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

use colltune_decision_tables::files::{ReadError, WriteError};
use colltune_decision_tables::yaml::{self, Version};
use colltune_decision_tables::{Collective, Table};
use serde::{Deserialize, Serialize};

pub use self::contents::{Digest, ReleaseFiles};
pub use self::disk::create_folder;
pub use self::history::{roll_back, ship};
pub use self::release::ReleaseNumber;
use self::release::{RECORD, ReleaseRecord};
use self::scripts::Scripts;
pub use self::scripts::{CHECK_NODES, is_plain};
use crate::formats::Tuning;
use crate::formats::export::ExportError;
use crate::formats::lint::{self, LintOptions};
use crate::{LibraryVersion, Target};

pub const MANIFEST: &str = "ship.yaml";
pub const TABLE: &str = "table.yaml";
pub const ENV: &str = "env.sh";
pub const MODULES: &str = "modulefiles";
/// The module that stands for a folder's current release, whatever that serves.
pub const MODULE: &str = "colltune-table";
pub const SITE_WIDE: &str = "site-wide.txt";
pub const CURRENT: &str = "current";
const RELEASES: &str = "releases";
const VERIFICATIONS: &str = "verifications";

/// What a release ships.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Manifest {
    version: Version<1>,
    pub target: Target,
    /// The product and version that the tuning file was written for.
    pub library: Option<String>,
    /// The part of the cluster that the table is for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub partition: Option<String>,
    /// The collectives for which the tuning file replaces a default.
    pub tuned: BTreeSet<Collective>,
    /// Where the tuning file chooses otherwise than the table, and why.
    pub losses: Vec<String>,
    /// What else a site should know, such as how far a switch reaches.
    pub notes: Vec<String>,
}

impl Manifest {
    /// The module that is named for what the release serves, such as `colltune-mpich-4.2.1-gpu`.
    pub fn module(&self) -> String {
        let library = match self.library.as_deref().and_then(LibraryVersion::parse) {
            Some(library) => {
                let [major, minor, patch] = library.version;
                let via = if self.target == Target::PRELOAD {
                    "preload-"
                } else {
                    ""
                };
                format!("{via}{}-{major}.{minor}.{patch}", library.product.name)
            }
            None => self.target.name().into(),
        };
        let plain =
            |name: &String| name.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
        let partition = self
            .partition
            .as_ref()
            .map(|name| format!("-{}", plain(name)));
        format!("colltune-{library}{}", partition.unwrap_or_default())
    }
}

#[derive(Debug, thiserror::Error)]
pub enum ShipError {
    #[error(transparent)]
    Export(#[from] ExportError),
    #[error(transparent)]
    Read(#[from] ReadError),
    #[error(transparent)]
    Write(#[from] WriteError),
    #[error("{} is in the way: colltune did not ship it, or its folder is no ship folder\n  remedy: move it away, or choose a new folder for --out", .0.display())]
    Occupied(PathBuf),
    #[error("{} is one release, which never changes\n  remedy: name its ship folder, {}", .0.display(), .1.display())]
    Release(PathBuf, PathBuf),
    #[error("another colltune has been changing {} for a minute\n  remedy: try again when it has ended", .0.display())]
    Busy(PathBuf),
    #[error("{} holds no release before the current one", .0.display())]
    NoEarlierRelease(PathBuf),
    #[error("the earlier release lacks {}, so the current one stays", .0.display())]
    Incomplete(PathBuf),
}

impl ShipError {
    fn writing(path: &Path) -> impl FnOnce(io::Error) -> Self {
        let path = path.into();
        |cause| Self::Write(WriteError { path, cause })
    }
}

/// The ship folder that holds the release whose real path is `folder`.
fn ship_folder_of(folder: &Path) -> Option<&Path> {
    let releases = folder.parent().filter(|parent| parent.ends_with(RELEASES));
    releases.filter(|_| folder.join(RECORD).exists())?.parent()
}

/// One release, as it stands on the disk.
#[derive(Clone, Debug)]
pub struct Shipment {
    /// The real path of the ship folder.
    pub ship: PathBuf,
    /// The real path of the release's files. It is `ship` in a folder without links.
    pub folder: PathBuf,
    /// `None` in a folder of version 0.1.
    pub release: Option<ReleaseNumber>,
    pub manifest: Manifest,
    files: BTreeSet<PathBuf>,
}

impl Shipment {
    /// Reads the current release of a ship folder, or the release whose own folder this is.
    /// It reads the manifest alone, and [`Self::faults`] judges the rest.
    pub fn read(folder: &Path) -> Result<Self, ReadError> {
        let real = real_path(folder)?;
        match ship_folder_of(&real) {
            Some(ship) => Self::of_release(ship, &real),
            None if real.join(CURRENT).is_symlink() => Self::of_release(&real, CURRENT.as_ref()),
            None => Self::of_release(&real, &real),
        }
    }

    fn of_release(ship: &Path, release: &Path) -> Result<Self, ReadError> {
        let folder = real_path(&ship.join(release))?;
        let (release, files) = ReleaseRecord::listing(&folder)?;
        Ok(Self {
            ship: real_path(ship)?,
            manifest: yaml::read(&folder.join(MANIFEST))?,
            folder,
            release,
            files,
        })
    }

    /// Whether the ship folder's names should lead to this release.
    pub fn is_current(&self) -> bool {
        let current = self.ship.join(CURRENT).canonicalize();
        self.folder == self.ship || current.is_ok_and(|current| current == self.folder)
    }

    /// The names in the ship folder that were deleted, or replaced by files with other content.
    fn replaced(&self) -> Vec<&PathBuf> {
        let read = |folder: &Path, name| std::fs::read(folder.join(name)).ok();
        let is_current = self.is_current();
        let unlinked = |name: &&PathBuf| is_current && !links::is_ours(&self.ship, name);
        let names = self.files.iter().filter(unlinked);
        Vec::from_iter(names.filter(|&name| read(&self.ship, name) != read(&self.folder, name)))
    }

    /// The digest of what jobs meet today. Any edit changes it.
    pub fn digest(&self) -> Result<Digest, ReadError> {
        let mut files = ReleaseFiles::read(&self.folder, &self.files)?;
        for name in self.replaced() {
            let content = std::fs::read(self.ship.join(name)).unwrap_or_default();
            files.0.insert(Path::new("..").join(name), content);
        }
        Ok(files.digest())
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
        let mut faults = match report {
            Ok(report) => report
                .faults()
                .map(|f| ReadError::new(&path, f.line, &f.cause).to_string())
                .collect(),
            Err(error) => vec![format!("a shipped file is missing or malformed: {error}")],
        };
        faults.extend(self.replaced().into_iter().map(|name| {
            format!(
                "{} is missing, or is no longer the release's file\n  \
                 remedy: edit the table, and `colltune ship` it as a new release",
                self.ship.join(name).display()
            )
        }));
        faults.extend(guard::faults(&self.folder, self.manifest.target));
        faults
    }
}

fn real_path(path: &Path) -> Result<PathBuf, ReadError> {
    path.canonicalize()
        .map_err(|cause| ReadError::new(path, None, cause))
}
