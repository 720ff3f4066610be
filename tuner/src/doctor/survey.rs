//! Gathers the facts from every node of a launch. It judges nothing.

use std::fs;
use std::path::{Path as FilePath, PathBuf};

use anyhow::Result;
use nix::sys::resource::{RLIM_INFINITY, Resource, getrlimit};
use serde::{Deserialize, Serialize};

use super::node::Node;
use super::path::{Carrier, Path};
use super::probe;
use super::sysfs::Folder;
use crate::worker::{Task, Worker};

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Survey {
    pub nodes: Vec<Node>,
    /// In the order of `nodes`.
    pub software: Vec<Software>,
    pub paths: Vec<Path>,
}

/// What a node's first rank runs with. A file is described by its size.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Software {
    pub host: String,
    /// The MPI library, or colltune itself for the built-in runtime.
    pub library: String,
    pub launcher: Option<String>,
    /// In bytes, if there is a limit.
    pub locked_memory: Option<u64>,
}

/// How far a path goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reach {
    Within,
    Between,
}

impl Reach {
    pub fn title(self) -> &'static str {
        match self {
            Self::Within => "Within a node",
            Self::Between => "Between nodes",
        }
    }
}

impl Survey {
    pub fn node(&self, host: &str) -> Option<&Node> {
        self.nodes.iter().find(|node| node.host == host)
    }

    /// The paths of each reach that has any, the nearer first.
    pub fn paths_by_reach(&self) -> Vec<(Reach, Vec<&Path>)> {
        let (between, within) = self.paths.iter().partition(|path| path.leaves_node());
        let mut groups: Vec<(_, Vec<_>)> = vec![(Reach::Within, within), (Reach::Between, between)];
        groups.retain(|(_, paths)| !paths.is_empty());
        groups
    }

    /// What carried the data between the farthest ranks.
    pub fn carried_by(&self) -> Carrier {
        let farthest = self.paths_by_reach().pop();
        farthest.map_or(Carrier::Unknown, |(_, paths)| carrier_of(&paths))
    }
}

/// One path over TCP holds back every collective, so it speaks for all.
pub fn carrier_of(paths: &[&Path]) -> Carrier {
    paths
        .iter()
        .map(|path| path.carrier())
        .min()
        .unwrap_or(Carrier::Unknown)
}

/// The request for a [`Survey`].
#[derive(Serialize, Deserialize)]
pub struct Inspect {
    /// Each host with its ranks.
    pub hosts: Vec<(String, Vec<u32>)>,
    pub library: Option<PathBuf>,
    pub launcher: Option<PathBuf>,
    /// The folder that holds `sys` and `proc`.
    pub root: PathBuf,
}

impl Task for Inspect {
    const NAME: &str = "inspect-nodes";
    type Reply = Survey;

    fn run(self, worker: &mut Worker) -> Result<Option<Survey>> {
        let (rank, root) = (worker.backend().rank(), Folder::new(&self.root));
        let host_of = |rank| {
            let found = self.hosts.iter().find(|(_, ranks)| ranks.contains(&rank));
            found.map_or("", |(host, _)| host)
        };
        let mut survey = Survey::default();
        let ranks: Vec<_> = self.hosts.iter().map(|(_, ranks)| ranks.clone()).collect();
        if ranks.iter().any(|ranks| ranks.first() == Some(&rank)) {
            survey.nodes.push(Node::inspect(&root, host_of(rank)));
            survey.software.push(self.software(worker, host_of(rank))?);
        }
        for (sender, receiver) in probe::pairs(&ranks) {
            if rank == sender {
                let hosts = [sender, receiver].map(host_of);
                survey
                    .paths
                    .push(probe::measure(worker.backend(), receiver, hosts, &root)?);
            } else if rank == receiver {
                probe::answer(worker.backend(), sender)?;
            }
        }
        worker.world().fold(survey, |mut all, more| {
            all.nodes.extend(more.nodes);
            all.software.extend(more.software);
            all.paths.extend(more.paths);
            all
        })
    }
}

impl Inspect {
    fn software(&self, worker: &Worker, host: &str) -> Result<Software> {
        let (version, file) = match (worker, &self.library) {
            (Worker::Mpi(backend), Some(file)) => (backend.mpi().version()?, file.clone()),
            _ => (super::BUILT_IN.into(), std::env::current_exe()?),
        };
        let version = version.split([',', '\n']).next().unwrap_or_default();
        let version = version.split_whitespace().collect::<Vec<_>>().join(" ");
        let (limit, _) = getrlimit(Resource::RLIMIT_MEMLOCK)?;
        Ok(Software {
            host: host.into(),
            library: format!("{version}, {}", describe(&file)),
            launcher: self.launcher.as_deref().map(describe),
            locked_memory: (limit != RLIM_INFINITY).then_some(limit),
        })
    }
}

fn describe(file: &FilePath) -> String {
    match fs::metadata(file) {
        Ok(metadata) => format!("{} of {} bytes", file.display(), metadata.len()),
        Err(_) => format!("no {}", file.display()),
    }
}
