//! Sorts a schedule's messages into rounds. In a round, every message moves that both of its
//! ends have started.

use std::collections::VecDeque;

use super::Message;
use super::batches::{Batches, Post, PostKind};
use crate::steps::Rank;

/// A message, with the numbers of its two events among all of the call's.
#[derive(Clone, Copy)]
pub struct Delivery {
    pub message: Message,
    pub sent: u64,
    pub received: u64,
}

struct TracedRank<'a> {
    batches: Box<dyn Iterator<Item = &'a [Post]> + 'a>,
    /// The current batch's unmatched sends, each with its event's number.
    sends: VecDeque<(Rank, u64)>,
    /// Its receives, each with the number of the send that matched it.
    receives: Vec<(Post, Option<u64>)>,
    unmatched: usize,
}

pub struct Lockstep<'a> {
    processes: Vec<TracedRank<'a>>,
    /// Ranks whose batch is over.
    ready: Vec<Rank>,
    events: u64,
    deliveries: Vec<Delivery>,
}

impl<'a> Lockstep<'a> {
    pub fn new(ranks: &'a [Batches]) -> Self {
        let process = |recorded: &'a Batches| TracedRank {
            batches: Box::new(recorded.batches()),
            sends: VecDeque::new(),
            receives: Vec::new(),
            unmatched: 0,
        };
        Self {
            processes: ranks.iter().map(process).collect(),
            ready: (0..ranks.len() as u32).map(Rank).collect(),
            events: 0,
            deliveries: Vec::new(),
        }
    }

    /// The messages received in the batches that the next round ends.
    pub fn next_round(&mut self) -> Option<&[Delivery]> {
        for rank in std::mem::take(&mut self.ready) {
            self.start_batch(rank);
        }
        // The same posts then give the same events, whatever came before.
        self.ready.sort_unstable();
        self.deliveries.clear();
        for &to in &self.ready {
            for (receive, sent) in self.processes[to.0 as usize].receives.drain(..) {
                self.events += 1;
                let message = Message {
                    from: receive.peer,
                    to,
                    bytes: receive.bytes,
                    reduces: receive.kind == PostKind::Reduce,
                };
                self.deliveries.push(Delivery {
                    message,
                    sent: sent.expect("a batch is over only when every post has its match"),
                    received: self.events,
                });
            }
        }
        (!self.ready.is_empty()).then_some(&self.deliveries)
    }

    fn start_batch(&mut self, rank: Rank) {
        let process = &mut self.processes[rank.0 as usize];
        let batch = process.batches.next().unwrap_or_default();
        process.unmatched = batch.len();
        for &started in batch {
            let process = &mut self.processes[rank.0 as usize];
            if started.kind == PostKind::Send {
                self.events += 1;
                process.sends.push_back((started.peer, self.events));
                self.pair(rank, started.peer);
            } else {
                process.receives.push((started, None));
                self.pair(started.peer, rank);
            }
        }
    }

    /// Matches the oldest send and receive between two ranks, if there are both.
    fn pair(&mut self, from: Rank, to: Rank) -> Option<()> {
        let ends = [from, to].map(|rank| rank.0 as usize);
        let [sender, receiver] = self.processes.get_disjoint_mut(ends).ok()?;
        let mut receives = receiver.receives.iter_mut();
        let (_, sent) = receives.find(|(it, sent)| it.peer == from && sent.is_none())?;
        let index = sender.sends.iter().position(|&(peer, _)| peer == to)?;
        *sent = Some(sender.sends.remove(index)?.1);
        for (rank, process) in [(from, sender), (to, receiver)] {
            process.unmatched -= 1;
            if process.unmatched == 0 {
                self.ready.push(rank);
            }
        }
        Some(())
    }
}
