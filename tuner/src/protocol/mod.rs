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

use std::io::Write;

use anyhow::Result;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use self::builtin_check::{BuiltinReport, CheckBuiltin};
use self::counters::ReadCounters;
pub use self::forcing::{Environment, Forcing, Switch};
pub use self::layout::*;
pub use self::measure::{Element, MeasureCell, PINGPONG};
pub use self::proof::*;
pub use self::rank::{RankInfo, local_name, oversubscribed};
use self::safety::Trial;
use self::survey::SurveyNodes;

/// Sets our lines apart from a launcher's own, and from the labels that it may put in front.
const MARK: &str = "@colltune ";

/// Work that every rank of a launch does together.
pub trait Task: Clone + Into<WorkerRequest> {
    type Reply: Serialize + DeserializeOwned;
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
    pub fn print(&self) -> Result<()> {
        // One write, on a line of its own, so that no other rank's output lands inside it.
        let line = format!("\n{MARK}{}\n", serde_json::to_string(self)?);
        Ok(std::io::stdout().write_all(line.as_bytes())?)
    }

    pub fn parse(line: &str) -> Option<Self> {
        serde_json::from_str(line.split_once(MARK)?.1).ok()
    }
}
