//! A node's hardware: RDMA ports, network interfaces and processors.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct NodeInfo {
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
#[derive(Clone, Debug, Serialize, Deserialize, derive_more::Display)]
#[display("{name} is {state} ({physical_state}), {rate}, link layer {link_layer}{}", if *emulated { ", in software" } else { "" })]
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

impl NodeInfo {
    pub fn active_ports(&self) -> impl Iterator<Item = &Port> {
        self.ports.iter().filter(|port| port.is_active())
    }

    pub fn has_rdma(&self) -> bool {
        self.active_ports().next().is_some()
    }
}

impl Port {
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

/// A made-up node whose InfiniBand ports have these states and rates.
#[cfg(test)]
pub fn infiniband(host: &str, ports: &[(&str, &str)]) -> NodeInfo {
    let port = |(index, &(state, rate)): (usize, &(&str, &str))| Port {
        name: format!("mlx5_{index}:1"),
        state: state[3..].into(),
        physical_state: if state == "1: DOWN" {
            "Polling"
        } else {
            "LinkUp"
        }
        .into(),
        rate: rate.into(),
        link_layer: "InfiniBand".into(),
        emulated: false,
        lanes: None,
    };
    NodeInfo {
        host: host.into(),
        ports: ports.iter().enumerate().map(port).collect(),
        ..NodeInfo::default()
    }
}

#[cfg(test)]
pub const EDR: (&str, &str) = ("4: ACTIVE", "100 Gb/sec (4X EDR)");
