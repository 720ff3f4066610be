//! Who is in the job, how to link to them, and who is to blame when a wait fails.

pub(super) mod card;
mod switchboard;
pub(super) mod wire;

use std::io::{self, ErrorKind};
use std::net::{Ipv4Addr, SocketAddr};
use std::time::{Duration, Instant};

use socket2::{Domain, Socket, TcpKeepalive};

use self::card::Card;
use self::switchboard::{Board, Line, Switchboard};
use self::wire::{Address, Reply, Request, Secret};
use super::error::{Cause, Doing, Error, Fate, Loss};
use super::link::shm::ShmLink;
use super::link::tcp::TcpLink;
use super::link::verbs::Device;
use super::link::{Link, Transport};

/// How long a running rank's switchboard may take to answer.
pub(super) const GRACE: Duration = Duration::from_secs(1);

/// Which callers a rank must be able to hear, besides those on its local socket.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Reach {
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
    pub fn open(node: u64, reach: Reach) -> Result<Self, Error> {
        let local = u64::from_le_bytes(random()?);
        let listener = wire::local_name(local).and_then(|name| wire::listen(&name));
        let mut sockets = vec![listener.doing("listen on a local socket")?];
        let (bound, ips) = match reach {
            Reach::Local => (None, Vec::new()),
            Reach::Loopback => (Some(Ipv4Addr::LOCALHOST), vec![Ipv4Addr::LOCALHOST]),
            Reach::OtherNodes => (Some(Ipv4Addr::UNSPECIFIED), card::outward_ips()?),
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
    let mut bytes = [0; N];
    let filled = getrandom::fill(&mut bytes).map_err(|error| io::Error::other(error.to_string()));
    filled.doing("get random bytes").map(|()| bytes)
}

pub(super) struct Mesh {
    pub rank: u32,
    /// Every rank's, once the roster has come.
    pub cards: Vec<Card>,
    address: Address,
    secret: Secret,
    verbs: Option<Device>,
    switchboard: Switchboard,
}

impl Mesh {
    pub fn new(
        rank: u32,
        secret: Secret,
        listeners: Listeners,
        verbs: Option<Device>,
    ) -> Result<Self, Error> {
        let switchboard = Switchboard::start(rank, secret, listeners.sockets);
        Ok(Self {
            rank,
            cards: Vec::new(),
            address: listeners.address,
            secret,
            verbs,
            switchboard: switchboard.doing("start a thread")?,
        })
    }

    /// On rank 0: waits for every other rank's card.
    pub fn gather(&self, own: Card, size: u32, until: Instant) -> Result<Vec<Card>, Loss> {
        let complete = |board: &Board| board.joined.len() + 1 >= size as usize;
        let mut joined = std::mem::take(&mut self.switchboard.board_when(until, complete).joined);
        joined.insert(0, own);
        if let Some(absent) = (0..size).find(|rank| !joined.contains_key(rank)) {
            let (loss, soon) = (Fate::Absent.of(absent), Instant::now() + GRACE);
            for card in joined.values() {
                // Whoever misses this has a deadline of its own.
                let _ = self.ask(&card.address, &Request::Roster(Err(loss)), soon);
            }
            return Err(loss);
        }
        Ok((0..size).filter_map(|rank| joined.remove(&rank)).collect())
    }

    /// On the other ranks: hands rank 0 this rank's card, and waits for everyone's.
    pub fn enrol(&self, own: Card, first: &Address, until: Instant) -> Result<Vec<Card>, Error> {
        let asked = self.ask(first, &Request::Join(self.rank, own), until);
        asked.doing("reach rank 0 (COLLTUNE_INTERFACE picks the network)")?;
        // Rank 0 knows who is missing, so let its deadline pass first.
        let board = &mut self
            .switchboard
            .board_when(until + GRACE, |board| board.roster.is_some());
        Ok(board.roster.take().unwrap_or(Err(Fate::Silent.of(0)))?)
    }

    /// Keeps the roster, and passes it down a tree.
    pub fn adopt(&mut self, cards: Vec<Card>, until: Instant) -> Result<(), Error> {
        const FANOUT: usize = 8;
        let request = Request::Roster(Ok(cards.clone()));
        self.cards = cards;
        let children = (0..).zip(&self.cards).skip(self.rank as usize * FANOUT + 1);
        let mut outcome = Ok(());
        for (child, card) in children.take(FANOUT) {
            // One lost child must not keep the others waiting.
            if let Err(error) = self.ask(&card.address, &request, until) {
                outcome = Err(self.explain(child, error));
            }
        }
        outcome
    }

    pub fn transport_to(&self, peer: u32) -> Transport {
        card::transport_between(&self.cards[self.rank as usize], &self.cards[peer as usize])
    }

    /// Makes the one link to `peer`, or picks it up if the peer has made it.
    pub fn link(&self, peer: u32, until: Instant) -> Result<Box<dyn Link>, Error> {
        self.set_waiting_for(Some(peer));
        let (socket, dialled) = self.line_to(peer, until)?;
        let failed = |error| self.explain(peer, error);
        prepare(&socket, until).map_err(failed)?;
        let link: Box<dyn Link> = match (self.transport_to(peer), &self.verbs) {
            (Transport::Shm, _) => Box::new(ShmLink::new(socket, dialled).map_err(failed)?),
            (Transport::Tcp, _) => Box::new(TcpLink::new(socket).map_err(failed)?),
            (Transport::Verbs, Some(device)) => device.link(socket)?,
            (Transport::Verbs, None) => unreachable!("this rank's card offered verbs"),
        };
        self.set_waiting_for(None);
        Ok(link)
    }

    /// The socket for a link, and whether this rank dialled it.
    fn line_to(&self, peer: u32, until: Instant) -> Result<(Socket, bool), Error> {
        let pick_up = |until| {
            let ringing = |board: &Board| matches!(board.lines.get(&peer), Some(Line::Ringing(_)));
            let mut board = self.switchboard.board_when(until, ringing);
            match board.lines.insert(peer, Line::Taken) {
                Some(Line::Ringing(socket)) => Some((socket, false)),
                _ => None,
            }
        };
        if let Some(line) = pick_up(Instant::now()) {
            return Ok(line);
        }
        let address = &self.cards[peer as usize].address;
        let by_tcp = self.transport_to(peer) == Transport::Tcp;
        let called = self.call(address, by_tcp, &Request::Link(self.rank), until);
        match called.and_then(|socket| Ok((wire::read(&socket, until)?, socket))) {
            Ok((Reply::Accepted, socket)) => Ok((socket, true)),
            Ok((Reply::Left(loss), _)) => Err(loss.into()),
            Ok(_) => pick_up(until).ok_or_else(|| Fate::Silent.of(peer).into()),
            // The peer may have dialled meanwhile, sent all that it had to, and ended.
            Err(error) => pick_up(Instant::now()).ok_or_else(|| self.explain(peer, error)),
        }
    }

    fn call(
        &self,
        to: &Address,
        by_tcp: bool,
        request: &Request,
        until: Instant,
    ) -> io::Result<Socket> {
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
        let greeting = [&self.secret[..], &wire::frame(request)].concat();
        wire::write(&socket, &greeting, until)?;
        Ok(socket)
    }

    fn ask(&self, to: &Address, request: &Request, until: Instant) -> io::Result<Reply> {
        wire::read(&self.call(to, false, request, until)?, until)
    }

    /// Tells a lost peer from a fault on this rank, such as having too many files open.
    fn explain(&self, peer: u32, error: io::Error) -> Error {
        use ErrorKind::*;
        match error.kind() {
            TimedOut | WouldBlock | HostUnreachable | NetworkUnreachable => {
                Fate::Silent.of(peer).into()
            }
            ConnectionRefused | ConnectionReset | BrokenPipe | UnexpectedEof => {
                self.blame_for_closing(peer).into()
            }
            _ => Cause::Io {
                doing: "connect to another rank",
                source: error,
            }
            .into(),
        }
    }

    pub fn set_waiting_for(&self, peer: Option<u32>) {
        self.switchboard.board().waiting_for = peer;
    }

    /// Who is lost, given that the link to `peer` has closed.
    pub fn blame_for_closing(&self, peer: u32) -> Loss {
        let reported = self.switchboard.board().reported;
        reported.unwrap_or(Fate::Ended.of(peer))
    }

    /// Who is lost, given that `peer` keeps this rank waiting: follows who waits for whom.
    pub fn blame_for_delay(&self, peer: u32, until: Instant) -> Loss {
        let mut chain = vec![self.rank];
        let mut suspect = peer;
        loop {
            chain.push(suspect);
            let address = &self.cards[suspect as usize].address;
            match self.ask(address, &Request::Status, until) {
                Ok(Reply::WaitingFor(Some(next))) if !chain.contains(&next) => suspect = next,
                Ok(Reply::Left(loss)) => return loss,
                Ok(_) => return Fate::Late.of(suspect),
                Err(error) => {
                    let loss = self.explain(suspect, error).loss();
                    return loss.unwrap_or(Fate::Silent.of(suspect));
                }
            }
        }
    }

    /// Tells every linked rank why this one is leaving. They notice when their links close.
    pub fn leave(&self, loss: Loss) {
        let lines = {
            let mut board = self.switchboard.board();
            board.left = Some(loss);
            std::mem::take(&mut board.lines)
        };
        let until = Instant::now() + GRACE;
        let tell = |&peer: &u32| {
            let address = &self.cards[peer as usize].address;
            self.call(address, false, &Request::Leaving(loss), until)
                .ok()
        };
        let peers = lines.keys().filter(|&&peer| peer != loss.rank);
        for call in peers.filter_map(tell).collect::<Vec<_>>() {
            // A rank that does not hear of this blames its neighbour, which is gone too.
            let _ = wire::read::<Reply>(&call, until);
        }
    }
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
