//! What the end-to-end tests share.
#![allow(dead_code, reason = "each test binary uses a part of this module")]

pub mod gain;
pub mod interrupt;
pub mod mounts;

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use assert_cmd::assert::{Assert, OutputAssertExt};

/// The binary, to be run in `folder`.
pub fn colltune(folder: &Path) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_colltune"));
    command.current_dir(folder).env_remove("COLLTUNE_TABLE");
    command
}

/// The binary with arguments that are split as a shell would.
pub fn run(folder: &Path, arguments: &str) -> Command {
    let mut command = colltune(folder);
    command.args(shlex::split(arguments).expect("the test's quotes are closed"));
    command
}

/// The JSON document of a command that must succeed.
pub fn json(command: &mut Command) -> serde_json::Value {
    let output = command.arg("--json").output().expect("colltune starts");
    assert!(
        output.status.success(),
        "{}\n{}",
        String::from_utf8_lossy(&output.stdout),
        String::from_utf8_lossy(&output.stderr)
    );
    serde_json::from_slice(&output.stdout).expect("standard output is one JSON document")
}

/// A folder that an ignored test needs, from one of the variables in `docs/testing.md`.
pub fn folder_from(variable: &str) -> PathBuf {
    std::env::var_os(variable)
        .unwrap_or_else(|| panic!("set {variable}; see docs/testing.md"))
        .into()
}

/// Whether slow matrices run whole, rather than as a seeded sample.
pub fn full() -> bool {
    std::env::var_os("COLLTUNE_TEST_FULL").is_some()
}

/// Changes a file in place, also a release's, which is read-only.
pub fn edit(path: &Path, text: &str) {
    fs::set_permissions(path, fs::Permissions::from_mode(0o644)).expect("the file exists");
    fs::write(path, text).expect("the file is writable");
}

pub fn script(path: &Path, body: &str) {
    fs::write(path, format!("#!/bin/bash\n{body}\n")).expect("the folder is writable");
    fs::set_permissions(path, fs::Permissions::from_mode(0o755)).expect("the file exists");
}

/// Runs a `tune` that must reach a verdict. On a noisy machine that may be "inconclusive".
#[track_caller]
pub fn concluded(tune: &mut Command) -> Assert {
    let ended = tune.assert();
    let is_inconclusive =
        String::from_utf8_lossy(&ended.get_output().stdout).contains("inconclusive");
    ended.code(if is_inconclusive { 3 } else { 0 })
}
