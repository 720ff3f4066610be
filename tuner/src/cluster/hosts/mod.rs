//! Where ranks may run: a scheduler's allocation, a host file or this machine.

mod layouts;
mod liveness;

use std::cell::OnceCell;
use std::collections::BTreeSet;
use std::path::PathBuf;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::anyhow;

use super::Stop;
use super::scheduler::{self, Host, Scheduler, hostfile};
use crate::protocol::{allowed_cpus, local_name, one_thread_a_core};

/// Bounds on the time kept back for fitting and for ending the last launch.
const LEAST_MARGIN: Duration = Duration::from_secs(10);
const MOST_MARGIN: Duration = Duration::from_secs(120);

/// Hosts that a flag names.
pub enum NamedHosts {
    File(PathBuf),
    /// With commas between.
    List(String),
}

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
    /// The hosts that the user names, else those of the surrounding allocation, else this machine.
    pub fn discover(named: Option<&NamedHosts>) -> anyhow::Result<Self> {
        let allocation = scheduler::active();
        let hosts = match (named, allocation) {
            (Some(NamedHosts::File(path)), _) => hostfile::read(path)?,
            (Some(NamedHosts::List(list)), _) => {
                let hosts = hostfile::parse(&list.replace(',', "\n"), Host::UNCOUNTED);
                hosts.map_err(|cause| {
                    anyhow!("the launcher's list of hosts, at its entry {cause}")
                })?
            }
            (None, Some(allocation)) => allocation.hosts()?,
            (None, None) => vec![Host {
                name: local_name(),
                slots: local_cores(),
            }],
        };
        let source = match (allocation, named) {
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

    /// When to stop, so as to end cleanly within the allocation's time limit.
    pub fn stop_by(&self) -> Option<Instant> {
        let HostSource::Allocation(scheduler) = self.source else {
            return None;
        };
        *self.stop_by.get_or_init(|| {
            let (asked, left) = (Instant::now(), scheduler.time_left()?);
            let margin = (left / 10).clamp(LEAST_MARGIN, MOST_MARGIN);
            asked.checked_add(left.saturating_sub(margin))
        })
    }

    /// Fails when the allocation's time is up.
    pub fn check_time_limit(&self) -> Result<(), Stop> {
        match self.stop_by().is_some_and(|end| Instant::now() >= end) {
            true => Err(Stop::Failed(
                "stopped, as the job's time limit is near".into(),
            )),
            false => Ok(()),
        }
    }

    /// Gives one slot to each host that has no count, and returns their names.
    pub fn assume_one_slot(&mut self) -> BTreeSet<String> {
        let uncounted = self
            .hosts
            .iter_mut()
            .filter(|it| it.slots == Host::UNCOUNTED);
        let one = |host: &mut Host| {
            host.slots = 1;
            host.name.clone()
        };
        uncounted.map(one).collect()
    }

    pub fn hosts_mut(&mut self) -> &mut Vec<Host> {
        &mut self.hosts
    }
}

/// The physical cores that this process may use. Hardware threads of one core count once.
fn local_cores() -> u32 {
    let threads = thread::available_parallelism().map_or(1, usize::from);
    let cores = one_thread_a_core(allowed_cpus().unwrap_or_default());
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
