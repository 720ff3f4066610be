//! Races candidates against each other in one cell. `docs/measuring.md` gives the reasons.

use anyhow::Result;
use colltune_decision_tables::Collective;
use colltune_models::stats::median;
use colltune_models::timings::{Failure, Micros};
use strum::VariantArray;

use super::buffers::Buffers;
use super::clock::Nanos;
use super::stopwatch::Stopwatch;
use super::{Backend, CollectiveCall, Prepared, RankGroup, Serve, Worker, step};
use crate::protocol::{
    BLOCK, BLOCK_CALLS, Candidate, Element, LONG_CALL, MeasureCell, PINGPONG, RaceRole, WARM_CALLS,
};

/// No warm-up lasts longer, even if the library has yet to settle.
const WARM_LIMIT: Micros = Micros(500e3);
/// A call under this time feels the caches that the last candidate left.
const CACHED_CALL: Micros = Micros(200.0);
/// A longer call spans the quick changes in a node's speed, and gets no reference.
const REFERENCED_CALL: Micros = Micros(1000.0);
/// A candidate this many times slower than the best is not timed again.
const DROP_RATIO: f64 = 1.5;
/// The same, after only one or two calls.
const EARLY_DROP_RATIO: f64 = 2.0;
const HEARTBEAT: Nanos = 500_000_000;

impl Serve for MeasureCell {
    fn run(self, worker: &mut Worker) -> Result<Option<Self::Reply>> {
        let (backend, clock) = worker.backend_and_clock();
        for candidate in &self.candidates {
            backend.provide_for(&candidate.switch)?;
        }
        backend.select(&self.members)?;
        let Some(group) = RankGroup::of(backend, &self.members) else {
            return Ok(None);
        };
        let mut timer = CellTimer::new(Stopwatch::new(group, clock), &self);
        let mut rng = fastrand::Rng::with_seed(self.seed);
        let mut order = Vec::from_iter(0..self.candidates.len());
        // Those that set the pace go first, so that the others can be dropped early.
        order.sort_by_key(|&index| self.candidates[index].role);
        let mut runners = vec![Err(Failure::NotApplicable); order.len()];
        let best = |runners: &[Result<TimedCandidate, _>]| {
            let pacing = runners
                .iter()
                .flatten()
                .filter(|it| it.role < RaceRole::Barred);
            pacing.map(|it| it.fastest).fold(f64::INFINITY, f64::min)
        };
        for &index in &order {
            timer.announce(Some(index))?;
            runners[index] = timer.warm_up(&self.candidates[index], best(&runners))?;
        }
        timer.announce(None)?;

        for round in 1..=self.rounds {
            let best = best(&runners);
            order.retain(|&index| runners[index].as_ref().is_ok_and(|it| it.races_on(best)));
            rng.shuffle(&mut order);
            for &index in &order {
                if let Ok(runner) = &mut runners[index]
                    && runner.blocks.len() < round
                {
                    timer.add_block(runner)?;
                }
            }
        }
        let blocks = runners.into_iter().map(|it| it.map(|it| it.blocks));
        Ok(Some(blocks.collect()))
    }
}

/// A candidate that gave the right result.
#[derive(Clone)]
struct TimedCandidate {
    prepared: Prepared,
    role: RaceRole,
    /// Its least block so far, or before the first one its least warm call, in microseconds.
    fastest: f64,
    blocks: Vec<Micros>,
}

impl TimedCandidate {
    fn races_on(&self, best: f64) -> bool {
        self.blocks.is_empty()
            || match self.role {
                RaceRole::Baseline | RaceRole::Reference => true,
                RaceRole::Rival => self.fastest < DROP_RATIO * best,
                RaceRole::Barred => self.fastest < best,
            }
    }
}

/// The arguments of this rank's calls.
struct CellCall {
    call: CollectiveCall,
    buffers: Buffers,
    /// On the two ranks of a ping-pong: the other one, and the message.
    pingpong: Option<(u32, Vec<u8>)>,
    /// The next and the previous member, and the reference's two messages.
    neighbours: (u32, u32, [Vec<u8>; 2]),
    is_reference: bool,
    last_heartbeat: Nanos,
    /// What a heartbeat names as the step under way.
    step: Option<String>,
}

impl CellCall {
    fn is_collective(&self) -> bool {
        !matches!(self.call.collective, Collective::Other(_))
    }

    fn run(&mut self, backend: &mut dyn Backend) -> Result<()> {
        if self.is_reference {
            let (next, previous, [out, into]) = &mut self.neighbours;
            return backend.exchange(*next, out, *previous, into);
        } else if self.is_collective() {
            let (input, output) = self.buffers.parts();
            return backend.call(&self.call, input, output);
        }
        match &mut self.pingpong {
            Some((0, message)) => backend
                .recv(0, message)
                .and_then(|()| backend.send(0, message)),
            Some((peer, message)) => backend
                .send(*peer, message)
                .and_then(|()| backend.recv(*peer, message)),
            None => Ok(()),
        }
    }
}

/// One rank's side of a cell.
struct CellTimer<'a> {
    watch: Stopwatch<'a>,
    call: CellCall,
    calls_to_settle: usize,
}

impl<'a> CellTimer<'a> {
    fn new(watch: Stopwatch<'a>, task: &MeasureCell) -> Self {
        let (place, last) = (watch.group.place(), watch.group.size() - 1);
        let call = CollectiveCall {
            root: task.root,
            ..CollectiveCall::new(&task.collective, task.bytes)
        };
        let takes_part =
            task.collective.name() == PINGPONG && last > 0 && [0, last].contains(&place);
        let call = CellCall {
            buffers: Buffers::new(&call, place, last + 1),
            pingpong: takes_part.then(|| (task.members[last - place], vec![1; call.count])),
            neighbours: (
                task.members[(place + 1) % (last + 1)],
                task.members[(place + last) % (last + 1)],
                Default::default(),
            ),
            is_reference: false,
            last_heartbeat: watch.group.backend.now(),
            step: None,
            call,
        };
        Self {
            watch,
            call,
            calls_to_settle: task.calls_to_settle,
        }
    }

    /// Names the candidate that takes the blame if the launch now dies.
    fn announce(&mut self, candidate: Option<usize>) -> Result<()> {
        self.call.step = candidate.map(|index| index.to_string());
        step(self.watch.group.backend, self.call.step.clone())
    }

    /// Checks a candidate's first call and a warm one. A clear loser to `best` ends there.
    fn warm_up(
        &mut self,
        candidate: &Candidate,
        best: f64,
    ) -> Result<Result<TimedCandidate, Failure>> {
        let mut prepared = Prepared(0);
        self.call.is_reference = candidate.role == RaceRole::Reference;
        if self.call.is_reference {
            if best > REFERENCED_CALL.0 {
                return Ok(Err(Failure::NotApplicable));
            }
            let bytes = self.call.call.count * self.call.call.element.size();
            self.call.neighbours.2 = [vec![1; bytes], vec![0; bytes]];
            self.watch.interrupt();
            let fastest = self.call()?.0.min(self.call()?.0);
            return Ok(Ok(TimedCandidate {
                prepared,
                role: RaceRole::Reference,
                fastest,
                blocks: Vec::new(),
            }));
        }
        if self.call.is_collective() {
            let backend = &mut self.watch.group.backend;
            prepared = backend.prepare(&candidate.switch, &self.call.call.collective)?;
            backend.activate(prepared)?;
        }
        let role = candidate.role;
        let runner = |Micros(fastest), blocks| TimedCandidate {
            prepared,
            role,
            fastest,
            blocks,
        };
        let loses = |time: Micros| {
            role != RaceRole::Baseline && time > LONG_CALL && time.0 > EARLY_DROP_RATIO * best
        };
        let first = match self.checked_call()? {
            Ok(first) => first,
            Err(failure) => return Ok(Err(failure)),
        };
        // A first call also opens connections, which only a long one makes up for.
        if loses(first) && best > 2.0 * LONG_CALL.0 {
            return Ok(Ok(runner(first, vec![first])));
        }
        let needed = if role == RaceRole::Baseline {
            self.calls_to_settle
        } else {
            1
        };
        let (mut latest, mut least, mut spent) = (first, first.0, 0.0);
        for calls in 1..WARM_CALLS {
            spent += latest.0;
            if spent > WARM_LIMIT.0
                || calls >= needed && latest > LONG_CALL && (calls > 1 || best > LONG_CALL.0)
            {
                break;
            }
            latest = self.call()?;
            least = least.min(latest.0);
        }
        let warm = match self.checked_call()? {
            Ok(warm) => warm,
            Err(failure) => return Ok(Err(failure)),
        };
        let least = Micros(least.min(warm.0));
        if loses(least) {
            return Ok(Ok(runner(least, vec![least])));
        } else if self.ranks_differ()? {
            return Ok(Err(Failure::RanksDiffer));
        }
        Ok(Ok(runner(
            least,
            Vec::from_iter((least > LONG_CALL).then_some(warm)),
        )))
    }

    fn checked_call(&mut self) -> Result<Result<Micros, Failure>> {
        self.call.buffers.reset();
        self.watch.interrupt();
        let timed = self
            .watch
            .time(&mut self.call, CellCall::run, |call, _, outcome| {
                let fault = outcome.map_or(Some(Failure::NotApplicable), |()| call.buffers.fault());
                Ok(fault.map_or(0, |fault| fault as i64 + 1))
            })?;
        // A refusal on one rank explains wrong bytes on another, and sorts after them.
        Ok(match timed.code {
            0 => Ok(self.micros(timed.time)),
            code => Err(Failure::VARIANTS[code as usize - 1]),
        })
    }

    /// Whether rounding leaves the ranks of an allreduce with different bits.
    fn ranks_differ(&mut self) -> Result<bool> {
        let (call, group) = (&mut self.call, &mut self.watch.group);
        let rounds =
            (&call.call.collective, call.call.element) == (&Collective::Allreduce, Element::Float);
        if !rounds || group.size() < 3 {
            return Ok(false);
        }
        call.buffers.make_inexact();
        call.run(group.backend)?;
        let digest = call.buffers.digest() as i64;
        let [most, not_least] = group.maxima([digest, !digest])?;
        call.buffers.reset();
        Ok(most != !not_least)
    }

    /// Adds the median of a few calls.
    fn add_block(&mut self, runner: &mut TimedCandidate) -> Result<()> {
        self.call.is_reference = runner.role == RaceRole::Reference;
        if self.call.is_collective() && !self.call.is_reference {
            self.watch.group.backend.activate(runner.prepared)?;
        }
        self.watch.interrupt();
        if runner.fastest < CACHED_CALL.0 {
            self.call()?;
        }
        let each = runner.fastest + self.watch.margin() as f64 / 1e3;
        let calls = match runner.fastest > LONG_CALL.0 {
            true => 1,
            false => {
                ((BLOCK.0 / each) as usize | 1).clamp(*BLOCK_CALLS.start(), *BLOCK_CALLS.end())
            }
        };
        let times = (0..calls).map(|_| Ok(self.call()?.0));
        let block = median(&mut times.collect::<Result<Vec<_>>>()?).expect("a block has a call");
        runner.blocks.push(Micros(block));
        runner.fastest = runner
            .blocks
            .iter()
            .fold(block, |least, it| least.min(it.0));
        Ok(())
    }

    fn call(&mut self) -> Result<Micros> {
        let timed = self
            .watch
            .time(&mut self.call, CellCall::run, |call, backend, outcome| {
                let now = backend.now();
                if now > call.last_heartbeat + HEARTBEAT {
                    call.last_heartbeat = now;
                    step(backend, call.step.clone())?;
                }
                outcome.map(|()| 0)
            })?;
        Ok(self.micros(timed.time))
    }

    /// A ping-pong counts as half its round trip.
    fn micros(&self, time: Nanos) -> Micros {
        Micros(time.max(1) as f64 / if self.call.is_collective() { 1e3 } else { 2e3 })
    }
}
