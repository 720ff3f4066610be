//! What passes to and from a simulating child, as one JSON value a line.
//!
//! The child first writes its number of hosts, and then answers each [`Play`] with its
//! microseconds.

use colltune_algorithms::algo::trace::{Event, Stretch};
use colltune_algorithms::steps::{Placement, Rank};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Hash, Serialize, Deserialize)]
pub enum Act {
    /// Each holds the peer's rank and the message's bytes.
    Send(u32, u64),
    Receive(u32, u64),
    Reduce(u32, u64),
}

#[derive(Hash, Serialize, Deserialize)]
pub struct Part {
    /// An index into the platform's hosts.
    pub host: u32,
    pub acts: Vec<Act>,
}

/// Each rank's part, all to begin at the same moment.
#[derive(Hash, Serialize, Deserialize)]
pub struct Play(pub Vec<Part>);

impl Play {
    pub fn new(stretch: &Stretch, placement: &Placement) -> Self {
        let part = |rank| Part {
            host: placement.node_of(Rank(rank)),
            acts: Vec::new(),
        };
        let mut parts: Vec<_> = (0..placement.procs()).map(part).collect();
        for &event in &stretch.events {
            let (Event::Send(index) | Event::Receive(index)) = event;
            let message = stretch.messages[index as usize];
            let (from, to, bytes) = (message.from.0, message.to.0, message.bytes);
            let (rank, act) = match event {
                Event::Send(_) => (from, Act::Send(to, bytes)),
                Event::Receive(_) if message.reduces => (to, Act::Reduce(from, bytes)),
                Event::Receive(_) => (to, Act::Receive(from, bytes)),
            };
            parts[rank as usize].acts.push(act);
        }
        Self(parts)
    }

    pub fn acts(&self) -> usize {
        self.0.iter().map(|part| part.acts.len()).sum()
    }
}
