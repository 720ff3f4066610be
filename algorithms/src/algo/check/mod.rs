//! Proves a schedule right, without running it.
//!
//! The proof replays the schedule on symbols: a run of elements holds an expression over the
//! ranks' operands. A send finishes only once its receive has started. Since messages name
//! their peers and match in order, and messages in flight share no memory that one of them
//! writes, every real timing computes the same expressions, with or without buffering.

mod access;
mod replay;
mod symbols;

use std::ops::Range;

use self::symbols::{Expressions, SymbolicMemory};
use super::Kind;
use super::schedule::Schedule;
use crate::steps::{Buffer, Rank, Span};

/// Why a schedule is wrong.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum CheckError {
    #[error("step {step} of rank {} {misuse}", rank.0)]
    Misuse {
        rank: Rank,
        step: usize,
        misuse: Misuse,
    },
    #[error("rank {} sends {sent} elements where rank {} expects {expected}", from.0, to.0)]
    Length {
        from: Rank,
        to: Rank,
        sent: usize,
        expected: usize,
    },
    /// Each rank waits for the next. The last one has finished, or is in the list twice.
    #[error("ranks wait for each other for ever: {:?}", Vec::from_iter(chain.iter().map(|it| it.0)))]
    Deadlock { chain: Vec<Rank> },
    #[error("elements {elements:?} of rank {} {flaw}", rank.0)]
    Result {
        rank: Rank,
        elements: Range<usize>,
        flaw: WrongResult,
    },
}

/// A breach of the rules of [`Steps`](crate::steps::Steps).
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Misuse {
    #[error("names no other rank of the call")]
    Peer,
    #[error("uses a span that is empty or outside its buffer")]
    Bounds,
    #[error("uses spans of different lengths")]
    Lengths,
    #[error("writes to memory that the caller passed as read-only")]
    ReadOnly,
    #[error("shares memory with a message in flight, or its spans overlap")]
    Overlap,
    #[error("is never waited for")]
    Unfinished,
}

/// What is wrong with part of a result.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum WrongResult {
    #[error("hold memory that was never written, or data from other elements")]
    Garbage,
    #[error("lack the operand of rank {}", .0.0)]
    Missing(Rank),
    #[error("hold the operand of rank {} twice", .0.0)]
    Twice(Rank),
    #[error("combine their operands out of rank order")]
    OutOfOrder,
    #[error("are not combined as on rank 0, so floating-point results would differ")]
    Unlike,
}

/// Proves that `schedule` keeps the rules of [`Steps`](crate::steps::Steps), cannot deadlock,
/// and leaves exactly the right result: in rank order, if `in_order`.
pub fn check(schedule: &Schedule, in_order: bool) -> Result<(), CheckError> {
    access::check(schedule)?;
    let mut expressions = Expressions::new(schedule.programs.len());
    let memories = replay::replay(schedule, &mut expressions)?;
    let (Schedule { kind, root, .. }, len) = (schedule, schedule.count);
    let result = |memory: &SymbolicMemory| memory.read(Span::whole(Buffer::Output, len));

    let first = result(&memories[0]);
    for (rank, memory) in (0..).map(Rank).zip(&memories) {
        if *kind == Kind::Reduce && rank != *root {
            continue;
        }
        for (elements, value) in symbols::pairs(&result(memory), &first) {
            let judged = match value.0.of_elements_from(elements.start) {
                None => Err(WrongResult::Garbage),
                // Only the root of a broadcast has an operand.
                Some(_) if *kind == Kind::Bcast => Ok(()),
                Some(whole) => expressions.judge(whole, in_order),
            };
            let alike = *kind != Kind::Allreduce || value.0 == value.1;
            let judged = judged.and(if alike {
                Ok(())
            } else {
                Err(WrongResult::Unlike)
            });
            judged.map_err(|flaw| CheckError::Result {
                rank,
                elements,
                flaw,
            })?;
        }
    }
    Ok(())
}
