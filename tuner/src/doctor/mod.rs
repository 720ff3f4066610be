//! Is the fast fabric up, and does the runtime really use it?
//!
//! Ranks gather a [`Survey`] of facts, and [`checks`] turns it into findings.

mod checks;
mod counters;
mod finding;
mod fingerprint;
mod node;
mod path;
mod probe;
mod sockets;
mod survey;
mod sysfs;
pub mod watch;

use std::fmt;
use std::path::Path;

use anyhow::Result;
use serde::Serialize;

use self::finding::{Finding, Severity};
pub use self::fingerprint::{Identity, changes};
use self::node::Node;
use self::path::Carrier;
use self::survey::{Inspect, Survey};
use crate::cluster::{self, Cluster, Job, Launcher, Runtime, WrongLauncher};
use crate::worker::Handler;

pub const TASKS: &[Handler] = &[
    Handler::of::<Inspect>(),
    Handler::of::<watch::ReadCounters>(),
];

/// The built-in runtime's name where a library's version would stand.
const BUILT_IN: &str = concat!("colltune ", env!("CARGO_PKG_VERSION"));

#[derive(Debug, Serialize)]
pub struct Diagnosis {
    /// For the farthest pair of ranks.
    carried_by: Carrier,
    findings: Vec<Finding>,
    #[serde(flatten)]
    pub identity: Identity,
}

/// Examines the nodes and ranks of `job`.
pub fn examine(cluster: &Cluster, job: &mut Job) -> Result<Diagnosis> {
    examine_under(Path::new("/"), cluster, job)
}

/// Like [`examine`], with `sys` and `proc` read under `root`.
pub fn examine_under(root: &Path, cluster: &Cluster, job: &mut Job) -> Result<Diagnosis> {
    let survey = survey(root, cluster, job)?;
    let has_rdma = survey.nodes.iter().any(Node::has_rdma);
    let findings = [
        checks::ports::check(&survey.nodes),
        checks::route::check(&survey, &checks::library::advice(cluster)),
        checks::speed::check(&survey, job.crowded()),
        checks::ranks::check(&survey, job.seats()),
        checks::library::check(&cluster.runtime, survey.nodes.len() > 1, has_rdma),
    ];
    Ok(Diagnosis {
        carried_by: survey.carried_by(),
        findings: findings.concat(),
        identity: identity(cluster, &survey),
    })
}

/// What timings taken on the nodes of `job` depend on.
pub fn fingerprint(cluster: &Cluster, job: &mut Job) -> Result<Identity> {
    Ok(identity(cluster, &survey(Path::new("/"), cluster, job)?))
}

fn survey(root: &Path, cluster: &Cluster, job: &mut Job) -> Result<Survey> {
    let hosts = cluster::by_host(job.seats().iter().zip(0..));
    let program = cluster.launcher.as_ref().map(Launcher::program);
    job.ask(&Inspect {
        hosts: hosts
            .into_iter()
            .map(|(host, ranks)| (host.into(), ranks))
            .collect(),
        library: match &cluster.runtime {
            Runtime::Mpi(library) => Some(library.path.clone()),
            Runtime::Builtin { .. } => None,
        },
        launcher: program.and_then(|program| which::which(program).ok()),
        root: root.into(),
    })
}

fn identity(cluster: &Cluster, survey: &Survey) -> Identity {
    let library = match &cluster.runtime {
        Runtime::Mpi(library) => library.to_string(),
        Runtime::Builtin { .. } => BUILT_IN.into(),
    };
    Identity::of(library, survey)
}

impl Diagnosis {
    /// The verdict on ranks that never joined into one job.
    pub fn of_wrong_launcher(WrongLauncher(cause): WrongLauncher) -> Self {
        let finding = Finding::ok("launcher", "The launcher does not fit the library")
            .because([cause])
            .fault(
                "give --launcher the library's own mpirun or mpiexec, or srun with the right --mpi",
            );
        Self {
            carried_by: Carrier::Unknown,
            findings: vec![finding],
            identity: Identity::default(),
        }
    }

    /// Adds the hosts that had to be left out.
    pub fn note_dead<'a>(&mut self, hosts: impl Iterator<Item = &'a str>) {
        let finding = Finding::ok("nodes", "Some nodes are dead, and were left out")
            .because(hosts.map(|host| format!("{host}: no process starts there")))
            .warning("repair them, or leave them out of the job");
        self.findings.extend(finding.if_evident());
    }

    pub fn has_fault(&self) -> bool {
        self.count(Severity::Fault) > 0
    }

    /// The faults and warnings.
    pub fn problems(&self) -> impl Iterator<Item = &Finding> {
        self.findings.iter().filter(|finding| finding.is_problem())
    }

    fn count(&self, severity: Severity) -> usize {
        self.problems()
            .filter(|finding| finding.severity == severity)
            .count()
    }
}

impl fmt::Display for Diagnosis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for finding in &self.findings {
            writeln!(f, "{finding}")?;
        }
        let counted = |severity, noun: &str| match self.count(severity) {
            0 => format!("no {noun}"),
            1 => format!("1 {noun}"),
            count => format!("{count} {noun}s"),
        };
        let (faults, warnings) = (
            counted(Severity::Fault, "fault"),
            counted(Severity::Warning, "warning"),
        );
        write!(f, "\nFound {faults} and {warnings}.")?;
        match self.carried_by {
            Carrier::Unknown => Ok(()),
            carrier => write!(f, " The farthest ranks talk over {carrier}."),
        }
    }
}
