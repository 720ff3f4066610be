//! How a waiting rank uses its core.

use std::time::{Duration, Instant};
use std::{hint, thread};

/// Polls before the first look at the clock, which costs more than a poll.
const BLIND_POLLS: u32 = 128;
/// After this a rank offers its core to others between polls.
const SPIN: Duration = Duration::from_micros(100);
/// After this a wake-up costs little beside the wait itself.
const STAY_AWAKE: Duration = Duration::from_millis(5);
/// A yield that takes this long has run someone else, so the core is not the rank's alone.
const DISPLACED: Duration = Duration::from_micros(500);

/// One stretch without progress.
pub(super) struct Backoff {
    polls: u32,
    since: Option<Instant>,
    spent: bool,
}

impl Backoff {
    pub fn new(may_spin: bool) -> Self {
        Self {
            polls: 0,
            since: None,
            spent: !may_spin,
        }
    }

    pub fn since(&mut self) -> Instant {
        *self.since.get_or_insert_with(Instant::now)
    }

    /// Passes a moment and returns true, or returns false if it is time to sleep.
    #[inline]
    pub fn spin(&mut self) -> bool {
        if self.spent {
            return false;
        }
        self.polls += 1;
        if self.polls < BLIND_POLLS {
            hint::spin_loop();
            return true;
        }
        let since = self.since();
        let waited = since.elapsed();
        if waited < SPIN {
            self.polls = 0;
        } else {
            thread::yield_now();
            self.spent = waited > STAY_AWAKE || since.elapsed() > waited + DISPLACED;
        }
        true
    }
}
