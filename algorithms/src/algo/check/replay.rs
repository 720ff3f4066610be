//! Plays a schedule through with unbuffered sends.

use std::collections::{BTreeMap, VecDeque};

use super::CheckError;
use super::symbols::{Expressions, Runs, Symbol, SymbolicMemory};
use crate::algo::Kind;
use crate::algo::schedule::Schedule;
use crate::steps::{Buffer, Order, PostedReceive, Rank, Span, Step};

/// Returns each rank's memory at the end.
pub fn replay(
    schedule: &Schedule,
    expressions: &mut Expressions,
) -> Result<Vec<SymbolicMemory>, CheckError> {
    let ranks = (0..schedule.programs.len() as u32).map(Rank);
    let start = |rank: Rank| ReplayedRank {
        steps: &schedule.programs[rank.0 as usize].steps,
        memory: memory_at_start(schedule, rank),
        started: 0,
        awaited: BTreeMap::new(),
    };
    let mut replay = SymbolicRun {
        processes: ranks.clone().map(start).collect(),
        channels: BTreeMap::new(),
        runnable: ranks.collect(),
        expressions,
    };
    while let Some(rank) = replay.runnable.pop() {
        replay.advance(rank)?;
    }
    match deadlock(&replay.processes) {
        Some(chain) => Err(CheckError::Deadlock { chain }),
        None => Ok(replay.processes.into_iter().map(|it| it.memory).collect()),
    }
}

fn memory_at_start(schedule: &Schedule, rank: Rank) -> SymbolicMemory {
    let mut memory = SymbolicMemory::default();
    let buffer = match schedule.kind {
        Kind::Bcast if rank != schedule.root => return memory,
        Kind::Bcast => Buffer::Output,
        Kind::Reduce | Kind::Allreduce => Buffer::Input,
    };
    let operand = vec![(schedule.count, Symbol::operand(rank))];
    memory.write(Span::whole(buffer, schedule.count), &operand);
    memory
}

/// Follows the waits from the first rank that is stuck.
fn deadlock(processes: &[ReplayedRank]) -> Option<Vec<Rank>> {
    let stuck = processes.iter().position(|it| !it.awaited.is_empty())?;
    let (mut chain, mut last) = (Vec::new(), Rank(stuck as u32));
    while let Some((_, &next)) = processes[last.0 as usize].awaited.first_key_value() {
        if chain.contains(&last) {
            break;
        }
        chain.push(std::mem::replace(&mut last, next));
    }
    chain.push(last);
    Some(chain)
}

struct ReplayedRank<'a> {
    /// Those still to come.
    steps: &'a [Step],
    memory: SymbolicMemory,
    started: usize,
    /// The peer of each message in flight, by the message's number.
    awaited: BTreeMap<usize, Rank>,
}

impl ReplayedRank<'_> {
    /// Numbers a message.
    fn start(&mut self, peer: Rank) -> usize {
        self.started += 1;
        self.awaited.insert(self.started, peer);
        self.started
    }

    fn must_wait(&self) -> bool {
        let latest = match self.steps.first() {
            Some(Step::Wait) => 0,
            Some(&Step::WaitAllBut(latest)) => latest,
            _ => return false,
        };
        self.awaited
            .keys()
            .next()
            .is_some_and(|oldest| oldest + latest <= self.started)
    }
}

/// The steps from one rank to another that have no match yet.
#[derive(Default)]
struct Unmatched {
    sends: VecDeque<(usize, Span)>,
    receives: VecDeque<(usize, PostedReceive)>,
}

struct SymbolicRun<'a> {
    processes: Vec<ReplayedRank<'a>>,
    channels: BTreeMap<(Rank, Rank), Unmatched>,
    runnable: Vec<Rank>,
    expressions: &'a mut Expressions,
}

impl SymbolicRun<'_> {
    /// Runs `rank` until it has to wait.
    fn advance(&mut self, rank: Rank) -> Result<(), CheckError> {
        loop {
            let process = &mut self.processes[rank.0 as usize];
            let step = match process.steps {
                [] => return Ok(()),
                _ if process.must_wait() => return Ok(()),
                [step, rest @ ..] => {
                    process.steps = rest;
                    *step
                }
            };
            let memory = &mut process.memory;
            match step {
                Step::Wait | Step::WaitAllBut(_) => {}
                Step::Reduce { from, into, order } => {
                    let (message, operand) = (memory.read(from), Some((into, order)));
                    self.store(rank, &PostedReceive { into, operand }, message);
                }
                Step::Copy { from, into } => memory.write(into, &memory.read(from)),
                Step::Send { to, data } => {
                    let number = process.start(to);
                    self.channel(rank, to).sends.push_back((number, data));
                    self.deliver(rank, to)?;
                }
                Step::Recv { from, data } => self.receive(from, rank, data, None)?,
                Step::RecvReduce {
                    from,
                    own,
                    into,
                    order,
                } => self.receive(from, rank, into, Some((own, order)))?,
            }
        }
    }

    fn channel(&mut self, from: Rank, to: Rank) -> &mut Unmatched {
        self.channels.entry((from, to)).or_default()
    }

    fn receive(
        &mut self,
        from: Rank,
        to: Rank,
        into: Span,
        operand: Option<(Span, Order)>,
    ) -> Result<(), CheckError> {
        let number = self.processes[to.0 as usize].start(from);
        let receive = PostedReceive { into, operand };
        self.channel(from, to).receives.push_back((number, receive));
        self.deliver(from, to)
    }

    /// Moves the next message between two ranks, if both have started it.
    fn deliver(&mut self, from: Rank, to: Rank) -> Result<(), CheckError> {
        let Unmatched { sends, receives } = self.channel(from, to);
        let matched = sends.len().min(receives.len());
        let Some(((sent, data), (received, receive))) =
            sends.drain(..matched).zip(receives.drain(..matched)).next()
        else {
            return Ok(());
        };
        if data.len != receive.into.len {
            return Err(CheckError::Length {
                from,
                to,
                sent: data.len,
                expected: receive.into.len,
            });
        }
        let message = self.processes[from.0 as usize].memory.read(data);
        self.store(to, &receive, message);
        for (rank, number) in [(from, sent), (to, received)] {
            let process = &mut self.processes[rank.0 as usize];
            let waited = process.must_wait();
            process.awaited.remove(&number);
            if waited && !process.must_wait() {
                self.runnable.push(rank);
            }
        }
        Ok(())
    }

    fn store(&mut self, rank: Rank, receive: &PostedReceive, message: Runs) {
        let (memory, all) = (
            &mut self.processes[rank.0 as usize].memory,
            &mut self.expressions,
        );
        let result = match receive.operand {
            None => message,
            Some((own, Order::OwnFirst)) => all.combine(&memory.read(own), &message),
            Some((own, Order::MessageFirst)) => all.combine(&message, &memory.read(own)),
        };
        memory.write(receive.into, &result);
    }
}
