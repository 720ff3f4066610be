//! Reads this rank's host, processors and memory.

use std::fs::read_to_string;
use std::path::Path;

use anyhow::Result;
use colltune_decision_tables::Bytes;
use nix::sched::{CpuSet, sched_getaffinity, sched_setaffinity};
use nix::unistd::Pid;

use crate::protocol::{RankInfo, local_name};

const THIS_THREAD: Pid = Pid::from_raw(0);

impl RankInfo {
    pub fn here() -> Result<Self> {
        let (host, limits) = (local_name(), [available_memory(), group_limit()]);
        Ok(Self {
            kernel: read_to_string("/proc/sys/kernel/random/boot_id")
                .unwrap_or_else(|_| host.clone()),
            host,
            cpus: allowed_cpus()?,
            memory: Bytes(limits.into_iter().flatten().fold(u64::MAX, u64::min)),
        })
    }
}

/// Keeps this rank on the `index`th processor that it may use, as a launcher would.
pub fn pin(index: usize) -> Result<()> {
    let allowed = allowed_cpus()?;
    let mut only = CpuSet::new();
    only.set(allowed[index % allowed.len()])?;
    Ok(sched_setaffinity(THIS_THREAD, &only)?)
}

fn allowed_cpus() -> Result<Vec<usize>> {
    let allowed = sched_getaffinity(THIS_THREAD)?;
    Ok((0..CpuSet::count())
        .filter(|&cpu| allowed.is_set(cpu) == Ok(true))
        .collect())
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
