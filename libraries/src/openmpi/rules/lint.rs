//! What goes wrong under a rules file that Open MPI loads.

use super::read::read;
use super::{CommSizeBlock, Section, SizeRule, has_no_size, unswept_algorithms};
use crate::catalogue::{Needs, Refusal};
use crate::formats::TuningFile;
use crate::formats::lint::{LintContext, LintFinding};
use colltune_decision_tables::{Choice, Collective};

const INT_MAX: u64 = i32::MAX as u64;

pub(super) fn lint(text: &str, context: &LintContext) -> Vec<LintFinding> {
    let (rules, mut findings) = read(text, context.catalogue);
    let rules = match rules {
        Ok(rules) => rules,
        Err(fatal) => return [findings, vec![fatal]].concat(),
    };
    for (at, section) in rules.sections.iter().enumerate() {
        let collective = &section.collective;
        findings.extend(rules.unclear(collective));
        if let Some(later) = rules.sections[at + 1..]
            .iter()
            .find(|s| s.collective == *collective)
        {
            let cause = format!(
                "the rules for {collective} on line {} replace these",
                later.line
            );
            findings.push(LintFinding::fault(
                section.line,
                cause,
                "merge the two sections",
            ));
        }
        SectionLinter {
            section,
            context,
            findings: &mut findings,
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
        findings.push(LintFinding::fault(
            rule.line,
            cause,
            "check the number, and end the line",
        ));
    }
    findings
}

struct SectionLinter<'a> {
    section: &'a Section,
    context: &'a LintContext<'a>,
    findings: &'a mut Vec<LintFinding>,
}

impl SectionLinter<'_> {
    fn fault(&mut self, line: usize, cause: String, remedy: &str) {
        self.findings.push(LintFinding::fault(line, cause, remedy));
    }

    fn warn(&mut self, line: usize, cause: String, remedy: &str) {
        self.findings
            .push(LintFinding::warning(line, cause, remedy));
    }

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
            return self.fault(*line, cause, "check the collective's id");
        }
        if let Some(first) = blocks.first().filter(tunes).filter(|block| block.from > 2) {
            let cause = format!(
                "this first block also serves every communicator of fewer than {} procs",
                first.from
            );
            self.warn(
                first.line,
                cause,
                "put the block `1 1`, `0 0 0 0` before it",
            );
        }
        if let Some(last) = blocks.last().filter(tunes) {
            let cause = format!(
                "this last block of {collective} leaks to every job of more than {} procs",
                last.from
            );
            self.warn(
                last.line,
                cause,
                "end with a block, above the measured counts, whose one rule is `0 0 0 0`",
            );
        }
        for (at, block) in blocks.iter().enumerate() {
            if block.from > INT_MAX {
                self.fault(
                    block.line,
                    format!("{} procs do not fit a C int", block.from),
                    "remove the block",
                );
            }
            if let Some(previous) = blocks[..at]
                .last()
                .filter(|previous| previous.from >= block.from)
            {
                let cause = format!(
                    "the block for {} procs follows the one for {}, so one of them is unreachable or serves other counts",
                    block.from, previous.from
                );
                self.fault(
                    block.line,
                    cause,
                    "sort the blocks by rising size, each size once",
                );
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
                self.fault(
                    rule.line,
                    cause,
                    "sort the block by its first column, each size once",
                );
            } else if has_no_size(collective) {
                self.fault(
                    rule.line,
                    format!(
                        "Open MPI keys every {collective} as 0 bytes, so this rule is unreachable"
                    ),
                    "remove it",
                );
            } else if matches!(collective, Collective::Gather | Collective::Scatter)
                && previous.outcome.choice != rule.outcome.choice
            {
                let cause = format!(
                    "the ranks of a {collective} can disagree on its size, and hang at this threshold"
                );
                self.fault(rule.line, cause, "give the block a single rule");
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
            return self.fault(
                rule.line,
                cause,
                &format!("use an id from 0 to {highest}, or name the version with --for"),
            );
        }
        if rule.segment > INT_MAX || rule.fanout > INT_MAX {
            return self.fault(
                rule.line,
                "the fan-out or segment size does not fit a C int".into(),
                "lower it",
            );
        }
        let entry = catalogue.entry(collective, &choice.algorithm);
        let two_procs = entry.map_or(choice.algorithm == "two_proc", |entry| {
            matches!(entry.needs, Some((Needs::TwoProcs, _)))
        });
        if two_procs && serves_more_than_two {
            let cause =
                "two_proc fails on more than 2 procs, and this block serves such communicators";
            self.fault(
                rule.line,
                cause.into(),
                "keep it to a block for 2 procs, followed by one for 3",
            );
        }
        if entry.is_some_and(|entry| entry.parameter("fanout").is_some())
            && !(1..=32).contains(&rule.fanout)
        {
            let cause = format!(
                "Open MPI changes a chain's fan-out of {} to {}",
                rule.fanout,
                rule.fanout.clamp(1, 32)
            );
            self.warn(rule.line, cause, "use 1 to 32; a forced chain has 4");
        }
        // The request limit bears on no hazard, and no table can hold it.
        let known = choice
            .parameters
            .iter()
            .filter(|(name, _)| *name != "requests");
        let known = known.fold(Choice::named(&choice.algorithm), |it, (name, value)| {
            it.with(name, value)
        });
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
            self.fault(
                rule.line,
                cause,
                "choose a safe algorithm, or 0 for the default",
            );
        }
    }
}
