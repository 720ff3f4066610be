//! A call's messages and their order: all that its running time depends on.
//!
//! A ring over 1,024 ranks sends two million messages in two thousand rounds that are nearly
//! all alike. So a long schedule is cut into stretches of rounds, and a sample of them stands
//! for the rest.

mod batches;
mod lockstep;
mod sample;

use self::batches::Batches;
use self::lockstep::Lockstep;
use self::sample::StretchSampler;
use super::Algorithm;
use crate::steps::{Call, Rank};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Message {
    pub from: Rank,
    pub to: Rank,
    pub bytes: u64,
    /// Whether the receiver combines it with an operand.
    pub reduces: bool,
}

/// Something that a rank does with the message at this index.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Event {
    /// The sender starts it, and goes on.
    Send(u32),
    /// The receiver waits for it.
    Receive(u32),
}

/// Consecutive rounds, which all ranks begin together.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Stretch {
    /// Those between two ranks are in the order sent.
    pub messages: Vec<Message>,
    /// Each rank's are in its own order, and no receive comes before its send.
    pub events: Vec<Event>,
}

/// A call takes the sum of its stretches' times, each multiplied by its weight.
#[derive(Clone, Debug, PartialEq)]
pub struct Trace {
    pub stretches: Vec<(Stretch, f64)>,
}

/// A schedule that would take too long, or too much memory, to follow.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the schedule has too many messages to follow")]
pub struct TooLong;

impl Trace {
    /// The most ranks that callers should ask about.
    pub const MOST_PROCS: u32 = 1 << 14;

    /// Schedules of up to this many messages are not worth sampling.
    pub const WHOLE: usize = 1 << 15;

    /// Follows `call` on all its ranks. Up to `whole` messages, the trace is one exact stretch.
    pub fn record(algorithm: Algorithm, call: &Call, whole: usize) -> Result<Self, TooLong> {
        let ranks = Batches::record_all(algorithm, call)?;
        let mut sampler = StretchSampler::new(ranks.len(), whole);
        let mut lockstep = Lockstep::new(&ranks);
        while let Some(deliveries) = lockstep.next_round() {
            sampler.add_round(deliveries);
        }
        let stretches = sampler.finish();
        Ok(Self { stretches })
    }

    /// One message alone: half of a ping-pong.
    pub fn of_message(message: Message) -> Self {
        let stretch = Stretch {
            messages: vec![message],
            events: vec![Event::Send(0), Event::Receive(0)],
        };
        let stretches = vec![(stretch, 1.0)];
        Self { stretches }
    }
}
