//! The requests that show whether a library does what it was told.

use std::collections::BTreeSet;
use std::hash::{DefaultHasher, Hasher};

use colltune_decision_tables::target::Target;
use colltune_decision_tables::{Bytes, Collective};
use serde::{Deserialize, Serialize};

use super::{Environment, Switch, Task};

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Sign {
    /// Open MPI refuses an algorithm id that it does not have.
    Refusal,
    /// MPICH prints the schedule of a non-blocking algorithm, under [`schedule_printing`].
    Schedule,
    /// The lengths of the operands that a reduction hands to the user's operation.
    Operands,
}

/// The control variable without which MPICH shows no [`Sign::Schedule`].
pub const SCHEDULE_DUMP: &str = "MPIR_CVAR_COLL_SCHED_DUMP";

/// The settings under which the algorithm `nb` prints, and no blocking one does.
pub fn schedule_printing(collective: &Collective) -> Vec<(String, String)> {
    let upper = collective.name().to_uppercase();
    vec![
        (SCHEDULE_DUMP.into(), "1".into()),
        (format!("MPIR_CVAR_I{upper}_DEVICE_COLLECTIVE"), "0".into()),
    ]
}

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

/// In Open MPI's file each rule comes to name an algorithm that does not exist. In MPICH's, each
/// leaf for one of `algorithms` comes to name the non-blocking one.
#[derive(Debug, Serialize, Deserialize)]
pub struct Canary {
    /// The environment variable that names the file.
    pub file_variable: String,
    pub target: Target,
    pub algorithms: BTreeSet<(Collective, String)>,
}
