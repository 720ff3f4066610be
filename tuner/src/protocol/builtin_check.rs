//! The request to check the built-in runtime under a table.

use colltune_decision_tables::{Bytes, Choice, Collective};
use serde::{Deserialize, Serialize};

use super::Task;

/// Runs a collective under the launch's table, at the first and the last root.
#[derive(Clone, Serialize, Deserialize)]
pub struct CheckBuiltin {
    pub collective: Collective,
    pub bytes: Bytes,
}

#[derive(Default, Serialize, Deserialize)]
pub struct BuiltinReport {
    /// What each rank ran for a sum of `bytes` bytes.
    pub ran: Option<Choice>,
    pub cases: u64,
    pub wrong: Vec<String>,
}

impl Task for CheckBuiltin {
    /// From each rank.
    type Reply = Vec<BuiltinReport>;
}
