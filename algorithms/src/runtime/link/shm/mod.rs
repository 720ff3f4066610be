//! Messages through shared memory.
//!
//! The memory is an anonymous file, passed over the link's socket, so no name outlives the ranks.
//! After that the socket only wakes a sleeping rank, and tells it of its peer's death.
//!
//! Data is copied into a ring and out again, by two cores at once. Or the sender lends its buffer,
//! and the kernel copies it once, straight to the receiver. That is done where the sender's core
//! has other work, or where the receiver has found it faster.

mod gauge;
mod ring;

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

use self::gauge::Gauge;
use self::ring::{Content, FRAGMENT, Rings};
use super::{Fault, Link, Progress, check};
use crate::runtime::message::{Incoming, Lending, Outgoing};
use crate::runtime::sys;

/// The bytes in one loan: enough to repay its system calls, and few enough to show progress.
const LOAN: RangeInclusive<usize> = 32 << 10..=16 << 20;

pub struct ShmLink {
    socket: Socket,
    rings: Rings,
    /// How much of the current message has gone, and come.
    sent: usize,
    received: usize,
    /// When the current message began to arrive, if it is one to learn from.
    started: Option<Instant>,
    gauge: Gauge,
    /// The peer has yet to answer a loan.
    on_loan: bool,
    dozing: bool,
    hung_up: bool,
}

impl ShmLink {
    /// The end that `dialled` makes the memory, and the other waits for it.
    pub fn new(socket: Socket, dialled: bool) -> io::Result<Self> {
        let memory = if dialled {
            memfd_create("colltune", MemfdFlags::CLOEXEC)?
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
            started: None,
            gauge: Gauge::new(),
            on_loan: false,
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

/// Copies from the peer's memory, if the kernel allows it and the bytes are still on loan.
fn borrow(socket: &Socket, address: usize, into: &mut [u8]) -> bool {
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

impl Link for ShmLink {
    fn send(&mut self, message: &Outgoing) -> Result<Progress, Fault> {
        let (len, rest) = (message.data.len(), &message.data[self.sent..]);
        if self.on_loan {
            if !self.rings.is_drained() {
                return Progress::stalled(self.hung_up);
            }
            self.on_loan = false;
            if !self.rings.peer_refuses_loans() {
                return Ok(Progress::after(
                    rest.len().min(*LOAN.end()),
                    &mut self.sent,
                    len,
                ));
            }
        }
        let lend = rest.len() >= *LOAN.start()
            && !self.rings.peer_refuses_loans()
            && match message.lending {
                Lending::Never => false,
                Lending::IfFaster => self.rings.peer_advice().lend(len),
                Lending::Always => true,
            };
        let address = rest.as_ptr().expose_provenance().to_ne_bytes();
        let (content, bytes) = match lend {
            true => (Content::Loan, &address[..]),
            false => (Content::Data, &rest[..fragment(len, self.sent)]),
        };
        if !self.rings.push(message.envelope, content, bytes) {
            return Progress::stalled(self.hung_up);
        }
        self.ring_bell();
        self.on_loan = lend;
        Ok(Progress::after(
            if lend { 0 } else { bytes.len() },
            &mut self.sent,
            len,
        ))
    }

    fn recv(&mut self, message: &mut Incoming) -> Result<Progress, Fault> {
        let Some((envelope, content)) = self.rings.peek() else {
            return Progress::stalled(self.hung_up);
        };
        check(envelope, message)?;
        let (len, offset) = (message.buffer.into.len(), self.received);
        if offset == 0 {
            self.started = (message.lendable && len >= *LOAN.start()).then(Instant::now);
        }
        let mut bytes = 0;
        match content {
            Content::Data => {
                bytes = fragment(len, offset);
                self.rings.pop(bytes, |_, data| message.put(offset, data));
            }
            Content::Loan => self.rings.pop(size_of::<usize>(), |rings, address| {
                let into = &mut message.buffer.into[offset..len.min(offset + LOAN.end())];
                if borrow(&self.socket, pod_read_unaligned(address), into) {
                    bytes = into.len();
                } else {
                    rings.refuse_loans();
                }
            }),
        }
        self.ring_bell();
        if offset + bytes == len
            && let Some(started) = self.started
            && let Some(advice) = self.gauge.record(len, content, started.elapsed())
        {
            self.rings.advise(advice);
        }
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
