//! What a table's timings depend on. Like nodes give the same fingerprint, whatever their names.

use std::collections::BTreeSet;

use colltune_models::run::{Fingerprint, Identity};

use crate::protocol::node::{NodeInfo, Port};
use crate::protocol::route::Carrier;
use crate::protocol::survey::{Distance, Survey, carrier_of};

pub(super) fn identify(library: String, survey: &Survey) -> Identity {
    let distinct = |describe: fn(&NodeInfo) -> String| {
        let kinds: BTreeSet<String> = survey.nodes.iter().map(describe).collect();
        Vec::from_iter(kinds).join("; ")
    };
    let mut fingerprint = Fingerprint::from([
        ("library".into(), library),
        ("fabric".into(), distinct(fabric)),
        (
            "processors".into(),
            distinct(|node| node.processors.clone()),
        ),
    ]);
    for (distance, paths) in survey.paths_by_distance() {
        let key = match distance {
            Distance::Within => "route within a node",
            Distance::Between => "route between nodes",
        };
        let known = Some(carrier_of(&paths)).filter(|&carrier| carrier != Carrier::Unknown);
        fingerprint.extend(known.map(|carrier| (key.into(), carrier.to_string())));
    }
    let mut ports = survey.nodes.iter().flat_map(NodeInfo::active_ports);
    Identity {
        fingerprint,
        emulated: ports.any(|port| port.emulated),
    }
}

fn fabric(node: &NodeInfo) -> String {
    let mut ports: Vec<String> = node.active_ports().map(Port::fabric).collect();
    ports.sort();
    match node.interfaces.values().copied().reduce(f64::max) {
        _ if !ports.is_empty() => ports.join(" + "),
        Some(speed) => format!("Ethernet {speed} Gb/sec, no RDMA"),
        None => "no RDMA".into(),
    }
}

/// One sentence for each thing that differs. What only one side knows is no difference: a launch
/// on one node cannot see the route between nodes.
pub fn changes(old: &Fingerprint, new: &Fingerprint) -> Vec<String> {
    let change = |(key, was): (&String, &String)| {
        let now = new.get(key).filter(|now| *now != was)?;
        Some(format!("the {key} changed from `{was}` to `{now}`"))
    };
    old.iter().filter_map(change).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::node::{EDR, infiniband};
    use crate::protocol::route::made_up::{burst, path};

    fn fingerprint(library: &str, hosts: &[&str], port: (&str, &str), tcp: u64) -> Fingerprint {
        let between = |pair: &[&str]| path(pair[0], pair[1], &[burst([4, tcp], [0, 0], Some(tcp))]);
        let survey = Survey {
            nodes: hosts.iter().map(|host| infiniband(host, &[port])).collect(),
            paths: hosts.windows(2).map(between).collect(),
            ..Survey::default()
        };
        identify(library.into(), &survey).fingerprint
    }

    #[test]
    fn other_nodes_of_the_same_kind_are_no_change() {
        let old = fingerprint("MPICH 4", &["a", "b"], EDR, 0);
        assert_eq!(old, fingerprint("MPICH 4", &["x", "y", "z"], EDR, 0));
        assert!(changes(&old, &fingerprint("MPICH 4", &["x"], EDR, 0)).is_empty());
    }

    #[test]
    fn each_change_is_named() {
        let old = fingerprint("MPICH 4", &["a", "b"], EDR, 0);
        let new = fingerprint("MPICH 5", &["a", "b"], (EDR.0, "200 Gb/sec (4X HDR)"), 4);
        assert_eq!(
            changes(&old, &new),
            [
                "the fabric changed from `InfiniBand 100 Gb/sec (4X EDR)` to `InfiniBand 200 Gb/sec (4X HDR)`",
                "the library changed from `MPICH 4` to `MPICH 5`",
                "the route between nodes changed from `RDMA` to `TCP`",
            ]
        );
    }
}
