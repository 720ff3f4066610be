//! A release's number, and its `release.yaml`.

use std::collections::BTreeSet;
use std::path::{Component, Path, PathBuf};

use colltune_decision_tables::files::ReadError;
use colltune_decision_tables::yaml::{self, Version};
use derive_more::Display;
use serde::{Deserialize, Serialize};

use super::{ENV, MANIFEST, MODULE, MODULES, RELEASES, SITE_WIDE, TABLE};
use crate::Target;

pub const RECORD: &str = "release.yaml";

/// Counts the releases of one ship folder from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, Display)]
pub struct ReleaseNumber(pub(super) u32);

impl ReleaseNumber {
    /// The release's folder, relative to the ship folder.
    pub(super) fn path(self) -> PathBuf {
        Path::new(RELEASES).join(self.to_string())
    }
}

/// A release's place in its folder's history. The digest leaves it out.
#[derive(Serialize, Deserialize)]
pub struct ReleaseRecord {
    pub version: Version<1>,
    pub release: ReleaseNumber,
    /// The release that was current when this one was shipped.
    pub previous: Option<ReleaseNumber>,
    pub files: BTreeSet<PathBuf>,
}

impl ReleaseRecord {
    pub fn read(folder: &Path) -> Result<Self, ReadError> {
        let path = folder.join(RECORD);
        let record: Self = yaml::read(&path)?;
        let is_inside = |name: &&PathBuf| {
            name.file_name().is_some()
                && (name.components()).all(|part| matches!(part, Component::Normal(_)))
        };
        let cause = match record.files.iter().find(|name| !is_inside(name)) {
            Some(name) => format!("`{}` is no file of the release", name.display()),
            None if record.previous >= Some(record.release) => {
                "`previous` must be less than `release`".into()
            }
            None => return Ok(record),
        };
        Err(ReadError::new(&path, None, cause))
    }

    /// The number and the files of the release in `folder`. Version 0.1 wrote no record.
    pub fn listing(folder: &Path) -> Result<(Option<ReleaseNumber>, BTreeSet<PathBuf>), ReadError> {
        if folder.join(RECORD).exists() {
            return Self::read(folder).map(|record| (Some(record.release), record.files));
        }
        let module = Path::new(MODULES).join(MODULE);
        let names = [MANIFEST, TABLE, ENV, SITE_WIDE, "pins.sh"]
            .into_iter()
            .chain(Target::all().map(|target| target.file_name()))
            .map(PathBuf::from)
            .chain([module.with_extension("lua"), module]);
        Ok((
            None,
            names.filter(|name| folder.join(name).exists()).collect(),
        ))
    }
}
