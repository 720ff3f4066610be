//! How a launch is told which algorithm to run.

use colltune_decision_tables::Choice;
use serde::{Deserialize, Serialize};

pub use colltune_libraries::Environment;
use colltune_libraries::Values;

/// How to make a runtime run one candidate. Candidates with equal environments share a launch.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Forcing {
    pub environment: Environment,
    pub switch: Switch,
}

impl From<(Environment, Values)> for Forcing {
    fn from((environment, live): (Environment, Values)) -> Self {
        let switch = match live.is_empty() {
            true => Switch::Untouched,
            false => Switch::Variables(live.into_iter().collect()),
        };
        Self {
            environment,
            switch,
        }
    }
}

/// The part of a [`Forcing`] that is done inside a launch.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Switch {
    /// Whatever the launch does by itself.
    #[default]
    Untouched,
    /// MPI_T control variables with their values as text. All others keep the launch's values.
    Variables(Vec<(String, String)>),
    /// One of colltune's own algorithms, in the built-in runtime or inside a library.
    Builtin(Choice),
}
