//! Runs short commands, such as Slurm's queries, under a deadline.

use std::io::{self, Read, Seek};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, bail};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

/// Slurm's own clients give up on a silent controller well before this.
const QUERY_LIMIT: Duration = Duration::from_secs(60);
/// How long a launcher gets to take its ranks down with it.
const GRACE: Duration = Duration::from_secs(1);

/// The standard output of a Slurm client that succeeded.
pub fn ask(program: &str, arguments: &[&str]) -> anyhow::Result<String> {
    // Files, unlike pipes, cannot fill up while we wait.
    let (mut output, mut errors) = (tempfile::tempfile()?, tempfile::tempfile()?);
    let child = Command::new(program)
        .args(arguments)
        .stdin(Stdio::null())
        .stdout(output.try_clone()?)
        .stderr(errors.try_clone()?)
        .spawn()
        .with_context(|| format!("cannot run Slurm's `{program}`; is it on PATH?"))?;
    match finish(child, Instant::now() + QUERY_LIMIT)? {
        Some(status) if status.success() => Ok(text_of(&mut output)?),
        Some(_) => bail!("`{program}` failed: {}", text_of(&mut errors)?.trim()),
        None => bail!("`{program}` gave no answer; is Slurm's controller up?"),
    }
}

fn text_of(file: &mut (impl Read + Seek)) -> io::Result<String> {
    file.rewind()?;
    io::read_to_string(file)
}

/// The child's status, or `None` if it had to be ended at the deadline.
pub fn finish(mut child: Child, deadline: Instant) -> io::Result<Option<ExitStatus>> {
    let status = wait_until(&mut child, deadline)?;
    if status.is_none() {
        kill(Pid::from_raw(child.id() as i32), Signal::SIGTERM)?;
        if wait_until(&mut child, Instant::now() + GRACE)?.is_none() {
            child.kill()?;
            child.wait()?;
        }
    }
    Ok(status)
}

fn wait_until(child: &mut Child, deadline: Instant) -> io::Result<Option<ExitStatus>> {
    loop {
        let status = child.try_wait()?;
        if status.is_some() || Instant::now() >= deadline {
            return Ok(status);
        }
        thread::sleep(Duration::from_millis(5));
    }
}
