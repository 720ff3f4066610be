//! The timings file.

pub mod conditions;
pub mod numbers;
pub(crate) mod read;
pub mod sheet;
pub mod source;
mod write;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use colltune_decision_tables::table::Caveat;
use colltune_decision_tables::{Cell, Choice, Collective};
use serde::{Deserialize, Serialize};

pub use read::{parse, read};
pub use source::{TimingsError, Warning};
pub use write::{HEADER, HEADER_WITH_CONDITIONS, as_text, encode, to_csv};

/// The `status` of a row that has a time.
const OK: &str = "ok";

/// A time in microseconds.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Serialize, Deserialize)]
pub struct Micros(pub f64);

/// Why a measurement has no time. The `status` column holds the name; a good row says `ok`.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    strum::IntoStaticStr,
    strum::VariantArray,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Failure {
    WrongResult,
    AlteredSendBuffer,
    /// A float allreduce left ranks with different bits.
    RanksDiffer,
    Crashed,
    Hung,
    /// The library would run another algorithm in this cell, or refuses the call.
    NotApplicable,
    /// The buffers would not fit a node's memory.
    TooLarge,
}

impl Failure {
    pub fn name(self) -> &'static str {
        self.into()
    }

    /// Whether the candidate is at fault, and so may be chosen nowhere for its collective.
    pub fn disqualifies(self) -> bool {
        !matches!(self, Self::NotApplicable | Self::TooLarge)
    }
}

/// The conditions of a measurement. Rows share one, so a large file stays small in memory.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Origin {
    /// Column `runtime`: a target's name in colltune's own runs.
    pub runtime: Option<String>,
    /// Column `library`, such as `Open MPI 4.1.4`.
    pub library: Option<String>,
    /// Column `hosts`: the real placement, such as `node1:2 node2:2`.
    pub hosts: Option<String>,
    /// Column `caveats`, apart by spaces.
    pub caveats: BTreeSet<Caveat>,
    /// Column `conditions`: what else an imported file states, such as `datatype=MPI_INT`.
    pub conditions: BTreeMap<String, String>,
}

/// One measurement.
#[derive(Clone, Debug, PartialEq)]
pub struct Row {
    pub collective: Collective,
    pub choice: Arc<Choice>,
    pub cell: Cell,
    pub time: Result<Micros, Failure>,
    pub origin: Arc<Origin>,
}

/// Rows in file order, and what the user should hear about the files.
#[derive(Clone, Debug, Default)]
pub struct Timings {
    pub rows: Vec<Row>,
    pub warnings: Vec<Warning>,
}

impl Timings {
    pub fn append(&mut self, mut other: Self) {
        if self.rows.is_empty() {
            self.rows = other.rows;
        } else {
            self.rows.append(&mut other.rows);
        }
        self.warnings.append(&mut other.warnings);
    }
}
