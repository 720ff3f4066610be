//! Every built-in algorithm, with what it needs and what it promises.

use core::ops::RangeInclusive;

use super::family::*;
use crate::steps::{Call, StepError, Steps};

/// Tests hold each entry's claims against the schedule checker.
pub static ENTRIES: &[&Entry] = &[
    &linear::BCAST,
    &chain::BCAST,
    &pipeline::BCAST,
    &binary::BCAST,
    &split_binary::BCAST,
    &binomial::BCAST,
    &knomial::BCAST,
    &scatter_doubling::BCAST,
    &scatter_ring::BCAST,
    &double_binary::BCAST,
    &bine::BCAST,
    &circulant::BCAST,
    &node_leader::BCAST,
    &direct_scatter::BCAST,
    &hierarchical_direct::SCATTER_BCAST,
    &linear::REDUCE,
    &chain::REDUCE,
    &pipeline::REDUCE,
    &binary::REDUCE,
    &binomial::REDUCE,
    &knomial::REDUCE,
    &in_order_binary::REDUCE,
    &rabenseifner::REDUCE,
    &double_binary::REDUCE,
    &bine::REDUCE,
    &circulant::REDUCE,
    &node_leader::REDUCE,
    &direct_scatter::REDUCE,
    &hierarchical_direct::SCATTER_REDUCE,
    &reduce_bcast::ALLREDUCE,
    &recursive_doubling::ALLREDUCE,
    &ring::ALLREDUCE,
    &segmented_ring::ALLREDUCE,
    &rabenseifner::ALLREDUCE,
    &swing::ALLREDUCE,
    &hierarchical::ALLREDUCE,
    &hierarchical_rabenseifner::ALLREDUCE,
    &direct::ALLREDUCE,
    &direct_scatter::ALLREDUCE,
    &hierarchical_direct::ALLREDUCE,
    &hierarchical_direct::SCATTER_ALLREDUCE,
];

/// A collective that the built-in runtime has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Kind {
    Bcast,
    Reduce,
    Allreduce,
}

impl Kind {
    pub const ALL: [Self; 3] = [Self::Bcast, Self::Reduce, Self::Allreduce];

    pub fn name(self) -> &'static str {
        ["bcast", "reduce", "allreduce"][self as usize]
    }

    pub fn entries(self) -> impl Iterator<Item = &'static Entry> {
        ENTRIES.iter().copied().filter(move |it| it.kind == self)
    }
}

/// One algorithm for one collective.
#[derive(Debug)]
pub struct Entry {
    pub kind: Kind,
    pub name: &'static str,
    pub params: &'static [Param],
    pub needs: &'static [Need],
    /// Whether operands are combined in rank order at every root, as an operation that does
    /// not commute requires.
    pub keeps_order: bool,
    /// The elements of scratch that it needs.
    pub(super) scratch: fn(&Call, ParamValues) -> usize,
    pub(super) run: RunFn,
}

pub(super) type RunFn = fn(&mut dyn Steps, &Call, ParamValues) -> Result<(), StepError>;

impl Entry {
    /// An entry without parameters, needs or scratch. Only a broadcast claims to keep order.
    pub(super) const fn new(kind: Kind, name: &'static str, run: RunFn) -> Self {
        Self {
            kind,
            name,
            params: &[],
            needs: &[],
            keeps_order: matches!(kind, Kind::Bcast),
            scratch: |_, _| 0,
            run,
        }
    }
}

/// What an algorithm needs to be worth a timing. Without it the result is still right, but the
/// schedule is that of a simpler algorithm, or has too many messages.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Need {
    /// At least this many ranks.
    Procs(u32),
    AtMostProcs(u32),
    AtMostNodes(u32),
    /// At least this many elements.
    Elements(u64),
    /// An element for each rank.
    ElementPerRank,
    /// Several nodes, and several ranks on one of them.
    Hierarchy,
}

/// A parameter with the values that a sweep tries. The first holds where a choice sets none.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Param {
    /// The most bytes in one message, or 0 for no limit. A message holds whole elements.
    Segment(&'static [u32]),
    /// The number of chains.
    Fanout(&'static [u32]),
    /// The base of a k-nomial tree, or the ranks in one exchange.
    Radix(&'static [u32]),
}

impl Param {
    /// For trees, which work with whole vectors too.
    pub(super) const WHOLE_OR_SEGMENTS: Self = Self::Segment(&[0, 64 << 10]);
    /// For algorithms that live by pipelining.
    pub(super) const SEGMENTS: Self = Self::Segment(&[128 << 10, 16 << 10]);
    /// Messages that an MPI library sends without first asking the receiver. Its limit lies between
    /// 4 and 64 KiB, with the header, and depends on the transport.
    pub(super) const EAGER_SEGMENTS: Self = Self::Segment(&[8000, 4000, 32000]);
    /// For trees that suit short vectors: a table may set a segment size, but no sweep does.
    pub(super) const WHOLE: Self = Self::Segment(&[0]);

    pub fn name(self) -> &'static str {
        match self {
            Self::Segment(_) => "segment",
            Self::Fanout(_) => "fanout",
            Self::Radix(_) => "radix",
        }
    }

    pub fn swept(self) -> &'static [u32] {
        let (Self::Segment(values) | Self::Fanout(values) | Self::Radix(values)) = self;
        values
    }

    pub fn allowed(self) -> RangeInclusive<u32> {
        match self {
            Self::Segment(_) => 0..=1 << 30,
            Self::Fanout(_) => 1..=1024,
            Self::Radix(_) => 2..=1024,
        }
    }
}

/// The parameters' values. Those that an algorithm does not take are 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct ParamValues {
    pub segment: u32,
    pub fanout: u32,
    pub radix: u32,
}

impl ParamValues {
    pub fn slot(&mut self, param: Param) -> &mut u32 {
        match param {
            Param::Segment(_) => &mut self.segment,
            Param::Fanout(_) => &mut self.fanout,
            Param::Radix(_) => &mut self.radix,
        }
    }

    /// The most elements in one segment: never 0.
    pub fn segment_len(self, call: &Call) -> usize {
        match self.segment {
            0 => call.count.max(1),
            bytes => (bytes as usize / call.element.max(1)).max(1),
        }
    }
}
