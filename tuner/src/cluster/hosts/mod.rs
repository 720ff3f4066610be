//! Where ranks may run: a Slurm allocation, a host file or this machine, and how to get more.

mod allocation;
mod client;
mod hostfile;
mod layouts;
mod liveness;
mod srun;
mod submit;

use std::collections::BTreeSet;
use std::path::Path;
use std::time::Instant;
use std::{fs, thread};

use nix::sched::{CpuSet, sched_getaffinity};
use nix::unistd::Pid;

use self::allocation::Allocation;
use crate::protocol::local_name;

pub use self::submit::{BatchOptions, Submitted};

/// A node with a number of ranks: those that fit in a [`Pool`], those to start in a placement.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Host {
    pub name: String,
    pub slots: u32,
}

#[derive(Clone, Debug)]
enum HostSource {
    Allocation(Allocation),
    /// An allocation that `--submit` has yet to ask for.
    Planned,
    HostFile,
    ThisMachine,
}

/// The hosts that a run may use.
#[derive(Clone, Debug)]
pub struct Pool {
    hosts: Vec<Host>,
    source: HostSource,
}

impl Pool {
    /// The hosts of `hostfile`, else those of the surrounding allocation, else this machine.
    pub fn discover(hostfile: Option<&Path>) -> anyhow::Result<Self> {
        let allocation = Allocation::current();
        let hosts = match (hostfile, &allocation) {
            (Some(path), _) => hostfile::read(path, local_cores())?,
            (None, Some(allocation)) => allocation.hosts()?,
            (None, None) => vec![Host {
                name: local_name(),
                slots: local_cores(),
            }],
        };
        let source = match (allocation, hostfile) {
            (Some(allocation), _) => HostSource::Allocation(allocation),
            (None, Some(_)) => HostSource::HostFile,
            (None, None) => HostSource::ThisMachine,
        };
        Ok(Self { hosts, source })
    }

    /// The hosts that are not known to be dead, in their given order.
    pub fn hosts(&self) -> &[Host] {
        &self.hosts
    }

    pub fn is_allocation(&self) -> bool {
        matches!(self.source, HostSource::Allocation(_) | HostSource::Planned)
    }

    /// Whether ranks start right here, so that a launcher needs no host names.
    pub fn is_this_machine(&self) -> bool {
        matches!(self.source, HostSource::ThisMachine)
    }

    /// When to stop measuring so as to end cleanly within the allocation's time limit.
    /// This asks Slurm's controller, so keep the answer.
    pub fn stop_by(&self) -> Option<Instant> {
        match &self.source {
            HostSource::Allocation(allocation) => allocation.stop_by(),
            HostSource::Planned | HostSource::HostFile | HostSource::ThisMachine => None,
        }
    }
}

/// The physical cores that this process may use. Hardware threads of one core count once.
fn local_cores() -> u32 {
    let threads = thread::available_parallelism().map_or(1, usize::from);
    let allowed = sched_getaffinity(Pid::this()).unwrap_or_default();
    let cores: BTreeSet<String> = (0..CpuSet::count())
        .filter(|&cpu| allowed.is_set(cpu) == Ok(true))
        .map(|cpu| {
            let siblings =
                format!("/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list");
            fs::read_to_string(siblings).unwrap_or(cpu.to_string())
        })
        .collect();
    cores.len().clamp(1, threads) as u32
}

#[cfg(test)]
fn pool_of(slots: &[u32]) -> Pool {
    let host = |(index, &slots)| Host {
        name: format!("n{index}"),
        slots,
    };
    Pool {
        hosts: slots.iter().enumerate().map(host).collect(),
        source: HostSource::HostFile,
    }
}
