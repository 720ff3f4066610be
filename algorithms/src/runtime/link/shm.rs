//! Messages through shared memory.
//!
//! The memory is an anonymous file, passed over the link's socket, so no name outlives the ranks.
//! After that the socket only wakes a sleeping rank, and tells it of its peer's death.

use std::fs::File;
use std::io::{self, ErrorKind, Read};

use nix::sys::memfd::{MFdFlags, memfd_create};
use socket2::Socket;

use super::ring::{FRAGMENT, Rings};
use super::{Fault, Link, Progress, check};
use crate::runtime::message::{Incoming, Outgoing};
use crate::runtime::sys;

pub struct ShmLink {
    socket: Socket,
    rings: Rings,
    /// How much of the current message has gone, and come.
    sent: usize,
    received: usize,
    dozing: bool,
    hung_up: bool,
}

impl ShmLink {
    /// The end that `dialled` makes the memory, and the other waits for it.
    pub fn new(socket: Socket, dialled: bool) -> io::Result<Self> {
        let memory = if dialled {
            memfd_create("colltune", MFdFlags::MFD_CLOEXEC)?
        } else {
            sys::receive_descriptor(&socket)?
        };
        let memory = File::from(memory);
        let rings = Rings::map(&memory, dialled)?;
        if dialled {
            sys::send_descriptor(&socket, &memory)?;
        }
        socket.set_nonblocking(true)?;
        Ok(Self {
            socket,
            rings,
            sent: 0,
            received: 0,
            dozing: false,
            hung_up: false,
        })
    }

    fn ring_bell(&self) {
        if self.rings.peer_needs_waking() {
            // A full socket will wake the peer anyway, and a dead peer shows in `stirred`.
            let _ = self.socket.send_with_flags(&[0], libc::MSG_NOSIGNAL);
        }
    }
}

/// The length of the fragment at `offset`. A message of several lets the two copies overlap.
fn fragment(len: usize, offset: usize) -> usize {
    let full = (len / 4).next_power_of_two().clamp(2 << 10, FRAGMENT);
    full.min(len - offset)
}

impl Link for ShmLink {
    fn send(&mut self, message: &Outgoing) -> Result<Progress, Fault> {
        let len = message.data.len();
        let data = &message.data[self.sent..][..fragment(len, self.sent)];
        if !self.rings.push(message.envelope, data) {
            return Progress::stalled(self.hung_up);
        }
        self.ring_bell();
        Ok(Progress::after(data.len(), &mut self.sent, len))
    }

    fn recv(&mut self, message: &mut Incoming) -> Result<Progress, Fault> {
        let Some(envelope) = self.rings.peek() else {
            return Progress::stalled(self.hung_up);
        };
        check(envelope, message)?;
        let (len, offset) = (message.into.len(), self.received);
        let bytes = fragment(len, offset);
        self.rings.pop(bytes, |data| message.put(offset, data));
        self.ring_bell();
        Ok(Progress::after(bytes, &mut self.received, len))
    }

    fn socket(&self) -> &Socket {
        &self.socket
    }

    fn doze(&mut self) {
        self.dozing = true;
        self.rings.set_asleep(true);
    }

    fn rest(&mut self) {
        // The peer reads the flag for every message, so it is not written needlessly.
        if std::mem::take(&mut self.dozing) {
            self.rings.set_asleep(false);
        }
    }

    fn stirred(&mut self) {
        self.hung_up = match self.socket.read(&mut [0; 64]) {
            Ok(bytes) => bytes == 0,
            Err(error) => error.kind() != ErrorKind::WouldBlock,
        };
    }
}
