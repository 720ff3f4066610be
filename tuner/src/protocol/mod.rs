//! What the command and rank 0 say to each other: a JSON document a line, through the
//! launcher's standard input and output. So ranks need no shared folder.

mod builtin_check;
pub mod counters;
mod forcing;
mod layout;
mod measure;
pub mod node;
mod proof;
mod rank;
pub mod route;
pub mod safety;
pub mod simulation;
pub mod survey;

use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use self::counters::ReadCounters;
use self::safety::Trial;
use self::survey::SurveyNodes;

pub use self::builtin_check::{BuiltinReport, CheckBuiltin};
pub use self::forcing::{Environment, Forcing, Switch};
pub use self::layout::*;
pub use self::measure::*;
pub use self::proof::*;
pub use self::rank::{RankInfo, allowed_cpus, local_name, one_thread_a_core, oversubscribed};

/// Sets our lines apart from a launcher's own, and from the labels that it may put in front.
const MARK: &str = "@colltune ";

/// Work that every rank of a launch does together.
pub trait Task: Clone + Into<WorkerRequest> {
    type Reply: Serialize + DeserializeOwned;

    /// The time that rank 0 may stay silent on top of the usual.
    fn allowance(&self) -> Duration {
        Duration::ZERO
    }
}

macro_rules! requests {
    ($($task:ident),*) => {
        #[derive(Serialize, Deserialize)]
        pub enum WorkerRequest {
            $($task($task),)*
            Quit,
        }

        $(impl From<$task> for WorkerRequest {
            fn from(task: $task) -> Self {
                Self::$task(task)
            }
        })*
    };
}

requests!(
    CheckBuiltin,
    SurveyNodes,
    CheckEnvironment,
    MeasureCell,
    ObserveCall,
    ReadCounters,
    Trial
);

#[derive(Serialize, Deserialize)]
pub enum WorkerEvent {
    /// The ranks have found each other.
    Hello(Vec<RankInfo>),
    /// A sign of life, naming the step that takes the blame if the launch now dies.
    Step(Option<String>),
    Reply(Value),
}

impl WorkerEvent {
    /// The event on a line of its own. Write it in one call, so that no other rank's output
    /// lands inside it.
    pub fn line(&self) -> serde_json::Result<String> {
        Ok(format!("\n{MARK}{}\n", serde_json::to_string(self)?))
    }

    pub fn parse(line: &str) -> Option<Self> {
        serde_json::from_str(line.split_once(MARK)?.1).ok()
    }
}
