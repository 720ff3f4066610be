//! The byte counters of a node's RDMA ports and network interfaces.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::Task;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "UPPERCASE")]
pub enum DeviceKind {
    Rdma,
    /// A network interface, loopback included.
    Ip,
}

/// A device's bytes, since boot or between two readings.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Traffic {
    pub kind: DeviceKind,
    pub sent: u64,
    pub received: u64,
    /// The device counts packets, so the bytes are an upper bound.
    pub from_packets: bool,
}

/// Counts by device name.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Counters(pub BTreeMap<String, Traffic>);

impl Counters {
    /// What moved since `earlier`. A counter that was reset meanwhile shows nothing.
    pub fn since(&self, earlier: &Self) -> Self {
        let moved = |(name, now): (&String, &Traffic)| {
            let then = earlier.0.get(name)?;
            let mut moved = *now;
            moved.sent = now.sent.saturating_sub(then.sent);
            moved.received = now.received.saturating_sub(then.received);
            Some((name.clone(), moved))
        };
        Self(self.0.iter().filter_map(moved).collect())
    }

    pub fn of_kind(&self, kind: DeviceKind) -> impl Iterator<Item = (&String, &Traffic)> {
        self.0.iter().filter(move |(_, count)| count.kind == kind)
    }

    /// Summed over devices, since a library may spread one message over several.
    pub fn sent(&self, kind: DeviceKind) -> u64 {
        self.of_kind(kind)
            .fold(0, |sum, (_, count)| count.sent.saturating_add(sum))
    }
}

/// Reads the counters on every rank's node.
#[derive(Clone, Serialize, Deserialize)]
pub struct ReadCounters {
    pub root: PathBuf,
}

pub type Readings = Vec<(String, Counters)>;

impl Task for ReadCounters {
    type Reply = Readings;
}
