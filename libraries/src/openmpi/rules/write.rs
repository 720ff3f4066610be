//! Writes a rules file.

use std::fmt::Write as _;

use super::read::read;
use super::{COLLECTIVES, ClassicRules};
use crate::Target;
use crate::catalogue::Catalogue;
use crate::formats::export::{NewRules, Written, origin, provenance};
use crate::formats::lint::{LintFinding, LintSeverity};
use crate::formats::plan::Block;
use colltune_decision_tables::{Choice, Collective};

/// Starts the comments that the next export replaces.
pub(super) const MARK: &str = "# colltune: ";
/// An algorithm id that no release has.
const CANARY: &str = "99";

pub(super) fn write(new: NewRules) -> Result<Written, LintFinding> {
    let (plans, catalogue, source) = (new.plans, new.catalogue, new.source);
    let mut written = Written::default();
    let (mut head, mut sections) = (String::new(), Vec::new());
    if let Some(text) = new.existing {
        // What Open MPI misreads cannot be told apart into collectives either.
        let (rules, findings) = read(text, catalogue);
        let rules = rules?;
        if let Some(fault) = findings
            .into_iter()
            .find(|f| f.severity == LintSeverity::Fault)
        {
            return Err(fault);
        }
        let own = |line: &&str| !line.starts_with(MARK) && !line.trim().is_empty();
        head = text[..rules.start]
            .lines()
            .filter(own)
            .map(|line| format!("{line}\n"))
            .collect();
        for section in rules.sections {
            if plans.contains_key(&section.collective) {
                written.replaced.insert(section.collective);
            } else {
                written.kept.insert(section.collective);
                sections.push(format!("{}\n", text[section.span].trim()));
            }
        }
    }
    let tuned = plans
        .iter()
        .filter(|(_, blocks)| !blocks.iter().all(Block::is_default));
    // Each section says where it came from, since it may outlive the head.
    let origin = origin(source).join("; ");
    sections
        .extend(tuned.map(|(collective, blocks)| section(collective, blocks, catalogue, &origin)));

    let legend = "a rule is: from bytes, algorithm (0 is the default), fan-out, segment bytes";
    let about = provenance(source, catalogue.target());
    let about = about.iter().map(String::as_str).chain([legend]);
    head.extend(about.map(|line| format!("{MARK}{line}\n")));
    written.text = format!(
        "{head}{} # collectives\n\n{}",
        sections.len(),
        sections.join("\n")
    );
    Ok(written)
}

fn id_of(collective: &Collective) -> usize {
    let id = COLLECTIVES
        .iter()
        .position(|&name| name == collective.name());
    id.expect("Open MPI has every collective that is swept")
}

fn section(
    collective: &Collective,
    blocks: &[Block],
    catalogue: &Catalogue,
    origin: &str,
) -> String {
    let mut text = format!(
        "{} # {collective}, {origin}\n{} # blocks\n",
        id_of(collective),
        blocks.len()
    );
    for Block { from, steps } in blocks {
        let _ = writeln!(text, "{from} {} # from {from} procs", steps.len());
        for (key, choice) in steps {
            let [algorithm, fanout, segment] = numbers(collective, choice, catalogue);
            let _ = writeln!(text, "  {key} {algorithm} {fanout} {segment} # {choice}");
        }
    }
    text
}

fn numbers(collective: &Collective, choice: &Choice, catalogue: &Catalogue) -> [u64; 3] {
    let entry = catalogue.entry(collective, &choice.algorithm);
    let value = |name| {
        let mut settings = entry?.settings(choice);
        settings
            .find(|(parameter, _)| parameter.name == name)?
            .1
            .parse()
            .ok()
    };
    let id = catalogue.id(collective, &choice.algorithm).map(u64::from);
    [id, value("fanout"), value("segment")].map(Option::unwrap_or_default)
}

/// A copy of a rules file in which every rule that names an algorithm names one that does not
/// exist. A call that reaches such a rule fails with `MPI_ERR_ARG`, which proves the file obeyed.
/// `None` if Open MPI would drop the file.
pub fn with_canaries(text: &str, target: Target) -> Option<String> {
    let rules = ClassicRules::parse(text, target).ok()?;
    let blocks = rules.sections.iter().flat_map(|section| &section.blocks);
    let (mut copy, mut done) = (String::new(), 0);
    for rule in blocks
        .flat_map(|block| &block.rules)
        .filter(|rule| rule.algorithm != 0)
    {
        copy.extend([&text[done..rule.algorithm_span.start], CANARY]);
        done = rule.algorithm_span.end;
    }
    Some(copy + &text[done..])
}
