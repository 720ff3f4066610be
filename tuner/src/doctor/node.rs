//! A node's hardware: RDMA ports, network interfaces and processors.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::{Deserialize, Serialize};

use super::sysfs::{Folder, PortFolder};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Node {
    pub host: String,
    pub ports: Vec<Port>,
    /// The speed in Gbit/s of each physical network interface that is up.
    pub interfaces: BTreeMap<String, f64>,
    /// The model and the number of cores.
    pub processors: String,
    /// The core of each online processor, named by its first hardware thread.
    pub cores: BTreeMap<usize, usize>,
}

/// An RDMA port, with the fields that `ibstatus` shows.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Port {
    pub name: String,
    /// `ACTIVE`, `INIT`, `DOWN` and so on.
    pub state: String,
    /// `LinkUp`, `Polling`, `Disabled` and so on.
    pub physical_state: String,
    /// As in `100 Gb/sec (4X EDR)`.
    pub rate: String,
    /// `InfiniBand` or `Ethernet`.
    pub link_layer: String,
    /// Soft-RoCE or Soft-iWARP: the processor does the adapter's work.
    pub emulated: bool,
    /// The PCIe lanes in use and those that the adapter has.
    pub lanes: Option<(u32, u32)>,
}

impl Node {
    pub fn inspect(root: &Folder, host: &str) -> Self {
        let speed = |(name, interface): (String, Folder)| {
            let up = interface.has("device") && interface.text("operstate")? == "up";
            let megabits = interface
                .number::<u32>("speed")
                .filter(|&speed| up && speed > 0)?;
            Some((name, f64::from(megabits) / 1000.0))
        };
        let cores = cores(root);
        let count = cores.values().collect::<BTreeSet<_>>().len();
        Self {
            host: host.into(),
            ports: root.rdma_ports().into_iter().map(Port::read).collect(),
            interfaces: root
                .entries("sys/class/net")
                .into_iter()
                .filter_map(speed)
                .collect(),
            processors: format!("{}, {count} cores", processor_model(root)),
            cores,
        }
    }

    pub fn active_ports(&self) -> impl Iterator<Item = &Port> {
        self.ports.iter().filter(|port| port.is_active())
    }

    pub fn has_rdma(&self) -> bool {
        self.active_ports().next().is_some()
    }
}

impl Port {
    fn read(PortFolder { name, device, port }: PortFolder) -> Self {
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

    pub fn is_active(&self) -> bool {
        self.state.starts_with("ACTIVE")
    }

    /// The rate in Gbit/s. A software device's is made up.
    pub fn gigabits(&self) -> Option<f64> {
        let rate = self.rate.split(' ').next()?.parse().ok();
        rate.filter(|&rate: &f64| rate > 0.0 && !self.emulated)
    }

    /// The kind of fabric, without what varies between like nodes.
    pub fn fabric(&self) -> String {
        match (self.emulated, self.link_layer.as_str()) {
            (true, _) => "software RDMA over Ethernet".into(),
            (false, "Ethernet") => format!("RDMA over Ethernet {}", self.rate),
            (false, layer) => format!("{layer} {}", self.rate),
        }
    }
}

impl fmt::Display for Port {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            name,
            state,
            physical_state,
            rate,
            link_layer,
            ..
        } = self;
        write!(
            f,
            "{name} is {state} ({physical_state}), {rate}, link layer {link_layer}"
        )?;
        f.write_str(if self.emulated { ", in software" } else { "" })
    }
}

fn cores(root: &Folder) -> BTreeMap<usize, usize> {
    let core = |(name, cpu): (String, Folder)| {
        let siblings = cpu.text("topology/thread_siblings_list")?;
        let first = siblings.split([',', '-']).next()?.parse().ok()?;
        Some((name.strip_prefix("cpu")?.parse().ok()?, first))
    };
    root.entries("sys/devices/system/cpu")
        .into_iter()
        .filter_map(core)
        .collect()
}

fn processor_model(root: &Folder) -> String {
    let info = root.text("proc/cpuinfo").unwrap_or_default();
    // The model's field on x86, POWER and Arm.
    let model = ["model name", "cpu", "CPU part"]
        .into_iter()
        .find_map(|wanted| {
            let mut fields = info.lines().filter_map(|line| line.split_once(':'));
            fields
                .find(|(field, _)| field.trim() == wanted)
                .map(|(_, value)| value.trim())
        });
    model.unwrap_or(std::env::consts::ARCH).into()
}

/// A node read from a made-up tree, whose ports have these states and rates.
#[cfg(test)]
pub fn infiniband(host: &str, ports: &[(&str, &str)]) -> Node {
    let mut files = Vec::new();
    for (index, &(state, rate)) in ports.iter().enumerate() {
        let physical = if state == "1: DOWN" {
            "2: Polling"
        } else {
            "5: LinkUp"
        };
        let fields = [
            ("state", state),
            ("phys_state", physical),
            ("rate", rate),
            ("link_layer", "InfiniBand"),
        ];
        let path = |file| format!("sys/class/infiniband/mlx5_{index}/ports/1/{file}");
        files.extend(fields.map(|(file, text)| (path(file), text)));
    }
    let files: Vec<_> = files
        .iter()
        .map(|(path, text)| (path.as_str(), *text))
        .collect();
    let (_guard, root) = super::sysfs::tree(&files);
    Node::inspect(&root, host)
}

#[cfg(test)]
pub const EDR: (&str, &str) = ("4: ACTIVE", "100 Gb/sec (4X EDR)");

#[cfg(test)]
mod tests {
    use super::super::sysfs::tree;
    use super::*;

    #[test]
    fn a_port_reads_as_ibstatus_shows_it() {
        let node = infiniband("a", &[EDR]);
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
        let node = Node::inspect(&root, "a");
        assert_eq!(node.processors, "Xeon 6126, 2 cores");
        assert_eq!(node.interfaces, BTreeMap::from([("eth0".into(), 25.0)]));
    }
}
