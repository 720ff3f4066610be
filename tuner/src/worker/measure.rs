//! Times candidates against each other in one cell. `docs/measuring.md` gives the reasons.

use std::time::{Duration, Instant};

use anyhow::Result;
use colltune_decision_tables::Collective;
use colltune_models::stats::median;
use colltune_models::timings::{Failure, Micros};

use super::buffers::Buffers;
use super::{Call, Prepared, Serve, Team, Worker, step};
use crate::protocol::{Element, Measure, PINGPONG, Switch};

/// MPICH changes to shared memory at the fifth call on a communicator.
const WARM_CALLS: usize = 5;
const WARM_LIMIT: Duration = Duration::from_millis(500);
/// A block is about this long, and its median is one row of the timings.
const BLOCK: Micros = Micros(1500.0);
const BLOCK_CALLS: std::ops::RangeInclusive<usize> = 3..=101;
/// A candidate this many times slower than the best is not timed again.
const HOPELESS: f64 = 1.5;
const HEARTBEAT: Duration = Duration::from_millis(500);

impl Serve for Measure {
    fn run(self, worker: &mut Worker) -> Result<Option<Self::Reply>> {
        worker.backend().select(&self.members)?;
        let Some(team) = Team::of(worker.backend(), &self.members) else {
            return Ok(None);
        };
        let mut bench = Bench::new(team, &self);
        let mut entrants = Vec::new();
        for (index, switch) in self.candidates.iter().enumerate() {
            step(bench.team.backend, Some(index.to_string()))?;
            entrants.push(bench.enter(switch)?);
        }
        step(bench.team.backend, None)?;

        let mut rng = fastrand::Rng::with_seed(self.seed);
        let mut order: Vec<usize> = (0..entrants.len()).collect();
        for _ in 0..self.rounds {
            rng.shuffle(&mut order);
            for &index in &order {
                if let Ok(entrant) = &mut entrants[index] {
                    entrant
                        .blocks
                        .push(bench.block(entrant.prepared, entrant.calls)?);
                }
            }
            let best = entrants
                .iter()
                .flatten()
                .map(Entrant::fastest)
                .fold(f64::INFINITY, f64::min);
            let hopeful = |entrant: &Entrant| entrant.fastest() < HOPELESS * best;
            order.retain(|&index| {
                self.baseline == Some(index) || entrants[index].as_ref().is_ok_and(hopeful)
            });
        }
        Ok(Some(
            entrants
                .into_iter()
                .map(|entrant| entrant.map(|entrant| entrant.blocks))
                .collect(),
        ))
    }
}

/// A candidate that gave the right result.
struct Entrant {
    prepared: Prepared,
    calls: usize,
    blocks: Vec<Micros>,
}

impl Entrant {
    fn fastest(&self) -> f64 {
        self.blocks
            .iter()
            .map(|block| block.0)
            .fold(f64::INFINITY, f64::min)
    }
}

/// One rank's side of a cell. Every result is agreed, so all ranks take the same branches.
struct Bench<'a> {
    team: Team<'a>,
    call: Call,
    buffers: Buffers,
    /// The other end and the message, on the two ranks of a ping-pong.
    pingpong: Option<(u32, Vec<u8>)>,
    last_sign: Instant,
}

impl<'a> Bench<'a> {
    fn new(team: Team<'a>, task: &Measure) -> Self {
        let element = Element::of(&task.collective, task.bytes);
        let count = task.bytes.0 as usize / element.size();
        let call = Call {
            collective: task.collective.clone(),
            element,
            count,
            root: 0,
        };
        let buffers = Buffers::new(&call, team.place(), team.size());
        let last = team.size() - 1;
        let plays =
            task.collective.name() == PINGPONG && last > 0 && [0, last].contains(&team.place());
        let pingpong = plays.then(|| (task.members[last - team.place()], vec![1; count]));
        Self {
            team,
            call,
            buffers,
            pingpong,
            last_sign: Instant::now(),
        }
    }

    /// Checks a candidate's first call and a warm one, and sizes its blocks.
    fn enter(&mut self, switch: &Switch) -> Result<Result<Entrant, Failure>> {
        let prepared = if self.is_collective() {
            let prepared = self.team.backend.prepare(switch, &self.call.collective)?;
            self.team.backend.activate(prepared)?;
            prepared
        } else {
            Prepared(0)
        };
        let started = Instant::now();
        if let Some(failure) = self.check()? {
            return Ok(Err(failure));
        }
        let slow = self
            .team
            .agree(started.elapsed() > WARM_LIMIT, |a, b| a || b)?;
        let estimate = self.sample(if slow { 1 } else { WARM_CALLS })?;
        if let Some(failure) = self.check()?.or(self.check_bits()?) {
            return Ok(Err(failure));
        }
        let calls =
            ((BLOCK.0 / estimate.0) as usize | 1).clamp(*BLOCK_CALLS.start(), *BLOCK_CALLS.end());
        Ok(Ok(Entrant {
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
        self.team.agree(fault, Option::max)
    }

    /// Checks that rounding leaves all ranks of an allreduce with the same bits.
    fn check_bits(&mut self) -> Result<Option<Failure>> {
        if self.call.collective != Collective::Allreduce
            || self.call.element != Element::Float
            || self.team.size() < 3
        {
            return Ok(None);
        }
        self.buffers.make_inexact();
        self.once()?;
        let digest = Some(self.buffers.digest());
        let common = self.team.agree(digest, |a, b| a.filter(|_| a == b))?;
        self.buffers.reset();
        Ok(common.is_none().then_some(Failure::RanksDiffer))
    }

    fn block(&mut self, candidate: Prepared, calls: usize) -> Result<Micros> {
        if self.is_collective() {
            self.team.backend.activate(candidate)?;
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
            self.team.barrier()?;
            let start = Instant::now();
            self.once()?;
            nanos.push(start.elapsed().as_nanos() as u64);
            if start > self.last_sign + HEARTBEAT {
                step(self.team.backend, None)?;
                self.last_sign = start;
            }
        }
        let slowest = self.team.agree(nanos, |a, b| {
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
            return self.team.backend.call(&self.call, input, output);
        }
        let Some((peer, message)) = &mut self.pingpong else {
            return Ok(());
        };
        if self.team.place() == 0 {
            self.team.backend.send(*peer, message)?;
            self.team.backend.recv(*peer, message)
        } else {
            self.team.backend.recv(*peer, message)?;
            self.team.backend.send(*peer, message)
        }
    }
}
