//! Standard error: notes, warnings, and progress as a bar or, in a batch job's log, as lines.

use std::io::{self, Write};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use indicatif::{HumanDuration, ProgressBar, ProgressFinish, ProgressStyle};
use log::{Level, LevelFilter, Log, Metadata, Record};

use crate::cluster::secrets;
use crate::workflow::progress::{self, TaskProgress};

const LINE_EVERY: Duration = Duration::from_secs(10);

/// The bar of the step under way, and when its last line was printed.
static BAR: Mutex<Option<(ProgressBar, Instant)>> = Mutex::new(None);

/// Prints from now on what the layers below report.
pub fn install() {
    if log::set_logger(&StderrLog).is_ok() {
        log::set_max_level(LevelFilter::Info);
    }
    progress::SHOW.get_or_init(|| show);
}

struct StderrLog;

impl Log for StderrLog {
    fn enabled(&self, metadata: &Metadata) -> bool {
        metadata.target().starts_with("colltune")
    }

    fn log(&self, record: &Record) {
        let label = match record.level() {
            _ if !self.enabled(record.metadata()) => return,
            Level::Error => "error: ",
            Level::Warn => "warning: ",
            _ => "",
        };
        let line = format!("{label}{}", record.args());
        let print = || print_line(&secrets::seen().hide(&line));
        match BAR.lock().as_deref() {
            Ok(Some((bar, _))) => bar.suspend(print),
            _ => print(),
        }
    }

    fn flush(&self) {}
}

/// A closed standard error must not end a run.
fn print_line(line: &str) {
    let _ = writeln!(io::stderr(), "{line}");
}

fn show(progress: Option<&TaskProgress>) {
    let Ok(mut shown) = BAR.lock() else { return };
    let Some(progress) = progress else {
        *shown = None;
        return;
    };
    let (bar, last_line) = shown.get_or_insert_with(|| {
        let style = ProgressStyle::with_template("{prefix} {wide_bar} {percent:>3}%, {msg} left");
        let bar = ProgressBar::new(progress.work)
            .with_prefix(progress.title.clone())
            .with_style(style.expect("the template is valid"))
            .with_finish(ProgressFinish::AndClear);
        (bar, Instant::now())
    });
    if progress.done == 0 {
        return bar.set_message("some time");
    }
    let done = (progress.done as f64 / progress.work as f64).min(1.0);
    let left = HumanDuration(progress.started.elapsed().mul_f64(1.0 / done - 1.0));
    bar.set_position(progress.done);
    bar.set_message(left.to_string());
    if bar.is_hidden() && last_line.elapsed() > LINE_EVERY {
        let (title, percent) = (&progress.title, done * 100.0);
        print_line(&format!("{title}: {percent:.0}%, {left} left"));
        *last_line = Instant::now();
    }
}
