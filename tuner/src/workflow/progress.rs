//! How far a long step has got. Notes and warnings go through the `log` crate.

use std::sync::OnceLock;
use std::time::Instant;

/// Shows the step under way, or with `None` that it has ended. The command line sets it.
pub static SHOW: OnceLock<fn(Option<&TaskProgress>)> = OnceLock::new();

pub struct TaskProgress {
    pub title: String,
    pub started: Instant,
    pub done: u64,
    pub work: u64,
}

impl TaskProgress {
    /// `work` is in any unit that is proportional to time.
    pub fn new(title: String, work: u64) -> Self {
        let mut progress = Self {
            title,
            started: Instant::now(),
            done: 0,
            work: work.max(1),
        };
        progress.advance(0);
        progress
    }

    pub fn advance(&mut self, work: u64) {
        self.done += work;
        SHOW.get().inspect(|show| show(Some(self)));
    }
}

impl Drop for TaskProgress {
    fn drop(&mut self) {
        SHOW.get().inspect(|show| show(None));
    }
}
