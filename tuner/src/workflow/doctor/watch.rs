//! The nodes' traffic from moment to moment, whoever causes it.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::Result;
use colltune_decision_tables::Nodes;
use serde::Serialize;

use crate::cluster::{Cluster, Job, RuntimeName, RuntimeSettings};
use crate::protocol::counters::{DeviceKind, ReadCounters, Readings};

/// One device's traffic over one interval.
#[derive(Debug, Serialize, derive_more::Display)]
#[display("{seconds:8.1}  {host:16} {device:12} {kind:4} {sent_mb_per_s:11.1} {received_mb_per_s:14.1}{}", if *upper_bound { "  at most" } else { "" })]
pub struct Rate {
    /// From the start of the watch to the interval's end.
    seconds: f64,
    host: String,
    device: String,
    kind: DeviceKind,
    sent_mb_per_s: f64,
    received_mb_per_s: f64,
    /// The device counts packets, and each is taken to be full.
    upper_bound: bool,
}

impl Rate {
    pub const HEADER: &str =
        " seconds  host             device       kind   sent MB/s  received MB/s";
}

pub struct Watch {
    /// One sleeping rank on each node.
    job: Job,
    task: ReadCounters,
    started: Instant,
    last: (Instant, Readings),
}

impl Watch {
    pub fn start(
        mut settings: RuntimeSettings,
        nodes: Option<Nodes>,
        root: PathBuf,
    ) -> Result<Self> {
        // The ranks only read counters, so they need no MPI.
        settings
            .runtime
            .get_or_insert(RuntimeName::Target(colltune_libraries::TargetName::BUILTIN));
        let job = Cluster::open(&settings)?.start_on_living(nodes, |nodes| nodes)?;
        let (task, started) = (ReadCounters { root }, Instant::now());
        let mut watch = Self {
            job,
            task,
            started,
            last: (started, Vec::new()),
        };
        watch.sample()?;
        Ok(watch)
    }

    /// The time since the last sample.
    pub fn age(&self) -> Duration {
        self.last.0.elapsed()
    }

    /// The rates since the last sample: of every RDMA port, and of each node's busy interfaces,
    /// or else its busiest.
    pub fn sample(&mut self) -> Result<Vec<Rate>> {
        const BUSY_BYTES_PER_SECOND: f64 = 50e3;
        let now = Instant::now();
        let readings = self.job.ask(&self.task)?;
        let (then, earlier) = std::mem::replace(&mut self.last, (now, readings));
        let interval = (now - then).as_secs_f64();
        let mut rates = Vec::new();
        for ((host, counters), (_, earlier)) in self.last.1.iter().zip(earlier) {
            let moved = counters.since(&earlier);
            let busiest = moved
                .of_kind(DeviceKind::Ip)
                .max_by_key(|(_, count)| count.sent.max(count.received));
            for (device, count) in &moved.0 {
                let [sent, received] =
                    [count.sent, count.received].map(|bytes| bytes as f64 / interval);
                if count.kind == DeviceKind::Rdma
                    || sent.max(received) >= BUSY_BYTES_PER_SECOND
                    || busiest.is_some_and(|(name, _)| name == device)
                {
                    rates.push(Rate {
                        seconds: (now - self.started).as_secs_f64(),
                        host: host.clone(),
                        device: device.clone(),
                        kind: count.kind,
                        sent_mb_per_s: sent / 1e6,
                        received_mb_per_s: received / 1e6,
                        upper_bound: count.from_packets,
                    });
                }
            }
        }
        Ok(rates)
    }
}
