//! Messages through shared memory.
//!
//! The memory is an anonymous file, passed over the link's socket, so no name outlives the ranks.
//! After that the socket only wakes a sleeping rank, and tells it of its peer's death.
//!
//! Data is copied into a ring and out again, by two cores at once. Or the sender passes an
//! address, and the kernel copies it straight to the receiver. This single copy is used where the
//! sender's core has other work, or where the receiver has found it faster.

mod copy_mode;
mod mapping;

use std::fs::File;
use std::io::{self, ErrorKind, IoSliceMut, Read};
use std::ops::RangeInclusive;
use std::os::fd::AsFd;
use std::time::Instant;

use bytemuck::pod_read_unaligned;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::socket::{getsockopt, sockopt};
use nix::sys::uio::{RemoteIoVec, process_vm_readv};
use nix::unistd::Pid;
use rustix::fs::{MemfdFlags, memfd_create};
use socket2::Socket;

use self::copy_mode::{CopyTimes, SingleCopySizes};
use super::{LinkError, LinkProgress, PeerLink, check};
use crate::ring::{Content, Rings};
use crate::runtime::message::{Envelope, InMessage, OutMessage, SingleCopy};
use crate::runtime::sys;

/// The bytes of a single copy: enough to repay its system calls, and few enough to show progress.
const SINGLE_COPY: RangeInclusive<usize> = 32 << 10..=16 << 20;

pub struct ShmLink {
    socket: Socket,
    rings: Rings<Envelope>,
    /// How much of the current message has gone, and come.
    sent: usize,
    received: usize,
    /// When the current message began to arrive, if it is one to learn from.
    started: Option<Instant>,
    copy_times: CopyTimes,
    /// The peer has yet to finish a single copy.
    copy_pending: bool,
    wakeup_requested: bool,
    hung_up: bool,
}

impl ShmLink {
    /// The `initiator` makes the memory, and the other waits for it.
    pub fn new(socket: Socket, initiator: bool) -> io::Result<Self> {
        let memory = if initiator {
            memfd_create("colltune", MemfdFlags::CLOEXEC)?
        } else {
            sys::receive_descriptor(&socket)?
        };
        let memory = File::from(memory);
        let rings = mapping::map(&memory, initiator)?;
        if initiator {
            sys::send_descriptor(&socket, &memory)?;
        }
        socket.set_nonblocking(true)?;
        Ok(Self {
            socket,
            rings,
            sent: 0,
            received: 0,
            started: None,
            copy_times: CopyTimes::new(),
            copy_pending: false,
            wakeup_requested: false,
            hung_up: false,
        })
    }

    fn wake_peer(&self) {
        if self.rings.peer_needs_waking() {
            // A full socket will wake the peer anyway, and a dead peer shows in `socket_ready`.
            let _ = self.socket.send_with_flags(&[0], libc::MSG_NOSIGNAL);
        }
    }
}

/// Copies from the peer's memory, if the kernel allows it and the bytes are still valid.
fn read_peer(socket: &Socket, address: usize, into: &mut [u8]) -> bool {
    let (base, len) = (address, into.len());
    let copied = getsockopt(socket, sockopt::PeerCredentials).and_then(|peer| {
        let (into, from) = (&mut [IoSliceMut::new(into)], &[RemoteIoVec { base, len }]);
        process_vm_readv(Pid::from_raw(peer.pid()), into, from)
    });
    // A peer that gives up or dies hangs up before its buffer or its process id can be reused.
    copied == Ok(len) && !has_hung_up(socket)
}

fn has_hung_up(socket: &Socket) -> bool {
    let mut watched = [PollFd::new(socket.as_fd(), PollFlags::empty())];
    poll(&mut watched, PollTimeout::ZERO) != Ok(0)
}

impl PeerLink for ShmLink {
    fn send(&mut self, message: &OutMessage) -> Result<LinkProgress, LinkError> {
        let (len, rest) = (message.data.len(), &message.data[self.sent..]);
        if self.copy_pending {
            if !self.rings.is_drained() {
                return LinkProgress::stalled(self.hung_up);
            }
            self.copy_pending = false;
            if !self.rings.peer_refuses_single_copy() {
                return Ok(LinkProgress::after(
                    rest.len().min(*SINGLE_COPY.end()),
                    &mut self.sent,
                    len,
                ));
            }
        }
        let single = rest.len() >= *SINGLE_COPY.start()
            && !self.rings.peer_refuses_single_copy()
            && match message.single_copy {
                SingleCopy::Never => false,
                SingleCopy::IfFaster => SingleCopySizes(self.rings.peer_preference()).contains(len),
                SingleCopy::Always => true,
            };
        let address = rest.as_ptr().expose_provenance().to_ne_bytes();
        let (content, bytes) = match single {
            true => (Content::Address, &address[..]),
            false => (Content::Data, &rest[..self.rings.fragment(len, self.sent)]),
        };
        if !self.rings.push(message.envelope, content, bytes) {
            return LinkProgress::stalled(self.hung_up);
        }
        self.wake_peer();
        self.copy_pending = single;
        Ok(LinkProgress::after(
            if single { 0 } else { bytes.len() },
            &mut self.sent,
            len,
        ))
    }

    fn recv(&mut self, message: &mut InMessage) -> Result<LinkProgress, LinkError> {
        let Some((envelope, content)) = self.rings.peek() else {
            return LinkProgress::stalled(self.hung_up);
        };
        check(envelope, message)?;
        let (len, offset) = (message.buffer.into.len(), self.received);
        if offset == 0 {
            self.started =
                (message.allows_single_copy && len >= *SINGLE_COPY.start()).then(Instant::now);
        }
        let mut bytes = 0;
        match content {
            Content::Data => {
                bytes = self.rings.fragment(len, offset);
                self.rings.pop(bytes, |_, data| message.put(offset, data));
            }
            Content::Address => self.rings.pop(size_of::<usize>(), |rings, address| {
                let into = &mut message.buffer.into[offset..len.min(offset + SINGLE_COPY.end())];
                if read_peer(&self.socket, pod_read_unaligned(address), into) {
                    bytes = into.len();
                } else {
                    rings.refuse_single_copy();
                }
            }),
        }
        self.wake_peer();
        if offset + bytes == len
            && let Some(started) = self.started
            && let Some(preference) = self.copy_times.record(len, content, started.elapsed())
        {
            self.rings.set_preference(preference.0);
        }
        Ok(LinkProgress::after(bytes, &mut self.received, len))
    }

    fn socket(&self) -> &Socket {
        &self.socket
    }

    fn request_wakeup(&mut self) {
        self.wakeup_requested = true;
        self.rings.set_asleep(true);
    }

    fn cancel_wakeup(&mut self) {
        // The peer reads the flag for every message, so it is not written needlessly.
        if std::mem::take(&mut self.wakeup_requested) {
            self.rings.set_asleep(false);
        }
    }

    fn socket_ready(&mut self) {
        self.hung_up = match self.socket.read(&mut [0; 64]) {
            Ok(bytes) => bytes == 0,
            Err(error) => error.kind() != ErrorKind::WouldBlock,
        };
    }
}
