//! Whether the shipped settings and file arrive on every rank.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hasher};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::cluster::Job;
use crate::worker::{Environment, Task, Worker};

#[derive(Serialize, Deserialize)]
pub struct Look {
    variables: Environment,
    /// The file's path and digest.
    file: Option<(String, u64)>,
}

impl Task for Look {
    const NAME: &str = "look";
    /// What is amiss on each rank.
    type Reply = Vec<Vec<String>>;

    fn run(self, worker: &mut Worker) -> Result<Option<Self::Reply>> {
        // This is the environment as the launcher made it, before any canary.
        let launched = std::fs::read("/proc/self/environ")?;
        let launched = String::from_utf8_lossy(&launched);
        let actual: BTreeMap<_, _> = launched
            .split('\0')
            .filter_map(|pair| pair.split_once('='))
            .collect();
        let mut amiss = Vec::new();
        for (name, wanted) in &self.variables {
            match (wanted, actual.get(name.as_str())) {
                (Some(_), None) => amiss.push(format!("{name} is not set")),
                (Some(wanted), Some(value)) if wanted != value => {
                    amiss.push(format!("{name} is `{value}` instead of `{wanted}`"));
                }
                _ => {}
            }
        }
        amiss.extend(
            self.file
                .and_then(|(path, wanted)| match std::fs::read(&path) {
                    Ok(text) if digest(&text) == wanted => None,
                    Ok(_) => Some(format!("the file {path} has other content")),
                    Err(cause) => Some(format!(
                        "the file {path} is missing or unreadable ({cause})"
                    )),
                }),
        );
        worker.world().gather(amiss)
    }
}

fn digest(text: &[u8]) -> u64 {
    let mut hasher = DefaultHasher::new();
    hasher.write(text);
    hasher.finish()
}

/// A fault for each way in which some of the job's ranks lack `variables` or `file`.
pub fn faults(
    job: &mut Job,
    variables: &Environment,
    file: Option<(&str, &[u8])>,
) -> Result<Vec<String>> {
    let file = file.map(|(path, text)| (path.to_owned(), digest(text)));
    let mut ranks_by_fault = BTreeMap::<String, Vec<usize>>::new();
    for (rank, amiss) in job
        .ask(&Look {
            variables: variables.clone(),
            file,
        })?
        .into_iter()
        .enumerate()
    {
        for fault in amiss {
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
    let first = |rank: usize| format!("rank {rank} ({})", job.seats()[rank].host);
    match ranks {
        _ if ranks.len() == job.seats().len() => "every rank".into(),
        [] => "no rank".into(),
        [only] => first(*only),
        [rank, more @ ..] => format!("{} and {} more", first(*rank), more.len()),
    }
}
