//! What can go wrong in a job.

use std::io;
use std::sync::Arc;

use colltune_decision_tables::files::ReadError;
use serde::{Deserialize, Serialize};

use super::message::Envelope;
use crate::algo::ChoiceError;

/// Why a job could not start or a call failed. Its text gives the cause and, where there is
/// one, the remedy.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(Arc<Cause>);

impl Error {
    /// The rank that died, stopped or never came, if that is the cause.
    pub fn lost_rank(&self) -> Option<u32> {
        self.loss().map(|loss| loss.rank)
    }

    pub(super) fn loss(&self) -> Option<RankLoss> {
        match *self.0 {
            Cause::Lost(loss) => Some(loss),
            _ => None,
        }
    }
}

impl From<Cause> for Error {
    fn from(cause: Cause) -> Self {
        Self(Arc::new(cause))
    }
}

impl From<RankLoss> for Error {
    fn from(loss: RankLoss) -> Self {
        Cause::Lost(loss).into()
    }
}

#[derive(Debug, thiserror::Error)]
pub(super) enum Cause {
    #[error("{0}")]
    Lost(RankLoss),
    #[error(
        "rank {from} is in a different call: it sent {sent}, where this rank expected {expected}\n  \
         remedy: make the same calls in the same order on every rank, with the same root, length \
         and element type"
    )]
    Mismatch {
        from: u32,
        sent: Envelope,
        expected: Envelope,
    },
    #[error("there is no rank {rank} among these {size}")]
    NoSuchRank { rank: u32, size: u32 },
    #[error("the result has room for {output} elements, but the operand has {input}")]
    Lengths { input: usize, output: usize },
    #[error("rank {0} cannot exchange messages with itself")]
    OwnRank(u32),
    #[error("a group must hold this rank, and no rank twice")]
    BadGroup,
    #[error("an earlier call on this communicator panicked halfway")]
    Poisoned,
    #[error("{0} is `{1}`, which is not {2}")]
    Variable(&'static str, String, &'static str),
    #[error(transparent)]
    Unreadable(ReadError),
    #[error(
        "{name} was tuned for {runtime}, whose timings say nothing about the built-in runtime\n  \
         remedy: use a table from `colltune tune --runtime builtin`"
    )]
    ForeignTable { name: String, runtime: String },
    #[error("{name}: rule {rule}: {cause}")]
    Rule {
        name: String,
        rule: String,
        cause: ChoiceError,
    },
    #[error(transparent)]
    Choice(ChoiceError),
    #[error("rank {rank} cannot start: {reason}")]
    Unready { rank: u32, reason: String },
    #[error(
        "ranks 0 and {rank} hold different tables: {first} and {other}\n  \
         remedy: give every rank the same file, and have the launcher pass COLLTUNE_TABLE on \
         (with mpirun: -x COLLTUNE_TABLE)"
    )]
    DifferentTables {
        rank: u32,
        first: String,
        other: String,
    },
    #[error(
        "ranks 0 and {0} were told to use different transports\n  \
         remedy: have the launcher pass COLLTUNE_TRANSPORT on (with mpirun: -x COLLTUNE_TRANSPORT)"
    )]
    DifferentTransports(u32),
    #[error(
        "shared memory cannot join {0} to {1}\n  \
         remedy: leave the transport unset, which uses shared memory within each node"
    )]
    ShmAcrossNodes(String, String),
    #[error("the ranks cannot find each other: {cause}\n  remedy: {remedy}")]
    Launcher { cause: String, remedy: &'static str },
    #[error("cannot use verbs: {cause}\n  remedy: {remedy}")]
    Verbs { cause: String, remedy: &'static str },
    #[error("cannot {0}: {1}")]
    Io(&'static str, io::Error),
}

/// Says what a failed system call was for.
pub(super) trait IoContext<T> {
    fn doing(self, doing: &'static str) -> Result<T, Error>;
}

impl<T, E: Into<io::Error>> IoContext<T> for Result<T, E> {
    fn doing(self, doing: &'static str) -> Result<T, Error> {
        self.map_err(|error| Cause::Io(doing, error.into()).into())
    }
}

/// The rank that a failure started with. Ranks pass it on, so that all name the same one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("lost rank {rank}: {reason}")]
pub(super) struct RankLoss {
    pub rank: u32,
    pub reason: LossReason,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub(super) enum LossReason {
    #[error("its process ended, or its connection broke")]
    Ended,
    #[error("it does not answer, so it is stopped or its node is cut off")]
    Silent,
    #[error(
        "it is running, but did not make the matching call before the deadline (COLLTUNE_DEADLINE)"
    )]
    Late,
    #[error("it left the job after an error of its own")]
    Failed,
    #[error("it did not join the job before the deadline (COLLTUNE_DEADLINE)")]
    Absent,
}

impl LossReason {
    pub fn of(self, rank: u32) -> RankLoss {
        RankLoss { rank, reason: self }
    }
}
