//! Every built-in algorithm, with what it needs and what it promises.

use std::ops::RangeInclusive;

use colltune_decision_tables::{Choice, Collective};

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
    &reduce_bcast::ALLREDUCE,
    &recursive_doubling::ALLREDUCE,
    &ring::ALLREDUCE,
    &segmented_ring::ALLREDUCE,
    &rabenseifner::ALLREDUCE,
    &swing::ALLREDUCE,
    &hierarchical::ALLREDUCE,
    &hierarchical_rabenseifner::ALLREDUCE,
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

    pub fn of(collective: &Collective) -> Option<Self> {
        Self::ALL
            .into_iter()
            .find(|kind| kind.collective() == *collective)
    }

    pub fn collective(self) -> Collective {
        match self {
            Self::Bcast => Collective::Bcast,
            Self::Reduce => Collective::Reduce,
            Self::Allreduce => Collective::Allreduce,
        }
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
    /// Whether it needs a scratch buffer as long as the vector, from three ranks up.
    pub scratch: bool,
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
            scratch: false,
            run,
        }
    }

    /// Every combination of the parameters' swept values.
    pub fn candidates(&self) -> Vec<Choice> {
        let mut choices = vec![Choice::named(self.name)];
        for &param in self.params {
            let set = |choice: Choice| {
                param.swept().iter().map(move |&value| match value {
                    0 => choice.clone(),
                    _ => choice.clone().with(param.name(), value),
                })
            };
            choices = choices.into_iter().flat_map(set).collect();
        }
        choices
    }
}

/// What a sweep of `collective` measures besides `default`.
pub fn candidates(collective: &Collective) -> Vec<Choice> {
    let entries = Kind::of(collective).into_iter().flat_map(Kind::entries);
    entries.flat_map(Entry::candidates).collect()
}

/// What an algorithm needs to live up to its name. Without it the result is still right, but
/// the schedule is that of a simpler algorithm, so a sweep does not credit the timing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Need {
    /// At least this many ranks.
    Procs(u32),
    /// At least this many elements.
    Elements(u64),
    /// An element for each rank.
    ElementPerRank,
    /// Several nodes, and several ranks on one of them.
    Hierarchy,
}

/// A parameter with the values that a sweep tries. The first holds where a choice sets none.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Param {
    /// The most bytes in one message, or 0 for no limit. A message holds whole elements.
    Segment(&'static [u32]),
    /// The number of chains.
    Fanout(&'static [u32]),
    /// The base of a k-nomial tree.
    Radix(&'static [u32]),
}

impl Param {
    /// For trees, which work with whole vectors too.
    pub(super) const WHOLE_OR_SEGMENTS: Self = Self::Segment(&[0, 64 << 10]);
    /// For algorithms that live by pipelining.
    pub(super) const SEGMENTS: Self = Self::Segment(&[128 << 10, 16 << 10]);
    /// For trees that suit short vectors: a table may set a segment size, but no sweep does.
    pub(super) const WHOLE: Self = Self::Segment(&[0]);

    pub fn name(self) -> &'static str {
        self.into()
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
