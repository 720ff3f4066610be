//! Is the fast fabric up, and does the runtime really use it?
//!
//! Ranks gather a [`Survey`] of facts, and [`checks`] turns it into findings.

mod checks;
mod finding;
mod fingerprint;
pub mod watch;

use std::path::Path;

use anyhow::Result;
use colltune_decision_tables::{Nodes, Procs};

use self::finding::Finding;
use crate::cluster::{Cluster, Job, Launcher, RuntimeSettings, WrongLauncher};
use crate::protocol::by_host;
use crate::protocol::node::NodeInfo;
use crate::protocol::route::Carrier;
use crate::protocol::survey::{BUILT_IN, Survey, SurveyNodes};

pub use colltune_models::run::{Diagnosis, Identity};

pub use self::fingerprint::changes;

/// Starts ranks and examines their nodes. `root` is the folder that holds `sys` and `proc`.
pub fn diagnose(
    settings: &RuntimeSettings,
    procs: Option<Procs>,
    nodes: Option<Nodes>,
    root: &Path,
) -> Result<Diagnosis> {
    let launch_and_examine = || {
        let mut cluster = Cluster::open(settings)?;
        let hosts = cluster.pool.hosts().to_vec();
        let each = hosts.iter().map(|host| host.slots).fold(2, u32::min);
        let procs_on =
            |nodes: u32| procs.map_or(nodes.saturating_mul(each).max(2), |procs| procs.0);
        let mut job = cluster.start_on_living(nodes, procs_on)?;
        let mut diagnosis = examine(root, &cluster, &mut job)?;
        let dead = hosts.iter().filter(|it| !cluster.pool.hosts().contains(it));
        let finding = Finding::ok("nodes", "Some nodes are dead, and were left out")
            .because(dead.map(|host| format!("{}: no process starts there", host.name)))
            .warning("repair them, or leave them out of the job");
        diagnosis.findings.extend(finding.if_evident());
        anyhow::Ok(diagnosis)
    };
    launch_and_examine().or_else(|error| error.downcast().map(wrong_launcher))
}

/// Examines the nodes and ranks of `job`, with `sys` and `proc` read under `root`.
pub fn examine(root: &Path, cluster: &Cluster, job: &mut Job) -> Result<Diagnosis> {
    let survey = survey(root, cluster, job)?;
    let has_rdma = survey.nodes.iter().any(NodeInfo::has_rdma);
    let findings = [
        checks::ports::check(&survey.nodes),
        checks::route::check(&survey, &checks::library::advice(cluster)),
        checks::speed::check(&survey, job.oversubscribed()),
        checks::ranks::check(&survey, job.rank_infos()),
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
    let hosts = by_host(job.rank_infos().iter().zip(0..));
    let program = cluster.launcher.as_ref().map(Launcher::program);
    job.ask(&SurveyNodes {
        hosts: Vec::from_iter(hosts.into_iter().map(|(host, ranks)| (host.into(), ranks))),
        library: cluster.runtime.library().map(|it| it.path.clone()),
        launcher: program.and_then(|program| which::which(program).ok()),
        root: root.into(),
    })
}

fn identity(cluster: &Cluster, survey: &Survey) -> Identity {
    let library = cluster.runtime.library().map(ToString::to_string);
    fingerprint::identify(library.unwrap_or(BUILT_IN.into()), survey)
}

/// The verdict on ranks that never joined into one job.
fn wrong_launcher(WrongLauncher(cause): WrongLauncher) -> Diagnosis {
    let finding = Finding::ok("launcher", "The launcher does not fit the library")
        .because([cause])
        .fault("give --launcher the library's own mpirun or mpiexec, or srun with the right --mpi");
    Diagnosis {
        carried_by: Carrier::Unknown,
        findings: vec![finding],
        identity: Identity::default(),
    }
}
