//! Writes HAN's own rules file, which hands exactly the rules' calls to `tuned`.

use std::collections::BTreeMap;
use std::fmt::Write as _;

use colltune_decision_tables::Collective;

use super::components::{HAN, han_takes};
use crate::catalogue::key_factor;
use crate::formats::export::NewRules;
use crate::formats::lint::LintFinding;
use crate::formats::plan::Block;

const HEAD: &str = "# Written by colltune. HAN keeps every call but those that name `tuned`.\n";
/// Starts each collective's section.
const MARK: &str = "\n# collective\n";

/// `None` where HAN has nothing to hand over.
pub fn write(rules: NewRules) -> Result<Option<String>, LintFinding> {
    let Some(earlier) = rules.existing.unwrap_or(HEAD).strip_prefix(HEAD) else {
        let cause = "colltune did not write this file for HAN";
        return Err(LintFinding::fault(1, cause, "move it away"));
    };
    let mut sections: BTreeMap<&str, String> = (earlier.split(MARK).skip(1))
        .filter_map(|section| Some((section.split(' ').next()?, section.into())))
        .collect();
    for (collective, blocks) in rules.plans {
        sections.remove(collective.name());
        let off = rules.source.switch_off.get(collective);
        let asked = off.is_some_and(|off| off.contains(HAN));
        if asked && han_takes(collective) && !blocks.iter().all(Block::is_default) {
            sections.insert(collective.name(), section(collective, blocks));
        }
    }
    let body: String = sections
        .values()
        .map(|section| format!("{MARK}{section}"))
        .collect();
    Ok((!sections.is_empty()).then(|| format!("{HEAD}{}\n{body}", sections.len())))
}

fn section(collective: &Collective, blocks: &[Block]) -> String {
    let mut text = format!("{collective} 1\nglobal_communicator {}\n", blocks.len());
    for Block { from, steps } in blocks {
        // HAN keys a call by one rank's block, where `tuned` takes all ranks' blocks.
        let step = |(key, choice): &(u64, colltune_decision_tables::Choice)| {
            let component = if choice.is_default() { HAN } else { "tuned" };
            (key.div_ceil(key_factor(collective, *from)), component)
        };
        let mut steps = Vec::from_iter(steps.iter().map(step));
        steps.dedup_by_key(|step| step.1);
        let _ = writeln!(text, "{from} {}", steps.len());
        for (bytes, component) in steps {
            let _ = writeln!(text, "  {bytes} {component}");
        }
    }
    text
}
