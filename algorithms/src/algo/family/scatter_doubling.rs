//! A binomial scatter, then an allgather by recursive doubling. No rank is sent what it
//! already holds.
//!
//! Cost: 2α log₂ p + 2nβ(p − 1)/p, and α + nβ more unless p is a power of two.
//! Restrictions: with fewer elements than ranks, some ranks have no block.

use crate::algo::catalogue::{Entry, Kind, Need, ParamValues};
use crate::algo::parts::butterfly::Hypercube;
use crate::algo::parts::group::{Group, VirtualRanks};
use crate::steps::{Call, StepError, Steps};

pub static BCAST: Entry = Entry {
    needs: &[Need::ElementPerRank],
    ..Entry::new(Kind::Bcast, "scatter_doubling", bcast)
};

fn bcast(steps: &mut dyn Steps, call: &Call, _: ParamValues) -> Result<(), StepError> {
    let (vranks, data) = (VirtualRanks::new(Group::everyone(call)), call.output());
    if let Some(proxy) = vranks.proxy() {
        steps.recv(proxy, data)?;
        return steps.wait();
    }
    // At a level, the virtual ranks below 2^level scatter to the next 2^level.
    let stage = |level: u32| vranks.vrank >> level;
    for level in 0..vranks.levels {
        let exchange = vranks.exchange(Hypercube, data, level);
        match stage(level) {
            0 => steps.send(exchange.partner, exchange.theirs)?,
            1 => steps.recv(exchange.partner, exchange.mine)?,
            _ => {}
        }
        steps.wait()?;
    }
    for level in (0..vranks.levels).rev() {
        let exchange = vranks.exchange(Hypercube, data, level);
        if stage(level) != 1 {
            steps.send(exchange.partner, exchange.mine)?;
        }
        if stage(level) != 0 {
            steps.recv(exchange.partner, exchange.theirs)?;
        }
        steps.wait()?;
    }
    vranks.fold_out(steps, data)
}
