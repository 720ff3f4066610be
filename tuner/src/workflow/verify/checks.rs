//! The checks that need no timing: that a table is obeyed, and that results stay right under it.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;

use colltune_models::run::Verification;

use super::probes::Probe;
use super::{ShippedTable, Verifier};
use crate::cluster::{Job, LaunchLost};
use crate::protocol::{CheckBuiltin, Layout};
use crate::workflow::proof;
use crate::workflow::safety::{self, Safety};
use crate::workflow::shipped_rules;

impl Verifier<'_> {
    /// Shows that every rank follows the table, or says why not.
    pub fn prove_obeyed(
        &mut self,
        shipped: &ShippedTable,
        verification: &mut Verification,
    ) -> Result<()> {
        let probes = self.probes(shipped);
        verification.obeyed.clear();
        for layout in self.layouts_to_check(&probes) {
            let (environment, said) = shipped.source(layout.procs)?;
            if environment.is_empty() && !said.is_empty() {
                verification
                    .faults
                    .push(format!("env.sh sets nothing: {said}"));
            } else if let Some(library) = self.cluster.runtime.library() {
                let release = &shipped.shipment;
                let shipped = shipped_rules::Shipped {
                    environment: &environment,
                    table: shipped.table(),
                };
                let proof = proof::obeyed(self.cluster, library, layout, &shipped, release)?;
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

    /// Runs the safety cases on an MPI library. The built-in runtime's are part of its proof.
    pub fn check_safety(&mut self, shipped: &ShippedTable) -> Result<Safety> {
        let mut all = Safety::default();
        let Some(library) = self.cluster.runtime.library() else {
            return Ok(all);
        };
        for layout in self.layouts_to_check(&self.probes(shipped)) {
            let environment = shipped.environment(layout.procs)?;
            safety::check(
                self.cluster,
                library,
                layout,
                &shipped_rules::Shipped {
                    environment: &environment,
                    table: shipped.table(),
                },
                &|collective, cell| shipped.picks(collective, cell),
                &mut all,
            )?;
        }
        Ok(all)
    }

    /// The largest layout, whose sub-communicators stand for the smaller ones where they can.
    fn layouts_to_check(&self, probes: &[Probe]) -> Vec<Layout> {
        let layouts: BTreeSet<_> = probes.iter().map(|probe| Layout::of(probe.cell)).collect();
        match self.cluster.runtime.is_fixed_at_launch() {
            true => layouts.into_iter().rev().collect(),
            false => Vec::from_iter(layouts.last().copied()),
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
        let here = probes
            .iter()
            .rev()
            .filter(|probe| Layout::of(probe.cell) == layout);
        let rules: BTreeMap<_, _> = here.map(|probe| (&probe.rule, probe)).collect();
        for probe in rules.values() {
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
