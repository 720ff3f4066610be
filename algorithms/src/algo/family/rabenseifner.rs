//! Rabenseifner's reductions: a reduce-scatter by recursive halving, then a binomial gather or
//! an allgather by recursive doubling.
//!
//! Cost: 2α log₂ p + (2β + γ)n(p − 1)/p. Unless p is a power of two, some ranks first hand their
//! vectors to a neighbour, at α + n(β + γ), and in an allreduce get the result back, at α + nβ.
//! Restrictions: with fewer elements than ranks, some ranks have no block. The allreduce keeps
//! rank order; the reduce needs a commutative operation.

use crate::algo::catalogue::{Entry, Kind, Need, ParamValues};
use crate::algo::parts::butterfly::{self, Hypercube};
use crate::algo::parts::group::{Group, VirtualRanks};
use crate::steps::{Call, StepError, Steps};

pub static REDUCE: Entry = Entry {
    needs: &[Need::ElementPerRank],
    ..Entry::new(Kind::Reduce, "rabenseifner", reduce)
};

pub static ALLREDUCE: Entry = Entry {
    needs: &[Need::ElementPerRank],
    keeps_order: true,
    ..Entry::new(Kind::Allreduce, "rabenseifner", |steps, call, _| {
        butterfly::allreduce(steps, Group::everyone(call), Hypercube, call.input())
    })
};

fn reduce(steps: &mut dyn Steps, call: &Call, _: ParamValues) -> Result<(), StepError> {
    let vranks = VirtualRanks::new(Group::everyone(call));
    if let Some(proxy) = vranks.proxy() {
        steps.send(proxy, call.input())?;
        return steps.wait();
    }
    vranks.reduce_scatter(steps, Hypercube, call.input())?;
    for level in (0..vranks.levels).rev() {
        let exchange = vranks.exchange(Hypercube, call.output(), level);
        if vranks.vrank >> level == 1 {
            steps.send(exchange.partner, exchange.mine)?;
            return steps.wait();
        }
        steps.recv(exchange.partner, exchange.theirs)?;
        steps.wait()?;
    }
    Ok(())
}
