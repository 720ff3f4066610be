//! Flux: the resources of the instance around this process, and `flux run`.

use std::env;
use std::process::Command;
use std::time::Duration;

use anyhow::Context;
use itertools::Itertools;

use super::{Host, JobStep, Scheduler, SchedulerLauncher, ask, hostfile, parse_time};

#[derive(Debug)]
pub struct Flux;

impl Scheduler for Flux {
    fn is_active(&self) -> bool {
        env::var_os("FLUX_URI").is_some()
    }

    fn hosts(&self) -> anyhow::Result<Vec<Host>> {
        let listing = ask("flux", &["resource", "R"])?;
        let lines = serde_json::from_str(&listing)
            .ok()
            .as_ref()
            .and_then(host_lines);
        let lines = lines.context("`flux resource R` gives no resources that colltune can read")?;
        hostfile::parse(&lines, 1).context("cannot use the hosts that `flux resource R` gives")
    }

    /// Without a limit, Flux gives the greatest 32-bit number.
    fn time_left(&self) -> Option<Duration> {
        let left = parse_time(&ask("flux", &["job", "timeleft"]).ok()?)?;
        (left.as_secs() < u32::MAX.into()).then_some(left)
    }

    fn launcher(&self) -> Option<&dyn SchedulerLauncher> {
        Some(self)
    }
}

impl SchedulerLauncher for Flux {
    fn program(&self) -> &'static str {
        "flux"
    }

    fn arrange(&self, command: &mut Command, step: &JobStep) {
        if command.get_args().next().is_none() {
            command.arg("run");
        }
        let (hosts, ranks) = (step.placement, step.placement.iter().map(|it| it.slots));
        command.args(["--unbuffered".into(), format!("--nodes={}", hosts.len())]);
        command.arg(match step.oversubscribed {
            true => format!("--tasks-per-node={}", ranks.max().unwrap_or(1)),
            false => format!("--ntasks={}", ranks.sum::<u32>()),
        });
        let names = hosts.iter().map(|it| &it.name).join(",");
        command.args(step.names_hosts.then(|| format!("--requires=host:{names}")));
    }

    fn on_each(&self, hosts: &[Host]) -> Command {
        let mut command = Command::new("flux");
        let names = hosts.iter().map(|it| &it.name).join(",");
        command.args([
            "run".into(),
            format!("--nodes={}", hosts.len()),
            format!("--requires=host:{names}"),
        ]);
        command
    }
}

/// A line `NAME CORES` for each node of a resource set, whose names stand in the order of its ranks.
fn host_lines(resources: &serde_json::Value) -> Option<String> {
    let (mut cores, mut names) = (Vec::new(), Vec::new());
    for entry in resources["execution"]["R_lite"].as_array()? {
        let count = numbers(entry["children"]["core"].as_str()?)?.len();
        for rank in numbers(entry["rank"].as_str()?)? {
            cores.push((rank.parse::<u32>().ok()?, count));
        }
    }
    cores.sort_unstable();
    for list in resources["execution"]["nodelist"].as_array()? {
        names.extend(host_names(list.as_str()?)?);
    }
    let mut lines = names
        .iter()
        .zip(&cores)
        .map(|(name, (_, cores))| format!("{name} {cores}"));
    (names.len() == cores.len()).then(|| lines.join("\n"))
}

/// Expands `08-10,12`, keeping the leading zeros.
fn numbers(set: &str) -> Option<Vec<String>> {
    let mut numbers = Vec::new();
    for range in set.trim_matches(['[', ']']).split(',') {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let (width, range) = (first.len(), first.parse::<u32>().ok()?..=last.parse().ok()?);
        (numbers.len() + range.size_hint().0 <= 1 << 20).then_some(())?;
        numbers.extend(range.map(|number| format!("{number:0width$}")));
    }
    Some(numbers)
}

/// Expands `login,node[08-10,12]-ib`.
fn host_names(mut list: &str) -> Option<Vec<String>> {
    let mut names = Vec::new();
    while !list.is_empty() {
        let (prefix, rest) = list.split_at(list.find([',', '[']).unwrap_or(list.len()));
        let (middles, rest) = match rest.strip_prefix('[') {
            Some(rest) => rest
                .split_once(']')
                .and_then(|(set, rest)| Some((numbers(set)?, rest)))?,
            None => (vec![String::new()], rest),
        };
        let (suffix, rest) = rest.split_once(',').unwrap_or((rest, ""));
        names.extend(
            middles
                .iter()
                .map(|middle| format!("{prefix}{middle}{suffix}")),
        );
        list = rest;
    }
    Some(names)
}
