//! The hierarchical allreduce for long vectors: the leaders run Rabenseifner's algorithm.
//!
//! Cost: Rabenseifner's over N nodes, and ⌈log₂ m⌉(2α′ + 2nβ′ + nγ) among a node's m ranks.
//! Restrictions: a commutative operation. Without a hierarchy it is one of its parts, and with
//! too few elements some leaders have no block.

use super::hierarchical;
use crate::algo::catalogue::{Entry, Kind, Need, ParamValues};
use crate::algo::parts::butterfly::{self, Hypercube};
use crate::steps::{Call, StepError, Steps};

pub static ALLREDUCE: Entry = Entry {
    needs: &[Need::Hierarchy, Need::ElementPerRank],
    ..Entry::new(Kind::Allreduce, "hierarchical_rabenseifner", allreduce)
};

fn allreduce(steps: &mut dyn Steps, call: &Call, _: ParamValues) -> Result<(), StepError> {
    hierarchical::allreduce(steps, call, |steps, leaders, own| {
        butterfly::allreduce(steps, leaders, Hypercube, own)
    })
}
