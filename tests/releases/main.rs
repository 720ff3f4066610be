//! Releases in a `ship/` folder, `rollback`, and what counts as verified.

#[path = "../common/mod.rs"]
mod common;

mod evidence;
mod failures;
mod history;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use assert_cmd::prelude::*;
use tempfile::TempDir;

/// The names that the manual gives for a folder for Open MPI.
const NAMES: [&str; 7] = [
    "env.sh",
    "rules.conf",
    "table.yaml",
    "ship.yaml",
    "site-wide.txt",
    "modulefiles/colltune-table",
    "modulefiles/colltune-table.lua",
];

/// A folder with the tables `1.yaml` to `8.yaml`, which differ in a threshold of that many KiB.
struct Site(TempDir);

impl Site {
    fn new() -> Self {
        let site = Self(tempfile::tempdir().unwrap());
        for number in 1..=8 {
            let table = format!(
                "version: 1\ncollectives:\n  reduce:\n    swept: {{procs: 2 to 5, bytes: 4 to 1M}}\n    \
                 rules: [{{if: bytes < {number}K, use: linear}}, use: default]\n"
            );
            fs::write(site.path(&format!("{number}.yaml")), table).unwrap();
        }
        site
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn colltune(&self, arguments: &str) -> Command {
        common::run(self.0.path(), arguments)
    }

    fn json(&self, arguments: &str) -> serde_json::Value {
        common::json(&mut self.colltune(arguments))
    }

    fn ship(&self, table: u32, folder: &str) -> Command {
        self.colltune(&format!("ship {table}.yaml --to openmpi4 --out {folder}"))
    }

    /// Runs a script that must succeed, with `colltune` and `$FIXTURES` at hand.
    fn shell(&self, script: &str) -> String {
        let mut shell = Command::new("bash");
        shell.current_dir(self.0.path()).arg("-ec");
        shell.arg(format!("colltune() {{ \"$0\" \"$@\"; }}\n{script}"));
        shell.arg(env!("CARGO_BIN_EXE_colltune"));
        shell.env(
            "FIXTURES",
            Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures"),
        );
        let done = shell.assert().success();
        String::from_utf8_lossy(&done.get_output().stdout).into_owned()
    }

    fn text(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_else(|cause| panic!("{name}: {cause}"))
    }

    /// What each of the manual's names leads to.
    fn in_force(&self, folder: &str) -> BTreeMap<&'static str, String> {
        NAMES
            .map(|name| (name, self.text(&format!("{folder}/{name}"))))
            .into()
    }

    /// Whether the folder's table and tuning file are both those of the table with this number.
    fn serves(&self, folder: &str, table: u32) -> bool {
        let files = self.in_force(folder);
        files["table.yaml"].contains(&format!("< {table} KiB"))
            && files["rules.conf"].contains(&format!("\n  {} ", table * 1024))
    }
}
