//! Exchanges in which each of 2^k seats meets one partner at each of k levels.

use super::group::{Group, Seating};
use crate::steps::{Buffer, Order, Rank, Span, StepError, Steps};

/// Who meets whom.
pub trait Pattern: Copy {
    fn partner(self, seat: usize, level: u32) -> usize;
    /// Bit l says which half `seat` keeps at level l. Partners differ in that bit and agree in
    /// all lower ones, so they share a part of the vector, and each keeps one piece of it.
    fn halves(self, seat: usize) -> usize;
}

/// Partners at the distances 1, 2, 4 and so on, which keeps rank order.
#[derive(Clone, Copy)]
pub struct Hypercube;

impl Pattern for Hypercube {
    fn partner(self, seat: usize, level: u32) -> usize {
        seat ^ (1 << level)
    }

    fn halves(self, seat: usize) -> usize {
        seat
    }
}

/// One seat's part in one level.
pub struct Meeting {
    pub partner: Rank,
    pub mine: Span,
    pub theirs: Span,
    /// Puts the operand of the seat with the lower half on the left.
    pub order: Order,
}

impl Seating<'_> {
    /// How the caller and its partner at `level` divide what is left to them of `data`.
    pub fn meeting(&self, pattern: impl Pattern, data: Span, level: u32) -> Meeting {
        let halves = pattern.halves(self.seat);
        let half = |level: u32| (halves >> level) & 1;
        let shared = (0..level).fold(data, |part, level| part.halves()[half(level)]);
        Meeting {
            partner: self.rank(pattern.partner(self.seat, level)),
            mine: shared.halves()[half(level)],
            theirs: shared.halves()[1 - half(level)],
            order: [Order::OwnFirst, Order::MessageFirst][half(level)],
        }
    }

    /// Adds the guest's operand, if there is a guest, to `own`. Returns where the sum is.
    pub fn admit(&self, steps: &mut dyn Steps, own: Span, into: Span) -> Result<Span, StepError> {
        let Some(guest) = self.guest() else {
            return Ok(own);
        };
        steps.recv_reduce(guest, own, into, Order::OwnFirst)?;
        steps.wait()?;
        Ok(into)
    }

    /// Hands the guest, if there is one, the result.
    pub fn dismiss(&self, steps: &mut dyn Steps, result: Span) -> Result<(), StepError> {
        if let Some(guest) = self.guest() {
            steps.send(guest, result)?;
        }
        steps.wait()
    }

    /// Recursive halving: leaves each seat with its own piece of the result in the output.
    pub fn reduce_scatter(
        &self,
        steps: &mut dyn Steps,
        pattern: impl Pattern,
        own: Span,
    ) -> Result<(), StepError> {
        let output = own.at(Buffer::Output);
        let mut partial = self.admit(steps, own, output)?;
        for level in 0..self.levels {
            let meeting = self.meeting(pattern, partial, level);
            let into = meeting.mine.at(Buffer::Output);
            steps.send(meeting.partner, meeting.theirs)?;
            steps.recv_reduce(meeting.partner, meeting.mine, into, meeting.order)?;
            steps.wait()?;
            partial = output;
        }
        steps.copy(partial, output)
    }
}

/// A guest's whole part in an allreduce.
pub fn visit(steps: &mut dyn Steps, host: Rank, own: Span) -> Result<(), StepError> {
    steps.send(host, own)?;
    steps.wait()?;
    steps.recv(host, own.at(Buffer::Output))?;
    steps.wait()
}

/// A reduce-scatter, and an allgather that retraces it. Each element is reduced on one rank
/// only, so all ranks get the same bits.
pub fn allreduce(
    steps: &mut dyn Steps,
    group: Group,
    pattern: impl Pattern,
    own: Span,
) -> Result<(), StepError> {
    let (seating, output) = (Seating::new(group), own.at(Buffer::Output));
    if let Some(host) = seating.host() {
        return visit(steps, host, own);
    }
    seating.reduce_scatter(steps, pattern, own)?;
    for level in (0..seating.levels).rev() {
        let meeting = seating.meeting(pattern, output, level);
        steps.send(meeting.partner, meeting.mine)?;
        steps.recv(meeting.partner, meeting.theirs)?;
        steps.wait()?;
    }
    seating.dismiss(steps, output)
}
