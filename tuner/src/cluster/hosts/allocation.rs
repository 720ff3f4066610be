//! The Slurm allocation around this process.

use std::collections::{BTreeMap, BTreeSet};
use std::env;
use std::time::{Duration, Instant};

use anyhow::Context;

use super::Host;
use super::client::ask;

/// Bounds on the time kept back for fitting and for ending the last launch.
const LEAST_MARGIN: Duration = Duration::from_secs(10);
const MOST_MARGIN: Duration = Duration::from_secs(120);

#[derive(Clone, Debug)]
pub struct Allocation {
    job: String,
    /// In Slurm's short form, such as `node[1-4]`.
    nodes: String,
}

impl Allocation {
    pub fn current() -> Option<Self> {
        Some(Self {
            job: env::var("SLURM_JOB_ID").ok()?,
            nodes: env::var("SLURM_JOB_NODELIST").ok()?,
        })
    }

    /// Each node with the tasks that the job asked for there, or else with its allotted cores.
    pub fn hosts(&self) -> anyhow::Result<Vec<Host>> {
        let names = ask("scontrol", &["show", "hostnames", &self.nodes])?;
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
                        self.nodes
                    )
                })?;
                let cores = self.cores()?;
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

    /// Physical cores by node: Slurm's CPUs may be hardware threads.
    fn cores(&self) -> anyhow::Result<BTreeMap<String, u32>> {
        let cores = |line: &str| {
            let [name, sockets, each] = line.split_whitespace().collect::<Vec<_>>()[..] else {
                return None;
            };
            let cores = sockets.parse::<u32>().ok()?.checked_mul(each.parse().ok()?);
            Some((name.to_owned(), cores?))
        };
        Ok(self
            .node_lines("%N %X %Y")?
            .lines()
            .filter_map(cores)
            .collect())
    }

    /// The nodes that Slurm has given up on. It takes `SlurmdTimeout` to notice a death.
    pub fn nodes_down(&self) -> BTreeSet<String> {
        let down = |line: &str| {
            let (name, state) = line.split_once(' ')?;
            state.starts_with("down").then(|| name.to_owned())
        };
        let lines = self.node_lines("%N %T").unwrap_or_default();
        lines.lines().filter_map(down).collect()
    }

    fn node_lines(&self, format: &str) -> anyhow::Result<String> {
        ask(
            "sinfo",
            &["-a", "-h", "-N", "-n", &self.nodes, "-o", format],
        )
    }

    pub fn stop_by(&self) -> Option<Instant> {
        let asked = Instant::now();
        let left = ask("squeue", &["-h", "-j", &self.job, "-o", "%L"]).ok()?;
        let left = parse_time_left(left.lines().next()?.trim())?;
        let margin = (left / 10).clamp(LEAST_MARGIN, MOST_MARGIN);
        asked.checked_add(left.saturating_sub(margin))
    }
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

/// Reads squeue's `[[days-]hours:]minutes:seconds`. `UNLIMITED` gives `None`.
fn parse_time_left(text: &str) -> Option<Duration> {
    let fields = text.rsplit([':', '-']).zip([1, 60, 3600, 86400]);
    let seconds = fields.map(|(field, unit)| Some(u64::from(field.parse::<u32>().ok()?) * unit));
    seconds.sum::<Option<u64>>().map(Duration::from_secs)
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
        let seconds = |text| parse_time_left(text).map(|left| left.as_secs());
        assert_eq!(seconds("0:59"), Some(59));
        assert_eq!(seconds("2:03:04"), Some(7384));
        assert_eq!(seconds("1-00:00:01"), Some(86401));
        assert_eq!(seconds("UNLIMITED"), None);
    }
}
