//! Messages over RDMA: each is cut into packets, which are copied while earlier ones travel.
//!
//! The link's socket introduces the two queue pairs, and after that only tells of the peer's death.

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

pub use self::device::Device;
use self::queue::{Opening, Queue, SLOT};
use super::{Fault, Link, Progress, check};
use crate::runtime::mesh::{GRACE, wire};
use crate::runtime::message::{Envelope, Incoming, Outgoing};

const HEADER: usize = size_of::<Envelope>();
const BODY: usize = SLOT - HEADER;

/// The handshake does not block, since ranks may be waiting for each other in a circle.
enum Stage {
    /// Waiting for the peer's endpoint.
    Offered(Opening),
    /// Waiting to hear that the peer has posted its receives.
    Connected(Queue),
    Ready(Queue),
    Failed,
}

struct VerbsLink {
    stage: Stage,
    socket: Socket,
    /// How much of the current message has gone, and come.
    sent: usize,
    received: usize,
    /// The current message is all posted, and only its acknowledgement is missing.
    delivering: bool,
    hung_up: bool,
    dozing_since: Instant,
}

impl VerbsLink {
    fn new(socket: Socket, opening: Opening) -> Self {
        tell(&socket, &opening.endpoint());
        Self {
            stage: Stage::Offered(opening),
            socket,
            sent: 0,
            received: 0,
            delivering: false,
            hung_up: false,
            dozing_since: Instant::now(),
        }
    }

    /// Takes the handshake a step further, if the peer has.
    #[cold]
    fn shake_hands(&mut self) -> Result<Progress, Fault> {
        if !has_news(&self.socket)? {
            return Ok(Progress::Blocked);
        }
        self.stage = match std::mem::replace(&mut self.stage, Stage::Failed) {
            Stage::Offered(opening) => {
                let queue = opening.connect(hear(&self.socket)?);
                let queue = queue.map_err(|error| Fault::Local(device::refusal(error)))?;
                tell(&self.socket, &());
                Stage::Connected(queue)
            }
            Stage::Connected(queue) => hear(&self.socket).map(|()| Stage::Ready(queue))?,
            stage => stage,
        };
        Ok(Progress::Moved)
    }
}

fn tell(socket: &Socket, news: &impl Serialize) {
    // If the peer is gone, the wait for its answer shows that.
    let _ = wire::write(socket, &wire::frame(news), Instant::now() + GRACE);
}

fn has_news(socket: &Socket) -> Result<bool, Fault> {
    let flags = MsgFlags::MSG_PEEK | MsgFlags::MSG_DONTWAIT;
    match recv(socket.as_raw_fd(), &mut [0], flags) {
        Err(Errno::EAGAIN | Errno::EINTR) => Ok(false),
        Ok(0) | Err(_) => Err(Fault::Closed),
        Ok(_) => Ok(true),
    }
}

fn hear<T: DeserializeOwned>(socket: &Socket) -> Result<T, Fault> {
    wire::read(socket, Instant::now() + GRACE).map_err(|_| Fault::Closed)
}

impl Link for VerbsLink {
    /// A message is done only once acknowledged, since a process takes its queue with it when it
    /// ends, and may do so right after a call.
    fn send(&mut self, message: &Outgoing) -> Result<Progress, Fault> {
        let Stage::Ready(queue) = &mut self.stage else {
            return self.shake_hands();
        };
        queue.reap();
        if self.delivering {
            // A peer that has all it needs may end before its acknowledgement arrives.
            if !queue.is_delivered() && !self.hung_up {
                return Progress::stalled(queue.broken);
            }
            self.delivering = false;
            return Ok(Progress::Done);
        }
        let len = message.data.len();
        let body = &message.data[self.sent..len.min(self.sent + BODY)];
        if !queue.push(bytes_of(&message.envelope), body) {
            return Progress::stalled(self.hung_up || queue.broken);
        }
        self.delivering = Progress::after(body.len(), &mut self.sent, len) == Progress::Done;
        Ok(Progress::Moved)
    }

    fn recv(&mut self, message: &mut Incoming) -> Result<Progress, Fault> {
        let Stage::Ready(queue) = &mut self.stage else {
            return self.shake_hands();
        };
        queue.reap();
        let taken = queue.pop(|packet| {
            let (header, body) = packet.split_at(HEADER);
            check(pod_read_unaligned(header), message)?;
            message.put(self.received, body);
            Ok(Progress::after(
                body.len(),
                &mut self.received,
                message.buffer.into.len(),
            ))
        });
        taken.unwrap_or_else(|| Progress::stalled(self.hung_up || queue.broken))
    }

    fn socket(&self) -> &Socket {
        &self.socket
    }

    /// The crate has no completion events, so the rank polls, and less often as the wait grows.
    fn longest_nap(&self) -> Duration {
        (self.dozing_since.elapsed() / 8)
            .clamp(Duration::from_micros(50), Duration::from_millis(10))
    }

    fn doze(&mut self) {
        self.dozing_since = Instant::now();
    }

    fn stirred(&mut self) {
        self.hung_up = has_news(&self.socket).is_err();
    }
}
