//! Do all ranks get the same software, a core of their own and enough locked memory?

use std::collections::{BTreeMap, BTreeSet};

use colltune_decision_tables::Bytes;

use crate::protocol::node::NodeInfo;
use crate::protocol::survey::{Software, Survey};
use crate::protocol::{self, RankInfo};
use crate::workflow::doctor::finding::{Finding, by_host};

/// Below this, a library cannot register the buffers of ordinary large messages.
const ENOUGH_LOCKED: u64 = 4 << 30;

pub fn check(survey: &Survey, rank_infos: &[RankInfo]) -> Vec<Finding> {
    let software = |describe: fn(&Software) -> Option<String>| {
        let software = survey.software.iter();
        differences(software.filter_map(|on| Some((&*on.host, describe(on)?))))
    };
    let processors = survey
        .nodes
        .iter()
        .map(|it| (&*it.host, it.processors.clone()));
    let findings = [
        Finding::ok("library", "The library differs between nodes")
            .because(software(|on| Some(on.library.clone())))
            .fault("install the same build on every node, or load it from a shared file system"),
        Finding::ok("launcher", "The launcher differs between nodes")
            .because(software(|on| on.launcher.clone()))
            .warning("install the same build on every node, or load it from a shared file system"),
        Finding::ok("processors", "The processors differ between nodes")
            .because(differences(processors))
            .warning("tune each kind of node by itself (--constraint in Slurm)"),
        Finding::ok(
            "locked memory",
            "The locked-memory limit is too low for RDMA",
        )
        .because(low_limits(survey))
        .warning(
            "set memlock to unlimited in /etc/security/limits.conf; under Slurm also give \
                 slurmd LimitMEMLOCK=infinity and set PropagateResourceLimitsExcept=MEMLOCK",
        ),
        Finding::ok(
            "cores",
            "Ranks share a core, so timings will include waits for it",
        )
        .because(shared_cores(&survey.nodes, rank_infos))
        .warning(
            "start no more ranks than cores, and bind them (--bind-to core, --cpu-bind=cores)",
        ),
    ];
    Vec::from_iter(findings.into_iter().filter_map(Finding::if_evident))
}

/// Nothing where all hosts agree.
fn differences<'a>(lines: impl Iterator<Item = (&'a str, String)>) -> Vec<String> {
    Some(by_host(lines))
        .filter(|groups| groups.len() > 1)
        .unwrap_or_default()
}

fn low_limits(survey: &Survey) -> Vec<String> {
    let nodes = survey.nodes.iter().zip(&survey.software);
    by_host(nodes.filter_map(|(node, software)| {
        let limit = software
            .locked_memory
            .filter(|&limit| limit < ENOUGH_LOCKED && node.has_rdma())?;
        Some((&*node.host, format!("a rank may lock {}", Bytes(limit))))
    }))
}

/// Ranks must share where more of them are confined to a set of cores than it holds.
fn shared_cores(nodes: &[NodeInfo], rank_infos: &[RankInfo]) -> Vec<String> {
    let nodes: BTreeMap<&str, &NodeInfo> = nodes.iter().map(|node| (&*node.host, node)).collect();
    let mut confined = BTreeMap::<&str, BTreeMap<BTreeSet<usize>, usize>>::new();
    for info in rank_infos {
        let node = nodes.get(&*info.host);
        let core = |cpu| *node.and_then(|node| node.cores.get(cpu)).unwrap_or(cpu);
        let sets = confined.entry(&info.host).or_default();
        *sets
            .entry(info.cpus.iter().map(core).collect())
            .or_default() += 1;
    }
    let sharing = |sets: &BTreeMap<BTreeSet<usize>, usize>| {
        let all: BTreeSet<usize> = sets.keys().flatten().copied().collect();
        sets.keys().chain([&all]).find_map(|cores| {
            let inside = sets.iter().filter(|(others, _)| others.is_subset(cores));
            let ranks: usize = inside.map(|(_, ranks)| ranks).sum();
            (ranks > cores.len()).then(|| format!("{ranks} ranks are confined to cores {cores:?}"))
        })
    };
    let line = |(&host, sets)| Some((host, sharing(sets)?));
    let lines = by_host(confined.iter().filter_map(line));
    if lines.is_empty() && protocol::oversubscribed(rank_infos) {
        return vec!["several of the hosts are one machine, with fewer cores than ranks".into()];
    }
    lines
}

#[cfg(test)]
mod tests {
    use super::super::problems;
    use super::*;
    use crate::protocol::node::{EDR, infiniband};

    #[test]
    fn two_threads_of_one_core_are_one_core() {
        let mut node = infiniband("a", &[]);
        node.cores = [(0, 0), (1, 1), (2, 0), (3, 1)].into();
        let shared = |masks: [&[usize]; 2]| {
            let info = |cpus: &[usize]| RankInfo {
                host: "a".into(),
                kernel: String::new(),
                cpus: cpus.into(),
                node_cores: 1,
                memory: Bytes(0),
            };
            shared_cores(std::slice::from_ref(&node), &masks.map(info))
        };
        assert!(shared([&[0, 2], &[1, 3]]).is_empty());
        assert!(shared([&[0, 1, 2, 3], &[0, 1, 2, 3]]).is_empty());
        assert_eq!(
            shared([&[0], &[2]]),
            ["a: 2 ranks are confined to cores {0}"]
        );
    }

    #[test]
    fn the_locked_memory_limit_matters_only_with_rdma() {
        let software = Software {
            locked_memory: Some(64 << 10),
            ..Software::default()
        };
        let survey = Survey {
            nodes: vec![infiniband("a", &[EDR]), infiniband("b", &[])],
            software: vec![software; 2],
            ..Survey::default()
        };
        assert_eq!(
            problems(check(&survey, &[])),
            "The locked-memory limit is too low for RDMA: a: a rank may lock 64 KiB\n"
        );
    }
}
