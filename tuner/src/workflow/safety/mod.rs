//! Checks that legal MPI programs stay correct under a table, on the real library.

mod matrix;
mod trial;

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::time::{Duration, Instant};

use anyhow::Result;
use colltune_decision_tables::{Bytes, Cell, Choice, Collective, Nodes, Procs};
use colltune_libraries::Installation;
use colltune_libraries::catalogue::Needs;
use colltune_models::run::Verification;

use self::matrix::Matrix;
use self::trial::Relauncher;
use crate::cluster::Cluster;
use crate::protocol::safety::{CallKind, Case, Trial};
use crate::protocol::{Environment, Layout, spread};
use crate::workflow::progress::TaskProgress;
use crate::workflow::shipped_rules::{Shipped, communicator_sizes};

/// The most cases in one request. After a failure, the rest of a request is sent again.
const REQUEST: usize = 400;
/// The cases in a request that is repeated across nodes.
const REPEATED: usize = 16;
/// A node runs so many ranks for the checks, even if it has fewer cores.
const RANKS_ON_A_NODE: u32 = 8;

/// A hash of each case that has run, with its communicator's size and what the file picked for it.
/// Another layout or table need not repeat it.
pub type PassedCases = BTreeSet<u64>;

#[derive(Debug, Default)]
pub struct Safety {
    /// The cases that gave the right result, now or before.
    cases: BTreeSet<u64>,
    /// Failures that only happen under the table, each with the collective that was called.
    pub faults: Vec<(Collective, String)>,
    /// The collectives that the time did not suffice for.
    pub unchecked: Vec<(Collective, String)>,
    /// Failures that also happen without the table.
    pub library_faults: Vec<String>,
}

impl Safety {
    pub fn record(self, verification: &mut Verification) {
        verification.safety_cases += self.cases.len() as u64;
        let faults = self.faults.into_iter().chain(self.unchecked);
        verification.faults.extend(faults.map(|(_, fault)| fault));
        verification.notes.extend(self.library_faults);
    }
}

#[derive(Clone, Copy, Default)]
pub struct SafetyLimits {
    pub deadline: Option<Instant>,
    /// The time for repeating across nodes what has passed on one.
    pub repeating: Duration,
}

pub struct MatrixRunner<'a> {
    pub cluster: &'a Cluster,
    pub library: &'a Installation,
    pub shipped: &'a Shipped<'a>,
    /// What the shipped file chooses, which may reach further than the table.
    pub picks: &'a dyn Fn(&Collective, Cell) -> Choice,
    pub limits: SafetyLimits,
}

/// Cases, each with its entry in [`PassedCases`].
type KeyedTrial = (Trial, Vec<u64>);

impl MatrixRunner<'_> {
    /// Runs the cases on `layout`, and on smaller communicators of its ranks. Those that one node
    /// can hold run there first, where a case costs least.
    pub fn check(
        &self,
        layout: Layout,
        passed: &mut PassedCases,
        found: &mut Safety,
    ) -> Result<()> {
        let slots = self.cluster.pool.hosts().iter().map(|it| it.slots).max();
        let procs = layout
            .procs
            .0
            .min(slots.unwrap_or_default().max(RANKS_ON_A_NODE));
        let stands_in =
            procs == layout.procs.0 || !self.library.library().description().is_fixed_at_launch;
        if layout.spans_nodes() && self.cluster.places_ranks() && stands_in {
            self.check_on(Layout::new(procs, 1), Duration::ZERO, passed, found)?;
            return self.check_on(layout, self.limits.repeating, passed, found);
        }
        self.check_on(layout, Duration::ZERO, passed, found)
    }

    fn check_on(
        &self,
        layout: Layout,
        repeating: Duration,
        passed: &mut PassedCases,
        found: &mut Safety,
    ) -> Result<()> {
        let mut audit = Audit {
            tuned: Relauncher::new(self.cluster, layout, self.shipped.environment.clone()),
            untuned: Relauncher::new(self.cluster, layout, Environment::default()),
            library_faults: BTreeMap::new(),
        };
        let (mut new, mut old): (Vec<KeyedTrial>, Vec<KeyedTrial>) = Default::default();
        for (batch, keys) in self.batches(layout) {
            found
                .cases
                .extend(keys.iter().filter(|key| passed.contains(key)));
            let cases = batch.cases.iter().copied().zip(keys);
            let (mut again, first): (Vec<_>, Vec<_>) =
                cases.partition(|(_, key)| passed.contains(key));
            again.retain(|(case, _)| !case.is_huge());
            fastrand::Rng::with_seed(0).shuffle(&mut again);
            let request = |cases: &[(Case, u64)]| {
                let (cases, keys): (Vec<_>, _) = cases.iter().copied().unzip();
                (batch.with(&cases), keys)
            };
            new.extend(first.chunks(REQUEST).map(request));
            old.extend(again.chunks(REPEATED).map(request));
        }
        fastrand::Rng::with_seed(0).shuffle(&mut old);
        let mut progress =
            TaskProgress::new(format!("Safety checks on {layout}"), new.len() as u64);
        let mut repeat_until = None;
        let requests = new
            .iter()
            .map(|it| (it, false))
            .chain(old.iter().map(|it| (it, true)));
        for ((batch, keys), is_repeat) in requests {
            let (collective, now) = (&batch.collective, Instant::now());
            if is_repeat && now >= *repeat_until.get_or_insert(now + repeating) {
                break;
            } else if found
                .faults
                .iter()
                .chain(&found.unchecked)
                .any(|it| it.0 == *collective)
            {
                continue;
            } else if !is_repeat && self.limits.deadline.is_some_and(|end| now > end) {
                let cause =
                    format!("the time did not suffice for the safety checks of {collective}");
                found.unchecked.push((collective.clone(), cause));
            } else if let Some(fault) = audit.first_fault(batch)? {
                found
                    .faults
                    .push((collective.clone(), format!("under the table, {fault}")));
            } else {
                passed.extend(keys);
                found.cases.extend(keys);
            }
            progress.advance(1);
        }
        for (first, count) in audit.library_faults.into_values() {
            let others = match count {
                1 => String::new(),
                _ => format!(", as are {} more such cases", count - 1),
            };
            let note =
                format!("also without the table, {first}: that is the library's fault{others}");
            found.library_faults.push(note);
        }
        Ok(())
    }

    /// The cases for each tuned collective and its callers, at each size of communicator.
    fn batches(&self, layout: Layout) -> Vec<KeyedTrial> {
        let table = self.shipped.table;
        let rules = self.shipped.rules(&self.library.catalogue, layout);
        let mut sizes = communicator_sizes(layout);
        sizes.extend(rules.iter().map(|rule| rule.procs.0));
        let collectives = table
            .trees()
            .keys()
            .flat_map(|it| callers(it).iter().chain([it]));
        let mut batches = Vec::new();
        for collective in BTreeSet::from_iter(collectives) {
            let reaches =
                |tuned: &Collective| tuned == collective || callers(tuned).contains(collective);
            let starts = rules.iter().filter(|rule| reaches(&rule.collective));
            let (starts, mut huge) = (starts.map(|rule| rule.bytes).collect(), None);
            for &procs in &sizes {
                let picks = |of: &Collective, bytes| self.pick(of, Procs(procs), layout, bytes);
                let matrix = Matrix {
                    collective,
                    procs,
                    largest: Some(&procs) == sizes.last(),
                    assume: &table.source().assume,
                    starts: &starts,
                    picks: &|bytes| picks(collective, bytes),
                };
                let key = |case: &Case| {
                    let bytes = Bytes(case.count as u64 * case.kind.item.size());
                    let choices = Collective::SWEPT.into_iter().filter(reaches).map(|of| {
                        let choice = picks(&of, bytes);
                        let needs = self
                            .library
                            .catalogue
                            .entry(&of, &choice.algorithm)
                            .and_then(|it| it.needs);
                        // On one node such an algorithm does not run at all.
                        (
                            choice,
                            layout.spans_nodes() && matches!(needs, Some((Needs::Hierarchy, _))),
                        )
                    });
                    let hasher = BuildHasherDefault::<DefaultHasher>::default();
                    hasher.hash_one((collective, procs, case, Vec::from_iter(choices)))
                };
                let batch = |members, cases: Vec<Case>| {
                    let keys = cases.iter().map(key).collect();
                    (
                        Trial {
                            collective: collective.clone(),
                            members,
                            cases,
                        },
                        keys,
                    )
                };
                batches.push(batch(spread(procs, layout.procs.0), matrix.cases()));
                // Neighbours, which most often share a node. A tree needs four ranks to forward a block.
                if procs == 2
                    || procs == 4 && matches!(collective, Collective::Gather | Collective::Scatter)
                {
                    huge = (matrix
                        .huge_case()
                        .map(|case| batch((0..procs).collect(), vec![case])))
                    .or(huge);
                }
            }
            batches.extend(huge);
        }
        batches
    }

    /// What the file picks for `procs` ranks from all over `layout`.
    fn pick(&self, collective: &Collective, procs: Procs, layout: Layout, bytes: Bytes) -> Choice {
        let nodes = Nodes(procs.0.min(layout.nodes.0));
        let own = (self.picks)(collective, Layout { procs, nodes }.cell(bytes));
        // A choice for the whole job may also govern its smaller communicators.
        match own.is_default() && self.library.library().description().is_fixed_at_launch {
            true => (self.picks)(collective, layout.cell(bytes)),
            false => own,
        }
    }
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
}

impl Audit<'_> {
    /// Runs a batch up to the first case that only fails under the table, and describes that.
    fn first_fault(&mut self, batch: &Trial) -> Result<Option<String>> {
        let mut left = &batch.cases[..];
        while !left.is_empty() {
            let request = batch.with(left);
            let Some((index, symptom)) = self.tuned.first_failure(&request)? else {
                break;
            };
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
    fn fails_untuned(&mut self, request: &Trial, index: usize) -> Result<bool> {
        // MPICH changes its ways after five calls on a communicator.
        let plain = Case {
            kind: CallKind::all(&request.collective, &BTreeSet::new())[0],
            count: 1,
            root: 0,
        };
        let alone = request.with(&[vec![plain; index.min(5)], vec![request.cases[index]]].concat());
        // Only one job runs at a time, and each control gets fresh ranks.
        let history = self.tuned.end();
        let run = |ranks: &mut Relauncher, batches: &[Trial]| {
            let mut outcomes = batches.iter().map(|batch| ranks.first_failure(batch));
            let failure = outcomes.find_map(Result::transpose).transpose();
            ranks.end();
            failure.map(|it| it.is_some())
        };
        let alone = [alone];
        if run(&mut self.untuned, &alone)? {
            return Ok(true);
        }
        // A case that is right by itself suffers from an earlier one.
        Ok(!run(&mut self.tuned, &alone)? && run(&mut self.untuned, &history)?)
    }
}
