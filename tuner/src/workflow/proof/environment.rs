//! Whether settings and releases arrive on every rank.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;
use colltune_libraries::ship::guard;
use colltune_preload::plan::digest;

use crate::cluster::{Cluster, Job};
use crate::protocol::{CheckEnvironment, Environment, Layout};

/// A fault for each file of `release` that some ranks cannot read. This takes an untuned launch,
/// since the guard refuses a job in which only some ranks have the table.
pub fn unreadable(cluster: &Cluster, layout: Layout, release: &Path) -> Result<Vec<String>> {
    let mut files = Vec::new();
    for path in guard::needed_files(release) {
        let content = std::fs::read(&path)?;
        files.push((path, digest(&content)));
    }
    let check = CheckEnvironment {
        files,
        ..CheckEnvironment::default()
    };
    let remedy = "put ship/ where every node reads it at the same path";
    let mut job = Job::start(cluster, layout, &Environment::new())?;
    faults(&mut job, &check, remedy)
}

/// A fault for each reason for which the guard leaves some of the job's ranks untuned.
pub fn untuned(job: &mut Job) -> Result<Vec<String>> {
    let check = CheckEnvironment {
        tuned: true,
        ..CheckEnvironment::default()
    };
    let remedy = "let the launcher pass on the environment unchanged, \
                  and compare the nodes' MPI settings with this machine's";
    faults(job, &check, remedy)
}

/// A fault for each of `variables` that some of the job's ranks lack.
pub fn missing(job: &mut Job, variables: &Environment) -> Result<Vec<String>> {
    let check = CheckEnvironment {
        variables: variables.clone(),
        ..CheckEnvironment::default()
    };
    let remedy = "let the launcher pass on the environment unchanged";
    faults(job, &check, remedy)
}

fn faults(job: &mut Job, check: &CheckEnvironment, remedy: &str) -> Result<Vec<String>> {
    let mut ranks_by_fault = BTreeMap::<String, Vec<usize>>::new();
    for (rank, problems) in job.ask(check)?.into_iter().enumerate() {
        for fault in problems {
            ranks_by_fault.entry(fault).or_default().push(rank);
        }
    }
    let describe = |(fault, ranks): (String, Vec<usize>)| {
        format!("{fault} on {}\n  remedy: {remedy}", name_ranks(job, &ranks))
    };
    Ok(ranks_by_fault.into_iter().map(describe).collect())
}

/// Such as `rank 1 (node2) and 3 more`.
pub fn name_ranks(job: &Job, ranks: &[usize]) -> String {
    let first = |rank: usize| format!("rank {rank} ({})", job.rank_infos()[rank].host);
    match ranks {
        _ if ranks.len() == job.rank_infos().len() => "every rank".into(),
        [] => "no rank".into(),
        [only] => first(*only),
        [rank, more @ ..] => format!("{} and {} more", first(*rank), more.len()),
    }
}
