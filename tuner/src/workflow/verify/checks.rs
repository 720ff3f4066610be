//! The checks that need no timing: that a table is obeyed, and that results stay right under it.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use anyhow::Result;
use colltune_models::run::Verification;
use itertools::Itertools;

use super::probes::Probe;
use super::{InForce, PairedResults, ShippedTable, Verifier};
use crate::cluster::{Job, LaunchLost};
use crate::protocol::{CheckBuiltin, Layout};
use crate::workflow::safety::{self, Safety, SafetyLimits};
use crate::workflow::{proof, shipped_rules};

/// The most time for repeating across nodes the safety cases that passed on one.
pub const MOST_REPEATING: Duration = Duration::from_secs(10);

impl Verifier<'_> {
    /// Shows that every rank follows the table, or says why not.
    pub fn prove_obeyed(
        &mut self,
        shipped: &ShippedTable,
        cells: &PairedResults,
        verification: &mut Verification,
    ) -> Result<()> {
        let prove = |verifier: &mut Self| {
            let mut proof = Verification::default();
            verifier
                .prove_on_hosts(shipped, cells, &mut proof)
                .map(|()| proof)
        };
        let proof = self.on_living(prove, |proof| !proof.faults.is_empty())?;
        self.has_proved = true;
        verification.obeyed = proof.obeyed;
        verification.faults.extend(proof.faults);
        verification.safety_cases = proof.safety_cases;
        Ok(())
    }

    fn prove_on_hosts(
        &self,
        shipped: &ShippedTable,
        cells: &PairedResults,
        verification: &mut Verification,
    ) -> Result<()> {
        let probes = Vec::from_iter(cells.cells.iter().map(|it| it.probe.clone()));
        for layout in self.layouts_to_check(cells) {
            let (environment, said) = shipped.source(layout.procs)?;
            if environment.is_empty() && !said.is_empty() {
                verification
                    .faults
                    .push(format!("env.sh sets nothing: {said}"));
            } else if let Some(library) = self.cluster.runtime.library() {
                // `tune` has itself written its releases on this machine, and side by side.
                let is_local = self.file.is_some()
                    && self.cluster.pool.is_this_machine()
                    && !layout.spans_nodes();
                let preflight = proof::Preflight {
                    under_release: (!self.has_proved)
                        .then(|| shipped.library_under_it(library))
                        .transpose()?,
                    asks_ranks: !self.has_proved && !is_local,
                };
                let release = &shipped.shipment;
                let shipped = shipped_rules::Shipped {
                    environment: &environment,
                    table: shipped.table(),
                };
                let calls = smallest_of_each_rule(&probes, |it| serves(layout, it));
                let calls = Vec::from_iter(calls.map(|it| (&it.collective, it.cell, &it.choice)));
                let proof = proof::obeyed(
                    self.cluster,
                    library,
                    layout,
                    (&shipped, release),
                    &calls,
                    preflight,
                )?;
                verification
                    .obeyed
                    .extend(Some(proof.evidence).filter(|evidence| !evidence.is_empty()));
                verification.faults.extend(proof.faults);
            } else if let Err(error) = self.builtin_check(shipped, layout, &probes, verification) {
                verification.faults.push(format!(
                    "{layout} failed under the table: {}",
                    error.downcast::<LaunchLost>()?
                ));
            }
            if !verification.faults.is_empty() {
                verification.obeyed.clear();
                break;
            }
        }
        Ok(())
    }

    /// Runs the safety cases that have not passed yet, on an MPI library. The built-in runtime's
    /// are part of its proof. Collectives that are not done by `deadline` count as unchecked.
    pub fn check_safety(
        &mut self,
        shipped: &ShippedTable,
        cells: &PairedResults,
        deadline: Option<Instant>,
    ) -> Result<Safety> {
        let left = deadline.map(|end| end.saturating_duration_since(Instant::now()) / 8);
        let is_first = self.findings.passed_cases.is_empty();
        let repeating =
            left.map_or(MOST_REPEATING, |it| it.min(MOST_REPEATING)) * u32::from(is_first);
        let check = |verifier: &mut Self| {
            let (mut found, layouts) = (Safety::default(), verifier.layouts_to_check(cells));
            let Some(library) = verifier.cluster.runtime.library() else {
                return Ok(found);
            };
            for &layout in &layouts {
                let in_force = shipped_rules::Shipped {
                    environment: &shipped.environment(layout.procs)?,
                    table: shipped.table(),
                };
                let checker = safety::MatrixRunner {
                    cluster: verifier.cluster,
                    library,
                    shipped: &in_force,
                    picks: &|collective, cell| shipped.picks(collective, cell),
                    limits: SafetyLimits {
                        deadline,
                        repeating: repeating / layouts.len() as u32,
                    },
                };
                checker.check(layout, &mut verifier.findings.passed_cases, &mut found)?;
            }
            Ok(found)
        };
        let found = self.on_living(check, |found| !found.faults.is_empty());
        self.save(&[])?;
        found
    }

    /// The largest layout, whose sub-communicators stand for the smaller ones where they can.
    fn layouts_to_check(&self, cells: &PairedResults) -> Vec<Layout> {
        let layouts = BTreeSet::from_iter(cells.cells.iter().map(|it| it.layout()));
        let layouts = layouts
            .into_iter()
            .rev()
            .filter(|it| self.cluster.holds(*it));
        match self.cluster.runtime.library() {
            None => layouts.collect(),
            Some(it) if it.library().description().is_fixed_at_launch => {
                layouts.dedup_by(|a, b| a.procs == b.procs).collect()
            }
            Some(it) if it.is_via_preload() => layouts.fold(Vec::new(), |mut launches, layout| {
                launches.extend((!launches.iter().any(|&it| serves(it, layout))).then_some(layout));
                launches
            }),
            Some(_) => layouts.take(1).collect(),
        }
    }

    /// On the built-in runtime, each rank says what it ran at each rule's smallest probe.
    fn builtin_check(
        &self,
        shipped: &ShippedTable,
        layout: Layout,
        probes: &[Probe],
        verification: &mut Verification,
    ) -> Result<()> {
        let mut job = Job::start(self.cluster, layout, &shipped.environment(layout.procs)?)?;
        let rules = Vec::from_iter(smallest_of_each_rule(probes, |it| it == layout));
        for probe in &rules {
            let ranks = job.ask(&CheckBuiltin {
                collective: probe.collective.clone(),
                bytes: probe.cell.bytes,
            })?;
            let wanted =
                colltune_algorithms::algo::Algorithm::resolve(&probe.collective, &probe.choice)?
                    .choice();
            if let Some(rank) = ranks
                .iter()
                .position(|rank| rank.ran.as_ref() != Some(&wanted))
            {
                let ran = ranks[rank].ran.clone().unwrap_or_default();
                verification.faults.push(format!(
                    "rule {} is ignored: rank {rank} ran {ran}, not {wanted}",
                    probe.rule
                ));
            }
            verification.safety_cases += ranks[0].cases;
            let wrong = ranks.into_iter().flat_map(|rank| rank.wrong).next();
            verification
                .faults
                .extend(wrong.map(|case| format!("wrong result on {layout}: {case}")));
        }
        verification.obeyed.push(format!(
            "each of {layout} named the table's algorithm as the one it ran, for {} rule(s)",
            rules.len()
        ));
        Ok(())
    }
}

/// Whether a launch of one layout has ranks for the other.
fn serves(launch: Layout, layout: Layout) -> bool {
    launch == layout
        || layout.nodes <= launch.nodes
            && layout.ranks_per_node() <= launch.procs.0 / launch.nodes.0
}

/// On each layout that is `wanted`.
fn smallest_of_each_rule(
    probes: &[Probe],
    wanted: impl Fn(Layout) -> bool,
) -> impl Iterator<Item = &Probe> {
    let ruled = probes
        .iter()
        .rev()
        .filter(|it| wanted(Layout::of(it.cell)) && !it.choice.is_default());
    BTreeMap::from_iter(ruled.map(|it| ((&it.rule, Layout::of(it.cell)), it))).into_values()
}
