//! Who is in the job, how to link to them, and which rank has caused a wait to fail.

pub(super) mod auth;
mod control;
pub(super) mod peer;
#[cfg(test)]
mod tests;
pub(super) mod thread;
pub(super) mod wire;

use std::io::{self, ErrorKind};
use std::net::{Ipv4Addr, SocketAddr};
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, ppoll};
use socket2::{Domain, Socket, TcpKeepalive};

use self::auth::{Handshake, Secret};
use self::control::{ControlState, ControlThread, LinkState};
use self::peer::PeerInfo;
use self::wire::{Address, ControlReply, ControlRequest};
use super::error::{Cause, Error, IoContext, LossReason, RankLoss};
use super::link::shm::ShmLink;
use super::link::tcp::TcpLink;
use super::link::verbs::VerbsDevice;
use super::link::{PeerLink, Transport};

/// How long a running rank's control thread may take to answer.
pub(super) const GRACE: Duration = Duration::from_secs(1);

/// Which callers a rank must be able to hear, besides those on its local socket.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum ListenScope {
    Local,
    Loopback,
    OtherNodes,
}

/// One rank's listeners, before it knows the job's secret.
pub(super) struct Listeners {
    pub address: Address,
    sockets: Vec<Socket>,
}

impl Listeners {
    pub fn open(node: u64, reach: ListenScope) -> Result<Self, Error> {
        let local = u64::from_le_bytes(random()?);
        let listener = wire::local_name(local).and_then(|name| wire::listen(&name));
        let mut sockets = vec![listener.doing("listen on a local socket")?];
        let (bound, ips) = match reach {
            ListenScope::Local => (None, Vec::new()),
            ListenScope::Loopback => (Some(Ipv4Addr::LOCALHOST), vec![Ipv4Addr::LOCALHOST]),
            ListenScope::OtherNodes => (Some(Ipv4Addr::UNSPECIFIED), peer::outward_ips()?),
        };
        let mut port = 0;
        if let Some(ip) = bound {
            let socket = wire::listen(&SocketAddr::from((ip, 0)).into()).doing("listen on TCP")?;
            let bound = socket.local_addr().doing("listen on TCP")?;
            port = bound.as_socket().map_or(0, |address| address.port());
            sockets.push(socket);
        }
        let address = Address {
            node,
            local,
            ips,
            port,
        };
        Ok(Self { address, sockets })
    }
}

pub(super) fn random<const N: usize>() -> Result<[u8; N], Error> {
    auth::random().doing("get random bytes")
}

pub(super) struct Mesh {
    pub rank: u32,
    /// Every rank's, once all have joined.
    pub peers: Vec<PeerInfo>,
    address: Address,
    secret: Secret,
    verbs: Option<VerbsDevice>,
    control: ControlThread,
}

impl Mesh {
    pub fn new(
        rank: u32,
        secret: Secret,
        listeners: Listeners,
        verbs: Option<VerbsDevice>,
    ) -> Result<Self, Error> {
        let control =
            ControlThread::start(rank, listeners.address.local, secret, listeners.sockets);
        Ok(Self {
            rank,
            peers: Vec::new(),
            address: listeners.address,
            secret,
            verbs,
            control: control.doing("start a thread")?,
        })
    }

    /// On rank 0: waits for every other rank's peer info.
    pub fn gather(
        &self,
        own: PeerInfo,
        size: u32,
        until: Instant,
    ) -> Result<Vec<PeerInfo>, RankLoss> {
        let complete = |state: &ControlState| state.joined.len() + 1 >= size as usize;
        let mut joined = std::mem::take(&mut self.control.state_when(until, complete).joined);
        joined.insert(0, own);
        if let Some(absent) = (0..size).find(|rank| !joined.contains_key(rank)) {
            let (loss, soon) = (LossReason::Absent.of(absent), Instant::now() + GRACE);
            for info in joined.values() {
                // Whoever misses this has a deadline of its own.
                let _ = self.ask(&info.address, &ControlRequest::Peers(Err(loss)), soon);
            }
            return Err(loss);
        }
        Ok((0..size).filter_map(|rank| joined.remove(&rank)).collect())
    }

    /// On the other ranks: hands rank 0 this rank's peer info, and waits for everyone's.
    pub fn register(
        &self,
        own: PeerInfo,
        first: &Address,
        until: Instant,
    ) -> Result<Vec<PeerInfo>, Error> {
        let asked = self.ask(first, &ControlRequest::Join(self.rank, own), until);
        asked.doing("reach rank 0 (COLLTUNE_INTERFACE picks the network)")?;
        // Rank 0 knows who is missing, so let its deadline pass first.
        let state = &mut self
            .control
            .state_when(until + GRACE, |state| state.peers.is_some());
        Ok(state
            .peers
            .take()
            .unwrap_or(Err(LossReason::Silent.of(0)))?)
    }

    /// Keeps the list of peers, and passes it down a tree.
    pub fn distribute(&mut self, peers: Vec<PeerInfo>, until: Instant) -> Result<(), Error> {
        const FANOUT: usize = 8;
        let request = ControlRequest::Peers(Ok(peers.clone()));
        self.peers = peers;
        let children = (0..).zip(&self.peers).skip(self.rank as usize * FANOUT + 1);
        let mut outcome = Ok(());
        for (child, info) in children.take(FANOUT) {
            // One lost child must not keep the others waiting.
            if let Err(error) = self.ask(&info.address, &request, until) {
                outcome = Err(self.explain(child, error));
            }
        }
        outcome
    }

    pub fn transport_to(&self, peer: u32) -> Transport {
        peer::transport_between(&self.peers[self.rank as usize], &self.peers[peer as usize])
    }

    /// Makes the one link to `peer`, or takes it if the peer has made it.
    pub fn link(&self, peer: u32, until: Instant) -> Result<Box<dyn PeerLink>, Error> {
        self.set_waiting_for(Some(peer));
        let (socket, initiator) = self.socket_to(peer, until)?;
        let failed = |error| self.explain(peer, error);
        prepare(&socket, until).map_err(failed)?;
        let link: Box<dyn PeerLink> = match (self.transport_to(peer), &self.verbs) {
            (Transport::Shm, _) => Box::new(ShmLink::new(socket, initiator).map_err(failed)?),
            (Transport::Tcp, _) => Box::new(TcpLink::new(socket).map_err(failed)?),
            (Transport::Verbs, Some(device)) => device.link(socket)?,
            (Transport::Verbs, None) => unreachable!("this rank's peer info offered verbs"),
        };
        self.set_waiting_for(None);
        Ok(link)
    }

    /// The socket for a link, and whether this rank is the one that connected.
    fn socket_to(&self, peer: u32, until: Instant) -> Result<(Socket, bool), Error> {
        let take_accepted = |until| {
            let accepted = |state: &ControlState| {
                matches!(state.links.get(&peer), Some(LinkState::Accepted(_)))
            };
            let mut state = self.control.state_when(until, accepted);
            match state.links.insert(peer, LinkState::Taken) {
                Some(LinkState::Accepted(socket)) => Some((socket, false)),
                _ => None,
            }
        };
        if let Some(link) = take_accepted(Instant::now()) {
            return Ok(link);
        }
        let address = &self.peers[peer as usize].address;
        let by_tcp = self.transport_to(peer) == Transport::Tcp;
        let called = self.call(address, by_tcp, &ControlRequest::Link(self.rank), until);
        match called.and_then(|socket| Ok((wire::read(&socket, until)?, socket))) {
            Ok((ControlReply::Accepted, socket)) => Ok((socket, true)),
            Ok((ControlReply::Left(loss), _)) => Err(loss.into()),
            Ok(_) => take_accepted(until).ok_or_else(|| LossReason::Silent.of(peer).into()),
            // The peer may have connected meanwhile, sent all that it had to, and ended.
            Err(error) => take_accepted(Instant::now()).ok_or_else(|| self.explain(peer, error)),
        }
    }

    /// Connects, and begins the handshake without waiting for the other rank.
    fn connect(
        &self,
        to: &Address,
        by_tcp: bool,
        until: Instant,
    ) -> io::Result<(Socket, Handshake)> {
        let socket = if to.node != self.address.node {
            // A bridge for containers can have one address on every node.
            let (ours, theirs): (Vec<_>, Vec<_>) =
                (to.ips.iter()).partition(|ip| self.address.ips.contains(ip));
            let ips = if theirs.is_empty() { ours } else { theirs };
            wire::connect_any(&ips, to.port, until)?
        } else if by_tcp {
            wire::connect_any(&[Ipv4Addr::LOCALHOST], to.port, until)?
        } else {
            wire::connect(&wire::local_name(to.local)?, until)?
        };
        let handshake = Handshake::begin(&socket, self.secret, to.local, until)?;
        Ok((socket, handshake))
    }

    fn call(
        &self,
        to: &Address,
        by_tcp: bool,
        request: &ControlRequest,
        until: Instant,
    ) -> io::Result<Socket> {
        let (socket, handshake) = self.connect(to, by_tcp, until)?;
        handshake.finish(&socket, &wire::frame(request), until)?;
        Ok(socket)
    }

    fn ask(
        &self,
        to: &Address,
        request: &ControlRequest,
        until: Instant,
    ) -> io::Result<ControlReply> {
        wire::read(&self.call(to, false, request, until)?, until)
    }

    /// Tells a lost peer from a fault on this rank, such as having too many files open.
    fn explain(&self, peer: u32, error: io::Error) -> Error {
        use ErrorKind::*;
        match error.kind() {
            TimedOut | WouldBlock | HostUnreachable | NetworkUnreachable => {
                LossReason::Silent.of(peer).into()
            }
            ConnectionRefused | ConnectionReset | BrokenPipe | UnexpectedEof => {
                self.diagnose_close(peer).into()
            }
            _ => Cause::Io("connect to another rank", error).into(),
        }
    }

    pub fn set_waiting_for(&self, peer: Option<u32>) {
        self.control.state().waiting_for = peer;
    }

    /// Who is lost, given that the link to `peer` has closed.
    pub fn diagnose_close(&self, peer: u32) -> RankLoss {
        let reported = self.control.state().reported;
        reported.unwrap_or(LossReason::Ended.of(peer))
    }

    /// Who is lost, given that `peer` keeps this rank waiting: follows who waits for whom.
    pub fn diagnose_delay(&self, peer: u32, until: Instant) -> RankLoss {
        let mut chain = vec![self.rank];
        let mut suspect = peer;
        loop {
            chain.push(suspect);
            let address = &self.peers[suspect as usize].address;
            match self.ask(address, &ControlRequest::Status, until) {
                Ok(ControlReply::WaitingFor(Some(next))) if !chain.contains(&next) => {
                    suspect = next
                }
                Ok(ControlReply::Left(loss)) => return loss,
                Ok(_) => return LossReason::Late.of(suspect),
                Err(error) => {
                    let loss = self.explain(suspect, error).loss();
                    return loss.unwrap_or(LossReason::Silent.of(suspect));
                }
            }
        }
    }

    /// Tells every linked rank why this one is leaving. They notice when their links close.
    pub fn leave(&self, loss: RankLoss) {
        let links = {
            let mut state = self.control.state();
            state.left = Some(loss);
            std::mem::take(&mut state.links)
        };
        let until = Instant::now() + GRACE;
        let peers = links.keys().filter(|&&peer| peer != loss.rank);
        let connect = |&peer: &u32| {
            self.connect(&self.peers[peer as usize].address, false, until)
                .ok()
        };
        let mut pending: Vec<_> = peers.filter_map(connect).collect();
        let (request, mut told) = (wire::frame(&ControlRequest::Leaving(loss)), Vec::new());
        // Ranks are told as they answer, so that a stopped one keeps no other from hearing.
        while let Some(place) = first_readable(pending.iter().map(|(socket, _)| socket), until) {
            let (socket, handshake) = pending.swap_remove(place);
            if handshake.finish(&socket, &request, until).is_ok() {
                told.push(socket);
            }
        }
        for call in told {
            // A rank that does not hear of this names its neighbour, which is gone too.
            let _ = wire::read::<ControlReply>(&call, until);
        }
    }
}

/// The place of a socket that has something to read, unless there is none before the deadline.
fn first_readable<'a>(sockets: impl Iterator<Item = &'a Socket>, until: Instant) -> Option<usize> {
    let watch = |socket: &'a Socket| PollFd::new(socket.as_fd(), PollFlags::POLLIN);
    let mut watched: Vec<_> = sockets.map(watch).collect();
    while !watched.is_empty() {
        let left = wire::time_left(until).ok()?;
        if ppoll(&mut watched, Some(left.into()), None).is_ok_and(|ready| ready > 0) {
            return watched.iter().position(|it| it.any() != Some(false));
        }
    }
    None
}

/// Bounds the waits of a link's set-up, and has the kernel notice a node that vanishes.
fn prepare(socket: &Socket, until: Instant) -> io::Result<()> {
    socket.set_nonblocking(false)?;
    socket.set_read_timeout(Some(wire::time_left(until)?))?;
    if socket.domain()? != Domain::UNIX {
        let pause = Duration::from_secs(10);
        let probes = TcpKeepalive::new().with_time(pause).with_interval(pause);
        socket.set_tcp_keepalive(&probes.with_retries(5))?;
    }
    Ok(())
}
