//! What goes wrong under a rules file that Open MPI loads.

use super::read::read;
use super::{CommSizeBlock, Section, SizeRule, has_no_size, unswept_algorithms};
use crate::catalogue::{Needs, Refusal};
use crate::formats::TuningFile;
use crate::formats::lint::{Findings, LintContext, LintFinding};
use colltune_decision_tables::Collective;

const INT_MAX: u64 = i32::MAX as u64;

pub(super) fn lint(text: &str, context: &LintContext) -> Vec<LintFinding> {
    let (rules, findings) = read(text, context.catalogue);
    let rules = match rules {
        Ok(rules) => rules,
        Err(fatal) => return [findings, vec![fatal]].concat(),
    };
    let mut found = Findings(findings);
    for (at, section) in rules.sections.iter().enumerate() {
        let (collective, found) = (&section.collective, &mut found);
        found.0.extend(rules.unclear(collective));
        let mut later = rules.sections[at + 1..].iter();
        if let Some(Section { line, .. }) = later.find(|it| it.collective == *collective) {
            let cause = format!("the rules for {collective} on line {line} replace these");
            found.fault(section.line, cause, "merge the two sections");
        }
        SectionLinter {
            section,
            context,
            found,
        }
        .section();
    }
    // A cut inside the last number leaves the counts right.
    let last = rules
        .sections
        .last()
        .and_then(|section| section.blocks.last()?.rules.last());
    if let Some(rule) = last.filter(|rule| rule.segment > 0 && !rule.segment.is_power_of_two())
        && text.ends_with(&format!(" {}", rule.segment))
    {
        let cause = format!(
            "the file ends without a line end, in the segment size {}, as if cut short",
            rule.segment
        );
        found.fault(rule.line, cause, "check the number, and end the line");
    }
    found.0
}

struct SectionLinter<'a> {
    section: &'a Section,
    context: &'a LintContext<'a>,
    found: &'a mut Findings,
}

impl SectionLinter<'_> {
    /// The highest algorithm id, also of the collectives that colltune does not sweep.
    fn highest_id(&self) -> u64 {
        let (catalogue, collective) = (self.context.catalogue, &self.section.collective);
        (catalogue.entries(collective).len()
            + unswept_algorithms(collective, catalogue.target()).len()) as u64
    }

    fn section(&mut self) {
        let Section {
            collective,
            blocks,
            line,
            ..
        } = self.section;
        let tunes = |block: &&CommSizeBlock| block.rules.iter().any(|rule| rule.algorithm != 0);
        if self.highest_id() == 0 {
            let cause = format!(
                "the tuned component does not run {collective}, so these rules are ignored"
            );
            return self.found.fault(*line, cause, "check the collective's id");
        }
        if let Some(first) = blocks.first().filter(tunes).filter(|block| block.from > 2) {
            let cause = format!(
                "this first block also serves every communicator of fewer than {} procs",
                first.from
            );
            let remedy = "put the block `1 1`, `0 0 0 0` before it";
            self.found.warn(first.line, cause, remedy);
        }
        if let Some(last) = blocks.last().filter(tunes) {
            let cause = format!(
                "this last block of {collective} leaks to every job of more than {} procs",
                last.from
            );
            let remedy = "end with a block, above the measured counts, whose one rule is `0 0 0 0`";
            self.found.warn(last.line, cause, remedy);
        }
        for (at, block) in blocks.iter().enumerate() {
            if block.from > INT_MAX {
                let cause = format!("{} procs do not fit a C int", block.from);
                self.found.fault(block.line, cause, "remove the block");
            }
            if let Some(previous) = blocks[..at].last().filter(|it| it.from >= block.from) {
                let cause = format!(
                    "the block for {} procs follows the one for {}, so one of them is unreachable or serves other counts",
                    block.from, previous.from
                );
                let remedy = "sort the blocks by rising size, each size once";
                self.found.fault(block.line, cause, remedy);
            }
            // The tuned component never serves a single process.
            let first = if at == 0 { 2 } else { block.from.max(2) };
            let last = blocks
                .get(at + 1)
                .map_or(u64::MAX, |next| next.from.saturating_sub(1));
            self.block(block, first <= last && last > 2);
        }
    }

    fn block(&mut self, block: &CommSizeBlock, serves_more_than_two: bool) {
        let collective = &self.section.collective;
        for (previous, rule) in block.rules.iter().zip(block.rules.iter().skip(1)) {
            if previous.from >= rule.from {
                let cause = format!(
                    "the rule from {} bytes follows the one from {}, so one of them is unreachable or serves other sizes",
                    rule.from, previous.from
                );
                let remedy = "sort the block by its first column, each size once";
                self.found.fault(rule.line, cause, remedy);
            } else if has_no_size(collective) {
                let cause = format!(
                    "Open MPI keys every {collective} as 0 bytes, so this rule is unreachable"
                );
                self.found.fault(rule.line, cause, "remove it");
            } else if matches!(collective, Collective::Gather | Collective::Scatter)
                && previous.outcome.choice != rule.outcome.choice
            {
                let cause = format!(
                    "the ranks of a {collective} can disagree on its size, and hang at this threshold"
                );
                self.found
                    .fault(rule.line, cause, "give the block a single rule");
            }
        }
        for rule in block.rules.iter().filter(|rule| rule.algorithm != 0) {
            self.rule(rule, serves_more_than_two);
        }
    }

    fn rule(&mut self, rule: &SizeRule, serves_more_than_two: bool) {
        let (collective, choice) = (&self.section.collective, &rule.outcome.choice);
        let LintContext {
            catalogue, assume, ..
        } = self.context;
        let highest = self.highest_id();
        if rule.algorithm > highest {
            let cause = format!(
                "{} has no {collective} algorithm {}, so a call that reaches this rule fails",
                catalogue.target(),
                rule.algorithm
            );
            let remedy = format!("use an id from 0 to {highest}, or name the version with --for");
            return self.found.fault(rule.line, cause, remedy);
        }
        if rule.segment > INT_MAX || rule.fanout > INT_MAX {
            let cause = "the fan-out or segment size does not fit a C int";
            return self.found.fault(rule.line, cause, "lower it");
        }
        let entry = catalogue.entry(collective, &choice.algorithm);
        let two_procs = entry.map_or(choice.algorithm == "two_proc", |entry| {
            matches!(entry.needs, Some((Needs::TwoProcs, _)))
        });
        if two_procs && serves_more_than_two {
            let cause =
                "two_proc fails on more than 2 procs, and this block serves such communicators";
            let remedy = "keep it to a block for 2 procs, followed by one for 3";
            self.found.fault(rule.line, cause, remedy);
        }
        if entry.is_some_and(|entry| entry.parameter("fanout").is_some())
            && !(1..=32).contains(&rule.fanout)
        {
            let cause = format!(
                "Open MPI changes a chain's fan-out of {} to {}",
                rule.fanout,
                rule.fanout.clamp(1, 32)
            );
            self.found
                .warn(rule.line, cause, "use 1 to 32; a forced chain has 4");
        }
        // The request limit bears on no hazard, and no table can hold it.
        let known = choice.clone().without(|name, _| name == "requests");
        if let Err(why @ (Refusal::Unsafe { .. } | Refusal::Broken(_))) =
            catalogue.admit(collective, &known, assume)
        {
            let spread = match collective {
                Collective::Reduce => {
                    ". This spreads to allreduce, reduce_scatter and reduce_scatter_block, which call reduce"
                }
                _ => "",
            };
            let cause = format!("{collective} {choice} is unsafe: {why}{spread}");
            let remedy = "choose a safe algorithm, or 0 for the default";
            self.found.fault(rule.line, cause, remedy);
        }
    }
}
