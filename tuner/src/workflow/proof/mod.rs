//! Shows, by something other than timing, that a library does what it was told.

mod canary;
mod environment;
mod fingerprints;
mod forcing;
mod preload;

use std::collections::BTreeSet;

use anyhow::Result;
use serde::Serialize;

use crate::cluster::{Cluster, Job, LaunchLost};
use crate::protocol::{Environment, Layout, ObserveCall};
use crate::workflow::shipped_rules::{Rule, Shipped};
use colltune_decision_tables::{Cell, Choice, Collective};
use colltune_libraries::Installation;
use colltune_libraries::proof::ProofMethod;
use colltune_libraries::ship::Shipment;
use colltune_preload::TUNED;

pub use forcing::forcing_works;

#[derive(Debug, Default, Serialize)]
pub struct Proof {
    /// Why the table is not obeyed. Empty if it is.
    pub faults: Vec<String>,
    /// What showed that it is.
    pub evidence: String,
}

impl Proof {
    fn refuted(faults: Vec<String>) -> Self {
        let evidence = String::new();
        Self { faults, evidence }
    }
}

/// The checks before the proof, which name the likely causes if it would fail.
#[derive(Clone, Copy)]
pub struct Preflight<'a> {
    /// The library as a job under the release finds it. `None` if that has been judged before.
    pub under_release: Option<&'a Installation>,
    /// Whether to ask the ranks of an untuned launch if they can read the release.
    pub asks_ranks: bool,
}

/// Checks that every rank of `layout` follows the table of `release`. colltune's own algorithms are
/// tried in `calls`, and a library's at calls that its signs can show.
pub fn obeyed(
    cluster: &Cluster,
    library: &Installation,
    layout: Layout,
    (shipped, release): (&Shipped, &Shipment),
    calls: &[(&Collective, Cell, &Choice)],
    preflight: Preflight,
) -> Result<Proof> {
    let rules = shipped.rules(&library.catalogue, layout);
    let found = preflight
        .under_release
        .map(|it| obstacles(it, layout, shipped, &rules));
    let mut faults = found.unwrap_or_default();
    if faults.is_empty() && preflight.asks_ranks {
        faults = environment::unreadable(cluster, layout, &release.folder)?;
    }
    if !faults.is_empty() {
        return Ok(Proof::refuted(faults));
    }
    let subject = Subject {
        cluster,
        layout,
        library,
        shipped,
        release,
    };
    let proof = match library.library().proof_method(library) {
        _ if library.is_via_preload() => preload::prove(&subject, calls),
        ProofMethod::Canary { sign } => canary::prove(&subject, rules, sign),
        ProofMethod::Fingerprints => return fingerprints::prove(&subject, rules),
    };
    proof.or_else(|error| {
        let lost = error.downcast::<LaunchLost>()?;
        let fault = format!("{library} cannot run under the table: {lost}");
        Ok(Proof::refuted(vec![fault]))
    })
}

/// The release that is to be proven, and where.
struct Subject<'a> {
    cluster: &'a Cluster,
    layout: Layout,
    library: &'a Installation,
    shipped: &'a Shipped<'a>,
    release: &'a Shipment,
}

impl Subject<'_> {
    /// Starts a job under the release, with `more` in its environment.
    fn start(&self, mut more: Environment) -> Result<Job> {
        let mut environment = self.shipped.environment.clone();
        environment.append(&mut more);
        Job::start(self.cluster, self.layout, &environment)
    }
}

/// The ranks that do not give the call's sign.
fn unmarked(job: &mut Job, call: &ObserveCall) -> Result<Vec<usize>> {
    let seen = call.members.iter().zip(job.ask(call)?);
    let missed = seen.filter(|(_, seen)| !seen.marked);
    Ok(missed.map(|(&rank, _)| rank as usize).collect())
}

/// The settings that keep calls from reaching the rules. A canary alone could miss a component
/// that outranks the table, since the component's inner steps may consult it.
fn obstacles(
    library: &Installation,
    layout: Layout,
    shipped: &Shipped,
    rules: &[Rule],
) -> Vec<String> {
    let mut faults: Vec<_> = (library.overridden(shipped.environment).iter())
        .map(|flag| format!("{flag} overrides the shipped setting\n  remedy: remove that flag"))
        .collect();
    if rules.is_empty() || library.target().file_variable().is_none() {
        return faults;
    }
    let decision = library.inspection.guard_decision.as_deref();
    if let Some(decision) = decision.filter(|decision| !decision.starts_with(TUNED)) {
        return vec![format!("the table is ignored: {decision}")];
    }
    let (pins, source) = (library.site_tuning(), shipped.table.source());
    for collective in BTreeSet::from_iter(rules.iter().map(|rule| &rule.collective)) {
        if let Err(cause) = library.algorithms(collective) {
            return vec![format!("the table is outranked: {cause}")];
        }
        let mut outranking = library.outranking(collective, layout.spans_nodes());
        outranking.retain(|it| !library.target().hands_over(source, collective, it));
        faults.extend(outranking.iter().map(|component| {
            format!(
                "the rules for {collective} are outranked by the component `{component}`\n  \
                 remedy: tune again with today's settings and nodes, so that ship/ switches it off where that wins"
            )
        }));
        let over = pins
            .iter()
            .filter(|pin| pin.pins(collective) && library.pin_outranks_table());
        faults.extend(over.map(|pin| {
            format!(
                "{pin}, which outranks the table\n  remedy: remove it, unless it works around a bug"
            )
        }));
    }
    faults
}
