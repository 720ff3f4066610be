//! Exchanges in which each of 2^k virtual ranks has one partner at each of k levels.

use super::group::{Group, VirtualRanks};
use crate::steps::{Buffer, Order, Rank, Span, StepError, Steps};

/// Which virtual ranks exchange with each other.
pub trait Pairing: Copy {
    fn partner(self, vrank: usize, level: u32) -> usize;
    /// Bit l says which half `vrank` keeps at level l. Partners differ in that bit and agree in
    /// all lower ones, so they share a part of the vector, and each keeps one piece of it.
    fn halves(self, vrank: usize) -> usize;
}

/// Partners at the distances 1, 2, 4 and so on, which keeps rank order.
#[derive(Clone, Copy)]
pub struct Hypercube;

impl Pairing for Hypercube {
    fn partner(self, vrank: usize, level: u32) -> usize {
        vrank ^ (1 << level)
    }

    fn halves(self, vrank: usize) -> usize {
        vrank
    }
}

/// One virtual rank's part in one level.
pub struct LevelExchange {
    pub partner: Rank,
    pub mine: Span,
    pub theirs: Span,
    /// Puts the operand of the virtual rank with the lower half on the left.
    pub order: Order,
}

impl VirtualRanks<'_> {
    /// How the caller and its partner at `level` divide what is left to them of `data`.
    pub fn exchange(&self, pairing: impl Pairing, data: Span, level: u32) -> LevelExchange {
        let halves = pairing.halves(self.vrank);
        let half = |level: u32| (halves >> level) & 1;
        let shared = (0..level).fold(data, |part, level| part.halves()[half(level)]);
        LevelExchange {
            partner: self.rank(pairing.partner(self.vrank, level)),
            mine: shared.halves()[half(level)],
            theirs: shared.halves()[1 - half(level)],
            order: [Order::OwnFirst, Order::MessageFirst][half(level)],
        }
    }

    /// Adds the extra rank's operand, if there is one, to `own`. Returns where the sum is.
    pub fn fold_in(&self, steps: &mut dyn Steps, own: Span, into: Span) -> Result<Span, StepError> {
        let Some(extra) = self.extra() else {
            return Ok(own);
        };
        steps.recv_reduce(extra, own, into, Order::OwnFirst)?;
        steps.wait()?;
        Ok(into)
    }

    /// Sends the extra rank, if there is one, the result.
    pub fn fold_out(&self, steps: &mut dyn Steps, result: Span) -> Result<(), StepError> {
        if let Some(extra) = self.extra() {
            steps.send(extra, result)?;
        }
        steps.wait()
    }

    /// Recursive halving: leaves each virtual rank with its own piece of the result in the output.
    pub fn reduce_scatter(
        &self,
        steps: &mut dyn Steps,
        pairing: impl Pairing,
        own: Span,
    ) -> Result<(), StepError> {
        let output = own.at(Buffer::Output);
        let mut partial = self.fold_in(steps, own, output)?;
        for level in 0..self.levels {
            let exchange = self.exchange(pairing, partial, level);
            let into = exchange.mine.at(Buffer::Output);
            steps.send(exchange.partner, exchange.theirs)?;
            steps.recv_reduce(exchange.partner, exchange.mine, into, exchange.order)?;
            steps.wait()?;
            partial = output;
        }
        steps.copy(partial, output)
    }
}

/// An extra rank's whole part in an allreduce.
pub fn through_proxy(steps: &mut dyn Steps, proxy: Rank, own: Span) -> Result<(), StepError> {
    steps.send(proxy, own)?;
    steps.wait()?;
    steps.recv(proxy, own.at(Buffer::Output))?;
    steps.wait()
}

/// A reduce-scatter, and an allgather that retraces it. Each element is reduced on one rank
/// only, so all ranks get the same bits.
pub fn allreduce(
    steps: &mut dyn Steps,
    group: Group,
    pairing: impl Pairing,
    own: Span,
) -> Result<(), StepError> {
    let (vranks, output) = (VirtualRanks::new(group), own.at(Buffer::Output));
    if let Some(proxy) = vranks.proxy() {
        return through_proxy(steps, proxy, own);
    }
    vranks.reduce_scatter(steps, pairing, own)?;
    for level in (0..vranks.levels).rev() {
        let exchange = vranks.exchange(pairing, output, level);
        steps.send(exchange.partner, exchange.mine)?;
        steps.recv(exchange.partner, exchange.theirs)?;
        steps.wait()?;
    }
    vranks.fold_out(steps, output)
}
