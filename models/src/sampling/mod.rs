//! What to measure next.

use colltune_decision_tables::{Cell, Choice, Collective};

/// Candidates to time against each other in one cell.
#[derive(Clone, Debug, PartialEq)]
pub struct Ask {
    pub collective: Collective,
    pub cell: Cell,
    pub choices: Vec<Choice>,
}
