//! A decision table: a tree for each collective, and where they came from.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use crate::target::Assumption;
use crate::tree::Node;
use crate::{Bytes, Collective, Nodes, Procs};

/// Picks an algorithm for each call of a collective.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Table {
    source: Source,
    trees: BTreeMap<Collective, Tree>,
}

impl Table {
    #[doc(hidden)]
    pub fn new(source: Source, trees: BTreeMap<Collective, Tree>) -> Self {
        Self { source, trees }
    }

    #[doc(hidden)]
    pub fn source(&self) -> &Source {
        &self.source
    }

    #[doc(hidden)]
    pub fn trees(&self) -> &BTreeMap<Collective, Tree> {
        &self.trees
    }

    #[doc(hidden)]
    pub fn into_parts(self) -> (Source, BTreeMap<Collective, Tree>) {
        (self.source, self.trees)
    }
}

/// Where a table's timings came from.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Source {
    /// The timings' `runtime` column: a target's name in colltune's own runs.
    pub runtime: Option<String>,
    /// The product and its version, such as `Open MPI 4.1.4`.
    pub library: Option<String>,
    pub assume: BTreeSet<Assumption>,
    pub caveats: BTreeSet<Caveat>,
    /// The cluster and library at the time of the sweep.
    pub fingerprint: BTreeMap<String, String>,
    /// Collectives whose rules hold only with a component off (HAN, hcoll, UCC, MPICH's
    /// device layer), each with those components' names.
    pub switch_off: BTreeMap<Collective, BTreeSet<String>>,
    /// Algorithms outside the catalogue that passed the safety checks on this library.
    pub checked: BTreeMap<Collective, BTreeSet<String>>,
}

/// Why timings do not speak for real hardware.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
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
        match self {
            Self::Oversubscribed => "oversubscribed",
            Self::Simulated => "simulated",
            Self::Emulated => "emulated",
        }
    }
}

/// One collective's part of a table.
#[derive(Clone, Debug, PartialEq)]
pub struct Tree {
    pub root: Node,
    /// Outside this range the library decides. `None` sets no bound.
    pub swept: Option<Swept>,
    pub score: Option<Score>,
}

/// The part of the grid that was measured.
#[derive(Clone, Debug, PartialEq)]
pub struct Swept {
    pub procs: RangeInclusive<Procs>,
    pub bytes: RangeInclusive<Bytes>,
    /// The measured placements, sorted. Empty where the timings gave no node counts.
    pub layouts: Vec<(Procs, Nodes)>,
}

/// How a tree did on its timings. Slowdowns are against the best measured algorithm.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Score {
    /// `optimal`, `cart` or `quadtree`.
    pub model: String,
    pub leaves: usize,
    pub slowdown: f64,
    pub held_out_slowdown: Option<f64>,
    pub default_slowdown: Option<f64>,
}
