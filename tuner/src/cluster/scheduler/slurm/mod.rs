//! Slurm, and the allocation around this process.

mod sbatch;
mod srun;

use std::collections::{BTreeMap, BTreeSet};
use std::env;
use std::process::Command;
use std::time::Duration;

use anyhow::Context;

use super::{BatchQueue, Host, Scheduler, SchedulerLauncher, ask, parse_time};

const JOB: &str = "SLURM_JOB_ID";
/// In Slurm's short form, such as `node[1-4]`.
const NODES: &str = "SLURM_JOB_NODELIST";

#[derive(Debug)]
pub struct Slurm;

impl Scheduler for Slurm {
    fn is_active(&self) -> bool {
        env::var(JOB).is_ok() && env::var(NODES).is_ok()
    }

    fn partition(&self) -> Option<String> {
        env::var("SLURM_JOB_PARTITION").ok()
    }

    /// Each node with the tasks that the job asked for there, or else with its allotted cores.
    fn hosts(&self) -> anyhow::Result<Vec<Host>> {
        let nodes = env::var(NODES)?;
        let names = ask("scontrol", &["show", "hostnames", &nodes])?;
        let names: Vec<&str> = names.lines().collect();
        let counts = |variable| expand_counts(&env::var(variable).ok()?, names.len());
        // A shell from `srun --pty` is a step of one task, which says nothing about the job.
        let asked_for_tasks =
            env::var_os("SLURM_NTASKS").is_some() && env::var_os("SLURM_PTY_PORT").is_none();
        let slots = match counts("SLURM_TASKS_PER_NODE").filter(|_| asked_for_tasks) {
            Some(tasks) => tasks,
            None => {
                let cpus = counts("SLURM_JOB_CPUS_PER_NODE").with_context(|| {
                    format!(
                        "SLURM_JOB_CPUS_PER_NODE does not describe the nodes {}\n  \
                         remedy: start from a fresh `salloc` or `sbatch`, or pass --hostfile",
                        nodes
                    )
                })?;
                let cores = cores()?;
                let at_most_cores =
                    |(name, cpus): (&&str, u32)| cores.get(*name).map_or(cpus, |&n| n.min(cpus));
                names.iter().zip(cpus).map(at_most_cores).collect()
            }
        };
        let host = |(name, slots): (&str, u32)| Host {
            name: name.into(),
            slots,
        };
        Ok(names.into_iter().zip(slots).map(host).collect())
    }

    /// Slurm takes `SlurmdTimeout` to notice a death.
    fn hosts_down(&self) -> BTreeSet<String> {
        let down = |line: &str| {
            let (name, state) = line.split_once(' ')?;
            state.starts_with("down").then(|| name.to_owned())
        };
        let lines = node_lines("%N %T").unwrap_or_default();
        lines.lines().filter_map(down).collect()
    }

    fn time_left(&self) -> Option<Duration> {
        let left = ask("squeue", &["-h", "-j", &env::var(JOB).ok()?, "-o", "%L"]).ok()?;
        parse_time(left.lines().next()?.trim())
    }

    /// The launcher starts its daemons with srun, which must not wait for a step that is stuck on a dead node.
    fn prepare_launch(&self, command: &mut Command) {
        command.env("SLURM_OVERLAP", "1");
    }

    fn launcher(&self) -> Option<&dyn SchedulerLauncher> {
        Some(&srun::Srun)
    }

    fn queue(&self) -> Option<&dyn BatchQueue> {
        Some(&sbatch::Sbatch)
    }
}

/// Physical cores by node: Slurm's CPUs may be hardware threads.
fn cores() -> anyhow::Result<BTreeMap<String, u32>> {
    let cores = |line: &str| {
        let [name, sockets, each] = line.split_whitespace().collect::<Vec<_>>()[..] else {
            return None;
        };
        let cores = sockets.parse::<u32>().ok()?.checked_mul(each.parse().ok()?);
        Some((name.to_owned(), cores?))
    };
    Ok(node_lines("%N %X %Y")?.lines().filter_map(cores).collect())
}

fn node_lines(format: &str) -> anyhow::Result<String> {
    ask(
        "sinfo",
        &["-a", "-h", "-N", "-n", &env::var(NODES)?, "-o", format],
    )
}

/// Reads a list such as `4(x2),1`, which must cover exactly `nodes` nodes.
fn expand_counts(list: &str, nodes: usize) -> Option<Vec<u32>> {
    let mut counts = Vec::new();
    for run in list.split(',') {
        let (count, repeats) = run.split_once("(x").unwrap_or((run, "1)"));
        let count = count.parse().ok().filter(|&count| count > 0)?;
        let repeats: usize = repeats.strip_suffix(')')?.parse().ok()?;
        let length = counts.len().checked_add(repeats).filter(|&n| n <= nodes)?;
        counts.resize(length, count);
    }
    (counts.len() == nodes).then_some(counts)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_expand_only_to_the_allocation_size() {
        assert_eq!(expand_counts("4(x2),2,1", 4), Some(vec![4, 4, 2, 1]));
        for list in ["4(x2)", "4(x99999999999)", "", "0(x4)", "4(x4"] {
            assert_eq!(expand_counts(list, 4), None, "{list}");
        }
    }

    #[test]
    fn time_left_takes_each_of_squeues_forms() {
        let seconds = |text| parse_time(text).map(|left| left.as_secs());
        assert_eq!(seconds("0:59"), Some(59));
        assert_eq!(seconds("2:03:04"), Some(7384));
        assert_eq!(seconds("1-00:00:01"), Some(86401));
        assert_eq!(seconds("UNLIMITED"), None);
    }
}
