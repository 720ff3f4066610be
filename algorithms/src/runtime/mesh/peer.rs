//! What each rank tells the others about itself at the start.

use std::fs;
use std::net::Ipv4Addr;
use std::thread;

use nix::ifaddrs::getifaddrs;
use nix::net::if_::InterfaceFlags;
use nix::sched::{CpuSet, sched_getaffinity};
use nix::unistd::Pid;
use serde::{Deserialize, Serialize};

use super::wire::Address;
use crate::runtime::error::{Cause, Error, IoContext};
use crate::runtime::link::Transport;
use crate::runtime::message::digest;
use crate::runtime::options::variable;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PeerInfo {
    pub host: String,
    pub address: Address,
    pub cores: Cores,
    /// What the rank has set up, or why it cannot take part.
    pub setup: Result<PeerSetup, String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PeerSetup {
    pub table_name: String,
    pub table_digest: u64,
    pub forced: Option<Transport>,
    pub has_verbs: bool,
}

/// The processors that a rank may run on.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Cores {
    mask: Vec<u64>,
    /// How many of them a container's quota pays for, if not all.
    quota: Option<u32>,
}

impl Cores {
    pub fn of_this_thread() -> Self {
        let mut mask = Vec::new();
        let allowed = sched_getaffinity(Pid::from_raw(0)).unwrap_or_default();
        for cpu in (0..CpuSet::count()).filter(|&cpu| allowed.is_set(cpu) == Ok(true)) {
            mask.resize(cpu / 64 + 1, 0);
            mask[cpu / 64] |= 1 << (cpu % 64);
        }
        let usable = thread::available_parallelism().map_or(1, |count| count.get() as u32);
        let quota = (usable < count(&mask)).then_some(usable);
        Self { mask, quota }
    }

    /// Whether ranks of one node have a processor each.
    pub fn suffice<'a>(ranks: impl IntoIterator<Item = &'a Self>) -> bool {
        let (mut all, mut needed, mut quota) = (Vec::new(), 0, u32::MAX);
        for cores in ranks {
            all.resize(all.len().max(cores.mask.len()), 0);
            for (word, bits) in all.iter_mut().zip(&cores.mask) {
                *word |= bits;
            }
            needed += 1;
            quota = quota.min(cores.quota.unwrap_or(u32::MAX));
        }
        needed <= count(&all).min(quota)
    }
}

fn count(mask: &[u64]) -> u32 {
    mask.iter().map(|word| word.count_ones()).sum()
}

/// Ranks share a node if they have one host name, one kernel and one network namespace, which
/// is as far as their local sockets reach.
pub fn node_id(host: &str) -> u64 {
    let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default();
    let network = fs::read_link("/proc/self/ns/net").unwrap_or_default();
    digest(format!("{host} {boot} {}", network.display()).bytes())
}

/// This node's addresses that other nodes may reach, fastest first.
pub fn outward_ips() -> Result<Vec<Ipv4Addr>, Error> {
    const NAME: &str = "COLLTUNE_INTERFACE";
    const MOST: usize = 8;
    let wanted: Option<String> = variable(NAME, "text")?;
    let mut found = Vec::new();
    for interface in getifaddrs().doing("list the network interfaces")? {
        let name = &interface.interface_name;
        let suits = match &wanted {
            Some(wanted) => wanted == name,
            None => !interface.flags.contains(InterfaceFlags::IFF_LOOPBACK),
        };
        let ip = interface
            .address
            .and_then(|a| Some(a.as_sockaddr_in()?.ip()));
        let running = interface.flags.contains(InterfaceFlags::IFF_RUNNING);
        if let Some(ip) = ip.filter(|_| suits && running) {
            let folder = format!("/sys/class/net/{name}");
            let physical = fs::exists(format!("{folder}/device")).unwrap_or(false);
            let speed = fs::read_to_string(format!("{folder}/speed")).unwrap_or_default();
            found.push((physical, speed.trim().parse().unwrap_or(0i64), ip));
        }
    }
    if let Some(value) = wanted.filter(|_| found.is_empty()) {
        let expected = "a running interface with an IPv4 address";
        return Err(Cause::Variable(NAME, value, expected).into());
    }
    found.sort_by_key(|&(physical, speed, _)| (!physical, -speed));
    Ok(found.into_iter().take(MOST).map(|(.., ip)| ip).collect())
}

/// Refuses a job whose ranks are not all ready, or do not agree. Every rank finds the same fault.
pub fn check_agreement(peers: &[PeerInfo]) -> Result<(), Error> {
    let mut setups = Vec::new();
    for (rank, info) in (0..).zip(peers) {
        let unready = |reason: &String| Cause::Unready {
            rank,
            reason: reason.clone(),
        };
        setups.push(info.setup.as_ref().map_err(unready)?);
    }
    let first = setups[0];
    for ((rank, setup), info) in (0..).zip(setups).zip(peers) {
        if setup.table_digest != first.table_digest {
            let name =
                |setup: &PeerSetup| format!("{} ({:016x})", setup.table_name, setup.table_digest);
            let (first, other) = (name(first), name(setup));
            return Err(Cause::DifferentTables { rank, first, other }.into());
        }
        if setup.forced != first.forced {
            return Err(Cause::DifferentTransports(rank).into());
        }
        if setup.forced == Some(Transport::Shm) && info.address.node != peers[0].address.node {
            return Err(Cause::ShmAcrossNodes(peers[0].host.clone(), info.host.clone()).into());
        }
    }
    Ok(())
}

/// The transport between two ranks of a job that agrees.
pub fn transport_between(a: &PeerInfo, b: &PeerInfo) -> Transport {
    let has_verbs = |info: &PeerInfo| info.setup.as_ref().is_ok_and(|setup| setup.has_verbs);
    match a.setup.as_ref().ok().and_then(|setup| setup.forced) {
        Some(forced) => forced,
        None if a.address.node == b.address.node => Transport::Shm,
        None if has_verbs(a) && has_verbs(b) => Transport::Verbs,
        None => Transport::Tcp,
    }
}
