//! How ranks reach each other, and what they say outside their links.
//!
//! After the handshake, a caller sends one request and gets one reply. Each is a length and JSON.

use std::io::{self, ErrorKind, Read};
use std::net::{Ipv4Addr, SocketAddr};
use std::time::{Duration, Instant};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use socket2::{Domain, SockAddr, Socket, Type};

use super::peer::PeerInfo;
use crate::runtime::error::RankLoss;

/// Where a rank listens.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Address {
    /// Equal for ranks that can share memory.
    pub node: u64,
    /// Names the socket for callers on the same node.
    pub local: u64,
    /// Fastest first. Empty if no rank will call by TCP.
    pub ips: Vec<Ipv4Addr>,
    pub port: u16,
}

#[derive(Serialize, Deserialize)]
pub enum ControlRequest {
    /// A rank joins the job. Only rank 0 is told.
    Join(u32, PeerInfo),
    /// Every rank's peer info, or the rank that never joined.
    Peers(Result<Vec<PeerInfo>, RankLoss>),
    /// This connection is to be the link from the rank named.
    Link(u32),
    /// Asks whom the rank is waiting for.
    Status,
    /// The caller is leaving the job because of this loss.
    Leaving(RankLoss),
}

#[derive(Serialize, Deserialize)]
pub enum ControlReply {
    Accepted,
    /// Both ranks connected at once, and the other connection is the link.
    Crossed,
    WaitingFor(Option<u32>),
    Left(RankLoss),
}

/// A socket name that is no file, and vanishes with its listener.
pub fn local_name(name: u64) -> io::Result<SockAddr> {
    SockAddr::unix(format!("\0colltune-{name:016x}"))
}

pub fn listen(address: &SockAddr) -> io::Result<Socket> {
    let socket = Socket::new(address.domain(), Type::STREAM, None)?;
    socket.set_reuse_address(true)?;
    socket.bind(address)?;
    socket.listen(libc::SOMAXCONN)?;
    Ok(socket)
}

pub fn connect(address: &SockAddr, until: Instant) -> io::Result<Socket> {
    let socket = Socket::new(address.domain(), Type::STREAM, None)?;
    if address.domain() == Domain::UNIX {
        socket.set_write_timeout(Some(time_left(until)?))?;
        socket.connect(address)?;
    } else {
        socket.connect_timeout(address, time_left(until)?)?;
    }
    Ok(socket)
}

/// Connects to the first address that answers, with a longer timeout in each round.
pub fn connect_any(ips: &[Ipv4Addr], port: u16, until: Instant) -> io::Result<Socket> {
    let mut timeout = Duration::from_millis(500);
    loop {
        let mut failure = io::Error::from(ErrorKind::AddrNotAvailable);
        for &ip in ips {
            let until = until.min(Instant::now() + timeout);
            match connect(&SocketAddr::from((ip, port)).into(), until) {
                Ok(socket) => return Ok(socket),
                Err(error) if !timed_out(&failure) => failure = error,
                Err(_) => {}
            }
        }
        if !timed_out(&failure) || Instant::now() >= until {
            return Err(failure);
        }
        timeout *= 2;
    }
}

pub fn time_left(until: Instant) -> io::Result<Duration> {
    match until.checked_duration_since(Instant::now()) {
        // A timeout that rounds to zero would mean none.
        Some(left) => Ok(left.max(Duration::from_millis(1))),
        None => Err(ErrorKind::TimedOut.into()),
    }
}

pub fn timed_out(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::TimedOut | ErrorKind::WouldBlock)
}

pub fn frame(value: &impl Serialize) -> Vec<u8> {
    let json = serde_json::to_vec(value).expect("these types have no map keys to fail on");
    [&(json.len() as u32).to_le_bytes()[..], &json].concat()
}

pub fn write(socket: &Socket, mut bytes: &[u8], until: Instant) -> io::Result<()> {
    while !bytes.is_empty() {
        socket.set_write_timeout(Some(time_left(until)?))?;
        match socket.send_with_flags(bytes, libc::MSG_NOSIGNAL) {
            Ok(sent) => bytes = &bytes[sent..],
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

/// Reads one short frame, and nothing that follows it.
pub fn read<T: DeserializeOwned>(mut socket: &Socket, until: Instant) -> io::Result<T> {
    const LONGEST: u32 = 64 << 10;
    socket.set_read_timeout(Some(time_left(until)?))?;
    let mut len = [0; 4];
    socket.read_exact(&mut len)?;
    let mut json = vec![0; u32::from_le_bytes(len).min(LONGEST) as usize];
    socket.read_exact(&mut json)?;
    Ok(serde_json::from_slice(&json)?)
}
