//! The MPI libraries' own tuning files: reading, writing, checking and comparing them.

mod counts;
pub mod diff;
pub mod export;
mod file;
mod kind;
pub mod lint;
pub(crate) mod plan;
mod tuning;

use std::collections::BTreeSet;

use colltune_decision_tables::{Bytes, Choice, Collective, Procs};

use self::export::{NewRules, Written};
pub use self::file::{
    CallKind, FileRule, FileSteps, SizeThreshold, SizeUnit, TestedValues, TuningFile,
};
use self::kind::format_of;
pub use self::kind::{FileKind, target_for_file};
pub(crate) use self::kind::{content_lines, is_json, settings_file, word_pairs};
use self::lint::{LintContext, LintFinding};
pub use self::tuning::Tuning;
use crate::catalogue::{Catalogue, key_factor};

/// The reader and writer of one library's tuning file.
pub trait Format {
    /// Reads a file as the library does, and fails if the library would drop it.
    fn parse(&self, text: &str) -> Result<Box<dyn TuningFile>, LintFinding>;

    fn lint(&self, text: &str, context: &LintContext) -> Vec<LintFinding>;

    /// What the text is, if it steers a component above the library's algorithms.
    fn component(&self, _text: &str) -> Option<&'static str> {
        None
    }

    /// Whether the library skips a byte-order mark that stands before this text.
    fn skips_mark_before(&self, _text: &str) -> bool {
        false
    }

    fn write(&self, rules: NewRules) -> Result<Written, LintFinding>;

    /// Writes the target's [`crate::ComponentFile`] in the same way. `None` if none is needed.
    fn write_component_file(&self, _rules: NewRules) -> Result<Option<String>, LintFinding> {
        Ok(None)
    }

    /// Whether a rule can pick this algorithm. A library may have some that can only be forced.
    fn can_name(&self, catalogue: &Catalogue, collective: &Collective, algorithm: &str) -> bool {
        catalogue.id(collective, algorithm).is_some()
    }

    /// The least key of the library that a message of `bytes` or more can have.
    fn key(&self, collective: &Collective, bytes: Bytes, procs: Procs) -> u64 {
        bytes.0.saturating_mul(key_factor(collective, procs))
    }

    /// The largest key at which a rule can start.
    fn largest_key(&self) -> u64;

    /// Whether the library would read a row of this many thresholds to its end.
    fn fits(&self, _steps: &[(u64, Choice)]) -> bool {
        true
    }

    /// A copy of a file in which the rules that pick `algorithms` give a sign when they are reached.
    fn with_canaries(
        &self,
        _text: &str,
        _algorithms: &BTreeSet<(Collective, String)>,
    ) -> Option<String> {
        None
    }
}

/// MPI's blocking collectives, in alphabetical order with the neighbourhood ones last.
pub(crate) const COLLECTIVES: [&str; 22] = [
    "allgather",
    "allgatherv",
    "allreduce",
    "alltoall",
    "alltoallv",
    "alltoallw",
    "barrier",
    "bcast",
    "exscan",
    "gather",
    "gatherv",
    "reduce",
    "reduce_scatter",
    "reduce_scatter_block",
    "scan",
    "scatter",
    "scatterv",
    "neighbor_allgather",
    "neighbor_allgatherv",
    "neighbor_alltoall",
    "neighbor_alltoallv",
    "neighbor_alltoallw",
];
