//! One collective's timings, by cell and candidate.

use std::collections::BTreeMap;

use colltune_decision_tables::{Cell, Choice, Collective};

use crate::timings::Micros;

/// A candidate's repeats in one cell.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Timing {
    pub median: Micros,
    /// A confidence interval of the median. Without repeats both ends equal it.
    pub low: Micros,
    pub high: Micros,
    pub repeats: u32,
}

#[derive(Clone, Debug)]
pub struct Grid {
    pub collective: Collective,
    /// Sorted.
    pub choices: Vec<Choice>,
    /// Each cell's measured candidates, by rising index into `choices`.
    pub cells: BTreeMap<Cell, Vec<(usize, Timing)>>,
}
