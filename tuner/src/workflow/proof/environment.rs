//! Whether the shipped settings and file arrive on every rank.

use std::collections::BTreeMap;

use anyhow::Result;

use crate::cluster::Job;
use crate::protocol::{CheckEnvironment, Environment, digest};

/// A fault for each way in which some of the job's ranks lack `variables` or `file`.
pub fn faults(
    job: &mut Job,
    variables: &Environment,
    file: Option<(&str, &[u8])>,
) -> Result<Vec<String>> {
    let file = file.map(|(path, text)| (path.to_owned(), digest(text)));
    let mut ranks_by_fault = BTreeMap::<String, Vec<usize>>::new();
    for (rank, problems) in job
        .ask(&CheckEnvironment {
            variables: variables.clone(),
            file,
        })?
        .into_iter()
        .enumerate()
    {
        for fault in problems {
            ranks_by_fault.entry(fault).or_default().push(rank);
        }
    }
    let describe = |(fault, ranks): (String, Vec<usize>)| {
        format!(
            "{fault} on {}\n  remedy: put ship/ where every node reads it at the same path, \
             and let the launcher pass on the environment unchanged",
            name_ranks(job, &ranks)
        )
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
