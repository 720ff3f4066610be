//! The requests that show whether a library does what it was told.

use std::collections::BTreeSet;
use std::path::PathBuf;

use colltune_decision_tables::{Bytes, Collective};
use colltune_libraries::Target;
use colltune_libraries::proof::Sign;
use serde::{Deserialize, Serialize};

use super::{Environment, Switch, Task};

#[derive(Clone, Serialize, Deserialize)]
pub struct ObserveCall {
    pub members: Vec<u32>,
    pub switch: Switch,
    pub collective: Collective,
    pub bytes: Bytes,
    pub sign: Sign,
}

impl Task for ObserveCall {
    type Reply = Vec<Observation>;
}

/// What one rank saw.
#[derive(Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Observation {
    /// Every call showed the sign.
    pub marked: bool,
    /// The last call's operands, in words and sorted.
    pub operands: Vec<usize>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct CheckEnvironment {
    pub variables: Environment,
    /// Each file's path and digest.
    pub files: Vec<(PathBuf, u64)>,
    /// Whether the release's guard must have put the table in force.
    pub tuned: bool,
}

impl Task for CheckEnvironment {
    /// What is wrong on each rank.
    type Reply = Vec<Vec<String>>;
}

/// The environment variable that carries a [`Canary`] to the ranks, as JSON.
pub const CANARY_VARIABLE: &str = "COLLTUNE_CANARY";

/// Asks ranks to load a copy of their tuning file in which the rules for `algorithms` give a sign.
#[derive(Debug, Serialize, Deserialize)]
pub struct Canary {
    pub file: PathBuf,
    pub target: Target,
    pub algorithms: BTreeSet<(Collective, String)>,
}
