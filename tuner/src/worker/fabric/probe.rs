//! Sends a known volume between two ranks while the sender watches its node's counters.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::counters::RDMA_CACHE;
use super::sockets;
use super::sysfs::SysfsDir;
use crate::protocol::counters::{Counters, DeviceKind};
use crate::protocol::route::{Burst, Route, VOLUME};
use crate::worker::Backend;

const MOST_PINGS: usize = 500;
const PING_TIME: Duration = Duration::from_millis(30);
const LEAST_BURSTS: usize = 3;
const MOST_BURSTS: usize = 7;
const BURST_TIME: Duration = Duration::from_millis(150);

/// The sender's one-byte orders. The receiver echoes each when it has done its part.
const PING: u8 = 0;
const BURST: u8 = 1;
const DONE: u8 = 2;

/// Senders and receivers, given each node's ranks: two ranks within each node, then a ring
/// through the nodes. Every node is in two pairs of the ring, which singles out a slow one.
///
/// Ranks work through their own pairs in this order. Even links come before odd ones, so the
/// ring takes three rounds at any size, and no node sends in two pairs at once.
pub fn pairs(nodes: &[Vec<u32>]) -> Vec<(u32, u32)> {
    let within = nodes
        .iter()
        .filter_map(|ranks| Some((*ranks.first()?, *ranks.get(1)?)));
    let links = if nodes.len() > 1 { nodes.len() } else { 0 };
    let ring = (0..links).step_by(2).chain((1..links).step_by(2));
    within
        .chain(ring.map(|node| (nodes[node][0], nodes[(node + 1) % links][0])))
        .collect()
}

/// The sender's part. `hosts` names its node and the receiver's.
pub fn measure(
    backend: &mut dyn Backend,
    to: u32,
    hosts: [&str; 2],
    root: &SysfsDir,
) -> Result<Route> {
    let mut sender = Sender {
        backend,
        to,
        data: vec![1; VOLUME.0 as usize],
    };
    sender.backend.send(to, &[PING])?;
    sender.backend.recv_idle(to, &mut [0])?;
    // This one pays for connecting and for touching the buffers.
    sender.order(BURST)?;

    let mut trips = repeat(1, MOST_PINGS, PING_TIME, || sender.order(PING))?;
    trips.sort();
    let bursts = repeat(LEAST_BURSTS, MOST_BURSTS, BURST_TIME, || {
        sender.watched_burst(root)
    })?;
    sender.order(DONE)?;
    let [from, to] = hosts.map(String::from);
    Ok(Route {
        from,
        to,
        latency_us: trips[trips.len() / 2].as_secs_f64() * 1e6 / 2.0,
        bursts,
    })
}

/// The receiver's part.
pub fn answer(backend: &mut dyn Backend, from: u32) -> Result<()> {
    let mut data = vec![0; VOLUME.0 as usize];
    let mut order = [PING];
    backend.recv_idle(from, &mut order)?;
    loop {
        if order == [BURST] {
            backend.recv(from, &mut data)?;
        }
        backend.send(from, &order)?;
        if order == [DONE] {
            return Ok(());
        }
        backend.recv(from, &mut order)?;
    }
}

struct Sender<'a> {
    backend: &'a mut dyn Backend,
    to: u32,
    data: Vec<u8>,
}

impl Sender<'_> {
    /// The time until the receiver has carried the order out.
    fn order(&mut self, order: u8) -> Result<Duration> {
        let start = Instant::now();
        self.backend.send(self.to, &[order])?;
        if order == BURST {
            self.backend.send(self.to, &self.data)?;
        }
        self.backend.recv(self.to, &mut [0])?;
        Ok(start.elapsed())
    }

    fn watched_burst(&mut self, root: &SysfsDir) -> Result<Burst> {
        let tcp_before = sockets::bytes_sent();
        let before = Counters::read(root);
        let lag = before
            .of_kind(DeviceKind::Rdma)
            .next()
            .map_or(Duration::ZERO, |_| RDMA_CACHE);
        let time = self.order(BURST)?;
        thread::sleep(lag);
        let after = Counters::read(root);
        thread::sleep(time + lag);
        let idle = Counters::read(root).since(&after);
        let tcp = sockets::bytes_sent().zip(tcp_before);
        Ok(Burst {
            seconds: time.as_secs_f64(),
            during: after.since(&before),
            idle,
            own_tcp: tcp.map(|(after, before)| after.saturating_sub(before)),
        })
    }
}

/// Takes `least` samples, and up to `most` while `time` lasts.
fn repeat<T>(
    least: usize,
    most: usize,
    time: Duration,
    mut sample: impl FnMut() -> Result<T>,
) -> Result<Vec<T>> {
    let start = Instant::now();
    let wanted = (0..most).take_while(|&taken| taken < least || start.elapsed() < time);
    wanted.map(|_| sample()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_node_sends_and_receives_once_in_the_ring() {
        assert_eq!(pairs(&[vec![0, 1, 2]]), [(0, 1)]);
        assert_eq!(pairs(&[vec![0], vec![1]]), [(0, 1), (1, 0)]);
        assert_eq!(
            pairs(&[vec![0, 3], vec![1], vec![2]]),
            [(0, 3), (0, 1), (2, 0), (1, 2)]
        );
    }
}
