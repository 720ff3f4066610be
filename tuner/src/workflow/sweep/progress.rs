//! A progress bar on a terminal, and a line now and then in a batch job's log.

use std::fmt::Display;
use std::time::{Duration, Instant};

use indicatif::{HumanDuration, ProgressBar, ProgressFinish, ProgressStyle};

use crate::cli::output;

const LINE_EVERY: Duration = Duration::from_secs(10);

pub struct TaskProgress {
    bar: ProgressBar,
    started: Instant,
    last_line: Instant,
}

impl TaskProgress {
    /// `work` is in any unit that is proportional to time.
    pub fn new(title: String, work: u64) -> Self {
        let style = ProgressStyle::with_template("{prefix} {wide_bar} {percent:>3}%, {msg} left");
        let bar = ProgressBar::new(work.max(1))
            .with_prefix(title)
            .with_message("some time");
        let bar = bar
            .with_style(style.expect("the template is valid"))
            .with_finish(ProgressFinish::AndClear);
        Self {
            bar,
            started: Instant::now(),
            last_line: Instant::now(),
        }
    }

    pub fn advance(&mut self, work: u64) {
        self.bar.inc(work);
        let done =
            (self.bar.position().max(1) as f64 / self.bar.length().unwrap_or(1) as f64).min(1.0);
        let left = HumanDuration(self.started.elapsed().mul_f64(1.0 / done - 1.0));
        self.bar.set_message(left.to_string());
        if self.bar.is_hidden() && self.last_line.elapsed() > LINE_EVERY {
            output::note(format_args!(
                "{}: {:.0}%, {left} left",
                self.bar.prefix(),
                done * 100.0
            ));
            self.last_line = Instant::now();
        }
    }

    /// Takes the bar away while `action` may print.
    pub fn suspend<T>(&self, action: impl FnOnce() -> T) -> T {
        self.bar.suspend(action)
    }

    pub fn warn(&self, text: impl Display) {
        self.suspend(|| output::warn(text));
    }
}
