//! Messages on a TCP stream: an envelope, then the data.

use std::io::{self, ErrorKind, IoSlice, IoSliceMut, Read};

use bytemuck::{bytes_of, bytes_of_mut};
use nix::poll::PollFlags;
use socket2::Socket;

use super::{LinkError, LinkProgress, PeerLink, check};
use crate::runtime::message::{Envelope, InMessage, OutMessage};

const HEADER: usize = size_of::<Envelope>();
/// An operand is reduced in pieces of this size, while they are still in the cache.
const STAGING: usize = 128 << 10;

pub struct TcpLink {
    socket: Socket,
    /// How much of the current message has gone, and come, with its envelope.
    sent: usize,
    received: usize,
    arrived: Envelope,
    staging: Vec<u8>,
}

impl TcpLink {
    pub fn new(socket: Socket) -> io::Result<Self> {
        socket.set_tcp_nodelay(true)?;
        socket.set_nonblocking(true)?;
        Ok(Self {
            socket,
            sent: 0,
            received: 0,
            arrived: Envelope::default(),
            staging: vec![0; STAGING],
        })
    }
}

/// Splits a position in the stream into one in the envelope and one in the data.
fn split(position: usize) -> (usize, usize) {
    (position.min(HEADER), position.saturating_sub(HEADER))
}

/// The bytes that a system call moved, or `None` if it would have had to wait.
fn moved(result: io::Result<usize>) -> Result<Option<usize>, LinkError> {
    match result.map_err(|error| error.kind()) {
        Err(ErrorKind::WouldBlock | ErrorKind::Interrupted) => Ok(None),
        Ok(0) | Err(_) => Err(LinkError::Closed),
        Ok(bytes) => Ok(Some(bytes)),
    }
}

impl PeerLink for TcpLink {
    fn send(&mut self, message: &OutMessage) -> Result<LinkProgress, LinkError> {
        let (header, offset) = split(self.sent);
        let parts = [
            &bytes_of(&message.envelope)[header..],
            &message.data[offset..],
        ];
        let result = self
            .socket
            .send_vectored_with_flags(&parts.map(IoSlice::new), libc::MSG_NOSIGNAL);
        Ok(match moved(result)? {
            Some(bytes) => LinkProgress::after(bytes, &mut self.sent, HEADER + message.data.len()),
            None => LinkProgress::Blocked,
        })
    }

    fn recv(&mut self, message: &mut InMessage) -> Result<LinkProgress, LinkError> {
        let (header, offset) = split(self.received);
        let len = message.buffer.into.len();
        let data = match message.buffer.reduction {
            Some(_) => &mut self.staging[..STAGING.min(len - offset)],
            None => &mut message.buffer.into[offset..],
        };
        let parts = [&mut bytes_of_mut(&mut self.arrived)[header..], data];
        let Some(bytes) = moved(self.socket.read_vectored(&mut parts.map(IoSliceMut::new)))? else {
            return Ok(LinkProgress::Blocked);
        };
        let (header, end) = split(self.received + bytes);
        if header == HEADER {
            check(self.arrived, message)?;
            if message.buffer.reduction.is_some() {
                message.put(offset, &self.staging[..end - offset]);
            }
        }
        Ok(LinkProgress::after(bytes, &mut self.received, HEADER + len))
    }

    fn socket(&self) -> &Socket {
        &self.socket
    }

    fn events(&self, sending: bool, receiving: bool) -> PollFlags {
        let mut events = PollFlags::empty();
        events.set(PollFlags::POLLOUT, sending);
        events.set(PollFlags::POLLIN, receiving);
        events
    }
}
