//! Messages over RDMA: each is cut into packets, which are copied while earlier ones travel.
//!
//! The link's socket connects the two queue pairs, and after that only tells of the peer's death.

mod device;
mod queue;

use std::os::fd::AsRawFd;
use std::time::{Duration, Instant};

use bytemuck::{bytes_of, pod_read_unaligned};
use nix::errno::Errno;
use nix::sys::socket::{MsgFlags, recv};
use serde::Serialize;
use serde::de::DeserializeOwned;
use socket2::Socket;

pub use self::device::VerbsDevice;
use self::queue::{NewQueue, Queue, SLOT};
use super::{LinkError, LinkProgress, PeerLink, check};
use crate::runtime::mesh::{GRACE, wire};
use crate::runtime::message::{Envelope, InMessage, OutMessage};

const HEADER: usize = size_of::<Envelope>();
const BODY: usize = SLOT - HEADER;

/// The handshake does not block, since ranks may be waiting for each other in a circle.
enum LinkSetup {
    /// Waiting for the peer's endpoint.
    Offered(NewQueue),
    /// Waiting to hear that the peer has posted its receives.
    Connected(Queue),
    Ready(Queue),
    Failed,
}

struct VerbsLink {
    stage: LinkSetup,
    socket: Socket,
    /// How much of the current message has gone, and come.
    sent: usize,
    received: usize,
    /// The current message is all posted, and only its acknowledgement is missing.
    delivering: bool,
    hung_up: bool,
    asleep_since: Instant,
}

impl VerbsLink {
    fn new(socket: Socket, new_queue: NewQueue) -> Self {
        send_frame(&socket, &new_queue.endpoint());
        Self {
            stage: LinkSetup::Offered(new_queue),
            socket,
            sent: 0,
            received: 0,
            delivering: false,
            hung_up: false,
            asleep_since: Instant::now(),
        }
    }

    /// Takes the handshake a step further, if the peer has.
    #[cold]
    fn handshake(&mut self) -> Result<LinkProgress, LinkError> {
        if !is_readable(&self.socket)? {
            return Ok(LinkProgress::Blocked);
        }
        self.stage = match std::mem::replace(&mut self.stage, LinkSetup::Failed) {
            LinkSetup::Offered(new_queue) => {
                let queue = new_queue.connect(read_frame(&self.socket)?);
                let queue = queue.map_err(|error| LinkError::Local(device::refusal(error)))?;
                send_frame(&self.socket, &());
                LinkSetup::Connected(queue)
            }
            LinkSetup::Connected(queue) => {
                read_frame(&self.socket).map(|()| LinkSetup::Ready(queue))?
            }
            stage => stage,
        };
        Ok(LinkProgress::Moved)
    }
}

fn send_frame(socket: &Socket, value: &impl Serialize) {
    // If the peer is gone, the wait for its answer shows that.
    let _ = wire::write(socket, &wire::frame(value), Instant::now() + GRACE);
}

fn is_readable(socket: &Socket) -> Result<bool, LinkError> {
    let flags = MsgFlags::MSG_PEEK | MsgFlags::MSG_DONTWAIT;
    match recv(socket.as_raw_fd(), &mut [0], flags) {
        Err(Errno::EAGAIN | Errno::EINTR) => Ok(false),
        Ok(0) | Err(_) => Err(LinkError::Closed),
        Ok(_) => Ok(true),
    }
}

fn read_frame<T: DeserializeOwned>(socket: &Socket) -> Result<T, LinkError> {
    wire::read(socket, Instant::now() + GRACE).map_err(|_| LinkError::Closed)
}

impl PeerLink for VerbsLink {
    /// A message is done only once acknowledged, since a process takes its queue with it when it
    /// ends, and may do so right after a call.
    fn send(&mut self, message: &OutMessage) -> Result<LinkProgress, LinkError> {
        let LinkSetup::Ready(queue) = &mut self.stage else {
            return self.handshake();
        };
        queue.reap();
        if self.delivering {
            // A peer that has all it needs may end before its acknowledgement arrives.
            if !queue.is_delivered() && !self.hung_up {
                return LinkProgress::stalled(queue.broken);
            }
            self.delivering = false;
            return Ok(LinkProgress::Done);
        }
        let len = message.data.len();
        let body = &message.data[self.sent..len.min(self.sent + BODY)];
        if !queue.push(bytes_of(&message.envelope), body) {
            return LinkProgress::stalled(self.hung_up || queue.broken);
        }
        self.delivering =
            LinkProgress::after(body.len(), &mut self.sent, len) == LinkProgress::Done;
        Ok(LinkProgress::Moved)
    }

    fn recv(&mut self, message: &mut InMessage) -> Result<LinkProgress, LinkError> {
        let LinkSetup::Ready(queue) = &mut self.stage else {
            return self.handshake();
        };
        queue.reap();
        let taken = queue.pop(|packet| {
            let (header, body) = packet.split_at(HEADER);
            check(pod_read_unaligned(header), message)?;
            message.put(self.received, body);
            Ok(LinkProgress::after(
                body.len(),
                &mut self.received,
                message.buffer.into.len(),
            ))
        });
        taken.unwrap_or_else(|| LinkProgress::stalled(self.hung_up || queue.broken))
    }

    fn socket(&self) -> &Socket {
        &self.socket
    }

    /// The crate has no completion events, so the rank polls, and less often as the wait grows.
    fn longest_sleep(&self) -> Duration {
        (self.asleep_since.elapsed() / 8)
            .clamp(Duration::from_micros(50), Duration::from_millis(10))
    }

    fn request_wakeup(&mut self) {
        self.asleep_since = Instant::now();
    }

    fn socket_ready(&mut self) {
        self.hung_up = is_readable(&self.socket).is_err();
    }
}
