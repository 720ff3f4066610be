//! Reads this rank's host, processors and memory, and binds it to a core.

use std::collections::HashMap;
use std::fs::read_to_string;
use std::path::Path;

use anyhow::Result;
use colltune_decision_tables::Bytes;
use nix::sched::{CpuSet, sched_getcpu, sched_setaffinity};
use nix::unistd::Pid;

use crate::protocol::{RankInfo, allowed_cpus, local_name, one_thread_a_core};

const THIS_THREAD: Pid = Pid::from_raw(0);

impl RankInfo {
    pub fn here() -> Result<Self> {
        let (host, limits) = (local_name(), [available_memory(), group_limit()]);
        Ok(Self {
            kernel: read_to_string("/proc/sys/kernel/random/boot_id")
                .unwrap_or_else(|_| host.clone()),
            host,
            cpus: allowed_cpus()?,
            node_cores: node_cores()?,
            memory: Bytes(limits.into_iter().flatten().fold(u64::MAX, u64::min)),
        })
    }
}

/// Keeps this rank on the `index`th core that it may use, as a launcher would.
pub fn pin(index: usize) -> Result<()> {
    let cores = one_thread_a_core(allowed_cpus()?);
    allow(&[cores[index % cores.len()]])
}

/// For each rank, its place among those that may use the very same processors, and their number.
pub fn places_on_shared_cpus(rank_infos: &[RankInfo]) -> Vec<(usize, usize)> {
    let mut counts = HashMap::<_, usize>::new();
    let mut place = |info: &RankInfo| {
        let count = counts
            .entry((info.kernel.clone(), info.cpus.clone()))
            .or_default();
        std::mem::replace(count, *count + 1)
    };
    let places = Vec::from_iter(rank_infos.iter().map(&mut place));
    let sharing = rank_infos
        .iter()
        .map(|info| counts[&(info.kernel.clone(), info.cpus.clone())]);
    places.into_iter().zip(sharing).collect()
}

/// Pins this rank, if the `sharing` ranks on its processors can have a core each. Alone, it stays where it is.
pub fn bind(place: usize, sharing: usize) -> Result<()> {
    match sharing {
        1 => allow(&[sched_getcpu()?]),
        _ if sharing <= one_thread_a_core(allowed_cpus()?).len() => pin(place),
        _ => Ok(()),
    }
}

/// The cores that the node gives this job, wherever the launcher has bound this rank.
fn node_cores() -> Result<u32> {
    let own = allowed_cpus()?;
    allow(&Vec::from_iter(0..CpuSet::count()))?;
    let all = allowed_cpus()?;
    allow(&own)?;
    Ok(one_thread_a_core(all).len() as u32)
}

fn allow(cpus: &[usize]) -> Result<()> {
    let mut set = CpuSet::new();
    cpus.iter().try_for_each(|&cpu| set.set(cpu))?;
    Ok(sched_setaffinity(THIS_THREAD, &set)?)
}

fn available_memory() -> Option<u64> {
    let info = read_to_string("/proc/meminfo").ok()?;
    let size = info
        .lines()
        .find_map(|line| line.strip_prefix("MemAvailable:"))?;
    size.parse().ok().map(|Bytes(bytes)| bytes)
}

/// The tightest limit of this process's control groups, by which Slurm confines a job.
fn group_limit() -> Option<u64> {
    let groups = read_to_string("/proc/self/cgroup").ok()?;
    let group = groups.lines().find_map(|line| line.strip_prefix("0::/"))?;
    let text = |folder: &Path| read_to_string(folder.join("memory.max")).ok();
    let limit = |folder| text(folder)?.trim().parse().ok();
    let own = Path::new("/sys/fs/cgroup").join(group);
    own.ancestors().filter_map(limit).min()
}
