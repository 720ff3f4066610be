//! The thread that answers other ranks' requests, whatever the rank itself is doing.
//!
//! It never blocks on one caller, so a stranger that connects and says nothing stops no one.
//! And since it stops when its process does, its silence tells a stopped rank from a late one.

use std::collections::HashMap;
use std::io::{self, ErrorKind, Read};
use std::os::fd::AsFd;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use socket2::{Domain, Socket, Type};

use super::GRACE;
use super::auth::{Handshake, NONCE, PROOF, Secret};
use super::peer::PeerInfo;
use super::thread::ServerThread;
use super::wire::{self, ControlReply, ControlRequest};
use crate::runtime::error::RankLoss;

/// With this many unfinished callers, the next ones wait until one finishes or is dropped.
const MOST_CALLERS: usize = 256;
/// What comes before a caller's request: its nonce, its proof and the request's length.
const PREAMBLE: usize = NONCE + PROOF + size_of::<u32>();
/// How soon to look again when no caller can be accepted.
const RETRY_MS: u8 = 10;

/// What the rank and its control thread tell each other.
#[derive(Default)]
pub struct ControlState {
    pub joined: HashMap<u32, PeerInfo>,
    pub peers: Option<Result<Vec<PeerInfo>, RankLoss>>,
    pub links: HashMap<u32, LinkState>,
    pub waiting_for: Option<u32>,
    /// The first loss that a peer has told of.
    pub reported: Option<RankLoss>,
    /// Why this rank has left the job.
    pub left: Option<RankLoss>,
}

pub enum LinkState {
    /// The peer has connected, and the rank has yet to take the socket.
    Accepted(Socket),
    /// The rank has connected, or taken the socket.
    Taken,
}

#[derive(Default)]
struct Shared {
    state: Mutex<ControlState>,
    changed: Condvar,
}

impl Shared {
    fn state(&self) -> MutexGuard<'_, ControlState> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub struct ControlThread {
    shared: Arc<Shared>,
    _thread: ServerThread,
}

impl ControlThread {
    pub fn start(rank: u32, name: u64, secret: Secret, listeners: Vec<Socket>) -> io::Result<Self> {
        for listener in &listeners {
            listener.set_nonblocking(true)?;
        }
        let (watched, other_end) = Socket::pair(Domain::UNIX, Type::STREAM, None)?;
        let shared = Arc::<Shared>::default();
        let server = ControlServer {
            rank,
            name,
            secret,
            shared: shared.clone(),
        };
        let _thread = ServerThread::spawn(watched, move |stopped| {
            server.serve(&listeners, &stopped);
            drop(other_end);
        })?;
        Ok(Self { shared, _thread })
    }

    pub fn state(&self) -> MutexGuard<'_, ControlState> {
        self.shared.state()
    }

    /// The state, once `ready` holds or the time is up.
    pub fn state_when(
        &self,
        until: Instant,
        ready: impl Fn(&ControlState) -> bool,
    ) -> MutexGuard<'_, ControlState> {
        let left = until.saturating_duration_since(Instant::now());
        let changed = &self.shared.changed;
        let waited = changed.wait_timeout_while(self.state(), left, |state| !ready(state));
        waited.unwrap_or_else(PoisonError::into_inner).0
    }
}

struct ControlServer {
    rank: u32,
    /// Names this listener in handshakes.
    name: u64,
    secret: Secret,
    shared: Arc<Shared>,
}

struct Caller {
    socket: Socket,
    since: Instant,
    heard: Vec<u8>,
    /// Set once the caller's nonce has been answered.
    handshake: Option<Handshake>,
}

impl ControlServer {
    fn serve(&self, listeners: &[Socket], stopped: &Socket) {
        let mut callers = Vec::<Caller>::new();
        loop {
            if callers.len() >= MOST_CALLERS {
                // A rank needs a round trip for its proof, so a new caller is never dropped.
                callers.retain(|it| it.heard.len() >= PREAMBLE || it.since.elapsed() < GRACE);
            }
            let (listeners, timeout) = match callers.len() < MOST_CALLERS {
                true => (listeners, PollTimeout::NONE),
                false => (&[][..], RETRY_MS.into()),
            };
            let sockets = [stopped].into_iter().chain(listeners);
            let sockets = sockets.chain(callers.iter().map(|caller| &caller.socket));
            let watch = |socket| PollFd::new(Socket::as_fd(socket), PollFlags::POLLIN);
            let mut watched: Vec<_> = sockets.map(watch).collect();
            if poll(&mut watched, timeout).is_ok() && watched[0].any() == Some(true) {
                return;
            }
            for listener in listeners {
                match listener.accept() {
                    Ok((socket, _)) if socket.set_nonblocking(true).is_ok() => {
                        callers.push(Caller {
                            socket,
                            since: Instant::now(),
                            heard: Vec::new(),
                            handshake: None,
                        });
                    }
                    // Out of descriptors, the listener stays readable: do not spin on it.
                    Err(error) if error.kind() != ErrorKind::WouldBlock => {
                        thread::sleep(Duration::from_millis(RETRY_MS.into()));
                    }
                    _ => {}
                }
            }
            callers = callers.into_iter().filter_map(|c| self.attend(c)).collect();
        }
    }

    /// Hears what a caller has said so far, and returns it if there is more to come.
    fn attend(&self, mut caller: Caller) -> Option<Caller> {
        match self.hear(&mut caller) {
            Ok(request) => self.answer(request, caller.socket),
            Err(error) if error.kind() == ErrorKind::WouldBlock => return Some(caller),
            Err(_) => {}
        }
        None
    }

    fn hear(&self, caller: &mut Caller) -> io::Result<ControlRequest> {
        if caller.handshake.is_none() {
            caller.hear_up_to(NONCE)?;
            let nonce = bytemuck::pod_read_unaligned(&caller.heard);
            let (handshake, response) = Handshake::respond(self.secret, self.name, nonce)?;
            caller.handshake = Some(handshake);
            // It fits a new socket's buffer.
            caller
                .socket
                .send_with_flags(&response, libc::MSG_NOSIGNAL)?;
        }
        caller.hear_up_to(PREAMBLE)?;
        let (proof, len) = caller.heard[NONCE..PREAMBLE].split_at(PROOF);
        let handshake = caller.handshake.as_ref().expect("set above");
        handshake.check_caller(proof)?;
        let len = u32::from_le(bytemuck::pod_read_unaligned(len));
        caller.hear_up_to(PREAMBLE + len as usize)?;
        Ok(serde_json::from_slice(&caller.heard[PREAMBLE..])?)
    }

    /// Holds the state throughout, so that the rank cannot write to a link before the reply.
    fn answer(&self, request: ControlRequest, socket: Socket) {
        let mut state = self.shared.state();
        let mut link_from = None;
        let reply = match (state.left, request) {
            (Some(loss), _) => ControlReply::Left(loss),
            (_, ControlRequest::Status) => ControlReply::WaitingFor(state.waiting_for),
            // If both connect, the lower rank's connection wins.
            (_, ControlRequest::Link(from))
                if self.rank < from && state.links.contains_key(&from) =>
            {
                ControlReply::Crossed
            }
            (_, ControlRequest::Link(from)) => {
                link_from = Some(from);
                ControlReply::Accepted
            }
            (_, ControlRequest::Join(rank, info)) => {
                state.joined.insert(rank, info);
                ControlReply::Accepted
            }
            (_, ControlRequest::Peers(peers)) => {
                state.peers = Some(peers);
                ControlReply::Accepted
            }
            (_, ControlRequest::Leaving(loss)) => {
                state.reported.get_or_insert(loss);
                ControlReply::Accepted
            }
        };
        // A reply fits a new socket's buffer. If the caller is gone, its link will show that.
        let _ = socket.send_with_flags(&wire::frame(&reply), libc::MSG_NOSIGNAL);
        if let Some(from) = link_from {
            state.links.insert(from, LinkState::Accepted(socket));
        }
        self.shared.changed.notify_all();
    }
}

impl Caller {
    fn hear_up_to(&mut self, len: usize) -> io::Result<()> {
        let missing = len.saturating_sub(self.heard.len());
        let mut rest = (&self.socket).take(missing as u64);
        if rest.read_to_end(&mut self.heard)? < missing {
            return Err(ErrorKind::UnexpectedEof.into());
        }
        Ok(())
    }
}
