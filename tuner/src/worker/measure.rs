//! Times candidates against each other in one cell. `docs/measuring.md` gives the reasons.

use std::time::{Duration, Instant};

use anyhow::Result;
use colltune_decision_tables::Collective;
use colltune_models::stats::median;
use colltune_models::timings::{Failure, Micros};
use itertools::Itertools;

use super::buffers::Buffers;
use super::{CollectiveCall, Prepared, RankGroup, Serve, Worker, step};
use crate::protocol::{Element, MeasureCell, PINGPONG, Switch};

/// MPICH changes to shared memory at the fifth call on a communicator.
const WARM_CALLS: usize = 5;
const WARM_LIMIT: Duration = Duration::from_millis(500);
/// A block is about this long, and its median is one row of the timings.
const BLOCK: Micros = Micros(1500.0);
const BLOCK_CALLS: std::ops::RangeInclusive<usize> = 3..=101;
/// A candidate this many times slower than the best is not timed again.
const DROP_RATIO: f64 = 1.5;
const HEARTBEAT: Duration = Duration::from_millis(500);

impl Serve for MeasureCell {
    fn run(self, worker: &mut Worker) -> Result<Option<Self::Reply>> {
        worker.backend().select(&self.members)?;
        let Some(group) = RankGroup::of(worker.backend(), &self.members) else {
            return Ok(None);
        };
        let mut timer = CellTimer::new(group, &self);
        let mut candidates = Vec::new();
        for (index, switch) in self.candidates.iter().enumerate() {
            step(timer.group.backend, Some(index.to_string()))?;
            candidates.push(timer.check_and_warm_up(switch)?);
        }
        step(timer.group.backend, None)?;

        let mut rng = fastrand::Rng::with_seed(self.seed);
        let mut order: Vec<usize> = (0..candidates.len()).collect();
        for _ in 0..self.rounds {
            rng.shuffle(&mut order);
            for &index in &order {
                if let Ok(candidate) = &mut candidates[index] {
                    let block = timer.block(candidate.prepared, candidate.calls)?;
                    candidate.blocks.push(block);
                }
            }
            let fastest = candidates.iter().flatten().map(TimedCandidate::fastest);
            let best = fastest.fold(f64::INFINITY, f64::min);
            let is_close = |candidate: &TimedCandidate| candidate.fastest() < DROP_RATIO * best;
            order.retain(|&index| {
                self.baseline == Some(index) || candidates[index].as_ref().is_ok_and(is_close)
            });
        }
        Ok(Some(
            candidates.into_iter().map_ok(|it| it.blocks).collect(),
        ))
    }
}

/// A candidate that gave the right result.
struct TimedCandidate {
    prepared: Prepared,
    calls: usize,
    blocks: Vec<Micros>,
}

impl TimedCandidate {
    fn fastest(&self) -> f64 {
        (self.blocks.iter()).fold(f64::INFINITY, |least, block| least.min(block.0))
    }
}

/// One rank's side of a cell. Every result is agreed, so all ranks take the same branches.
struct CellTimer<'a> {
    group: RankGroup<'a>,
    call: CollectiveCall,
    buffers: Buffers,
    /// The other end and the message, on the two ranks of a ping-pong.
    pingpong: Option<(u32, Vec<u8>)>,
    last_heartbeat: Instant,
}

impl<'a> CellTimer<'a> {
    fn new(group: RankGroup<'a>, task: &MeasureCell) -> Self {
        let call = CollectiveCall::new(&task.collective, task.bytes);
        let count = call.count;
        let buffers = Buffers::new(&call, group.place(), group.size());
        let last = group.size() - 1;
        let takes_part =
            task.collective.name() == PINGPONG && last > 0 && [0, last].contains(&group.place());
        let pingpong = takes_part.then(|| (task.members[last - group.place()], vec![1; count]));
        Self {
            group,
            call,
            buffers,
            pingpong,
            last_heartbeat: Instant::now(),
        }
    }

    /// Checks a candidate's first call and a warm one, and sizes its blocks.
    fn check_and_warm_up(&mut self, switch: &Switch) -> Result<Result<TimedCandidate, Failure>> {
        let prepared = if self.is_collective() {
            let prepared = self.group.backend.prepare(switch, &self.call.collective)?;
            self.group.backend.activate(prepared)?;
            prepared
        } else {
            Prepared(0)
        };
        let started = Instant::now();
        if let Some(failure) = self.check()? {
            return Ok(Err(failure));
        }
        let slow = self
            .group
            .agree(started.elapsed() > WARM_LIMIT, |a, b| a || b)?;
        let estimate = self.sample(if slow { 1 } else { WARM_CALLS })?;
        if let Some(failure) = self.check()?.or(self.check_bits()?) {
            return Ok(Err(failure));
        }
        let calls =
            ((BLOCK.0 / estimate.0) as usize | 1).clamp(*BLOCK_CALLS.start(), *BLOCK_CALLS.end());
        Ok(Ok(TimedCandidate {
            prepared,
            calls: if slow { 1 } else { calls },
            blocks: Vec::new(),
        }))
    }

    fn check(&mut self) -> Result<Option<Failure>> {
        self.buffers.reset();
        let fault = match self.once() {
            Ok(()) => self.buffers.fault(),
            Err(_) => Some(Failure::NotApplicable),
        };
        // A refusal on one rank explains wrong bytes on another, and sorts after them.
        self.group.agree(fault, Option::max)
    }

    /// Checks that rounding leaves all ranks of an allreduce with the same bits.
    fn check_bits(&mut self) -> Result<Option<Failure>> {
        if self.call.collective != Collective::Allreduce
            || self.call.element != Element::Float
            || self.group.size() < 3
        {
            return Ok(None);
        }
        self.buffers.make_inexact();
        self.once()?;
        let digest = Some(self.buffers.digest());
        let common = self.group.agree(digest, |a, b| a.filter(|_| a == b))?;
        self.buffers.reset();
        Ok(common.is_none().then_some(Failure::RanksDiffer))
    }

    fn block(&mut self, candidate: Prepared, calls: usize) -> Result<Micros> {
        if self.is_collective() {
            self.group.backend.activate(candidate)?;
        }
        // The first call pays for the caches that the last candidate left.
        if calls > 1 {
            self.once()?;
        }
        self.sample(calls)
    }

    /// The median over `calls` calls of the slowest rank's time.
    fn sample(&mut self, calls: usize) -> Result<Micros> {
        let mut nanos = Vec::with_capacity(calls);
        for _ in 0..calls {
            self.group.barrier()?;
            let start = Instant::now();
            self.once()?;
            nanos.push(start.elapsed().as_nanos() as u64);
            if start > self.last_heartbeat + HEARTBEAT {
                step(self.group.backend, None)?;
                self.last_heartbeat = start;
            }
        }
        let slowest = self.group.agree(nanos, |a, b| {
            a.into_iter().zip(b).map(|(a, b)| a.max(b)).collect()
        })?;
        let mut nanos: Vec<f64> = slowest.iter().map(|&nanos| nanos.max(1) as f64).collect();
        let nanos = median(&mut nanos).expect("a sample has at least one call");
        Ok(Micros(nanos / if self.is_collective() { 1e3 } else { 2e3 }))
    }

    fn is_collective(&self) -> bool {
        !matches!(self.call.collective, Collective::Other(_))
    }

    fn once(&mut self) -> Result<()> {
        if self.is_collective() {
            let (input, output) = self.buffers.parts();
            return self.group.backend.call(&self.call, input, output);
        }
        let Some((peer, message)) = &mut self.pingpong else {
            return Ok(());
        };
        if self.group.place() == 0 {
            self.group.backend.send(*peer, message)?;
            self.group.backend.recv(*peer, message)
        } else {
            self.group.backend.recv(*peer, message)?;
            self.group.backend.send(*peer, message)
        }
    }
}
