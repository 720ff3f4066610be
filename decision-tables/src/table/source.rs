//! Where a table came from.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::{Assumption, Collective};

/// Where a table's timings came from.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Source {
    /// The timings' `runtime` column: a target's name in colltune's own runs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub runtime: Option<String>,
    /// The product and its version, such as `Open MPI 4.1.4`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub library: Option<String>,
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub assume: BTreeSet<Assumption>,
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub caveats: BTreeSet<Caveat>,
    /// The cluster and library at the time of the sweep.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub fingerprint: BTreeMap<String, String>,
    /// Collectives whose rules hold only with a component off (HAN, hcoll, UCC, MPICH's
    /// device layer), each with those components' names.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub switch_off: BTreeMap<Collective, BTreeSet<String>>,
    /// The components that the site lets a release switch off for every call of every job.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub switch_off_everywhere: BTreeSet<String>,
    /// Algorithms outside the catalogue that passed the safety checks on this library.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub checked: BTreeMap<Collective, BTreeSet<String>>,
}

/// Why timings do not speak for real hardware.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[derive(strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Caveat {
    /// Ranks outnumbered cores.
    Oversubscribed,
    /// A simulator produced them.
    Simulated,
    /// The fabric was software, such as Soft-RoCE.
    Emulated,
}

impl Caveat {
    pub const ALL: [Self; 3] = [Self::Oversubscribed, Self::Simulated, Self::Emulated];

    pub fn name(self) -> &'static str {
        self.into()
    }
}
