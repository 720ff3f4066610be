//! The rules file of Open MPI's `tuned` component, in the classic format of versions 4 and 5.

mod lint;
mod read;
mod scan;
mod write;

use std::ops::Range;

pub(super) use self::lint::lint;
pub use self::write::with_canaries;
pub(super) use self::write::write;
use super::Outcome;
use crate::catalogue::key_factor;
use crate::target::Target;
use crate::{Cell, Collective, Procs};

const VERSION_MARK: &str = "rule-file-version-";

/// The collectives, by their id.
pub(super) const COLLECTIVES: [&str; 22] = [
    "allgather",
    "allgatherv",
    "allreduce",
    "alltoall",
    "alltoallv",
    "alltoallw",
    "barrier",
    "bcast",
    "exscan",
    "gather",
    "gatherv",
    "reduce",
    "reduce_scatter",
    "reduce_scatter_block",
    "scan",
    "scatter",
    "scatterv",
    "neighbor_allgather",
    "neighbor_allgatherv",
    "neighbor_alltoall",
    "neighbor_alltoallv",
    "neighbor_alltoallw",
];

/// A rules file that Open MPI accepts.
#[derive(Clone, Debug)]
pub struct Rules {
    /// Where in the text the count of collectives begins.
    start: usize,
    sections: Vec<Section>,
}

#[derive(Clone, Debug)]
struct Section {
    collective: Collective,
    line: usize,
    /// Its part of the text, with the comments before it.
    span: Range<usize>,
    blocks: Vec<Block>,
}

#[derive(Clone, Debug)]
struct Block {
    from: u64,
    /// The largest `from` so far. Open MPI's scan stops at the first entry that is too large.
    reached_from: u64,
    line: usize,
    rules: Vec<Rule>,
}

#[derive(Clone, Debug)]
struct Rule {
    from: u64,
    reached_from: u64,
    algorithm: u64,
    /// Where in the text the algorithm's id stands.
    algorithm_span: Range<usize>,
    fanout: u64,
    segment: u64,
    line: usize,
    outcome: Outcome,
}

/// The version that a file was most likely written for.
pub(super) fn likely_target(text: &str) -> Target {
    let ours = text
        .lines()
        .any(|line| line.starts_with(write::MARK) && line.ends_with("for openmpi5"));
    match ours || text.starts_with(VERSION_MARK) {
        true => Target::OpenMpi5,
        false => Target::OpenMpi4,
    }
}

impl Rules {
    pub(super) fn collectives(&self) -> impl Iterator<Item = Collective> {
        self.sections
            .iter()
            .map(|section| section.collective.clone())
    }

    /// A later section for the same collective replaces an earlier one.
    fn blocks(&self, collective: &Collective) -> &[Block] {
        let section = self
            .sections
            .iter()
            .rfind(|section| section.collective == *collective);
        section.map_or(&[], |section| &section.blocks)
    }

    /// The first block also serves the counts below it.
    fn block(&self, collective: &Collective, procs: Procs) -> Option<&Block> {
        let blocks = self.blocks(collective);
        let passed = blocks.partition_point(|block| block.reached_from <= procs.0.into());
        blocks.get(passed.saturating_sub(1))
    }

    pub(super) fn lookup(&self, collective: &Collective, cell: Cell) -> Option<&Outcome> {
        let key = match collective {
            Collective::Barrier => 0,
            _ => cell
                .bytes
                .0
                .saturating_mul(key_factor(collective, cell.procs)),
        };
        Some(&self.block(collective, cell.procs)?.rule(key)?.outcome)
    }

    pub(super) fn count_cuts(&self, collective: &Collective) -> Vec<u32> {
        self.blocks(collective)
            .iter()
            .flat_map(|block| block.from.try_into())
            .collect()
    }

    pub(super) fn size_cuts(&self, collective: &Collective, procs: Procs) -> Vec<u64> {
        let rules = self
            .block(collective, procs)
            .into_iter()
            .flat_map(|block| &block.rules);
        rules
            .map(|rule| rule.from.div_ceil(key_factor(collective, procs)))
            .collect()
    }
}

impl Block {
    fn rule(&self, key: u64) -> Option<&Rule> {
        self.rules[..self.rules.partition_point(|rule| rule.reached_from <= key)].last()
    }
}
