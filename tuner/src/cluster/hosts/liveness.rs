//! Finding dead hosts.
//!
//! A scheduler takes minutes to notice a death, and a host file has nobody to ask. So a host
//! counts as dead when a launcher cannot start a process on it.

use std::collections::BTreeSet;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use super::{Host, HostSource, Pool};
use crate::cluster::command::finish;

/// How long a launcher may take to run `true`.
const TIMEOUT: Duration = Duration::from_secs(10);
/// Failed groups split this many ways, so 4096 hosts take three rounds of few launches.
const GROUPS: usize = 16;

/// Makes the command that starts ranks on some hosts.
type LaunchCommand<'a> = &'a dyn Fn(&[Host]) -> Command;

impl Pool {
    /// Removes from the pool those `suspects` that are dead, and returns their names.
    ///
    /// Unless a scheduler has its own, `launcher` gives a command that starts one rank on each
    /// of the given hosts, complete up to the program's name. If no host of the pool answers, the
    /// launcher is to blame and none is removed.
    pub fn remove_dead(
        &mut self,
        suspects: &[Host],
        launcher: impl Fn(&[Host]) -> Command,
    ) -> Vec<String> {
        let (mut dead, own) = match self.source {
            HostSource::Planned(_) | HostSource::ThisMachine => return Vec::new(),
            HostSource::Allocation(scheduler) => (scheduler.hosts_down(), scheduler.launcher()),
            HostSource::HostFile => (BTreeSet::new(), None),
        };
        let launcher: LaunchCommand =
            &|hosts| own.map_or_else(|| launcher(hosts), |own| own.on_each(hosts));
        let one_rank_each = |hosts: &[Host], skipped: &BTreeSet<String>| -> Vec<Host> {
            let names = hosts.iter().map(|host| host.name.clone());
            let names = names.filter(|name| !skipped.contains(name));
            names.map(|name| Host { name, slots: 1 }).collect()
        };
        let asked = one_rank_each(suspects, &dead);
        let mut silent = silent_hosts(&asked, launcher);
        if !silent.is_empty() && silent.len() == asked.len() {
            let others = one_rank_each(&self.hosts, &(&dead | &silent));
            if silent_hosts(&others, launcher).len() == others.len() {
                silent.clear();
            }
        }
        dead.append(&mut silent);
        let removed = self.hosts.extract_if(.., |host| dead.contains(&host.name));
        removed.map(|host| host.name).collect()
    }
}

fn silent_hosts(hosts: &[Host], launcher: LaunchCommand) -> BTreeSet<String> {
    let groups = hosts.chunks(hosts.len().div_ceil(GROUPS).max(1));
    let start = |group| {
        let mut command = launcher(group);
        command.arg("true").stdin(Stdio::null());
        command.stdout(Stdio::null()).stderr(Stdio::null());
        (group, command.spawn())
    };
    let launches: Vec<_> = groups.map(start).collect();
    let deadline = Instant::now() + TIMEOUT;
    let failed: Vec<&[Host]> = launches
        .into_iter()
        .filter_map(|(group, child)| {
            let status = child.and_then(|child| {
                finish(child, deadline.saturating_duration_since(Instant::now()))
            });
            (!status.is_ok_and(|status| status.success())).then_some(group)
        })
        .collect();
    let narrow = |group: &[Host]| match group {
        [host] => BTreeSet::from([host.name.clone()]),
        _ => silent_hosts(group, launcher),
    };
    failed.into_iter().flat_map(narrow).collect()
}

#[cfg(test)]
mod tests {
    use super::super::pool_of;
    use super::*;

    fn failing_on(dead: &[&str]) -> impl Fn(&[Host]) -> Command {
        |hosts| {
            let fails = hosts.iter().any(|host| dead.contains(&&*host.name));
            Command::new(if fails { "false" } else { "true" })
        }
    }

    #[test]
    fn dead_hosts_are_found_among_many() {
        let mut pool = pool_of(&[1; 100]);
        let suspects = pool.hosts().to_vec();
        let dead = pool.remove_dead(&suspects, failing_on(&["n7", "n93"]));
        assert_eq!(dead, ["n7", "n93"]);
        assert_eq!(pool.hosts().len(), 98);
    }

    #[test]
    fn a_broken_launcher_kills_no_host() {
        let mut pool = pool_of(&[1, 1]);
        let first = pool.hosts()[..1].to_vec();
        assert!(
            pool.remove_dead(&first, failing_on(&["n0", "n1"]))
                .is_empty()
        );
        assert_eq!(pool.remove_dead(&first, failing_on(&["n0"])), ["n0"]);
    }
}
