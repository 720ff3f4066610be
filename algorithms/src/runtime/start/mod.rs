//! Turns the processes that a launcher started into a job.
//!
//! Rank 0 makes up the job's secret. The launcher's only task is to carry that, with rank 0's
//! address, to the other ranks. They send rank 0 their cards, and get everyone's back.

mod handout;
mod launcher;
pub(super) mod local;
mod munge;
mod pmi;
mod pmix;
mod slurm;

use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use self::launcher::Launch;
use super::error::{Doing, Error};
use super::link::Transport;
use super::link::verbs::Device;
use super::mesh::card::{self, Card, Cores, Setup};
use super::mesh::wire::{Address, Secret};
use super::mesh::{GRACE, Listeners, Mesh, Reach, random};
use super::options::Options;
use super::selection::Rules;

/// What a rank needs to join the job.
#[derive(Serialize, Deserialize)]
struct Invitation {
    secret: Secret,
    first: Address,
}

pub(super) fn join(options: &Options, deadline: Duration) -> Result<(Mesh, Rules), Error> {
    let until = Instant::now() + deadline;
    let launch = Launch::detect()?;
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
        true if wants_tcp || options.host.is_some() => Reach::Loopback,
        true => Reach::Local,
        false => Reach::OtherNodes,
    };
    let listeners = Listeners::open(card::node_id(&host), reach)?;
    let card = Card {
        host,
        address: listeners.address.clone(),
        cores: Cores::of_this_thread(),
        setup,
    };
    let met = meet(&launch, listeners, card, verbs, until);
    let (rules, mesh) = (ready?, met?);
    card::check_agreement(&mesh.cards)?;
    Ok((mesh, rules))
}

fn set_up(options: &Options, launch: &Launch) -> Result<(Setup, Rules, Option<Device>), Error> {
    let rules = Rules::load(options.table_path().as_deref())?;
    let forced = options.forced_transport()?;
    let verbs = match forced {
        Some(Transport::Verbs) => Some(Device::open()?),
        None if !launch.one_node => Device::open().ok(),
        _ => None,
    };
    let setup = Setup {
        table_name: rules.name.clone(),
        table_digest: rules.digest(),
        forced,
        has_verbs: verbs.is_some(),
    };
    Ok((setup, rules, verbs))
}

fn meet(
    launch: &Launch,
    listeners: Listeners,
    card: Card,
    verbs: Option<Device>,
    until: Instant,
) -> Result<Mesh, Error> {
    let (mut mesh, cards);
    if launch.rank == 0 {
        let (secret, first) = (random()?, card.address.clone());
        mesh = Mesh::new(0, secret, listeners, verbs)?;
        let _handout = launch.invite(&Invitation { secret, first }, until)?;
        cards = mesh.gather(card, launch.size, until)?;
    } else {
        let invitation = launch.await_invitation(until)?;
        mesh = Mesh::new(launch.rank, invitation.secret, listeners, verbs)?;
        cards = mesh.enrol(card, &invitation.first, until)?;
    }
    mesh.adopt(cards, until + GRACE)?;
    Ok(mesh)
}
