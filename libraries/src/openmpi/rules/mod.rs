//! The rules file of Open MPI's `tuned` component, in the classic format of versions 4 and 5.

mod han;
mod lint;
mod read;
mod scan;
mod write;

use std::collections::BTreeSet;
use std::ops::Range;

use colltune_decision_tables::{Collective, Procs};

use self::han::HanRules;
use super::delivery::RulesFile;
use super::{OPENMPI4, OPENMPI5};
use crate::Target;
use crate::catalogue::key_factor;
use crate::formats::export::{NewRules, Written};
use crate::formats::lint::{LintContext, LintFinding};
// A collective's id is its place in this list.
use crate::formats::COLLECTIVES;
use crate::formats::{
    CallKind, FileRule, FileSteps, Format, SizeThreshold, SizeUnit, TestedValues, TuningFile,
    content_lines,
};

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

/// The version that a file was most likely written for, if it is a rules file at all.
pub(super) fn likely_target(text: &str) -> Option<Target> {
    let ours = |target: Target| {
        let end = format!("for {target}");
        text.lines()
            .any(|line| line.starts_with(write::MARK) && line.ends_with(&end))
    };
    if ours(OPENMPI5) || text.starts_with(VERSION_MARK) || is_han(text) {
        return Some(OPENMPI5);
    }
    (ours(OPENMPI4) || is_classic(text)).then_some(OPENMPI4)
}

/// Whether the text is a whole rules file, or has the lines of a damaged one.
fn is_classic(text: &str) -> bool {
    let numbers = |(_, line): (usize, &str)| {
        let code = line.split('#').next().unwrap_or_default();
        let words = code
            .split([' ', '\t', ',', ';'])
            .filter(|word| !word.is_empty());
        // A row of timings.
        let has_fraction = words
            .clone()
            .any(|word| word.contains('.') && word.parse::<f64>().is_ok());
        Vec::from_iter(
            words
                .map_while(|word| word.parse::<i64>().ok())
                .take(if has_fraction { 0 } else { 9 }),
        )
    };
    let lines = Vec::from_iter(content_lines(text).map(numbers));
    let rows = Vec::from_iter(lines.iter().filter(|line| !line.is_empty()));
    let starts_with_count = rows.first().is_some_and(|row| matches!(row[..], [0..100]));
    let has_first_rule = rows
        .iter()
        .any(|row| row.len() >= 4 && (row[0] == 0 || starts_with_count));
    let ends_before_rules =
        starts_with_count && rows.iter().map(|row| row.len()).sum::<usize>() < 9;
    let is_damaged = rows.len() * 3 >= lines.len() * 2 && (has_first_rule || ends_before_rules);
    is_damaged || !rows.is_empty() && read::is_whole(text)
}

/// HAN's file may have ids for all of its names, and then differs only in its counts.
fn is_han(text: &str) -> bool {
    let is_whole = |rules: HanRules| rules.findings.is_empty() && !rules.collectives().is_empty();
    !text.starts_with(write::MARK)
        && (han::is_named_in(text)
            || HanRules::parse(text).is_ok_and(is_whole) && !read::is_whole(text))
}

/// The names of the algorithms of the collectives that colltune does not sweep, from id 1.
fn unswept_algorithms(collective: &Collective, target: Target) -> &'static [&'static str] {
    // Open MPI calls the first `default`, which here stands for its built-in decision.
    const ALLGATHERV: &[&str] = &[
        "basic_default",
        "bruck",
        "ring",
        "neighbor",
        "two_proc",
        "sparbit",
    ];
    match collective.name() {
        "allgatherv" if target == OPENMPI5 => ALLGATHERV,
        "allgatherv" => &ALLGATHERV[..5],
        "alltoallv" => &["basic_linear", "pairwise"],
        "scan" | "exscan" => &["linear", "recursive_doubling"],
        _ => &[],
    }
}

/// Whether Open MPI looks the collective up as 0 bytes, whatever its size.
fn has_no_size(collective: &Collective) -> bool {
    matches!(collective.name(), "barrier" | "alltoallv")
}

fn size_unit(collective: &Collective) -> SizeUnit {
    match key_factor(collective, Procs(2)) {
        1 => SizeUnit::Message,
        _ => SizeUnit::Total,
    }
}

impl Format for RulesFile {
    fn parse(&self, text: &str) -> Result<Box<dyn TuningFile>, LintFinding> {
        Ok(match is_han(text) {
            true => Box::new(HanRules::parse(text)?),
            false => Box::new(ClassicRules::parse(text, self.0)?),
        })
    }

    fn lint(&self, text: &str, context: &LintContext) -> Vec<LintFinding> {
        match is_han(text) {
            true => HanRules::parse(text).map_or_else(|fatal| vec![fatal], |rules| rules.findings),
            false => lint::lint(text, context),
        }
    }

    fn component(&self, text: &str) -> Option<&'static str> {
        is_han(text).then_some(han::TITLE)
    }

    fn write(&self, rules: NewRules) -> Result<Written, LintFinding> {
        write::write(rules)
    }

    fn write_component_file(&self, rules: NewRules) -> Result<Option<String>, LintFinding> {
        super::han::write(rules)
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

    fn steps(&self, collective: &Collective, call: CallKind) -> FileSteps<'_> {
        let block = self.block(collective, call.procs);
        let rules = block.into_iter().flat_map(|block| &block.rules);
        let from = |rule: &SizeRule| SizeThreshold(size_unit(collective), rule.reached_from);
        let reached = rules.filter(|rule| rule.reached_from == 0 || !has_no_size(collective));
        reached.map(|it| (from(it), Some(&it.outcome))).collect()
    }

    fn add_tested(&self, collective: &Collective, tested: &mut TestedValues) {
        for block in self.blocks(collective) {
            tested.procs.extend(u32::try_from(block.from));
        }
        tested.units.insert(size_unit(collective));
    }

    fn unclear(&self, collective: &Collective) -> Option<LintFinding> {
        let blocks = self.blocks(collective).iter();
        let mut thresholds = blocks.filter_map(|block| block.rules.get(1));
        let rule = thresholds
            .next()
            .filter(|_| matches!(collective.name(), "scan" | "exscan"))?;
        let question = format!(
            "which calls reach this rule, since Open MPI keys a {collective} by its datatype's size times the process count"
        );
        let remedy = "give the block a single rule";
        Some(LintFinding::unclear(rule.line, question, remedy))
    }
}
