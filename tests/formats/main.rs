//! `lookup`, `export`, `ship`, `lint` and `diff`, as a user runs them.

#[path = "../common/mod.rs"]
mod common;

mod commands;
mod damaged;
mod default_trees;
mod samples;
mod shipping;

use std::fs;
use std::process::{Command, Output};

use tempfile::TempDir;

/// Binomial below 4 KiB and a chain from there, for 4 to 8 procs.
const TABLE: &str = "\
version: 1
collectives:
  bcast:
    swept: {procs: 4 to 8, bytes: 4 to 1M}
    rules:
    - {if: bytes < 4K, use: binomial}
    - {use: chain, with: fanout=2}
";

fn folder_with(files: &[(&str, &str)]) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    for (name, content) in files {
        fs::write(folder.path().join(name), content).unwrap();
    }
    folder
}

/// Standard output and standard error of a command that must exit with `status`.
#[track_caller]
fn printed(command: &mut Command, status: i32) -> (String, String) {
    let Output {
        status: got,
        stdout,
        stderr,
    } = command.output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    let (stdout, stderr) = (text(stdout), text(stderr));
    assert_eq!(got.code(), Some(status), "{command:?}\n{stdout}\n{stderr}");
    (stdout, stderr)
}
