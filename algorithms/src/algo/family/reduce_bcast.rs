//! A binomial reduction to rank 0, then a binomial broadcast.
//!
//! Cost: ⌈log₂ p⌉(2kα + 2nβ + nγ).
//! Restrictions: none. It keeps rank order, because places and ranks agree under root 0.

use super::binomial;
use crate::algo::catalogue::{Entry, Kind, Param, ParamValues};
use crate::algo::parts::group::Group;
use crate::steps::{Call, StepError, Steps};

pub static ALLREDUCE: Entry = Entry {
    params: &[Param::WHOLE],
    keeps_order: true,
    ..Entry::new(Kind::Allreduce, "reduce_bcast", allreduce)
};

fn allreduce(steps: &mut dyn Steps, call: &Call, settings: ParamValues) -> Result<(), StepError> {
    let links = binomial::links(Group::everyone(call));
    let segment = settings.segment_len(call);
    links.reduce(steps, call, segment)?;
    links.bcast(steps, call.output(), segment)
}
