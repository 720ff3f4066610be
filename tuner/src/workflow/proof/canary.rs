//! Proof by a marked copy of the tuning file, in which each rule gives a sign when it is reached.

use anyhow::Result;
use colltune_decision_tables::Collective;
use colltune_libraries::proof::Sign;

use super::{Proof, environment};
use super::{Subject, unmarked};
use crate::cluster::Job;
use crate::protocol::{CANARY_VARIABLE, Canary, spread};
use crate::workflow::shipped_rules::Rule;

pub(super) fn prove(
    subject: &Subject,
    mut rules: Vec<Rule>,
    sign: Option<fn(&Collective) -> Sign>,
) -> Result<Proof> {
    let tuning = subject.release.tuning()?;
    rules.retain(|rule| sign.is_some() && rule.is_in(&tuning));
    let algorithm = |rule: &Rule| (rule.collective.clone(), rule.choice.algorithm.clone());
    let canary = serde_json::to_string(&Canary {
        file: subject.release.tuning_file(),
        target: subject.library.target(),
        algorithms: rules.iter().map(algorithm).collect(),
    })?;
    let mut job = subject.start([(CANARY_VARIABLE.into(), Some(canary))].into())?;
    let mut faults = environment::untuned(&mut job)?;
    if let Some(sign) = sign.filter(|_| faults.is_empty()) {
        faults = unreached(&mut job, sign, &rules)?;
    }
    let evidence = match rules.len() {
        0 => "every rank reads the file; no rule could be called here".into(),
        1 => "every rank reads the file, and reached a canary in its rule".into(),
        count => format!("every rank reads the file, and reached a canary in {count} places"),
    };
    Ok(Proof { faults, evidence })
}

/// A fault for the first rule whose canary some rank does not reach.
fn unreached(job: &mut Job, sign: fn(&Collective) -> Sign, rules: &[Rule]) -> Result<Vec<String>> {
    for rule in rules {
        let members = spread(rule.procs.0, job.rank_infos().len() as u32);
        let missed = unmarked(job, &rule.call(members, sign(&rule.collective)))?;
        if !missed.is_empty() {
            return Ok(vec![format!(
                "the table is ignored: {} did not reach the rule that picks {rule}\n  \
                 cause: the library drops the file, or a setting on the nodes outranks it\n  \
                 remedy: run `colltune lint` on the file, and compare the nodes' MPI settings with this machine's",
                environment::name_ranks(job, &missed),
            )]);
        }
    }
    Ok(Vec::new())
}
