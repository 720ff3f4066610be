//! What was measured between two ranks, and which fabric that shows to have carried the data.

use std::fmt;

use colltune_decision_tables::Bytes;
pub use colltune_models::run::Carrier;
use serde::{Deserialize, Serialize};

use super::counters::{Counters, DeviceKind};

/// The size of one burst.
pub const VOLUME: Bytes = Bytes(4 << 20);
/// A burst's share that proves a fabric's use. Libraries may stripe over several.
const PROOF: u64 = VOLUME.0 / 4;

/// One send of [`VOLUME`], as the sender's node saw it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Burst {
    pub seconds: f64,
    pub during: Counters,
    /// What moved in as long a pause afterwards: other processes' traffic.
    pub idle: Counters,
    /// The bytes that left through the sender's own TCP sockets, where the kernel tells.
    pub own_tcp: Option<u64>,
}

/// The route from a rank on one node to a rank on the same node or another.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Route {
    pub from: String,
    pub to: String,
    /// Half the median round trip of one byte.
    pub latency_us: f64,
    pub bursts: Vec<Burst>,
}

impl Route {
    pub fn leaves_node(&self) -> bool {
        self.from != self.to
    }

    /// The best burst's rate in GB/s.
    pub fn bandwidth(&self) -> f64 {
        let rate = |burst: &Burst| VOLUME.0 as f64 / burst.seconds / 1e9;
        self.bursts.iter().map(rate).fold(0.0, f64::max)
    }

    /// TCP is judged first, since IP over InfiniBand moves the RDMA port's counters too.
    pub fn carrier(&self) -> Carrier {
        let own_tcp = self.own_tcp();
        let masked = |kind| self.bursts.iter().any(|it| it.idle.sent(kind) >= PROOF);
        let moved = |kind| self.quietest(kind).is_some_and(|it| it.sent(kind) >= PROOF);
        match own_tcp {
            Some(bytes) if bytes >= PROOF => return Carrier::Tcp,
            None if moved(DeviceKind::Ip) && masked(DeviceKind::Ip) => return Carrier::Unknown,
            None if moved(DeviceKind::Ip) => return Carrier::Tcp,
            _ => {}
        }
        match (moved(DeviceKind::Rdma), self.leaves_node()) {
            (true, false) if masked(DeviceKind::Rdma) => Carrier::Unknown,
            (true, _) => Carrier::Rdma,
            (false, false) => Carrier::Shm,
            (false, true) => Carrier::Unknown,
        }
    }

    /// The device of this kind that sent most.
    pub fn busiest(&self, kind: DeviceKind) -> Option<&str> {
        let devices = self.quietest(kind)?.of_kind(kind);
        Some(devices.max_by_key(|(_, count)| count.sent)?.0)
    }

    /// The counters' readings, in one line.
    pub fn evidence(&self) -> String {
        let mebibytes = |bytes: u64| format!("{:.1} MiB", bytes as f64 / f64::from(1 << 20));
        let reading = |kind, label| {
            let during = self.quietest(kind)?;
            let busiest = self.busiest(kind)?;
            let from_packets = during.0[busiest].from_packets;
            let bound = if from_packets { "up to " } else { "" };
            Some(match during.sent(kind) {
                sent if sent < PROOF => format!("{label} {}", mebibytes(sent)),
                sent => format!("{label} {bound}{} ({busiest})", mebibytes(sent)),
            })
        };
        let readings = [
            reading(DeviceKind::Rdma, "RDMA ports"),
            reading(DeviceKind::Ip, "network interfaces"),
            self.own_tcp()
                .map(|bytes| format!("the rank's TCP sockets {}", mebibytes(bytes))),
        ];
        let readings: Vec<String> = readings.into_iter().flatten().collect();
        format!("sent {VOLUME}; {}", readings.join(", "))
    }

    /// Other traffic only adds to a counter, so the least that it moved in any burst bounds ours.
    fn quietest(&self, kind: DeviceKind) -> Option<&Counters> {
        let readings = self.bursts.iter().map(|burst| &burst.during);
        readings.min_by_key(|during| during.sent(kind))
    }

    fn own_tcp(&self) -> Option<u64> {
        self.bursts.iter().map(|burst| burst.own_tcp).min()?
    }
}

impl fmt::Display for Route {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.leaves_node() {
            true => write!(f, "{} to {}", self.from, self.to),
            false => write!(f, "within {}", self.from),
        }
    }
}

#[cfg(test)]
pub mod made_up {
    use super::super::counters::Traffic;
    use super::*;

    fn counters([rdma, ip]: [u64; 2]) -> Counters {
        let count = |kind, mebibytes: u64| Traffic {
            kind,
            sent: mebibytes << 20,
            received: 0,
            from_packets: false,
        };
        Counters(
            [
                ("mlx5_0:1".into(), count(DeviceKind::Rdma, rdma)),
                ("eth0".into(), count(DeviceKind::Ip, ip)),
            ]
            .into(),
        )
    }

    /// A burst at 10 GB/s. Readings are MiB on the RDMA port and on the interface.
    pub fn burst(during: [u64; 2], idle: [u64; 2], own_tcp: Option<u64>) -> Burst {
        Burst {
            seconds: VOLUME.0 as f64 / 10e9,
            during: counters(during),
            idle: counters(idle),
            own_tcp: own_tcp.map(|mebibytes| mebibytes << 20),
        }
    }

    pub fn path(from: &str, to: &str, bursts: &[Burst]) -> Route {
        Route {
            from: from.into(),
            to: to.into(),
            latency_us: 1.0,
            bursts: bursts.into(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::made_up::{burst, path};
    use super::*;

    #[test]
    fn the_counters_name_the_carrier() {
        for (case, to, burst, carrier) in [
            ("verbs", "b", burst([4, 0], [0, 0], Some(0)), Carrier::Rdma),
            (
                "Soft-RoCE on a link",
                "b",
                burst([4, 4], [0, 0], Some(0)),
                Carrier::Rdma,
            ),
            (
                "IP over InfiniBand",
                "b",
                burst([4, 4], [0, 0], Some(4)),
                Carrier::Tcp,
            ),
            (
                "an old kernel",
                "b",
                burst([0, 4], [0, 0], None),
                Carrier::Tcp,
            ),
            (
                "a fabric without counters",
                "b",
                burst([0, 0], [0, 0], Some(0)),
                Carrier::Unknown,
            ),
            ("memory", "a", burst([0, 0], [0, 0], Some(0)), Carrier::Shm),
            (
                "memory beside others' TCP",
                "a",
                burst([0, 9], [0, 9], Some(0)),
                Carrier::Shm,
            ),
            (
                "verbs beside others' TCP",
                "b",
                burst([4, 9], [0, 9], Some(0)),
                Carrier::Rdma,
            ),
            (
                "TCP beside others' verbs",
                "b",
                burst([9, 4], [9, 0], Some(4)),
                Carrier::Tcp,
            ),
            (
                "masked by others' verbs",
                "a",
                burst([9, 0], [9, 0], Some(0)),
                Carrier::Unknown,
            ),
        ] {
            assert_eq!(path("a", to, &[burst]).carrier(), carrier, "{case}");
        }
    }

    #[test]
    fn one_quiet_burst_clears_a_counter() {
        let bursts = [burst([9, 9], [0, 0], None), burst([0, 0], [0, 0], None)];
        assert_eq!(path("a", "a", &bursts).carrier(), Carrier::Shm);
    }
}
