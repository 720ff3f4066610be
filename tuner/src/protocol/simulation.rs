//! What passes to and from a simulating child, as one JSON value a line.
//!
//! The child first writes its number of hosts, and then answers each [`Schedules`] with its
//! microseconds.

use colltune_algorithms::algo::trace::{Event, Stretch};
use colltune_algorithms::steps::{Placement, Rank};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Hash, Serialize, Deserialize)]
pub enum SimulatedStep {
    /// Each holds the peer's rank and the message's bytes.
    Send(u32, u64),
    Receive(u32, u64),
    Reduce(u32, u64),
}

#[derive(Hash, Serialize, Deserialize)]
pub struct RankSchedule {
    /// An index into the platform's hosts.
    pub host: u32,
    pub steps: Vec<SimulatedStep>,
}

/// Each rank's schedule, all to begin at the same moment.
#[derive(Hash, Serialize, Deserialize)]
pub struct Schedules(pub Vec<RankSchedule>);

impl Schedules {
    pub fn new(stretch: &Stretch, placement: &Placement) -> Self {
        let schedule = |rank| RankSchedule {
            host: placement.node_of(Rank(rank)),
            steps: Vec::new(),
        };
        let mut parts: Vec<_> = (0..placement.procs()).map(schedule).collect();
        for &event in &stretch.events {
            let (Event::Send(index) | Event::Receive(index)) = event;
            let message = stretch.messages[index as usize];
            let (from, to, bytes) = (message.from.0, message.to.0, message.bytes);
            let (rank, step) = match event {
                Event::Send(_) => (from, SimulatedStep::Send(to, bytes)),
                Event::Receive(_) if message.reduces => (to, SimulatedStep::Reduce(from, bytes)),
                Event::Receive(_) => (to, SimulatedStep::Receive(from, bytes)),
            };
            parts[rank as usize].steps.push(step);
        }
        Self(parts)
    }

    pub fn steps(&self) -> usize {
        self.0.iter().map(|schedule| schedule.steps.len()).sum()
    }
}
