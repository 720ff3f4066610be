//! A connection between two ranks, on each transport.

pub(super) mod shm;
pub(super) mod tcp;
#[cfg_attr(not(feature = "verbs"), path = "verbs/absent.rs")]
pub(super) mod verbs;

use std::str::FromStr;
use std::time::Duration;

use colltune_decision_tables::ParseError;
use nix::poll::PollFlags;
use serde::{Deserialize, Serialize};
use socket2::Socket;

use super::message::{Envelope, InMessage, OutMessage};

/// What carries messages between two ranks.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, strum::Display,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
#[non_exhaustive]
pub enum Transport {
    /// Shared memory, within one node.
    Shm,
    /// TCP over IPv4.
    Tcp,
    /// RDMA over InfiniBand or RoCE. It needs the cargo feature `verbs`.
    Verbs,
}

impl Transport {
    pub(super) const NAMES: &str = "one of shm, tcp and verbs";
}

impl FromStr for Transport {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let named = |transport: &Self| transport.to_string().eq_ignore_ascii_case(text.trim());
        let found = [Self::Shm, Self::Tcp, Self::Verbs].into_iter().find(named);
        found.ok_or_else(|| ParseError::new(text, Self::NAMES))
    }
}

/// Carries messages both ways, in order, and never blocks.
///
/// A link remembers how far it has got, so the caller must offer the same message again until
/// it is [`LinkProgress::Done`]. Each link has a socket, which closes when the peer dies.
pub(super) trait PeerLink: Send {
    fn send(&mut self, message: &OutMessage) -> Result<LinkProgress, LinkError>;

    fn recv(&mut self, message: &mut InMessage) -> Result<LinkProgress, LinkError>;

    fn socket(&self) -> &Socket;

    /// What on the socket should wake a sleeping rank.
    fn events(&self, _sending: bool, _receiving: bool) -> PollFlags {
        PollFlags::POLLIN
    }

    /// The longest sleep, for a link whose messages do not make its socket ready.
    fn longest_sleep(&self) -> Duration {
        Duration::MAX
    }

    /// The rank is about to sleep, and wants to be woken once.
    fn request_wakeup(&mut self) {}

    /// The socket has woken the rank.
    fn socket_ready(&mut self) {}

    /// The rank no longer needs waking.
    fn cancel_wakeup(&mut self) {}
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum LinkProgress {
    Blocked,
    Moved,
    Done,
}

#[derive(Debug)]
pub(super) enum LinkError {
    Closed,
    /// What arrived in place of the message expected.
    Mismatch(Envelope),
    /// This end could not be set up.
    #[cfg(feature = "verbs")]
    Local(super::Error),
}

impl LinkProgress {
    /// Adds `bytes` to a message's `offset`, which starts again at the message's end.
    fn after(bytes: usize, offset: &mut usize, len: usize) -> Self {
        *offset += bytes;
        if *offset < len {
            return Self::Moved;
        }
        *offset = 0;
        Self::Done
    }

    /// What it means that nothing can move: wait, unless the peer is gone.
    fn stalled(hung_up: bool) -> Result<Self, LinkError> {
        if hung_up {
            Err(LinkError::Closed)
        } else {
            Ok(Self::Blocked)
        }
    }
}

fn check(arrived: Envelope, message: &InMessage) -> Result<(), LinkError> {
    if arrived == message.envelope {
        Ok(())
    } else {
        Err(LinkError::Mismatch(arrived))
    }
}
