//! Runs a shell scenario inside a rig, and reads what it left behind.

use std::path::Path;
use std::process::Command;
use std::{env, fs};

use tempfile::TempDir;

/// The folder in which a scenario ran.
pub struct Outcome(TempDir);

/// Runs `scenario` under `bash -e` in a new folder, with `colltune` and the rigs on `PATH`
/// and the functions of `helpers.sh`. `rig` is a script's name with its options.
pub fn run(rig: &str, scenario: &str) -> Outcome {
    let rigs = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/rigs");
    let binaries = Path::new(env!("CARGO_BIN_EXE_colltune")).parent().unwrap();
    let inherited = env::var_os("PATH").unwrap();
    let path = [binaries.into(), rigs.clone()]
        .into_iter()
        .chain(env::split_paths(&inherited));
    let folder = tempfile::tempdir().unwrap();
    let script = format!("{}\n{scenario}", include_str!("helpers.sh"));
    let mut words = rig.split(' ');
    let output = Command::new(rigs.join(words.next().unwrap()))
        .args(words)
        .args(["bash", "-ec", &script])
        .env("PATH", env::join_paths(path).unwrap())
        .current_dir(&folder)
        .output()
        .unwrap();
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{}: {errors}", output.status);
    Outcome(folder)
}

impl Outcome {
    pub fn text(&self, file: &str) -> String {
        fs::read_to_string(self.0.path().join(file))
            .unwrap_or_else(|error| panic!("{file}: {error}"))
    }

    /// All that a command run by `record` printed, given that it ended with `status`.
    #[track_caller]
    pub fn printed(&self, name: &str, status: i32) -> String {
        let printed = self.text(&format!("{name}.out")) + &self.text(&format!("{name}.err"));
        let ended = self.text(&format!("{name}.status"));
        assert_eq!(ended.trim(), status.to_string(), "{name}: {printed}");
        printed
    }
}

#[track_caller]
pub fn assert_holds(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "`{part}` is missing from:\n{text}");
    }
}
