//! The rules about memory that an executor relies on.

use std::collections::VecDeque;

use super::{CheckError, Misuse};
use crate::algo::Kind;
use crate::algo::schedule::Schedule;
use crate::steps::{Buffer, Rank, Span, Step};

pub fn check(schedule: &Schedule) -> Result<(), CheckError> {
    for (rank, program) in (0..).map(Rank).zip(&schedule.programs) {
        let fault = |step, misuse| CheckError::Misuse { rank, step, misuse };
        let mut flight = VecDeque::<(usize, Access)>::new();
        for (index, &step) in program.steps.iter().enumerate() {
            let access = match Access::of(step) {
                Ok(access) => access,
                Err(latest) => {
                    flight.drain(..flight.len().saturating_sub(latest));
                    continue;
                }
            };
            access
                .check(schedule, rank)
                .map_err(|misuse| fault(index, misuse))?;
            if flight.iter().any(|(_, other)| access.meets(other)) {
                return Err(fault(index, Misuse::Overlap));
            }
            flight.extend(access.peer.map(|_| (index, access)));
        }
        if let Some(&(index, _)) = flight.front() {
            return Err(fault(index, Misuse::Unfinished));
        }
    }
    Ok(())
}

/// What one step touches. A step with a peer goes on until a wait completes it.
#[derive(Clone, Copy)]
struct Access {
    peer: Option<Rank>,
    reads: Option<Span>,
    writes: Option<Span>,
}

impl Access {
    /// A wait gives the number of messages that it leaves in flight.
    fn of(step: Step) -> Result<Self, usize> {
        let (peer, reads, writes) = match step {
            Step::Wait => return Err(0),
            Step::WaitAllBut(latest) => return Err(latest),
            Step::Send { to, data } => (Some(to), Some(data), None),
            Step::Recv { from, data } => (Some(from), None, Some(data)),
            Step::RecvReduce {
                from, own, into, ..
            } => (Some(from), (own != into).then_some(own), Some(into)),
            Step::Copy { from, into } | Step::Reduce { from, into, .. } => {
                (None, Some(from), Some(into))
            }
        };
        Ok(Self {
            peer,
            reads,
            writes,
        })
    }

    fn check(&self, schedule: &Schedule, rank: Rank) -> Result<(), Misuse> {
        let is_bcast = schedule.kind == Kind::Bcast;
        let outside = |span: Span| {
            let len = match span.buffer {
                Buffer::Input if is_bcast => 0,
                Buffer::Input | Buffer::Output => schedule.count,
                Buffer::Scratch => schedule.programs[rank.0 as usize].scratch,
            };
            span.len == 0 || span.start.saturating_add(span.len) > len
        };
        let read_only = |span: Span| match span.buffer {
            Buffer::Input => true,
            Buffer::Output => is_bcast && rank == schedule.root,
            Buffer::Scratch => false,
        };
        let invalid = |peer: Rank| peer == rank || peer.0 as usize >= schedule.programs.len();

        match self.reads.zip(self.writes) {
            _ if self.peer.is_some_and(invalid) => Err(Misuse::Peer),
            _ if self.reads.into_iter().chain(self.writes).any(outside) => Err(Misuse::Bounds),
            _ if self.writes.is_some_and(read_only) => Err(Misuse::ReadOnly),
            Some((read, written)) if read.len != written.len => Err(Misuse::Lengths),
            Some((read, written)) if overlap(read, written) => Err(Misuse::Overlap),
            _ => Ok(()),
        }
    }

    /// Whether one of the two writes what the other touches.
    fn meets(&self, other: &Self) -> bool {
        let pairs = [
            (self.reads, other.writes),
            (self.writes, other.writes),
            (self.writes, other.reads),
        ];
        pairs
            .into_iter()
            .filter_map(|(a, b)| a.zip(b))
            .any(|(a, b)| overlap(a, b))
    }
}

fn overlap(a: Span, b: Span) -> bool {
    a.buffer == b.buffer && a.start < b.start + b.len && b.start < a.start + a.len
}
