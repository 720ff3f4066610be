//! What fresh launches showed about a table: the content of `verify.json`.

use std::collections::BTreeSet;

use colltune_decision_tables::table::Caveat;
use colltune_decision_tables::{Cell, Choice, Collective, Table};
use colltune_libraries::ship::Digest;
use serde::{Deserialize, Serialize};

use super::{ApplicationResult, Conclusion, Verdict};
use crate::timings::Micros;

/// The default's time over the table's, with a 95% confidence interval.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct SpeedUp {
    pub ratio: f64,
    pub low: f64,
    pub high: f64,
}

/// Table against default in one cell.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct VerifiedCell {
    pub collective: Collective,
    #[serde(flatten)]
    pub cell: Cell,
    #[serde(default)]
    pub root: u32,
    /// Whether the ranks were dealt out to the nodes in turn.
    #[serde(default)]
    pub round_robin: bool,
    /// The deciding leaf, as `lookup` names it.
    pub rule: String,
    #[serde(flatten)]
    pub choice: Choice,
    /// Whether the sweep measured this cell.
    pub swept: bool,
    pub default_us: Micros,
    pub table_us: Micros,
    pub speed_up: SpeedUp,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Assurance {
    Verified,
    /// Fresh launches found a fault.
    Failed,
    /// No fresh launch has tried a rule of this very table.
    #[default]
    Unverified,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Verification {
    pub standing: Assurance,
    /// The table that this is about. `None` if it could not be read, and in files of version 0.1.
    pub table_digest: Option<Digest>,
    /// The files that the launches ran under.
    pub release_digest: Option<Digest>,
    /// Why the table must not be used. Empty if it may.
    pub faults: Vec<String>,
    /// What a reader should know besides, such as cases that the library fails untuned.
    pub notes: Vec<String>,
    /// How it was shown that the runtime obeys the table.
    pub obeyed: Vec<String>,
    pub safety_cases: u64,
    /// Over the cells in which the table replaces the default. `None` if there are none.
    pub speed_up: Option<SpeedUp>,
    /// Over all cells of the sweep. `None` without its timings, or without a rule.
    pub overall_speed_up: Option<SpeedUp>,
    /// What the `tune` that made the table concluded.
    pub conclusion: Option<Conclusion>,
    pub cells: Vec<VerifiedCell>,
    /// The rules that `tune` removed, each with its reason.
    pub dropped: Vec<String>,
    pub caveats: BTreeSet<Caveat>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub application: Option<ApplicationResult>,
}

impl Verification {
    pub fn is_inconclusive(&self) -> bool {
        self.conclusion
            .is_some_and(|it| it.verdict == Verdict::Inconclusive)
    }

    /// Sets the standing from what was found about `table`.
    pub fn conclude(&mut self, table: Option<&Table>) {
        let has_rules = table.is_none_or(|table| table.rules().next().is_some());
        self.standing = if !self.faults.is_empty() {
            Assurance::Failed
        } else if has_rules && self.cells.is_empty() {
            Assurance::Unverified
        } else {
            Assurance::Verified
        };
    }
}
