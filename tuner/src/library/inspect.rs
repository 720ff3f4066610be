//! Asking a library about itself. That happens in a child process, because loading a library
//! installs its signal handlers, fixes its settings for good, and may crash.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{Read, Seek};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, bail};
use serde::{Deserialize, Serialize};

use super::Settings;
use super::debug::DEBUG_ONLY;
use super::site::OPEN_MPI_CONFIGURATION;
use crate::mpi::{Loaded, Variable};

/// Loading a library from a cold parallel file system can take this long.
const TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Inspection {
    pub version_text: String,
    /// With the values that the environment and the configuration files give them.
    pub variables: BTreeMap<String, Variable>,
}

/// Loads the library into this process, as the hidden command `inspect` does.
pub fn in_process(library: &Path) -> anyhow::Result<Inspection> {
    let loaded = Loaded::open(library)?;
    let wanted = |name: &str| {
        let whole = ["pml", "btl", "mtl", OPEN_MPI_CONFIGURATION, DEBUG_ONLY];
        name.starts_with("coll") || name.starts_with("MPIR_CVAR_") || whole.contains(&name)
    };
    let mut variables = loaded.tools()?.variables(wanted);
    // Intel MPI reads its own names for the variables only when a job starts.
    for variable in variables.values_mut() {
        if let Some(value) = alias(variable).and_then(|name| std::env::var(name).ok()) {
            variable.value = value;
        }
    }
    Ok(Inspection {
        version_text: loaded.version()?,
        variables,
    })
}

/// The `I_MPI_` name of one of Intel MPI's variables.
pub fn alias(variable: &Variable) -> Option<&str> {
    variable
        .description
        .split_once("@Alias:#")?
        .1
        .split_whitespace()
        .next()
}

/// Inspects `library` as a rank with `environment` added would see it.
pub fn inspect(library: &Path, environment: &Settings) -> anyhow::Result<Inspection> {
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
