//! What fresh launches showed about a table: the content of `verify.json`.

use std::collections::BTreeSet;

use colltune_decision_tables::table::Caveat;
use colltune_decision_tables::{Cell, Choice, Collective};
use serde::{Deserialize, Serialize};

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

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Verification {
    /// Why the table must not be used. Empty if it may.
    pub faults: Vec<String>,
    /// What a reader should know besides, such as cases that the library fails untuned.
    pub notes: Vec<String>,
    /// How it was shown that the runtime obeys the table.
    pub obeyed: Vec<String>,
    pub safety_cases: u64,
    /// Over the cells in which the table replaces the default. `None` if there are none.
    pub speed_up: Option<SpeedUp>,
    pub cells: Vec<VerifiedCell>,
    /// The rules that `tune` removed, each with its reason.
    pub dropped: Vec<String>,
    pub caveats: BTreeSet<Caveat>,
}
