//! How a launch is told which algorithm to run.

use std::collections::BTreeMap;

use colltune_decision_tables::Choice;
use serde::{Deserialize, Serialize};

/// Changes to a launch's environment. `None` removes a variable.
pub type Environment = BTreeMap<String, Option<String>>;

/// How to make a runtime run one candidate. Candidates with equal environments share a launch.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Forcing {
    pub environment: Environment,
    pub switch: Switch,
}

/// The part of a [`Forcing`] that is done inside a launch.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Switch {
    /// Whatever the launch does by itself.
    #[default]
    Untouched,
    /// MPI_T control variables with their values as text. All others keep the launch's values.
    Variables(Vec<(String, String)>),
    /// One of the built-in runtime's algorithms.
    Builtin(Choice),
}
