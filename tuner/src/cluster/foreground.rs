//! A user's own command, which takes as long as it takes.

use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitStatus};
use std::time::Duration;

use anyhow::{Context, Result};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGUSR1, SIGUSR2};
use signal_hook::iterator::SignalsInfo;
use signal_hook::iterator::exfiltrator::WithOrigin;
use wait_timeout::ChildExt;

use super::process::end_with_this_process;

/// Runs it on this terminal, and gives its status as a shell would. Signals for this process go to it.
pub fn run(command: &mut Command) -> Result<u8> {
    let mut signals = SignalsInfo::<WithOrigin>::new([SIGHUP, SIGINT, SIGTERM, SIGUSR1, SIGUSR2])?;
    end_with_this_process(command);
    let mut child = command
        .spawn()
        .with_context(|| format!("cannot start {}", command.get_program().display()))?;
    loop {
        if let Some(status) = child.wait_timeout(Duration::from_millis(100))? {
            return Ok(code(status));
        }
        // The terminal's own signals have reached the child too.
        for origin in signals.pending().filter(|origin| origin.process.is_some()) {
            kill(
                Pid::from_raw(child.id() as i32),
                Signal::try_from(origin.signal)?,
            )?;
        }
    }
}

pub fn code(status: ExitStatus) -> u8 {
    status
        .code()
        .or(status.signal().map(|signal| 128 + signal))
        .unwrap_or(1) as u8
}
