//! The stopwatch on ranks whose clocks are days apart and drift. Time is simulated: a message
//! carries the true time at which it arrives.

use std::cell::Cell;
use std::sync::mpsc::{Receiver, Sender, channel};

use colltune_decision_tables::Collective;

use super::*;
use crate::protocol::Switch;
use crate::worker::{CollectiveCall, Prepared};

const LATENCY: Nanos = 100_000;
const PROCS: u32 = 7;

struct SimulatedRank {
    rank: u32,
    true_time: Cell<Nanos>,
    offset: Nanos,
    drift: f64,
    /// The most by which a message is delayed, besides the latency.
    jitter: Nanos,
    rng: fastrand::Rng,
    to: Vec<Sender<(Nanos, Vec<u8>)>>,
    from: Vec<Receiver<(Nanos, Vec<u8>)>>,
}

impl SimulatedRank {
    fn pass(&self, time: Nanos) -> Nanos {
        self.true_time.set(self.true_time.get() + time);
        self.true_time.get()
    }
}

impl Backend for SimulatedRank {
    fn rank(&self) -> u32 {
        self.rank
    }

    fn size(&self) -> u32 {
        PROCS
    }

    fn now(&self) -> Nanos {
        self.offset + (self.pass(100) as f64 * (1.0 + self.drift)) as Nanos
    }

    fn clock_id(&self) -> i64 {
        self.offset
    }

    fn yield_core(&self) {
        self.pass(10_000);
    }

    fn share_cores(&mut self) {}

    fn send(&mut self, to: u32, data: &[u8]) -> Result<()> {
        let arrival = self.true_time.get() + LATENCY + self.rng.i64(0..=self.jitter);
        Ok(self.to[to as usize].send((arrival, data.into()))?)
    }

    fn recv(&mut self, from: u32, data: &mut [u8]) -> Result<()> {
        let (arrival, message) = self.from[from as usize].recv()?;
        self.true_time.set(self.true_time.get().max(arrival));
        data.copy_from_slice(&message);
        Ok(())
    }

    fn recv_idle(&mut self, from: u32, data: &mut [u8]) -> Result<()> {
        self.recv(from, data)
    }

    fn exchange(&mut self, to: u32, out: &[u8], from: u32, into: &mut [u8]) -> Result<()> {
        self.send(to, out)?;
        self.recv(from, into)
    }

    fn select(&mut self, _: &[u32]) -> Result<()> {
        Ok(())
    }

    fn prepare(&mut self, _: &Switch, _: &Collective) -> Result<Prepared> {
        Ok(Prepared(0))
    }

    fn activate(&mut self, _: Prepared) -> Result<()> {
        Ok(())
    }

    /// A linear broadcast, which takes one latency.
    fn call(&mut self, _: &CollectiveCall, _: &[u8], _: &mut [u8]) -> Result<()> {
        match self.rank {
            0 => (1..PROCS).try_for_each(|to| self.send(to, &[])),
            _ => self.recv(0, &mut []),
        }
    }
}

/// Times 3,000 broadcasts, over some seconds. Pairs of ranks share a clock. `pause` gives the time
/// that a rank loses before a call, unknown to the others.
fn broadcast_times(seed: u64, jitter: Nanos, pause: fn(u32, usize) -> Nanos) -> Vec<Nanos> {
    let mut rng = fastrand::Rng::with_seed(seed);
    let clock = |_| (rng.i64(1..1 << 48), (rng.f64() - 0.5) * 4e-4);
    let clocks = Vec::from_iter((0..PROCS).map(clock));
    let rank = |rank| SimulatedRank {
        rank,
        true_time: Cell::new(0),
        offset: clocks[rank as usize / 2].0,
        drift: clocks[rank as usize / 2].1,
        jitter,
        rng: rng.fork(),
        to: Vec::new(),
        from: Vec::new(),
    };
    let mut ranks = Vec::from_iter((0..PROCS).map(rank));
    for (from, to) in itertools::iproduct!(0..ranks.len(), 0..ranks.len()) {
        let (sender, receiver) = channel();
        ranks[from].to.push(sender);
        ranks[to].from.push(receiver);
    }
    let run = move |mut backend: SimulatedRank| {
        let (rank, mut clock) = (backend.rank, LeaderClock::default());
        let mut watch = Stopwatch::new(RankGroup::world(&mut backend), &mut clock);
        let bcast = CollectiveCall::new(&Collective::Bcast, colltune_decision_tables::Bytes(0));
        let timed = |index| {
            for _ in 0..pause(rank, index) / 10_000 {
                watch.group.backend.yield_core();
            }
            let call = |_: &mut (), backend: &mut dyn Backend| backend.call(&bcast, &[], &mut []);
            let timed = watch.time(&mut (), call, |_, _, outcome| outcome.map(|()| 0));
            timed.unwrap().time
        };
        Vec::from_iter((0..3000).map(timed))
    };
    let threads = ranks
        .into_iter()
        .map(|rank| std::thread::spawn(move || run(rank)));
    let mut times = Vec::from_iter(
        Vec::from_iter(threads)
            .into_iter()
            .map(|it| it.join().unwrap()),
    );
    times.dedup();
    assert_eq!(times.len(), 1, "all ranks agree");
    times.remove(0)
}

#[track_caller]
fn assert_one_latency(times: &[Nanos], tolerance: Nanos) {
    let wrong = times
        .iter()
        .position(|time| (time - LATENCY).abs() > tolerance);
    assert_eq!(wrong.map(|at| (at, times[at])), None);
}

#[test]
fn a_broadcast_takes_one_latency_in_spite_of_offset_and_drift() {
    for seed in 0..3 {
        assert_one_latency(&broadcast_times(seed, 0, |_, _| 0), LATENCY / 10);
        assert_one_latency(&broadcast_times(seed, 5000, |_, _| 0), LATENCY / 5);
    }
}

#[test]
fn a_call_for_which_the_root_came_late_is_repeated() {
    let pause = |rank, call| {
        if rank == 0 && call % 100 == 50 {
            20 * LATENCY
        } else {
            0
        }
    };
    assert_one_latency(&broadcast_times(7, 0, pause), LATENCY / 10);
}
