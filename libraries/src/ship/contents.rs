//! The files of one release, and the digest that binds evidence to them.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::{fs, io};

use colltune_decision_tables::files::{self, ReadError};
use colltune_decision_tables::yaml::Version;
use colltune_decision_tables::{Table, yaml};
use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};

use super::{MANIFEST, MODULE, MODULES, Manifest, Scripts, ShipError, TABLE, VERIFICATIONS, disk};
use crate::formats::export::{self, Destination};

/// A SHA-256 sum in hexadecimal.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, derive_more::Display)]
pub struct Digest(String);

impl Digest {
    /// Covers all that a table says, and not how its file is laid out or commented.
    pub fn of_table(table: &Table) -> Self {
        Self::of([table.to_yaml().as_bytes()])
    }

    /// Where `ship` keeps the result of verifying a release with this digest.
    pub fn verification_file(&self, ship: &Path) -> PathBuf {
        let name = self.0.replace(|c: char| !c.is_ascii_hexdigit(), "");
        ship.join(VERIFICATIONS).join(name + ".json")
    }

    /// Writes [`Self::verification_file`], for all to read.
    pub fn write_verification(&self, ship: &Path, text: &str) -> Result<(), ShipError> {
        let path = self.verification_file(ship);
        disk::create_folder(&ship.join(VERIFICATIONS)).map_err(ShipError::writing(&path))?;
        files::write_atomically(&path, text)?;
        disk::allow(&path, 0o444).map_err(ShipError::writing(&path))
    }

    fn of<'a>(parts: impl IntoIterator<Item = &'a [u8]>) -> Self {
        let mut sum = Sha256::new();
        for part in parts {
            sum.update((part.len() as u64).to_le_bytes());
            sum.update(part);
        }
        Self(format!("{:x}", sum.finalize()))
    }
}

/// Each file's path within a release, and its bytes.
#[derive(Clone, Debug, PartialEq)]
pub struct ReleaseFiles(pub(super) BTreeMap<PathBuf, Vec<u8>>);

impl ReleaseFiles {
    /// Writes nothing. `ship` is the folder that the site-wide lines name, and `partition` is the
    /// part of the cluster that the table is for.
    pub fn new(
        table: &Table,
        to: Destination,
        ship: &Path,
        partition: Option<&str>,
    ) -> Result<Self, ShipError> {
        let exported = export::export(table, to)?;
        let ship = std::path::absolute(ship).map_err(ShipError::writing(ship))?;
        let scripts = Scripts::new(table.source(), to, &exported, &ship);
        let manifest = Manifest {
            version: Version,
            target: to.target,
            library: to
                .library
                .map(|library| library.to_string())
                .or(table.source().library.clone()),
            partition: partition.map(String::from),
            tuned: exported.tuned.clone(),
            losses: exported.losses.clone(),
            notes: exported.notes.clone(),
        };
        let mut files = Self(BTreeMap::new());
        files.add(MANIFEST, scripts.comment("#") + &yaml::to_string(&manifest));
        files.add(TABLE, table.to_yaml());
        files.add(to.target.file_name(), exported.text.clone());
        if let Some((file, text)) = &exported.component_file {
            files.add(file.name(to.target), text.clone());
        }
        if let Some(text) = &exported.rules {
            files.add(colltune_preload::rules::FILE, text.clone());
        }
        for (name, content) in scripts.files() {
            if let Some(extension) = name.strip_prefix(&format!("{MODULES}/{MODULE}")) {
                let named = format!("{MODULES}/{}{extension}", manifest.module());
                files.add(named, content.clone());
            }
            files.add(name, content);
        }
        Ok(files)
    }

    fn add(&mut self, name: impl Into<PathBuf>, content: impl Into<Vec<u8>>) {
        self.0.insert(name.into(), content.into());
    }

    /// Reads those of `names` that `folder` has.
    pub(super) fn read(folder: &Path, names: &BTreeSet<PathBuf>) -> Result<Self, ReadError> {
        let mut files = Self(BTreeMap::new());
        for name in names {
            let path = folder.join(name);
            match fs::read(&path) {
                Ok(content) => files.add(name, content),
                Err(cause) if cause.kind() == io::ErrorKind::NotFound => {}
                Err(cause) => return Err(ReadError::new(&path, None, cause)),
            }
        }
        Ok(files)
    }

    pub(super) fn names(&self) -> BTreeSet<PathBuf> {
        self.0.keys().cloned().collect()
    }

    pub fn digest(&self) -> Digest {
        let files = self.0.iter();
        Digest::of(files.flat_map(|(name, content)| [name.as_os_str().as_encoded_bytes(), content]))
    }
}
