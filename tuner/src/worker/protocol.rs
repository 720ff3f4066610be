//! What the command and rank 0 say to each other: a JSON document a line, through the
//! launcher's standard input and output. So ranks need no shared folder.

use std::io::Write;

use anyhow::Result;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Seat, Worker};

/// Sets our lines apart from a launcher's own, and from the labels that it may put in front.
const MARK: &str = "@colltune ";

/// Work that every rank of a launch does together.
pub trait Task: Serialize + DeserializeOwned {
    const NAME: &str;
    type Reply: Serialize + DeserializeOwned;

    /// Runs on every rank. Rank 0 returns the reply; what others return is dropped.
    fn run(self, worker: &mut Worker) -> Result<Option<Self::Reply>>;
}

/// A [`Task`]'s entry in the worker's list.
pub struct Handler {
    pub(super) name: &'static str,
    pub(super) serve: fn(Value, &mut Worker) -> Result<Value>,
}

impl Handler {
    pub const fn of<T: Task>() -> Self {
        Self {
            name: T::NAME,
            serve: |task, worker| {
                Ok(serde_json::to_value(
                    serde_json::from_value::<T>(task)?.run(worker)?,
                )?)
            },
        }
    }
}

#[derive(Serialize, Deserialize)]
pub enum Request {
    Run { name: String, task: Value },
    Quit,
}

#[derive(Serialize, Deserialize)]
pub enum Event {
    /// The ranks have found each other.
    Hello(Vec<Seat>),
    /// A sign of life, naming the step that takes the blame if the launch now dies.
    Step(Option<String>),
    Reply(Value),
}

impl Event {
    pub fn print(&self) -> Result<()> {
        // One write, on a line of its own, so that no other rank's output lands inside it.
        let line = format!("\n{MARK}{}\n", serde_json::to_string(self)?);
        Ok(std::io::stdout().write_all(line.as_bytes())?)
    }

    pub fn parse(line: &str) -> Option<Self> {
        serde_json::from_str(line.split_once(MARK)?.1).ok()
    }
}
