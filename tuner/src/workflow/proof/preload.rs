//! Proof for colltune's own algorithms inside a library: each rank names the one that it ran.

use anyhow::Result;
use colltune_algorithms::algo::Algorithm;
use colltune_decision_tables::{Cell, Choice, Collective};
use colltune_libraries::proof::Sign;

use super::{Proof, environment};
use super::{Subject, unmarked};
use crate::cluster::Job;
use crate::protocol::{Layout, ObserveCall, Switch};

/// The ranks of `cell`'s layout that do not run `choice` in it. `switch` may force it.
pub(super) fn disobeying(
    job: &mut Job,
    collective: &Collective,
    cell: Cell,
    choice: &Choice,
    switch: Switch,
) -> Result<Vec<usize>> {
    let call = ObserveCall {
        members: job.members(Layout::of(cell))?,
        switch,
        collective: collective.clone(),
        bytes: cell.bytes,
        sign: Sign::Names(Algorithm::resolve(collective, choice)?.choice().to_string()),
    };
    unmarked(job, &call)
}

/// Makes each of `calls` in a job under the table.
pub(super) fn prove(subject: &Subject, calls: &[(&Collective, Cell, &Choice)]) -> Result<Proof> {
    let job = &mut subject.start(Default::default())?;
    let faults = environment::untuned(job)?;
    if !faults.is_empty() {
        return Ok(Proof::refuted(faults));
    }
    for &(collective, cell, choice) in calls {
        let ranks = disobeying(job, collective, cell, choice, Switch::Untouched)?;
        if !ranks.is_empty() {
            let (ranks, layout) = (environment::name_ranks(job, &ranks), Layout::of(cell));
            let fault = format!(
                "the table is ignored: {ranks} did not run {choice} for {collective} of {} on {layout}",
                cell.bytes
            );
            return Ok(Proof::refuted(vec![fault]));
        }
    }
    Ok(Proof {
        faults,
        evidence: format!(
            "every rank named the table's algorithm as the one it ran, in {} places",
            calls.len()
        ),
    })
}
