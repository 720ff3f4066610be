//! Proof for a library that has no canary: its own complaints, and fingerprints of reductions.

use std::collections::BTreeMap;

use anyhow::Result;
use colltune_decision_tables::Collective::{Allreduce, Reduce, ReduceScatter, ReduceScatterBlock};
use colltune_libraries::ship::Shipment;

use super::{Proof, environment};
use crate::cluster::{Cluster, Job};
use crate::protocol::{Environment, Layout, Observation, ObserveCall, Switch};
use crate::workflow::shipped_rules::{Rule, Shipped};
use colltune_libraries::Installation;
use colltune_libraries::proof::Sign;

pub fn prove(
    cluster: &Cluster,
    layout: Layout,
    library: &Installation,
    shipped: &Shipped,
    mut rules: Vec<Rule>,
    release: &Shipment,
) -> Result<Proof> {
    // A value that the site has pinned stays, in place of the table's.
    let (tuning, site) = (release.tuning()?, library.site_tuning());
    let is_pinned = |rule: &Rule| site.iter().any(|pin| pin.pins(&rule.collective));
    rules.retain(|rule| rule.procs == layout.procs && rule.is_in(&tuning) && !is_pinned(rule));
    let mut job = Job::start(cluster, layout, shipped.environment)?;
    let mut faults = match rules.is_empty() {
        true => Vec::new(),
        false => environment::untuned(&mut job)?,
    };
    let malformed = |line| format!("{library} ignores a shipped value as malformed: {line}");
    faults.extend(
        job.log()
            .filter(|line| library.library().is_complaint(line))
            .map(malformed),
    );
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
        let environment = shipped
            .environment
            .clone()
            .into_iter()
            .chain(preset)
            .collect();
        let mut job = Job::start(cluster, layout, &environment)?;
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
    let probe = |rule: &Rule| ObserveCall {
        members: (0..rule.procs.0).collect(),
        switch: Switch::Untouched,
        collective: rule.collective.clone(),
        bytes: rule.bytes,
        sign: Sign::Operands,
    };
    rules.map(|rule| job.ask(&probe(rule))).collect()
}
