//! Child processes that cannot outlive the command.
#![allow(unsafe_code)]

use std::io::PipeReader;
use std::os::unix::process::CommandExt;
use std::process::{Child, ChildStdin, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use nix::sys::prctl::set_pdeathsig;
use nix::sys::signal::{Signal, killpg};
use nix::sys::wait::{Id, WaitPidFlag, WaitStatus, waitid};
use nix::unistd::Pid;

use crate::cluster::signals;

/// A launcher needs a moment after SIGTERM to end its ranks on other nodes.
const GRACE: Duration = Duration::from_secs(5);

/// A launcher, or the ranks of a local job. Each leads a process group.
pub struct Processes(Vec<Child>);

impl Processes {
    /// Returns the first command's standard input, and everything that they all print.
    pub fn spawn(commands: Vec<Command>) -> Result<(Self, ChildStdin, [PipeReader; 2])> {
        signals::catch()?;
        let ((out, out_writer), (err, err_writer)) = (std::io::pipe()?, std::io::pipe()?);
        let mut processes = Self(Vec::new());
        for mut command in commands {
            let input = processes
                .0
                .first()
                .map_or(Stdio::piped(), |_| Stdio::null());
            command
                .stdin(input)
                .stdout(out_writer.try_clone()?)
                .stderr(err_writer.try_clone()?);
            // Ctrl-C then reaches this process alone, and is never taken for a rank's crash.
            command.process_group(0);
            end_with_this_process(&mut command);
            let program = command.get_program().to_owned();
            let child = command
                .spawn()
                .with_context(|| format!("cannot start {}", program.display()))?;
            processes.0.push(child);
        }
        let input = processes.0.first_mut().and_then(|first| first.stdin.take());
        let input = input.context("a launch needs at least one rank")?;
        Ok((processes, input, [out, err]))
    }

    pub fn any_ended(&self) -> bool {
        self.0.iter().any(has_ended)
    }

    /// Gives the processes `timeout` to end by themselves, then asks, then kills. Returns the first one's status.
    pub fn stop(&mut self, timeout: Duration) -> Option<u8> {
        for (wait, signal) in [(timeout, Signal::SIGTERM), (GRACE, Signal::SIGKILL)] {
            let deadline = Instant::now() + wait;
            while !self.0.iter().all(has_ended) && Instant::now() < deadline {
                std::thread::sleep(Duration::from_millis(2));
            }
            for child in &self.0 {
                let _ = killpg(pid(child), signal);
            }
        }
        let statuses = Vec::from_iter(self.0.drain(..).map(|mut child| child.wait().ok()));
        statuses.first()?.map(super::foreground::code)
    }
}

impl Drop for Processes {
    fn drop(&mut self) {
        self.stop(Duration::ZERO);
    }
}

pub(super) fn end_with_this_process(command: &mut Command) {
    // SAFETY: between fork and exec the closure makes one system call, and neither
    // allocates nor takes a lock.
    unsafe { command.pre_exec(|| Ok(set_pdeathsig(Signal::SIGTERM)?)) };
}

fn pid(child: &Child) -> Pid {
    Pid::from_raw(child.id() as i32)
}

/// Leaves the child unreaped, so that its group's id cannot pass to a stranger.
fn has_ended(child: &Child) -> bool {
    let flags = WaitPidFlag::WEXITED | WaitPidFlag::WNOHANG | WaitPidFlag::WNOWAIT;
    waitid(Id::Pid(pid(child)), flags) != Ok(WaitStatus::StillAlive)
}
