//! What runs where no table decides.

use super::Algorithm;
use super::catalogue::Kind;
use super::family::*;
use crate::steps::Call;

/// From here up, moving the bytes costs more than the extra rounds that it takes to split them.
const LONG: usize = 64 << 10;
/// A ring's p rounds pay only where each rank's block has this many bytes.
const RING_BLOCK: usize = 32 << 10;

impl Algorithm {
    /// The algorithm that `default` stands for. Every rank of a call gets the same answer.
    #[inline]
    pub fn default_for(kind: Kind, call: &Call) -> Self {
        let procs = call.placement.procs() as usize;
        let hierarchy = (2..procs).contains(&call.placement.nodes().len());
        let bytes = call.count.saturating_mul(call.element);
        let long = bytes >= LONG;
        Self::of(match kind {
            Kind::Bcast if procs <= 2 => &linear::BCAST,
            Kind::Bcast if hierarchy => &node_leader::BCAST,
            Kind::Bcast if long && procs >= 8 => &scatter_doubling::BCAST,
            Kind::Bcast => &binomial::BCAST,
            Kind::Reduce if procs <= 2 => &linear::REDUCE,
            Kind::Reduce if long => &rabenseifner::REDUCE,
            Kind::Reduce if hierarchy => &node_leader::REDUCE,
            Kind::Reduce => &binomial::REDUCE,
            Kind::Allreduce if long && bytes >= RING_BLOCK * procs => &ring::ALLREDUCE,
            Kind::Allreduce if long => &rabenseifner::ALLREDUCE,
            Kind::Allreduce if hierarchy => &hierarchical::ALLREDUCE,
            Kind::Allreduce => &recursive_doubling::ALLREDUCE,
        })
    }
}
