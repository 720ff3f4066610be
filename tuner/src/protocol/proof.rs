//! The requests that show whether a library does what it was told.

use std::collections::BTreeSet;
use std::hash::{DefaultHasher, Hasher};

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

#[derive(Clone, Serialize, Deserialize)]
pub struct CheckEnvironment {
    pub variables: Environment,
    /// The file's path and digest.
    pub file: Option<(String, u64)>,
}

impl Task for CheckEnvironment {
    /// What is wrong on each rank.
    type Reply = Vec<Vec<String>>;
}

pub fn digest(text: &[u8]) -> u64 {
    let mut hasher = DefaultHasher::new();
    hasher.write(text);
    hasher.finish()
}

/// The environment variable that carries a [`Canary`] to the ranks, as JSON.
pub const CANARY_VARIABLE: &str = "COLLTUNE_CANARY";

/// Asks ranks to load a copy of their tuning file in which the rules for `algorithms` give a sign.
#[derive(Debug, Serialize, Deserialize)]
pub struct Canary {
    /// The environment variable that names the file.
    pub file_variable: String,
    pub target: Target,
    pub algorithms: BTreeSet<(Collective, String)>,
}
