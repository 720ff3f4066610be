//! Reads the byte counters of a node's RDMA ports and network interfaces.

use std::time::Duration;

use anyhow::Result;

use super::sysfs::{PortDir, SysfsDir};
use crate::protocol::counters::{Counters, DeviceKind, ReadCounters, Readings, Traffic};
use crate::protocol::local_name;
use crate::worker::{Serve, Worker};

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

impl Counters {
    pub fn read(root: &SysfsDir) -> Self {
        let ports = root.rdma_ports().into_iter().filter_map(port_count);
        // Unlike /sys, this file always shows the process's own network namespace.
        let interfaces = root.text("proc/net/dev").unwrap_or_default();
        Self(
            ports
                .chain(interfaces.lines().filter_map(interface_count))
                .collect(),
        )
    }
}

fn port_count(PortDir { name, port, .. }: PortDir) -> Option<(String, Traffic)> {
    let count = RDMA_FILES.into_iter().find_map(|(sent, received, unit)| {
        Some(Traffic {
            kind: DeviceKind::Rdma,
            sent: port.number::<u64>(sent)?.wrapping_mul(unit),
            received: port.number::<u64>(received)?.wrapping_mul(unit),
            from_packets: unit == PACKET,
        })
    });
    Some((name, count?))
}

fn interface_count(line: &str) -> Option<(String, Traffic)> {
    let (name, fields) = line.split_once(':')?;
    let field = |index| fields.split_whitespace().nth(index)?.parse().ok();
    let count = Traffic {
        kind: DeviceKind::Ip,
        sent: field(8)?,
        received: field(0)?,
        from_packets: false,
    };
    Some((name.trim().into(), count))
}

impl Serve for ReadCounters {
    fn run(self, worker: &mut Worker) -> Result<Option<Readings>> {
        let counters = Counters::read(&SysfsDir::new(&self.root));
        worker.world().gather((local_name(), counters))
    }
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
        assert_eq!(moved.sent(DeviceKind::Rdma), 4 << 20);
        assert_eq!(moved.sent(DeviceKind::Ip), 700);
    }

    #[test]
    fn a_reset_or_unreadable_counter_shows_no_traffic() {
        assert_eq!(
            reading("3", 0)
                .since(&reading("100", 0))
                .sent(DeviceKind::Rdma),
            0
        );
        assert_eq!(
            reading("N/A (no PMA)", 0)
                .since(&reading("100", 0))
                .sent(DeviceKind::Rdma),
            0
        );
    }
}
