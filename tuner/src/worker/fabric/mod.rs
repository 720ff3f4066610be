//! Gathers the facts from every node of a launch. It judges nothing.

mod counters;
mod node;
mod probe;
mod sockets;
mod sysfs;

use std::fs;
use std::path::Path;

use anyhow::Result;
use nix::sys::resource::{RLIM_INFINITY, Resource, getrlimit};

use self::sysfs::SysfsDir;
use super::{Serve, Worker};
use crate::protocol::node::NodeInfo;
use crate::protocol::survey::{BUILT_IN, Software, Survey, SurveyNodes};

impl Serve for SurveyNodes {
    fn run(self, worker: &mut Worker) -> Result<Option<Survey>> {
        let (rank, root) = (worker.backend().rank(), SysfsDir::new(&self.root));
        let host_of = |rank| {
            let found = self.hosts.iter().find(|(_, ranks)| ranks.contains(&rank));
            found.map_or("", |(host, _)| host)
        };
        let mut survey = Survey::default();
        let ranks: Vec<_> = self.hosts.iter().map(|(_, ranks)| ranks.clone()).collect();
        if ranks.iter().any(|ranks| ranks.first() == Some(&rank)) {
            survey.nodes.push(NodeInfo::inspect(&root, host_of(rank)));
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

impl SurveyNodes {
    fn software(&self, worker: &Worker, host: &str) -> Result<Software> {
        let (version, file) = match (&worker.runtime, &self.library) {
            (super::WorkerRuntime::Mpi(backend), Some(file)) => {
                (backend.mpi().version()?, file.clone())
            }
            _ => (BUILT_IN.into(), std::env::current_exe()?),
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

fn describe(file: &Path) -> String {
    match fs::metadata(file) {
        Ok(metadata) => format!("{} of {} bytes", file.display(), metadata.len()),
        Err(_) => format!("no {}", file.display()),
    }
}
