//! The ring, run on one stretch of p segments after another. A block is passed on while it is
//! still in the cache.
//!
//! Cost: 2(p − 1)⌈k/p⌉α + (2β + γ)n(p − 1)/p.
//! Restrictions: a commutative operation. With fewer elements than ranks, some ranks have no
//! block.

use super::ring;
use crate::algo::catalogue::{Entry, Kind, Need, Param, ParamValues};
use crate::algo::parts::group::Group;
use crate::steps::{Call, StepError, Steps};

pub static ALLREDUCE: Entry = Entry {
    params: &[Param::SEGMENTS],
    needs: &[Need::ElementPerRank],
    ..Entry::new(Kind::Allreduce, "segmented_ring", allreduce)
};

fn allreduce(steps: &mut dyn Steps, call: &Call, settings: ParamValues) -> Result<(), StepError> {
    let group = Group::everyone(call);
    let stretch = settings.segment_len(call).saturating_mul(group.size);
    let mut stretches = call.input().segments(stretch);
    stretches.try_for_each(|input| ring::allreduce(steps, group, input))
}
