//! Results go to standard output, all else to standard error, and the rest is the exit status.

use std::fmt::Display;
use std::io::{self, Write};

use anyhow::Context;
use serde::Serialize;

use crate::cluster::{LaunchLost, Stop, secrets};

/// How a command ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Done,
    /// A check found a problem.
    Problem,
    BadInput,
    /// The run failed or is incomplete, and can be resumed.
    Incomplete,
    Interrupted,
    /// That of the user's own command.
    OfCommand(u8),
}

impl Status {
    pub fn done_if(complete: bool) -> Self {
        if complete {
            Self::Done
        } else {
            Self::Incomplete
        }
    }

    pub fn code(self) -> u8 {
        match self {
            Self::Done => 0,
            Self::Problem => 1,
            Self::BadInput => 2,
            Self::Incomplete => 3,
            Self::Interrupted => 130,
            Self::OfCommand(code) => code,
        }
    }

    /// An error means bad input unless it holds a [`Stop`] or a lost launch.
    pub fn of(error: &anyhow::Error) -> Self {
        match error.downcast_ref::<Stop>() {
            Some(Stop::Failed(_)) => Self::Incomplete,
            Some(Stop::Interrupted) => Self::Interrupted,
            None if error.is::<LaunchLost>() => Self::Incomplete,
            None => Self::BadInput,
        }
    }
}

/// Standard output, in the form that the user chose.
pub struct Output {
    pub json: bool,
}

impl Output {
    /// Prints a command's one result: `value` under `--json`, else `text`.
    pub fn result(&self, value: &impl Serialize, text: impl Display) -> anyhow::Result<()> {
        self.print(io::stdout(), value, text)
    }

    /// The same on standard error, where standard output belongs to the user's own command.
    pub fn aside(&self, value: &impl Serialize, text: impl Display) -> anyhow::Result<()> {
        self.print(io::stderr(), value, text)
    }

    fn print(
        &self,
        mut to: impl Write,
        value: &impl Serialize,
        text: impl Display,
    ) -> anyhow::Result<()> {
        let text = if self.json {
            secrets::to_json(value)?
        } else {
            let text = text.to_string();
            secrets::seen().hide(&text)
        };
        match writeln!(to, "{}", text.trim_end_matches('\n')) {
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
            written => written.context("cannot write to standard output"),
        }
    }
}
