//! Where ranks may run: a scheduler's allocation, a host file or this machine.

mod hostfile;
mod layouts;
mod liveness;

use std::cell::OnceCell;
use std::collections::BTreeSet;
use std::path::Path;
use std::time::{Duration, Instant};
use std::{fs, thread};

use nix::sched::{CpuSet, sched_getaffinity};
use nix::unistd::Pid;

use super::Stop;
use super::scheduler::{self, Host, Scheduler};
use crate::protocol::local_name;

/// Bounds on the time kept back for fitting and for ending the last launch.
const LEAST_MARGIN: Duration = Duration::from_secs(10);
const MOST_MARGIN: Duration = Duration::from_secs(120);

#[derive(Clone, Debug)]
pub enum HostSource {
    Allocation(&'static dyn Scheduler),
    /// An allocation that `--submit` has yet to ask for.
    Planned(&'static dyn Scheduler),
    HostFile,
    ThisMachine,
}

/// The hosts that a run may use.
#[derive(Clone, Debug)]
pub struct Pool {
    hosts: Vec<Host>,
    source: HostSource,
    /// When to stop measuring, once the scheduler has been asked.
    stop_by: OnceCell<Option<Instant>>,
}

impl Pool {
    /// The hosts of `hostfile`, else those of the surrounding allocation, else this machine.
    pub fn discover(hostfile: Option<&Path>) -> anyhow::Result<Self> {
        let allocation = scheduler::active();
        let hosts = match (hostfile, allocation) {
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
        Ok(Self::new(hosts, source))
    }

    /// The hosts that are not known to be dead, in their given order.
    pub fn hosts(&self) -> &[Host] {
        &self.hosts
    }

    pub fn new(hosts: Vec<Host>, source: HostSource) -> Self {
        let stop_by = OnceCell::new();
        Self {
            hosts,
            source,
            stop_by,
        }
    }

    /// The scheduler that gives these hosts, if one does.
    pub fn scheduler(&self) -> Option<&'static dyn Scheduler> {
        match self.source {
            HostSource::Allocation(scheduler) | HostSource::Planned(scheduler) => Some(scheduler),
            HostSource::HostFile | HostSource::ThisMachine => None,
        }
    }

    /// Whether ranks start right here, so that a launcher needs no host names.
    pub fn is_this_machine(&self) -> bool {
        matches!(self.source, HostSource::ThisMachine)
    }

    /// Fails when it is time to stop, so as to end cleanly within the allocation's time limit.
    pub fn check_time_limit(&self) -> Result<(), Stop> {
        let HostSource::Allocation(scheduler) = self.source else {
            return Ok(());
        };
        let ask = || {
            let (asked, left) = (Instant::now(), scheduler.time_left()?);
            let margin = (left / 10).clamp(LEAST_MARGIN, MOST_MARGIN);
            asked.checked_add(left.saturating_sub(margin))
        };
        match self.stop_by.get_or_init(ask) {
            Some(end) if Instant::now() >= *end => Err(Stop::Failed(
                "stopped, as the job's time limit is near".into(),
            )),
            _ => Ok(()),
        }
    }
}

/// The physical cores that this process may use. Hardware threads of one core count once.
pub fn local_cores() -> u32 {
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
pub fn pool_of(slots: &[u32]) -> Pool {
    let host = |(index, &slots)| Host {
        name: format!("n{index}"),
        slots,
    };
    Pool::new(
        slots.iter().enumerate().map(host).collect(),
        HostSource::HostFile,
    )
}
