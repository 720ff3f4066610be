//! Checks that legal MPI programs stay correct under a table, on the real library.

mod trial;

use std::collections::BTreeSet;

use anyhow::Result;
use colltune_decision_tables::Assumption;
use colltune_decision_tables::{Choice, Collective, Procs};
use colltune_libraries::catalogue::key_factor;
use colltune_models::run::Verification;

use self::trial::{Ranks, Symptom};
use crate::cluster::Cluster;
use crate::protocol::safety::{COUNTS, Case, Kind};
use crate::protocol::{Forcing, Layout, Switch};
use crate::workflow::shipped_rules::{LARGEST_BUFFER, Shipped, communicator_sizes};
use colltune_libraries::Installation;

#[derive(Debug, Default)]
pub struct Safety {
    /// The cases that gave the right result.
    pub cases: usize,
    /// Failures that only happen under the table, each with the collective that was called.
    pub faults: Vec<(Collective, String)>,
    /// Failures that also happen without it.
    pub library_faults: Vec<String>,
}

impl Safety {
    pub fn record(self, verification: &mut Verification) {
        verification.safety_cases += self.cases as u64;
        verification
            .faults
            .extend(self.faults.into_iter().map(|(_, fault)| fault));
        verification.notes.extend(self.library_faults);
    }
}

/// Runs the cases under a shipped table on `layout`, and on smaller communicators of its ranks.
pub fn check(
    cluster: &Cluster,
    library: &Installation,
    layout: Layout,
    shipped: &Shipped,
) -> Result<Safety> {
    let under = |environment| {
        Ranks::new(
            cluster,
            layout,
            Forcing {
                environment,
                switch: Switch::Untouched,
            },
        )
    };
    let mut audit = Audit {
        tuned: under(shipped.environment.clone()),
        untuned: under(Default::default()),
        fails_when_empty: Vec::new(),
        found: Safety::default(),
    };
    let rules = shipped.rules(&library.catalogue, layout);
    let mut sizes = communicator_sizes(layout);
    sizes.extend(rules.iter().map(|rule| rule.procs.0));
    // A rule's first size may lie between the usual counts, or above them.
    let firsts = rules.iter().map(|rule| rule.bytes.0.div_ceil(4) as usize);
    let counts: BTreeSet<_> = firsts.chain(COUNTS).collect();

    let tuned = shipped.table.trees().keys();
    let collectives: BTreeSet<_> = tuned
        .flat_map(|tuned| callers(tuned).iter().chain([tuned]))
        .collect();
    for collective in collectives {
        'collective: for kind in Kind::all(collective, &shipped.table.source().assume) {
            for &procs in &sizes {
                match audit.run(&kind, procs, fitting_cases(&kind, procs, &counts))? {
                    Verdict::Right => {}
                    Verdict::LibraryFails => break,
                    Verdict::TableFails => break 'collective,
                }
            }
        }
    }
    Ok(audit.found)
}

/// Forces an algorithm that the catalogue lacks, and returns what it does wrong. A refusal counts,
/// since a tuning file has no fallback. Only a `layout` of at least five ranks is a fair test.
pub fn objection(
    cluster: &Cluster,
    library: &Installation,
    layout: Layout,
    (collective, choice): (&Collective, &Choice),
    assume: &BTreeSet<Assumption>,
) -> Result<Option<String>> {
    let forcing = Forcing::from(library.forcing(collective, choice, layout.spans_nodes())?);
    let mut ranks = Ranks::new(cluster, layout, forcing);
    for kind in Kind::all(collective, assume) {
        for procs in communicator_sizes(layout) {
            let cases = fitting_cases(&kind, procs, &COUNTS.into());
            if let Some((index, symptom)) = ranks.first_failure(&kind, procs, &cases)? {
                return Ok(Some(describe(&kind, procs, cases[index], symptom)));
            }
        }
    }
    Ok(None)
}

fn fitting_cases(kind: &Kind, procs: u32, counts: &BTreeSet<usize>) -> Vec<Case> {
    let blocks = key_factor(&kind.collective, Procs(procs));
    let mut cases = kind.cases(procs as usize, counts);
    cases.retain(|case| case.count as u64 <= LARGEST_BUFFER.0 / 4 / blocks);
    cases
}

/// The collectives that libraries build from this one, and that an unsafe rule therefore reaches.
pub fn callers(collective: &Collective) -> &'static [Collective] {
    use Collective::*;
    match collective {
        Reduce => &[Allreduce, ReduceScatter, ReduceScatterBlock],
        Bcast => &[Allreduce, Allgather],
        Allreduce => &[Reduce],
        Gather => &[Allgather],
        Scatter => &[ReduceScatterBlock],
        _ => &[],
    }
}

fn describe(kind: &Kind, procs: u32, Case { count, root }: Case, symptom: Symptom) -> String {
    format!("{kind} {symptom} on {procs} ranks, with {count} elements of 4 bytes and root {root}")
}

enum Verdict {
    Right,
    LibraryFails,
    TableFails,
}

struct Audit<'a> {
    tuned: Ranks<'a>,
    untuned: Ranks<'a>,
    /// The kinds that the library cannot do with a count of 0.
    fails_when_empty: Vec<Kind>,
    found: Safety,
}

impl Audit<'_> {
    /// Each failure costs launches, so the first ends its kind. A library's failure on an empty
    /// message does not: that says nothing about other sizes.
    fn run(&mut self, kind: &Kind, procs: u32, mut cases: Vec<Case>) -> Result<Verdict> {
        if self.fails_when_empty.contains(kind) {
            cases.retain(|case| case.count > 0);
        }
        let Some((index, symptom)) = self.tuned.first_failure(kind, procs, &cases)? else {
            self.found.cases += cases.len();
            return Ok(Verdict::Right);
        };
        self.found.cases += index;
        let failure = describe(kind, procs, cases[index], symptom);
        // MPICH changes its ways after five calls on a communicator.
        let mut replay = vec![Case { count: 1, root: 0 }; index.min(5)];
        replay.push(cases[index]);
        if self.untuned.first_failure(kind, procs, &replay)?.is_none() {
            self.found.faults.push((
                kind.collective.clone(),
                format!("under the table, {failure}"),
            ));
            return Ok(Verdict::TableFails);
        }
        let report = format!("also without the table, {failure}: that is the library's fault");
        self.found.library_faults.push(report);
        if cases[index].count > 0 {
            return Ok(Verdict::LibraryFails);
        }
        self.fails_when_empty.push(kind.clone());
        self.run(kind, procs, cases)
    }
}
