//! Proof for a library that has no canary: its own complaints, and fingerprints of reductions.

use std::collections::BTreeMap;

use anyhow::Result;
use colltune_decision_tables::Collective::{Allreduce, Reduce, ReduceScatter, ReduceScatterBlock};

use super::Subject;
use super::{Proof, environment};
use crate::cluster::Job;
use crate::protocol::{Environment, Observation};
use crate::workflow::shipped_rules::Rule;
use colltune_libraries::proof::Sign;

pub(super) fn prove(subject: &Subject, mut rules: Vec<Rule>) -> Result<Proof> {
    let (library, layout, release) = (subject.library, subject.layout, subject.release);
    // A value that the site has pinned stays, in place of the table's.
    let (tuning, site) = (release.tuning()?, library.site_tuning());
    let is_pinned = |rule: &Rule| site.iter().any(|pin| pin.pins(&rule.collective));
    rules.retain(|rule| rule.procs == layout.procs && rule.is_in(&tuning) && !is_pinned(rule));
    let mut job = subject.start(Environment::new())?;
    let mut faults = match rules.is_empty() {
        true => Vec::new(),
        false => environment::untuned(&mut job)?,
    };
    let malformed = |line| format!("{library} ignores a shipped value as malformed: {line}");
    let complaints = job.log().filter(|it| library.library().is_complaint(it));
    faults.extend(complaints.map(malformed));
    if !faults.is_empty() {
        return Ok(Proof::refuted(faults));
    }

    let reductions = [Reduce, Allreduce, ReduceScatter, ReduceScatterBlock];
    rules.retain(|rule| reductions.contains(&rule.collective));
    let tuned = fingerprints(&mut job, rules.iter())?;
    drop(job);
    let mut by_preset = BTreeMap::<Environment, Vec<_>>::new();
    for (rule, seen) in rules.iter().zip(tuned) {
        let (preset, _) = library.forcing(&rule.collective, &rule.choice, layout.spans_nodes())?;
        by_preset.entry(preset).or_default().push((rule, seen));
    }
    for (preset, group) in by_preset {
        // One collective may call another, so the other shipped values stay.
        let mut job = subject.start(preset)?;
        let forced = fingerprints(&mut job, group.iter().map(|(rule, _)| *rule))?;
        let differing = group
            .iter()
            .zip(forced)
            .filter(|((_, seen), forced)| seen != forced);
        faults.extend(differing.map(|((rule, _), _)| {
            format!("{rule} is not obeyed: the call combines other operands than that preset does")
        }));
    }
    let evidence = match rules.len() {
        0 => String::new(),
        count => format!(", and {count} of the reductions' rules left their presets' fingerprints"),
    };
    Ok(Proof {
        faults,
        evidence: format!("every rank got the values, the library accepted them{evidence}"),
    })
}

fn fingerprints<'a>(
    job: &mut Job,
    rules: impl Iterator<Item = &'a Rule>,
) -> Result<Vec<Vec<Observation>>> {
    let probe = |rule: &Rule| rule.call((0..rule.procs.0).collect(), Sign::Operands);
    rules.map(|rule| job.ask(&probe(rule))).collect()
}
