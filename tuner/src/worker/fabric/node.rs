//! Reads a node's hardware: RDMA ports, network interfaces and processors.

use std::collections::{BTreeMap, BTreeSet};

use super::sysfs::{PortDir, SysfsDir};
use crate::protocol::node::{NodeInfo, Port};

impl NodeInfo {
    pub fn inspect(root: &SysfsDir, host: &str) -> Self {
        let speed = |(name, interface): (String, SysfsDir)| {
            let up = interface.has("device") && interface.text("operstate")? == "up";
            let megabits: u32 = interface.number("speed").filter(|&it| up && it > 0)?;
            Some((name, f64::from(megabits) / 1000.0))
        };
        let (cores, interfaces) = (cores(root), root.entries("sys/class/net"));
        let count = cores.values().collect::<BTreeSet<_>>().len();
        Self {
            host: host.into(),
            ports: root.rdma_ports().into_iter().map(Port::read).collect(),
            interfaces: interfaces.into_iter().filter_map(speed).collect(),
            processors: format!("{}, {count} cores", processor_model(root)),
            cores,
        }
    }
}

impl Port {
    fn read(PortDir { name, device, port }: PortDir) -> Self {
        // States read as `4: ACTIVE`.
        let field = |file| match port.text(file) {
            Some(text) => text.rsplit(": ").next().unwrap_or_default().to_owned(),
            None => "unknown".into(),
        };
        let lanes = |file| device.number(file).filter(|&lanes: &u32| lanes > 0);
        Self {
            name,
            state: field("state"),
            physical_state: field("phys_state"),
            rate: field("rate"),
            link_layer: field("link_layer"),
            // Both software drivers name the network interface that they sit on.
            emulated: device.has("parent"),
            lanes: lanes("device/current_link_width").zip(lanes("device/max_link_width")),
        }
    }
}

fn cores(root: &SysfsDir) -> BTreeMap<usize, usize> {
    let core = |(name, cpu): (String, SysfsDir)| {
        let siblings = cpu.text("topology/thread_siblings_list")?;
        let first = siblings.split([',', '-']).next()?.parse().ok()?;
        Some((name.strip_prefix("cpu")?.parse().ok()?, first))
    };
    root.entries("sys/devices/system/cpu")
        .into_iter()
        .filter_map(core)
        .collect()
}

fn processor_model(root: &SysfsDir) -> String {
    let info = root.text("proc/cpuinfo").unwrap_or_default();
    let fields = || info.lines().filter_map(|line| line.split_once(':'));
    let value = |name| Some(fields().find(|(field, _)| field.trim() == name)?.1.trim());
    // The model's field on x86, POWER and Arm.
    let model = value("model name").or(value("cpu")).or(value("CPU part"));
    model.unwrap_or(std::env::consts::ARCH).into()
}

#[cfg(test)]
mod tests {
    use super::super::sysfs::tree;
    use super::*;

    #[test]
    fn a_port_reads_as_ibstatus_shows_it() {
        let (_guard, root) = tree(&[
            ("sys/class/infiniband/mlx5_0/ports/1/state", "4: ACTIVE"),
            (
                "sys/class/infiniband/mlx5_0/ports/1/phys_state",
                "5: LinkUp",
            ),
            (
                "sys/class/infiniband/mlx5_0/ports/1/rate",
                "100 Gb/sec (4X EDR)",
            ),
            (
                "sys/class/infiniband/mlx5_0/ports/1/link_layer",
                "InfiniBand",
            ),
        ]);
        let node = NodeInfo::inspect(&root, "a");
        assert_eq!(
            node.ports[0].to_string(),
            "mlx5_0:1 is ACTIVE (LinkUp), 100 Gb/sec (4X EDR), link layer InfiniBand"
        );
        assert_eq!(node.ports[0].gigabits(), Some(100.0));
    }

    #[test]
    fn threads_and_virtual_interfaces_do_not_count() {
        let (_guard, root) = tree(&[
            ("proc/cpuinfo", "cpu family\t: 6\nmodel name\t: Xeon 6126"),
            (
                "sys/devices/system/cpu/cpu0/topology/thread_siblings_list",
                "0-1",
            ),
            (
                "sys/devices/system/cpu/cpu1/topology/thread_siblings_list",
                "0-1",
            ),
            (
                "sys/devices/system/cpu/cpu2/topology/thread_siblings_list",
                "2,3",
            ),
            ("sys/class/net/eth0/device/vendor", "0x8086"),
            ("sys/class/net/eth0/operstate", "up"),
            ("sys/class/net/eth0/speed", "25000"),
            ("sys/class/net/veth0/operstate", "up"),
            ("sys/class/net/veth0/speed", "10000"),
        ]);
        let node = NodeInfo::inspect(&root, "a");
        assert_eq!(node.processors, "Xeon 6126, 2 cores");
        assert_eq!(node.interfaces, BTreeMap::from([("eth0".into(), 25.0)]));
    }
}
