//! A release's guard, seen from ordinary programs: a job runs tuned, or exactly as it does untuned.

mod nodes;
mod pairs;
mod pins;
mod programs;

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use colltune_decision_tables::Collective;

use crate::obeyed::{ship_threshold, unlike_reduces};
use crate::rig::{Rig, succeed};

const SOURCE: &str = ". ship/env.sh";

/// Ships a table that changes how five ranks add floats, and gives its release.
fn ship(rig: &Rig) -> PathBuf {
    ship_threshold(rig, Collective::Reduce, unlike_reduces(rig));
    let script = rig.path("ship/env.sh").canonicalize().unwrap();
    script.parent().unwrap().into()
}

fn source_file(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("tests/mpi")
        .join(name)
}

/// Writes a shell script into the rig's folder, and gives its path.
fn script(rig: &Rig, name: &str, body: &str) -> String {
    let path = rig.path(name);
    fs::write(&path, format!("#!/bin/sh\n{body}\n")).unwrap();
    fs::set_permissions(&path, fs::Permissions::from_mode(0o755)).unwrap();
    path.display().to_string()
}

/// A job script that runs `first`, and then the launcher with five ranks of `line`: further flags,
/// the program and its arguments. `./ordinary` is built for it.
fn job(rig: &Rig, first: &str, line: &str) -> Command {
    // This builds the program.
    rig.job(None, 5, "ordinary");
    let flags = match rig.is_open_mpi() {
        true => "--allow-run-as-root --oversubscribe --mca mpi_yield_when_idle 1",
        false => "",
    };
    let launch = format!("exec timeout 120 {} {flags} -n 5 {line}", rig.launcher);
    let mut command = Command::new("bash");
    command.args(["-c", &format!("set -e\n{first}\n{launch}")]);
    command.current_dir(rig.path("")).env("HOME", rig.path(""));
    command
}

/// What a job prints that must run right.
struct Run {
    fingerprints: Vec<String>,
    text: String,
}

#[track_caller]
fn run(rig: &Rig, first: &str, line: &str) -> Run {
    let text = succeed(&mut job(rig, first, line));
    let prints = text.lines().filter(|line| line.starts_with("fingerprint"));
    let fingerprints: Vec<_> = prints.map(String::from).collect();
    assert_eq!(fingerprints.len(), 2, "{text}");
    Run { fingerprints, text }
}

/// The fingerprints of `line` without any table, and those that the shipped one must give: its
/// first algorithm's for the smaller size, and its second's for the larger.
fn untuned_and_tuned(rig: &Rig, first: &str, line: &str) -> [Vec<String>; 2] {
    let forced = |(at, algorithm): (usize, &str)| {
        let pin = rig.pin(&Collective::Reduce, algorithm).into_iter();
        let exports: String = pin
            .map(|(name, value)| format!("export {name}={value}\n"))
            .collect();
        run(rig, &(exports + first), line).fingerprints.remove(at)
    };
    let tuned: Vec<_> = unlike_reduces(rig)
        .into_iter()
        .enumerate()
        .map(forced)
        .collect();
    let untuned = run(rig, first, line).fingerprints;
    assert_ne!(untuned, tuned, "the default would pass too");
    [untuned, tuned]
}
