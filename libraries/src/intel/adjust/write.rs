//! Writes a shell script that sets the values for a job's size.

use std::fmt::Write as _;

use super::{AdjustValues, FUNCTION, variable};
use crate::formats::export::{NewRules, Written, provenance};
use crate::formats::lint::LintFinding;
use crate::formats::plan::Block;
use colltune_decision_tables::Choice;
use itertools::Itertools;

pub(super) const BEGIN: &str = "# colltune: begin";
pub(super) const END: &str = "# colltune: end";

pub(super) fn value(steps: &[(u64, Choice)]) -> String {
    let entry = |(at, (from, choice)): (usize, &(u64, Choice))| {
        let preset = choice.algorithm.trim_start_matches("preset");
        match steps.get(at + 1) {
            Some((next, _)) => format!("{preset}:{from}-{}", next - 1),
            None => preset.to_owned(),
        }
    };
    steps.iter().enumerate().map(entry).join(";")
}

pub(super) fn write(rules: NewRules) -> Result<Written, LintFinding> {
    let (plans, about) = (rules.plans, provenance(rules.source, crate::intel::INTEL));
    let mut written = Written::default();
    let (mut theirs, mut calls) = (String::new(), String::new());
    if let Some(text) = rules.existing {
        let is_script = text.starts_with("#!")
            || text.contains("I_MPI_")
            || text.contains("export ")
            || text.contains(BEGIN);
        if !is_script {
            let (cause, remedy) = ("this is no shell script of settings", "name another file");
            return Err(LintFinding::fault(1, cause, remedy));
        }
        let settings = AdjustValues::parse(text)?;
        let mut ours = false;
        for (line, content) in (1..).zip(text.lines()) {
            let set = settings
                .iter()
                .filter(|s| s.line == line)
                .filter_map(|s| s.collective());
            let (retuned, kept): (Vec<_>, Vec<_>) =
                set.partition(|collective| plans.contains_key(collective));
            ours |= content == BEGIN;
            if !retuned.is_empty() && !kept.is_empty() {
                let cause = "this line sets both retuned and other collectives";
                let remedy = "give each variable a line of its own";
                return Err(LintFinding::fault(line, cause, remedy));
            } else if ours && !kept.is_empty() {
                let _ = writeln!(calls, "{content}");
            } else if !ours {
                // A command, since a bare comment could leave an `if` empty.
                let retired = if retuned.is_empty() {
                    ""
                } else {
                    ": # replaced by colltune: "
                };
                let _ = writeln!(theirs, "{retired}{content}");
            }
            ours &= content != END;
            written.kept.extend(kept);
            written.replaced.extend(retuned);
        }
    }
    for (collective, blocks) in plans {
        for (at, Block { from, steps }) in (0..).zip(blocks).filter(|it| !it.1.is_default()) {
            let last = blocks.get(at + 1).map_or(u32::MAX, |next| next.from.0 - 1);
            let (variable, value) = (variable(collective), value(steps));
            let _ = writeln!(calls, "{FUNCTION} {from} {last} {variable}='{value}'");
        }
    }
    let about: String = about.iter().map(|line| format!("# {line}\n")).collect();
    written.text = format!(
        "{theirs}{BEGIN}\n{about}{}{calls}unset -f {FUNCTION}\nunset colltune_procs colltune_pinned\n{END}\n",
        include_str!("adjust.sh")
    );
    Ok(written)
}
