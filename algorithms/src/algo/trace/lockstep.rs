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

struct InFlight {
    post: Post,
    /// The number of the send's event. A receive learns it from its match.
    sent: u64,
    is_matched: bool,
}

struct TracedRank<'a> {
    batches: Box<dyn Iterator<Item = (&'a [Post], usize)> + 'a>,
    flight: VecDeque<InFlight>,
    /// How many of those the current wait completes, and how many of these have no match yet.
    due: usize,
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
            flight: VecDeque::new(),
            due: 0,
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
            let process = &mut self.processes[to.0 as usize];
            let done = process.flight.drain(..std::mem::take(&mut process.due));
            for InFlight {
                post: receive,
                sent,
                ..
            } in done.filter(|it| it.post.kind != PostKind::Send)
            {
                self.events += 1;
                let message = Message {
                    from: receive.peer,
                    to,
                    bytes: receive.bytes,
                    reduces: receive.kind == PostKind::Reduce,
                };
                self.deliveries.push(Delivery {
                    message,
                    sent,
                    received: self.events,
                });
            }
        }
        (!self.ready.is_empty()).then_some(&self.deliveries)
    }

    fn start_batch(&mut self, rank: Rank) {
        let Some((batch, latest)) = self.processes[rank.0 as usize].batches.next() else {
            return;
        };
        for &post in batch {
            let is_send = post.kind == PostKind::Send;
            self.events += u64::from(is_send);
            let mut new = InFlight {
                post,
                sent: self.events,
                is_matched: false,
            };
            let peer = &mut self.processes[post.peer.0 as usize];
            let fits = |it: &InFlight| {
                !it.is_matched
                    && it.post.peer == rank
                    && (it.post.kind == PostKind::Send) != is_send
            };
            if let Some(index) = peer.flight.iter().position(fits) {
                let other = &mut peer.flight[index];
                let sent = if is_send { new.sent } else { other.sent };
                (new.sent, new.is_matched, other.sent, other.is_matched) = (sent, true, sent, true);
                if index < peer.due {
                    peer.unmatched -= 1;
                    self.ready
                        .extend((peer.unmatched == 0).then_some(post.peer));
                }
            }
            self.processes[rank.0 as usize].flight.push_back(new);
        }
        let process = &mut self.processes[rank.0 as usize];
        process.due = process.flight.len().saturating_sub(latest);
        process.unmatched = process
            .flight
            .range(..process.due)
            .filter(|it| !it.is_matched)
            .count();
        self.ready.extend((process.unmatched == 0).then_some(rank));
    }
}
