//! Ends a sweep in the middle, and checks what is left.

use std::fs;
use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use assert_cmd::prelude::*;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::run;

#[derive(Clone, Copy, PartialEq)]
pub enum Ending {
    Killed,
    Interrupted,
}

pub fn wait_until(what: &str, mut done: impl FnMut() -> bool) -> Result<()> {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !done() {
        ensure!(Instant::now() < deadline, "waited in vain until {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
    Ok(())
}

/// The number of live processes that inherited this value in their environment.
fn marked(mark: &str) -> usize {
    let environments = fs::read_dir("/proc")
        .into_iter()
        .flatten()
        .flatten()
        .filter_map(|entry| fs::read(entry.path().join("environ")).ok());
    environments
        .filter(|environment| String::from_utf8_lossy(environment).contains(mark))
        .count()
}

pub fn check_resume_after(ending: Ending, flags: &str) -> Result<()> {
    let dir = tempfile::tempdir()?;
    let (mark, journal) = (
        format!("mark of {}", dir.path().display()),
        dir.path().join("r/timings.csv"),
    );
    let mut sweep = run(dir.path(), &format!("sweep {flags} --out r"))
        .env("TEST_MARK", &mark)
        .stderr(Stdio::null())
        .spawn()?;
    wait_until("a measurement is journalled", || {
        fs::read_to_string(&journal).is_ok_and(|rows| rows.contains(",ok\n"))
    })?;
    assert!(
        marked(&mark) >= 3,
        "the command and its ranks should be running"
    );
    let signal = if ending == Ending::Killed {
        Signal::SIGKILL
    } else {
        Signal::SIGINT
    };
    kill(Pid::from_raw(sweep.id() as i32), signal)?;
    assert_eq!(
        sweep.wait()?.code(),
        (ending == Ending::Interrupted).then_some(130)
    );
    wait_until("every rank is gone", || marked(&mark) == 0)?;

    let before = fs::read_to_string(&journal)?;
    run(dir.path(), "sweep --resume --out r").assert().success();
    let after = fs::read_to_string(&journal)?;
    assert!(after.starts_with(&before) && after.len() > before.len());
    assert!(!after.contains("crashed"), "{after}");
    Ok(())
}
