//! A run in which `tune` is sure to find a rule and to see it hold, without any luck in timing.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use assert_cmd::prelude::*;
use colltune_decision_tables::Collective;
use colltune_models::timings::{self, Micros};

/// Compiles one of `tests/faults` into a shared object in `folder`.
pub fn fault_library(name: &str, folder: &Path) -> PathBuf {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/faults/{name}.c"));
    let library = folder.join(format!("{name}.so"));
    if !library.exists() {
        let mut compile = Command::new("cc");
        compile.args(["-shared", "-fPIC", "-o"]);
        compile.args([&library, &source]).arg("-ldl");
        compile.assert().success();
    }
    library
}

/// Makes the ranks of this colltune command slow wherever no release is in force.
pub fn slow_untuned<'a>(command: &'a mut Command, folder: &Path) -> &'a mut Command {
    command.env("LD_PRELOAD", fault_library("slow_untuned", folder))
}

/// Rewrites a finished sweep, so that the default of `collective` loses by far to all its rivals,
/// and the default of each other collective wins. Every row comes four times, so that none is measured again.
pub fn make_default_lose(run: &Path, collective: &Collective) {
    let path = run.join("timings.csv");
    let mut rows = timings::read(&[&path]).unwrap().rows;
    for row in rows.iter_mut().filter(|row| row.time.is_ok()) {
        let loses = row.choice.is_default() == (row.collective == *collective);
        row.time = Ok(Micros(if loses { 1000.0 } else { 10.0 }));
    }
    let rows = vec![rows; 4].concat();
    fs::write(path, timings::to_csv(&rows)).unwrap();
}
