//! Where a rank runs, and with how much room.

use std::collections::{BTreeMap, BTreeSet};

use colltune_decision_tables::Bytes;
use nix::unistd::gethostname;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Seat {
    pub host: String,
    /// The kernel's boot id. Containers on one machine have several host names, but one kernel.
    pub kernel: String,
    /// The processors that the rank may use.
    pub cpus: Vec<usize>,
    /// What the node's ranks may take together.
    pub memory: Bytes,
}

/// Whether some machine has more of these ranks than processors for them.
pub fn crowded(seats: &[Seat]) -> bool {
    let mut machines = BTreeMap::<&str, (usize, BTreeSet<usize>)>::new();
    for seat in seats {
        let (ranks, cpus) = machines.entry(&seat.kernel).or_default();
        *ranks += 1;
        cpus.extend(&seat.cpus);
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
    fn ranks_are_crowded_by_machine_and_not_by_host_name() {
        let seat = |host: &str, kernel: &str, cpus: &[usize]| Seat {
            host: host.into(),
            kernel: kernel.into(),
            cpus: cpus.into(),
            memory: Bytes(0),
        };
        assert!(!crowded(&[
            seat("a", "1", &[0]),
            seat("a", "1", &[1]),
            seat("b", "2", &[0])
        ]));
        assert!(crowded(&[seat("a", "1", &[0]), seat("b", "1", &[0])]));
    }
}
