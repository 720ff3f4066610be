//! Are the RDMA ports up, and as fast as their neighbours?

use std::collections::BTreeMap;

use itertools::iproduct;

use crate::protocol::node::{NodeInfo, Port};
use crate::workflow::doctor::finding::{Finding, by_host};

const TOPIC: &str = "ports";

pub fn check(nodes: &[NodeInfo]) -> Vec<Finding> {
    if nodes.iter().all(|node| node.ports.is_empty()) {
        let none =
            |node: &'_ NodeInfo| format!("nothing in /sys/class/infiniband{}", interfaces(node));
        let evidence = by_host(nodes.iter().map(|node| (node.host.as_str(), none(node))));
        return vec![Finding::ok(TOPIC, "There is no RDMA device").because(evidence)];
    }
    let up =
        Finding::ok(TOPIC, "RDMA ports are up").because(listed(nodes, |_, port| port.is_active()));
    let emulated = Finding::ok(TOPIC, "RDMA is emulated in software")
        .because(listed(nodes, |_, port| port.is_active() && port.emulated))
        .warning("use these timings for tests only, and tune on the real fabric");
    let findings = [up, emulated]
        .into_iter()
        .chain(down(nodes))
        .chain(degraded(nodes));
    findings.filter_map(Finding::if_evident).collect()
}

/// A spare port without a cable is normal, unless other nodes have more ports up.
fn down(nodes: &[NodeInfo]) -> [Finding; 4] {
    let active = |node: &NodeInfo| node.active_ports().count();
    let most = nodes.iter().map(active).fold(1, usize::max);
    let is_short = |node: &NodeInfo| active(node) < most;
    let unmanaged = |port: &Port| matches!(port.state.as_str(), "INIT" | "ARMED");
    let is_down = |port: &Port| !port.is_active() && !unmanaged(port);
    let bare = nodes.iter().filter(|node| node.ports.is_empty());
    [
        Finding::ok(TOPIC, "Spare RDMA ports are down")
            .because(listed(nodes, |node, port| !is_short(node) && is_down(port))),
        Finding::ok(TOPIC, "An RDMA port is down")
            .because(listed(nodes, |node, port| is_short(node) && is_down(port)))
            .warning("check the cable and the switch port (iblinkinfo), or leave the node out"),
        Finding::ok(
            TOPIC,
            "An RDMA port has a link, but no subnet manager has set it up",
        )
        .because(listed(nodes, |_, port| unmanaged(port)))
        .warning("start a subnet manager (opensm); sminfo shows whether one runs"),
        Finding::ok(TOPIC, "Some nodes have no RDMA device")
            .because(by_host(bare.map(|node| {
                (&*node.host, "nothing in /sys/class/infiniband".into())
            })))
            .warning("load the adapter's driver there, or leave those nodes out"),
    ]
}

/// A port's neighbours are the ports of the same name on the other nodes.
fn degraded(nodes: &[NodeInfo]) -> [Finding; 2] {
    let mut best = BTreeMap::<&str, f64>::new();
    for port in nodes.iter().flat_map(NodeInfo::active_ports) {
        let rate = best.entry(&port.name).or_default();
        *rate = rate.max(port.gigabits().unwrap_or(0.0));
    }
    let (mut slow, mut narrow) = (Vec::new(), Vec::new());
    for node in nodes {
        for port in node.active_ports() {
            let (host, name, rate) = (node.host.as_str(), &port.name, &port.rate);
            let best = best[name.as_str()];
            let mut slow = |why: String| slow.push((host, format!("{name} runs at {rate}, {why}")));
            if port.gigabits().is_some_and(|own| own < best) {
                slow(format!("its neighbours at {best} Gb/sec"));
            } else if port.link_layer == "InfiniBand" && rate.contains("(1X") {
                slow("on one lane of its cable".into());
            }
            if let Some((used, all)) = port.lanes.filter(|(used, all)| used < all) {
                narrow.push((host, format!("{name} uses {used} of its {all} PCIe lanes")));
            }
        }
    }
    [
        Finding::ok(TOPIC, "A link is degraded")
            .because(by_host(slow))
            .warning("reseat or replace the cable and reset the port (ibportstate), or leave the node out"),
        Finding::ok(TOPIC, "An adapter has a narrow PCIe link")
            .because(by_host(narrow))
            .warning("reseat the adapter, or move it to a wider slot"),
    ]
}

fn listed(nodes: &[NodeInfo], wanted: impl Fn(&NodeInfo, &Port) -> bool) -> Vec<String> {
    let ports = nodes.iter().flat_map(|it| iproduct!([it], &it.ports));
    let ports = ports.filter(|(node, port)| wanted(node, port));
    by_host(ports.map(|(node, port)| (node.host.as_str(), port.to_string())))
}

fn interfaces(node: &NodeInfo) -> String {
    let speeds = node.interfaces.iter();
    speeds
        .map(|(name, speed)| format!("; {name} is up at {speed} Gb/s"))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::super::problems;
    use super::*;
    use crate::protocol::node::{EDR, infiniband};

    const DOWN: (&str, &str) = ("1: DOWN", "10 Gb/sec (4X SDR)");

    #[test]
    fn healthy_nodes_with_a_spare_or_slower_second_port_raise_nothing() {
        for second in [DOWN, ("4: ACTIVE", "56 Gb/sec (4X FDR)")] {
            let nodes = ["a", "b"].map(|host| infiniband(host, &[EDR, second]));
            assert_eq!(problems(check(&nodes)), "");
        }
        assert_eq!(problems(check(&[infiniband("a", &[])])), "");
    }

    #[test]
    fn a_bad_port_is_named_with_its_node() {
        for (ports, expected) in [
            (
                &[DOWN][..],
                "An RDMA port is down: b: mlx5_0:1 is DOWN (Polling)",
            ),
            (
                &[("2: INIT", EDR.1)],
                "no subnet manager has set it up: b: mlx5_0:1 is INIT",
            ),
            (
                &[("4: ACTIVE", "56 Gb/sec (4X FDR)")],
                "b: mlx5_0:1 runs at 56 Gb/sec (4X FDR), its neighbours at 100",
            ),
            (&[], "Some nodes have no RDMA device: b:"),
        ] {
            let found = problems(check(&[infiniband("a", &[EDR]), infiniband("b", ports)]));
            assert!(
                found.contains(expected) && found.lines().count() == 1,
                "{found}"
            );
        }
    }

    #[test]
    fn lost_lanes_show_without_a_neighbour() {
        let mut node = infiniband("a", &[("4: ACTIVE", "25 Gb/sec (1X EDR)")]);
        node.ports[0].lanes = Some((4, 16));
        let found = problems(check(&[node]));
        assert!(
            found.contains("on one lane") && found.contains("4 of its 16"),
            "{found}"
        );
    }
}
