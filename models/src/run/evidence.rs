//! Finds the verification that speaks for a table or a release as it is today.

use std::path::Path;

use colltune_decision_tables::Table;
use colltune_decision_tables::files::{self, ReadError};
use colltune_libraries::ship::{Digest, Shipment};

use super::{Assurance, Verification};

pub const VERIFICATION: &str = "verify.json";

impl Verification {
    /// `None` if there is no such file.
    pub fn read(path: &Path) -> Result<Option<Self>, ReadError> {
        if !path.exists() {
            return Ok(None);
        }
        let text = files::read_text(path)?;
        let mut verification: Self =
            serde_json::from_str(&text).map_err(|cause| ReadError::new(path, None, cause))?;
        if !verification.faults.is_empty() {
            verification.standing = Assurance::Failed;
        }
        Ok(Some(verification))
    }

    /// The latest verification of a release's present content. Without one, it has only the digests.
    pub fn of_release(shipment: &Shipment) -> Result<Self, ReadError> {
        let unchecked = Self::begin(shipment)?;
        Ok(unchecked.archived(&shipment.ship)?.unwrap_or(unchecked))
    }

    /// What the ship folder holds on the content that this verification is about.
    pub fn archived(&self, ship: &Path) -> Result<Option<Self>, ReadError> {
        match &self.release_digest {
            Some(digest) => Self::read(&digest.verification_file(ship)),
            None => Ok(None),
        }
    }

    /// A verification that names the release's content, and has found nothing yet.
    pub fn begin(shipment: &Shipment) -> Result<Self, ReadError> {
        Ok(Self {
            table_digest: shipment.table().ok().as_ref().map(Digest::of_table),
            release_digest: Some(shipment.digest()?),
            ..Self::default()
        })
    }
}

/// What is known about the table of a run folder.
#[derive(Clone, Debug, Default)]
pub struct RunEvidence {
    /// A pass or a fault. A pass counts only while the very files that passed are the current release.
    pub verification: Option<Verification>,
    /// The table of the current release in the run's `ship/`.
    pub shipped: ShippedContent,
    /// Whether `verify.json` is of version 0.1, which does not say what table it is about.
    pub is_unbound: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ShippedContent {
    #[default]
    Nothing,
    ThisTable,
    AnotherTable,
}

impl RunEvidence {
    pub fn read(folder: &Path, table: &Table) -> Result<Self, ReadError> {
        let digest = Some(Digest::of_table(table));
        let latest = Verification::read(&folder.join(VERIFICATION))?;
        let shipment = Shipment::read(&folder.join("ship")).ok();
        let release = shipment
            .as_ref()
            .map(Verification::of_release)
            .transpose()?;
        let shipped = match &release {
            None => ShippedContent::Nothing,
            Some(release) if release.table_digest == digest => ShippedContent::ThisTable,
            Some(_) => ShippedContent::AnotherTable,
        };
        let is_unbound = latest
            .as_ref()
            .is_some_and(|it| it.release_digest.is_none());
        // A table that `tune` refused has no release, so only `verify.json` knows of its fault.
        let failed = latest.filter(|latest| {
            latest.standing == Assurance::Failed
                && (latest.table_digest == digest || latest.table_digest.is_none())
        });
        let checked =
            release.filter(|it| it.table_digest == digest && it.standing != Assurance::Unverified);
        Ok(Self {
            verification: failed.or(checked),
            shipped,
            is_unbound,
        })
    }
}
