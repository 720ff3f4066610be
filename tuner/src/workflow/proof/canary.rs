//! Proof by a marked copy of the tuning file, in which each rule gives a sign when it is reached.

use anyhow::Result;
use colltune_decision_tables::Collective;
use colltune_libraries::proof::Sign;
use colltune_libraries::ship::Shipment;

use super::{Proof, environment};
use crate::cluster::{Cluster, Job, LaunchLost};
use crate::protocol::{CANARY_VARIABLE, Canary, Layout, ObserveCall, Switch, spread};
use crate::workflow::shipped_rules::{Rule, Shipped};
use colltune_libraries::Installation;

pub fn prove(
    cluster: &Cluster,
    layout: Layout,
    library: &Installation,
    shipped: &Shipped,
    mut rules: Vec<Rule>,
    sign: Option<fn(&Collective) -> Sign>,
    release: &Shipment,
) -> Result<Proof> {
    let tuning = release.tuning()?;
    rules.retain(|rule| sign.is_some() && rule.is_in(&tuning));
    let algorithms = rules
        .iter()
        .map(|rule| (rule.collective.clone(), rule.choice.algorithm.clone()));
    let canary = Canary {
        file: release.tuning_file(),
        target: library.target(),
        algorithms: algorithms.collect(),
    };
    let mut environment = shipped.environment.clone();
    environment.insert(
        CANARY_VARIABLE.into(),
        Some(serde_json::to_string(&canary)?),
    );
    let outcome = Job::start(cluster, layout, &environment).and_then(|mut job| {
        let faults = environment::untuned(&mut job)?;
        match sign.filter(|_| faults.is_empty()) {
            Some(sign) => unreached(&mut job, sign, &rules),
            None => Ok(faults),
        }
    });
    let faults = match outcome.map_err(anyhow::Error::downcast::<LaunchLost>) {
        Ok(faults) => faults,
        Err(Ok(lost)) => vec![format!("{library} cannot run under the table: {lost}")],
        Err(Err(error)) => return Err(error),
    };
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
        let (collective, bytes) = (rule.collective.clone(), rule.bytes);
        let observations = job.ask(&ObserveCall {
            members: members.clone(),
            switch: Switch::Untouched,
            sign: sign(&collective),
            collective,
            bytes,
        })?;
        let unmarked = members
            .iter()
            .zip(observations)
            .filter(|(_, observation)| !observation.marked);
        let missed: Vec<_> = unmarked.map(|(&rank, _)| rank as usize).collect();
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
