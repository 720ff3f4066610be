//! The rules about memory that an executor relies on.

use super::{CheckError, Misuse};
use crate::algo::Kind;
use crate::algo::schedule::Schedule;
use crate::steps::{Buffer, Rank, Span, Step};

pub fn check(schedule: &Schedule) -> Result<(), CheckError> {
    for (rank, program) in (0..).map(Rank).zip(&schedule.programs) {
        let fault = |step, misuse| CheckError::Misuse { rank, step, misuse };
        let mut flight = InFlight::default();
        for (index, &step) in program.steps.iter().enumerate() {
            let Some(access) = Access::of(step) else {
                flight = InFlight::default();
                continue;
            };
            let checked = access
                .check(schedule, rank)
                .and_then(|()| flight.add(&access));
            checked.map_err(|misuse| fault(index, misuse))?;
            if access.peer.is_some() {
                flight.since.get_or_insert(index);
            }
        }
        if let Some(index) = flight.since {
            return Err(fault(index, Misuse::Unfinished));
        }
    }
    Ok(())
}

/// What one step touches. A step with a peer goes on until the next wait.
struct Access {
    peer: Option<Rank>,
    reads: Option<Span>,
    writes: Option<Span>,
}

impl Access {
    fn of(step: Step) -> Option<Self> {
        let (peer, reads, writes) = match step {
            Step::Wait => return None,
            Step::Send { to, data } => (Some(to), Some(data), None),
            Step::Recv { from, data } => (Some(from), None, Some(data)),
            Step::RecvReduce {
                from, own, into, ..
            } => (Some(from), (own != into).then_some(own), Some(into)),
            Step::Copy { from, into } => (None, Some(from), Some(into)),
        };
        Some(Self {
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
}

/// The steps started since the last wait.
#[derive(Default)]
struct InFlight {
    /// The first one's index.
    since: Option<usize>,
    reads: Vec<Span>,
    writes: Vec<Span>,
}

impl InFlight {
    fn add(&mut self, access: &Access) -> Result<(), Misuse> {
        let meets = |span: Option<Span>, others: &[Span]| {
            span.is_some_and(|span| others.iter().any(|&other| overlap(span, other)))
        };
        if meets(access.reads, &self.writes)
            || meets(access.writes, &self.writes)
            || meets(access.writes, &self.reads)
        {
            return Err(Misuse::Overlap);
        }
        if access.peer.is_some() {
            self.reads.extend(access.reads);
            self.writes.extend(access.writes);
        }
        Ok(())
    }
}

fn overlap(a: Span, b: Span) -> bool {
    a.buffer == b.buffer && a.start < b.start + b.len && b.start < a.start + a.len
}
