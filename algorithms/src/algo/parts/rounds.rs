//! Broadcasts in numbered rounds, and the reductions that run them backwards.

use crate::steps::{Buffer, Call, Order, Rank, Span, StepError, Steps};

/// One rank's part in a broadcast. In a round it sends at most one block of the output and
/// receives at most one, and both ends of a message agree on its round, so no wait can deadlock.
/// Every rank but the root receives every block once.
pub trait RoundSchedule {
    /// The rank does nothing from this round on.
    fn rounds(&self) -> usize;
    /// All of a rank's steps with one block lie within this many rounds of the first.
    fn lifetime(&self) -> usize;
    fn outgoing(&self, round: usize) -> Option<(Rank, Span)>;
    fn incoming(&self, round: usize) -> Option<(Rank, Span)>;

    fn bcast(&self, steps: &mut dyn Steps) -> Result<(), StepError> {
        for round in 0..self.rounds() {
            if let Some((to, block)) = self.outgoing(round) {
                steps.send(to, block)?;
            }
            if let Some((from, block)) = self.incoming(round) {
                steps.recv(from, block)?;
            }
            steps.wait()?;
        }
        Ok(())
    }

    /// Reverses time and every message, so that operands flow together where copies spread.
    fn reduce(&self, steps: &mut dyn Steps, call: &Call) -> Result<(), StepError> {
        if call.placement.procs() == 1 {
            return steps.copy(call.input(), call.output());
        }
        for round in (0..self.rounds()).rev() {
            // A block moves from the input to the output when its first operand arrives.
            let partial = |block: Span| {
                let done = round + 1..=round + self.lifetime();
                let mut arrived = done.filter_map(|round| self.outgoing(round));
                match arrived.any(|(_, other)| other == block) {
                    true => block,
                    false => block.at(Buffer::Input),
                }
            };
            if let Some((to, block)) = self.incoming(round) {
                steps.send(to, partial(block))?;
            }
            if let Some((from, block)) = self.outgoing(round) {
                steps.recv_reduce(from, partial(block), block, Order::OwnFirst)?;
            }
            steps.wait()?;
        }
        Ok(())
    }
}
