//! Starts a call on all ranks at one instant, and times it to the last rank's exit.
//!
//! After each call the ranks exchange their maxima. That one exchange gives every rank the call's
//! time and the next instant, which lies a margin after the last rank was ready.

use anyhow::Result;

use super::clock::{LeaderClock, Nanos};
use super::{Backend, RankGroup};

/// The least margin, as a multiple of the time that an exchange takes.
const LEAST_FACTOR: f64 = 1.5;
/// With a margin this long, a late rank is no longer worth another try.
const MOST_MARGIN: Nanos = 1_000_000_000;
/// A rank keeps its core for this long before the instant.
const SPIN: Nanos = 20_000;

pub struct TimedCall {
    /// From the instant to the last rank's exit.
    pub time: Nanos,
    /// The greatest of the ranks' own results.
    pub code: i64,
}

/// One rank's side. Every result is agreed, so all ranks take the same branches.
pub struct Stopwatch<'a> {
    pub group: RankGroup<'a>,
    clock: &'a mut LeaderClock,
    /// The next start, on the leader's clock. `None` after other work, which it left no time for.
    instant: Option<Nanos>,
    /// How long this rank's latest exchange lasted after the last rank had entered it.
    own_delay: Nanos,
    /// The same for the slowest rank, in the latest three exchanges.
    delays: Vec<Nanos>,
    factor: f64,
}

impl<'a> Stopwatch<'a> {
    pub fn new(group: RankGroup<'a>, clock: &'a mut LeaderClock) -> Self {
        Self {
            group,
            clock,
            instant: None,
            own_delay: 0,
            delays: Vec::new(),
            factor: LEAST_FACTOR,
        }
    }

    /// Says that the ranks have done other work since the last call.
    pub fn interrupt(&mut self) {
        self.instant = None;
    }

    /// The time between one call's end and the next one's start.
    pub fn margin(&self) -> Nanos {
        let mut delays = self.delays.clone();
        delays.sort_unstable();
        let usual = delays.get(delays.len().saturating_sub(1) / 2);
        ((usual.map_or(0, |it| *it) as f64 * self.factor) as Nanos).min(MOST_MARGIN)
    }

    /// Runs `call` from an agreed instant and then `after`, which is not timed. A call for which
    /// some rank came late is repeated, unless `after` gives some rank a code above 0.
    pub fn time<S>(
        &mut self,
        state: &mut S,
        call: impl Fn(&mut S, &mut dyn Backend) -> Result<()>,
        after: impl Fn(&mut S, &mut dyn Backend, Result<()>) -> Result<i64>,
    ) -> Result<TimedCall> {
        loop {
            while self.instant.is_none() {
                self.exchange([0; 3])?;
            }
            let start = self.clock.to_local(self.instant.unwrap_or_default());
            let backend = &mut *self.group.backend;
            let mut now = backend.now();
            let lateness = now - start;
            while now < start {
                if start - now > SPIN {
                    backend.yield_core();
                }
                now = backend.now();
            }
            let outcome = call(state, backend);
            let time = backend.now() - start;
            let code = after(state, backend, outcome)?;
            let gave_up = self.margin() == MOST_MARGIN;
            let [time, lateness, code] = self.exchange([time, lateness, code])?;
            if lateness <= time / 50 || code > 0 || gave_up {
                self.factor = (self.factor * 0.95).max(LEAST_FACTOR);
                return Ok(TimedCall { time, code });
            }
            self.factor *= 1.5;
        }
    }

    /// Gives the maxima of `results`, and names the next instant if it can.
    fn exchange(&mut self, results: [i64; 3]) -> Result<[i64; 3]> {
        let now = self.group.backend.now();
        let (ready, stale) = (self.clock.to_leader(now), self.clock.is_stale(now).into());
        let [time, lateness, code] = results;
        let own = [ready, stale, self.own_delay, time, lateness, code];
        let [mut ready, stale, delay, time, lateness, code] = self.group.maxima(own)?;
        if stale != 0 {
            let began = self.group.backend.now();
            self.clock.synchronise(&mut self.group)?;
            let now = self.group.backend.now();
            let own = [self.clock.to_leader(now), now - began];
            [ready, self.clock.cost] = self.group.maxima(own)?;
        }
        self.own_delay = (self.clock.to_leader(self.group.backend.now()) - ready).max(1);
        if delay > 0 {
            self.delays.insert(0, delay);
            self.delays.truncate(3);
        }
        // A long call is costly to repeat, so it gets more margin.
        self.instant = (delay > 0).then(|| ready + self.margin() + time / 32);
        Ok([time, lateness, code])
    }
}

#[cfg(test)]
mod tests;
