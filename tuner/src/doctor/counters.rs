//! The byte counters of a node's RDMA ports and network interfaces.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::sysfs::{Folder, PortFolder};

/// The kernel caches an RDMA port's `hw_counters` for 10 to 12 ms.
pub const RDMA_CACHE: Duration = Duration::from_millis(15);
/// The largest payload of an RDMA packet.
const PACKET: u64 = 4096;

/// Where drivers count what a port sent and received, and the bytes in one unit.
const RDMA_FILES: [(&str, &str, u64); 3] = [
    // InfiniBand and most RoCE adapters count 4-byte words.
    ("counters/port_xmit_data", "counters/port_rcv_data", 4),
    ("hw_counters/tx_bytes", "hw_counters/rx_bytes", 1),
    // Soft-RoCE counts only packets.
    ("hw_counters/sent_pkts", "hw_counters/rcvd_pkts", PACKET),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Rdma,
    /// A network interface, loopback included.
    Ip,
}

/// A device's bytes, since boot or between two readings.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Count {
    pub kind: Kind,
    pub sent: u64,
    pub received: u64,
    /// The device counts packets, so the bytes are an upper bound.
    pub from_packets: bool,
}

/// Counts by device name.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Counters(pub BTreeMap<String, Count>);

impl Counters {
    pub fn read(root: &Folder) -> Self {
        let ports = root.rdma_ports().into_iter().filter_map(port_count);
        // Unlike /sys, this file always shows the process's own network namespace.
        let interfaces = root.text("proc/net/dev").unwrap_or_default();
        Self(
            ports
                .chain(interfaces.lines().filter_map(interface_count))
                .collect(),
        )
    }

    /// What moved since `earlier`. A counter that was reset meanwhile shows nothing.
    pub fn since(&self, earlier: &Self) -> Self {
        let moved = |(name, now): (&String, &Count)| {
            let then = earlier.0.get(name)?;
            let sent = now.sent.saturating_sub(then.sent);
            let received = now.received.saturating_sub(then.received);
            Some((
                name.clone(),
                Count {
                    sent,
                    received,
                    ..*now
                },
            ))
        };
        Self(self.0.iter().filter_map(moved).collect())
    }

    pub fn of_kind(&self, kind: Kind) -> impl Iterator<Item = (&String, &Count)> {
        self.0.iter().filter(move |(_, count)| count.kind == kind)
    }

    /// Summed over devices, since a library may spread one message over several.
    pub fn sent(&self, kind: Kind) -> u64 {
        self.of_kind(kind)
            .fold(0, |sum, (_, count)| count.sent.saturating_add(sum))
    }
}

fn port_count(PortFolder { name, port, .. }: PortFolder) -> Option<(String, Count)> {
    let count = RDMA_FILES.into_iter().find_map(|(sent, received, unit)| {
        Some(Count {
            kind: Kind::Rdma,
            sent: port.number::<u64>(sent)?.wrapping_mul(unit),
            received: port.number::<u64>(received)?.wrapping_mul(unit),
            from_packets: unit == PACKET,
        })
    });
    Some((name, count?))
}

fn interface_count(line: &str) -> Option<(String, Count)> {
    let (name, fields) = line.split_once(':')?;
    let field = |index| fields.split_whitespace().nth(index)?.parse().ok();
    let count = Count {
        kind: Kind::Ip,
        sent: field(8)?,
        received: field(0)?,
        from_packets: false,
    };
    Some((name.trim().into(), count))
}

#[cfg(test)]
mod tests {
    use super::super::sysfs::tree;
    use super::*;

    fn reading(words: &str, loopback: u64) -> Counters {
        let interfaces =
            format!("Inter-| Receive\n face |bytes\n  lo:7 0 0 0 0 0 0 0 {loopback} 0");
        let (_guard, root) = tree(&[
            (
                "sys/class/infiniband/mlx5_0/ports/1/counters/port_xmit_data",
                words,
            ),
            (
                "sys/class/infiniband/mlx5_0/ports/1/counters/port_rcv_data",
                "5",
            ),
            ("proc/net/dev", &interfaces),
        ]);
        Counters::read(&root)
    }

    #[test]
    fn infiniband_counts_words_and_interfaces_count_bytes() {
        let moved = reading("1048676", 900).since(&reading("100", 200));
        assert_eq!(moved.sent(Kind::Rdma), 4 << 20);
        assert_eq!(moved.sent(Kind::Ip), 700);
    }

    #[test]
    fn a_reset_or_unreadable_counter_shows_no_traffic() {
        assert_eq!(
            reading("3", 0).since(&reading("100", 0)).sent(Kind::Rdma),
            0
        );
        assert_eq!(
            reading("N/A (no PMA)", 0)
                .since(&reading("100", 0))
                .sent(Kind::Rdma),
            0
        );
    }
}
