//! Runs short-lived programs under a deadline.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use wait_timeout::ChildExt;

/// Loading a library from a cold parallel file system can take this long. A scheduler's clients
/// give up on a silent controller well before.
const TIMEOUT: Duration = Duration::from_secs(60);
/// How long a launcher gets to end its ranks.
const GRACE: Duration = Duration::from_secs(1);

/// What a program printed, and how it ended.
pub struct Captured {
    pub status: ExitStatus,
    pub output: String,
    pub errors: String,
}

pub fn capture(command: &mut Command) -> io::Result<Captured> {
    // Files, unlike pipes, cannot fill up while we wait.
    let (output, errors) = (tempfile::tempfile()?, tempfile::tempfile()?);
    let child = command
        .stdin(Stdio::null())
        .stdout(output.try_clone()?)
        .stderr(errors.try_clone()?)
        .spawn()?;
    let text = |mut file: File| {
        let mut bytes = Vec::new();
        file.rewind()?;
        file.read_to_end(&mut bytes)?;
        io::Result::Ok(String::from_utf8_lossy(&bytes).into_owned())
    };
    Ok(Captured {
        status: finish(child, TIMEOUT)?,
        output: text(output)?,
        errors: text(errors)?,
    })
}

/// Waits for the child. After `timeout` it is ended, and the error is `TimedOut`.
pub fn finish(mut child: Child, timeout: Duration) -> io::Result<ExitStatus> {
    if let Some(status) = child.wait_timeout(timeout)? {
        return Ok(status);
    }
    kill(Pid::from_raw(child.id() as i32), Signal::SIGTERM)?;
    if child.wait_timeout(GRACE)?.is_none() {
        child.kill()?;
        child.wait()?;
    }
    let cause = format!("no answer in {} s", timeout.as_secs());
    Err(io::Error::new(io::ErrorKind::TimedOut, cause))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_child_that_outlasts_its_timeout_is_ended() -> io::Result<()> {
        let child = Command::new("sleep").arg("600").spawn()?;
        let pid = Pid::from_raw(child.id() as i32);
        let error = finish(child, Duration::from_millis(1)).unwrap_err();
        assert_eq!(error.kind(), io::ErrorKind::TimedOut);
        assert!(kill(pid, None).is_err());
        Ok(())
    }
}
