//! Van de Geijn's broadcast: a binomial scatter, then an allgather around a ring. No rank is
//! sent what it already holds.
//!
//! Cost: (⌈log₂ p⌉ + p − 1)α + 2nβ(p − 1)/p.
//! Restrictions: with fewer elements than ranks, some ranks have no block.

use super::binomial;
use crate::algo::catalogue::{Entry, Kind, Need, ParamValues};
use crate::algo::parts::group::Group;
use crate::steps::{Call, StepError, Steps};

pub static BCAST: Entry = Entry {
    needs: &[Need::ElementPerRank],
    ..Entry::new(Kind::Bcast, "scatter_ring", bcast)
};

fn bcast(steps: &mut dyn Steps, call: &Call, _: ParamValues) -> Result<(), StepError> {
    let (group, data) = (Group::everyone(call), call.output());
    let Group { me, size, .. } = group;
    // The scatter hands each place the blocks of its whole subtree.
    let scattered = |place| place..size.min(place + (1 << binomial::levels(place, size)));

    if let Some(parent) = binomial::links(group).parent {
        steps.recv(parent, data.blocks(scattered(me), size))?;
        steps.wait()?;
    }
    for level in (0..binomial::levels(me, size)).rev() {
        let child = me + (1 << level);
        if child < size {
            steps.send(group.rank(child), data.blocks(scattered(child), size))?;
            steps.wait()?;
        }
    }

    let (next, previous) = (group.ahead(1), group.behind(1));
    for round in 1..size {
        let (outgoing, incoming) = (group.behind(round - 1), group.behind(round));
        if !scattered(next).contains(&outgoing) {
            steps.send(group.rank(next), data.block(outgoing, size))?;
        }
        if !scattered(me).contains(&incoming) {
            steps.recv(group.rank(previous), data.block(incoming, size))?;
        }
        steps.wait()?;
    }
    Ok(())
}
