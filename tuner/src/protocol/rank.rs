//! Where a rank runs, and with how much memory.

use std::collections::{BTreeMap, BTreeSet};

use colltune_decision_tables::Bytes;
use nix::unistd::gethostname;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RankInfo {
    pub host: String,
    /// The kernel's boot id. Containers on one machine have several host names, but one kernel.
    pub kernel: String,
    /// The processors that the rank may use.
    pub cpus: Vec<usize>,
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
