//! The rules file of Open MPI's `tuned` component, in the classic format of versions 4 and 5.

mod lint;
mod read;
mod scan;
mod write;

use std::collections::BTreeSet;
use std::ops::Range;

use colltune_decision_tables::table::Source;

use super::delivery::RulesFile;
use super::{OPENMPI4, OPENMPI5};
use crate::formats::export::{Plans, Written};
use crate::formats::lint::{LintContext, LintFinding};
// A collective's id is its place in this list.
use crate::Target;
use crate::catalogue::{Catalogue, key_factor};
use crate::formats::COLLECTIVES;
use crate::formats::{FileRule, Format, TuningFile};
use colltune_decision_tables::{Cell, Collective, Procs};

const VERSION_MARK: &str = "rule-file-version-";

/// A rules file that Open MPI accepts.
#[derive(Clone, Debug)]
pub struct ClassicRules {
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
    blocks: Vec<CommSizeBlock>,
}

#[derive(Clone, Debug)]
struct CommSizeBlock {
    from: u64,
    /// The largest `from` so far. Open MPI's scan stops at the first entry that is too large.
    reached_from: u64,
    line: usize,
    rules: Vec<SizeRule>,
}

#[derive(Clone, Debug)]
struct SizeRule {
    from: u64,
    reached_from: u64,
    algorithm: u64,
    /// Where in the text the algorithm's id stands.
    algorithm_span: Range<usize>,
    fanout: u64,
    segment: u64,
    line: usize,
    outcome: FileRule,
}

/// The version that a file was most likely written for.
pub(super) fn likely_target(text: &str) -> Target {
    let ours = text
        .lines()
        .any(|line| line.starts_with(write::MARK) && line.ends_with("for openmpi5"));
    match ours || text.starts_with(VERSION_MARK) {
        true => OPENMPI5,
        false => OPENMPI4,
    }
}

impl Format for RulesFile {
    fn parse(&self, text: &str) -> Result<Box<dyn TuningFile>, LintFinding> {
        Ok(Box::new(ClassicRules::parse(text, self.0)?))
    }

    fn lint(&self, text: &str, context: &LintContext) -> Vec<LintFinding> {
        lint::lint(text, context)
    }

    fn write(
        &self,
        plans: &Plans,
        catalogue: &Catalogue,
        source: &Source,
        existing: Option<&str>,
    ) -> Result<Written, LintFinding> {
        write::write(plans, catalogue, source, existing)
    }

    fn write_component_file(
        &self,
        plans: &Plans,
        _: &Catalogue,
        source: &Source,
        existing: Option<&str>,
    ) -> Result<Option<String>, LintFinding> {
        super::han::write(plans, source, existing)
    }

    /// It skips any bytes before a number or a comment.
    fn skips_mark_before(&self, text: &str) -> bool {
        !text.starts_with(char::is_alphabetic)
    }

    /// The library reads a C `long`.
    fn largest_key(&self) -> u64 {
        i64::MAX as u64
    }

    fn with_canaries(&self, text: &str, _: &BTreeSet<(Collective, String)>) -> Option<String> {
        write::with_canaries(text, self.0)
    }
}

impl ClassicRules {
    /// A later section for the same collective replaces an earlier one.
    fn blocks(&self, collective: &Collective) -> &[CommSizeBlock] {
        let section = self
            .sections
            .iter()
            .rfind(|section| section.collective == *collective);
        section.map_or(&[], |section| &section.blocks)
    }

    /// The first block also serves the counts below it.
    fn block(&self, collective: &Collective, procs: Procs) -> Option<&CommSizeBlock> {
        let blocks = self.blocks(collective);
        let passed = blocks.partition_point(|block| block.reached_from <= procs.0.into());
        blocks.get(passed.saturating_sub(1))
    }
}

impl TuningFile for ClassicRules {
    fn collectives(&self) -> BTreeSet<Collective> {
        self.sections
            .iter()
            .map(|it| it.collective.clone())
            .collect()
    }

    fn scales_with_procs(&self, collective: &Collective) -> bool {
        key_factor(collective, Procs(2)) > 1
    }

    fn lookup(&self, collective: &Collective, cell: Cell) -> Option<&FileRule> {
        let key = match collective {
            Collective::Barrier => 0,
            _ => cell
                .bytes
                .0
                .saturating_mul(key_factor(collective, cell.procs)),
        };
        Some(&self.block(collective, cell.procs)?.rule(key)?.outcome)
    }

    fn count_cuts(&self, collective: &Collective) -> Vec<u32> {
        self.blocks(collective)
            .iter()
            .flat_map(|block| block.from.try_into())
            .collect()
    }

    fn size_cuts(&self, collective: &Collective, procs: Procs) -> Vec<u64> {
        let rules = self
            .block(collective, procs)
            .into_iter()
            .flat_map(|block| &block.rules);
        rules
            .map(|rule| rule.from.div_ceil(key_factor(collective, procs)))
            .collect()
    }
}

impl CommSizeBlock {
    fn rule(&self, key: u64) -> Option<&SizeRule> {
        self.rules[..self.rules.partition_point(|rule| rule.reached_from <= key)].last()
    }
}
