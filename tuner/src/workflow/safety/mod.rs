//! Checks that legal MPI programs stay correct under a table, on the real library.

mod matrix;
mod trial;

use std::collections::{BTreeMap, BTreeSet, HashSet};

use anyhow::Result;
use colltune_decision_tables::{Bytes, Cell, Choice, Collective, Procs};
use colltune_models::run::Verification;

use self::matrix::Matrix;
use self::trial::{Batch, Relauncher, Symptom};
use crate::cluster::Cluster;
use crate::protocol::safety::{CallKind, Case};
use crate::protocol::{Environment, Layout, spread};
use crate::workflow::shipped_rules::{Shipped, communicator_sizes};
use colltune_libraries::Installation;

/// The most cases in one request. After a failure, the rest of a request is sent again.
const REQUEST: usize = 400;

#[derive(Debug, Default)]
pub struct Safety {
    /// The cases that gave the right result.
    pub cases: usize,
    /// Failures that only happen under the table, each with the collective that was called.
    pub faults: Vec<(Collective, String)>,
    /// Failures that also happen without it.
    pub library_faults: Vec<String>,
    /// The cases that have run, each with its communicator's size and what the file picked for it.
    /// Another layout need not repeat them.
    done: HashSet<(Collective, u32, Case, Choice)>,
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
/// `picks` says what the shipped file chooses, which may reach further than the table. The results
/// are added to `found`.
pub fn check(
    cluster: &Cluster,
    library: &Installation,
    layout: Layout,
    shipped: &Shipped,
    picks: &dyn Fn(&Collective, Cell) -> Choice,
    found: &mut Safety,
) -> Result<()> {
    let mut audit = Audit {
        tuned: Relauncher::new(cluster, layout, shipped.environment.clone()),
        untuned: Relauncher::new(cluster, layout, Environment::default()),
        library_faults: BTreeMap::new(),
        found,
    };
    let rules = shipped.rules(&library.catalogue, layout);
    let mut sizes = communicator_sizes(layout);
    sizes.extend(rules.iter().map(|rule| rule.procs.0));

    let tuned = shipped.table.trees().keys();
    let collectives: BTreeSet<_> = tuned
        .flat_map(|tuned| callers(tuned).iter().chain([tuned]))
        .collect();
    for collective in collectives {
        let reaching = rules.iter().filter(|rule| {
            rule.collective == *collective || callers(&rule.collective).contains(collective)
        });
        let starts = reaching.map(|rule| rule.bytes).collect();
        let (mut batches, mut huge) = (Vec::new(), None);
        for &procs in &sizes {
            // A file's choice for the whole job may also govern its smaller communicators.
            let picks = |bytes: Bytes| {
                let cells = [(Procs(procs), None), (layout.procs, Some(layout.nodes))];
                let mut choices = cells
                    .map(|(procs, nodes)| {
                        picks(
                            collective,
                            Cell {
                                procs,
                                nodes,
                                bytes,
                            },
                        )
                    })
                    .into_iter();
                choices
                    .find(|choice| !choice.is_default())
                    .unwrap_or_default()
            };
            let matrix = Matrix {
                collective,
                procs,
                largest: Some(&procs) == sizes.last(),
                assume: &shipped.table.source().assume,
                starts: &starts,
                picks: &picks,
            };
            let mut batch = |members, mut cases: Vec<Case>| {
                cases.retain(|&case| {
                    let choice = picks(Bytes(case.count as u64 * case.kind.item.size()));
                    audit
                        .found
                        .done
                        .insert((collective.clone(), procs, case, choice))
                });
                Batch {
                    collective: collective.clone(),
                    members,
                    cases,
                }
            };
            batches.push(batch(spread(procs, layout.procs.0), matrix.cases()));
            // Neighbours, which most often share a node. A tree needs four ranks to forward a block.
            if procs == 2
                || procs == 4 && matches!(collective, Collective::Gather | Collective::Scatter)
            {
                let case = matrix.huge_case();
                huge = case
                    .map(|case| batch((0..procs).collect(), vec![case]))
                    .or(huge);
            }
        }
        for batch in batches.iter().chain(&huge) {
            if let Some(fault) = audit.first_fault(batch)? {
                let fault = format!("under the table, {fault}");
                audit.found.faults.push((collective.clone(), fault));
                break;
            }
        }
    }
    for (first, count) in audit.library_faults.into_values() {
        let others = match count {
            1 => String::new(),
            _ => format!(", as are {} more such cases", count - 1),
        };
        let note = format!("also without the table, {first}: that is the library's fault{others}");
        audit.found.library_faults.push(note);
    }
    Ok(())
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

struct Audit<'a> {
    tuned: Relauncher<'a>,
    untuned: Relauncher<'a>,
    /// For each collective, the first case that also fails untuned, and how many do.
    library_faults: BTreeMap<Collective, (String, usize)>,
    found: &'a mut Safety,
}

impl Audit<'_> {
    /// Runs a batch up to the first case that only fails under the table, and describes that.
    fn first_fault(&mut self, batch: &Batch) -> Result<Option<String>> {
        let mut left = &batch.cases[..];
        while !left.is_empty() {
            let request = batch.with(&left[..left.len().min(REQUEST)]);
            let Some((index, symptom)) = self.tuned.first_failure(&request)? else {
                self.found.cases += request.cases.len();
                left = &left[request.cases.len()..];
                continue;
            };
            self.found.cases += index;
            let procs = batch.members.len() as u32;
            let failure = left[index].describe(&batch.collective, symptom, procs);
            if !self.fails_untuned(&request, index)? {
                return Ok(Some(failure));
            }
            let known = self.library_faults.entry(batch.collective.clone());
            known.or_insert((failure, 0)).1 += 1;
            left = &left[index + 1..];
        }
        Ok(None)
    }

    /// Whether what has just gone wrong under the table also does without it.
    fn fails_untuned(&mut self, request: &Batch, index: usize) -> Result<bool> {
        // MPICH changes its ways after five calls on a communicator.
        let plain = Case {
            kind: CallKind::all(&request.collective, &BTreeSet::new())[0],
            count: 1,
            root: 0,
        };
        let alone = request.with(&[vec![plain; index.min(5)], vec![request.cases[index]]].concat());
        let used = self.untuned.is_used();
        let mut control = self.untuned.first_failure(&alone)?;
        // An earlier case may have damaged the heap, so only a crash on fresh ranks counts.
        if used && matches!(control, Some((_, Symptom::Crashed))) {
            control = self.untuned.first_failure(&alone)?;
        }
        if control.is_some() {
            return Ok(true);
        }
        let history = self.tuned.end();
        if self.tuned.first_failure(&alone)?.is_some() {
            return Ok(false);
        }
        // The case is right by itself, so an earlier one did the harm.
        self.untuned.end();
        for batch in &history {
            if self.untuned.first_failure(batch)?.is_some() {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
