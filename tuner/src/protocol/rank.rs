//! Where a rank runs, and with how much memory.

use std::collections::{BTreeMap, BTreeSet};

use colltune_decision_tables::Bytes;
use nix::sched::{CpuSet, sched_getaffinity};
use nix::unistd::{Pid, gethostname};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RankInfo {
    pub host: String,
    /// The kernel's boot id. Containers on one machine have several host names, but one kernel.
    pub kernel: String,
    /// The processors that the rank may use.
    pub cpus: Vec<usize>,
    /// The physical cores that the node has for the job.
    pub node_cores: u32,
    /// What the node's ranks may take together.
    pub memory: Bytes,
}

/// Whether some machine has more of these ranks than processors for them.
pub fn oversubscribed(rank_infos: &[RankInfo]) -> bool {
    let mut machines = BTreeMap::<&str, (usize, BTreeSet<usize>)>::new();
    for info in rank_infos {
        let (ranks, cpus) = machines.entry(&info.kernel).or_default();
        *ranks += 1;
        cpus.extend(&info.cpus);
    }
    machines.values().any(|(ranks, cpus)| *ranks > cpus.len())
}

/// The processors that this thread may use.
pub fn allowed_cpus() -> nix::Result<Vec<usize>> {
    let allowed = sched_getaffinity(Pid::from_raw(0))?;
    Ok(Vec::from_iter(
        (0..CpuSet::count()).filter(|&cpu| allowed.is_set(cpu) == Ok(true)),
    ))
}

/// Those of this machine's `cpus` that are the first hardware thread of their core.
pub fn one_thread_a_core(mut cpus: Vec<usize>) -> Vec<usize> {
    let mut cores = BTreeSet::new();
    cpus.retain(|cpu| {
        let siblings = format!("/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list");
        cores.insert(std::fs::read_to_string(siblings).unwrap_or(cpu.to_string()))
    });
    cpus
}

/// This machine's host name.
pub fn local_name() -> String {
    gethostname().map_or("localhost".into(), |name| name.to_string_lossy().into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranks_are_oversubscribed_by_machine_and_not_by_host_name() {
        let info = |host: &str, kernel: &str, cpus: &[usize]| RankInfo {
            host: host.into(),
            kernel: kernel.into(),
            cpus: cpus.into(),
            node_cores: 1,
            memory: Bytes(0),
        };
        assert!(!oversubscribed(&[
            info("a", "1", &[0]),
            info("a", "1", &[1]),
            info("b", "2", &[0])
        ]));
        assert!(oversubscribed(&[
            info("a", "1", &[0]),
            info("b", "1", &[0])
        ]));
    }
}
