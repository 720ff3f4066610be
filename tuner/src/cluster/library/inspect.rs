//! Asking a library about itself, in a child process.

use std::fs::File;
use std::io::{Read, Seek};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, bail};
use colltune_libraries::{Inspection, Values};

/// Loading a library from a cold parallel file system can take this long.
const TIMEOUT: Duration = Duration::from_secs(60);

/// Inspects `library` as a rank with `environment` added would see it.
pub fn inspect(library: &Path, environment: &Values) -> anyhow::Result<Inspection> {
    let mut command = Command::new(std::env::current_exe()?);
    command.arg("inspect").arg(library).envs(environment);
    let (output, errors) = capture(&mut command)?;
    // A library may print notes of its own around the answer.
    let answer = output
        .lines()
        .find_map(|line| serde_json::from_str(line).ok());
    answer.with_context(|| match errors.trim() {
        "" => "the library ended the process that loaded it".to_owned(),
        errors => errors.trim_start_matches("error: ").to_owned(),
    })
}

/// A short-lived program's standard output and standard error.
pub fn capture(command: &mut Command) -> anyhow::Result<(String, String)> {
    let (output, errors) = (tempfile::tempfile()?, tempfile::tempfile()?);
    command.stdin(Stdio::null());
    command
        .stdout(output.try_clone()?)
        .stderr(errors.try_clone()?);
    let mut child = command.spawn()?;
    let deadline = Instant::now() + TIMEOUT;
    while child.try_wait()?.is_none() {
        if Instant::now() > deadline {
            child.kill()?;
            child.wait()?;
            bail!("no answer in {} s", TIMEOUT.as_secs());
        }
        std::thread::sleep(Duration::from_millis(2));
    }
    let text = |mut file: File| {
        let mut bytes = Vec::new();
        file.rewind()?;
        file.read_to_end(&mut bytes)?;
        anyhow::Ok(String::from_utf8_lossy(&bytes).into_owned())
    };
    Ok((text(output)?, text(errors)?))
}
