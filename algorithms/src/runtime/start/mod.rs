//! Turns the processes that a launcher started into a job.
//!
//! Rank 0 makes up the job's secret. The launcher's only task is to get that, encrypted, and rank
//! 0's address to the other ranks. They send rank 0 their peer info, and get everyone's back.

mod key_exchange;
mod launcher;
pub(super) mod local;
mod munge;
mod pmi;
mod pmix;
mod server;
mod slurm;

use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use self::launcher::LaunchInfo;
use super::error::{Error, IoContext};
use super::link::Transport;
use super::link::verbs::VerbsDevice;
use super::mesh::peer::{self, Cores, PeerInfo, PeerSetup};
use super::mesh::{GRACE, ListenScope, Listeners, Mesh, random};
use super::mesh::{auth::Secret, wire::Address};
use super::options::Options;
use super::selection::RuntimeTable;

/// What a rank needs to join the job.
#[derive(Clone, Serialize, Deserialize)]
struct JoinInfo {
    secret: Secret,
    first: Address,
}

pub(super) fn join(options: &Options, deadline: Duration) -> Result<(Mesh, RuntimeTable), Error> {
    let until = Instant::now() + deadline;
    let launch = LaunchInfo::detect(until)?;
    // A rank that cannot set itself up joins all the same, so that the others learn why.
    let (setup, ready, verbs) = match set_up(options, &launch) {
        Ok((setup, rules, verbs)) => (Ok(setup), Ok(rules), verbs),
        Err(error) => (Err(error.to_string()), Err(error), None),
    };
    let host = match &options.host {
        Some(host) => host.clone(),
        None => (nix::unistd::gethostname()
            .doing("read the host name")?
            .to_string_lossy())
        .into(),
    };
    let wants_tcp = matches!(&setup, Ok(setup) if setup.forced == Some(Transport::Tcp));
    let reach = match launch.one_node {
        true if wants_tcp || options.host.is_some() => ListenScope::Loopback,
        true => ListenScope::Local,
        false => ListenScope::OtherNodes,
    };
    let listeners = Listeners::open(peer::node_id(&host), reach)?;
    let info = PeerInfo {
        host,
        address: listeners.address.clone(),
        cores: Cores::of_this_thread(),
        setup,
    };
    let met = connect_all(&launch, listeners, info, verbs, until);
    let (rules, mesh) = (ready?, met?);
    peer::check_agreement(&mesh.peers)?;
    Ok((mesh, rules))
}

fn set_up(
    options: &Options,
    launch: &LaunchInfo,
) -> Result<(PeerSetup, RuntimeTable, Option<VerbsDevice>), Error> {
    let rules = RuntimeTable::load(options.table_path().as_deref())?;
    let forced = options.forced_transport()?;
    let verbs = match forced {
        Some(Transport::Verbs) => Some(VerbsDevice::open()?),
        None if !launch.one_node => VerbsDevice::open().ok(),
        _ => None,
    };
    let setup = PeerSetup {
        table_name: rules.name.clone(),
        table_digest: rules.digest(),
        forced,
        has_verbs: verbs.is_some(),
    };
    Ok((setup, rules, verbs))
}

fn connect_all(
    launch: &LaunchInfo,
    listeners: Listeners,
    info: PeerInfo,
    verbs: Option<VerbsDevice>,
    until: Instant,
) -> Result<Mesh, Error> {
    let (mut mesh, peers);
    if launch.rank == 0 {
        let (secret, first) = (random()?, info.address.clone());
        mesh = Mesh::new(0, secret, listeners, verbs)?;
        let _server = launch.publish(JoinInfo { secret, first }, until)?;
        peers = mesh.gather(info, launch.size, until)?;
    } else {
        let join_info = launch.fetch(until)?;
        mesh = Mesh::new(launch.rank, join_info.secret, listeners, verbs)?;
        peers = mesh.register(info, &join_info.first, until)?;
    }
    mesh.distribute(peers, until + GRACE)?;
    Ok(mesh)
}
