//! Asking a library about itself, in a child process.

use std::path::Path;
use std::process::Command;

use anyhow::Context;
use colltune_libraries::{Inspection, Values};

use crate::cluster::command::{Captured, capture};

/// Inspects `library` as a rank with `environment` added would see it.
pub fn inspect(library: &Path, environment: &Values) -> anyhow::Result<Inspection> {
    let mut command = Command::new(std::env::current_exe()?);
    command.arg("inspect").arg(library).envs(environment);
    let Captured { output, errors, .. } = capture(&mut command)?;
    // A library may print notes of its own around the answer.
    let answer = output
        .lines()
        .find_map(|line| serde_json::from_str(line).ok());
    answer.with_context(|| match errors.trim() {
        "" => "the library ended the process that loaded it".to_owned(),
        errors => errors.trim_start_matches("error: ").to_owned(),
    })
}
