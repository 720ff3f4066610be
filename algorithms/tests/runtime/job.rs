//! Starts a test's ranks: copies of the test program that run only that test.
#![allow(dead_code, reason = "each test binary uses a part of this module")]

use std::ffi::OsStr;
use std::path::PathBuf;
use std::process::{self, Child, Command, Stdio};
use std::time::Duration;
use std::{env, fs, thread};

use colltune_algorithms::LocalJob;
use tempfile::NamedTempFile;
use wait_timeout::ChildExt;

const IN_RANK: &str = "COLLTUNE_TEST_IN_RANK";
const CASE: &str = "COLLTUNE_TEST_CASE";
const TIMEOUT: Duration = Duration::from_secs(400);

#[derive(Clone)]
pub struct Job {
    variables: Vec<(String, String)>,
}

/// The command line that runs the current test alone.
pub fn this_test() -> Vec<String> {
    let program = env::current_exe().unwrap().display().to_string();
    let name = thread::current().name().unwrap().to_owned();
    let flags = ["--exact", "--include-ignored", "--nocapture", "--quiet"].map(String::from);
    [program, name].into_iter().chain(flags).collect()
}

/// One of the repository's rigs, found from either package that uses this module.
pub fn rig(name: &str) -> Command {
    let package = PathBuf::from(env!("CARGO_MANIFEST_DIR"));
    let mut places = package
        .ancestors()
        .map(|up| up.join("tests/rigs").join(name));
    Command::new(
        places
            .find(|path| path.exists())
            .expect("the rigs are in the repository"),
    )
}

/// This rank's number, before it has joined.
pub fn own_rank() -> u32 {
    env::var("COLLTUNE_RANK").unwrap().parse().unwrap()
}

impl Job {
    /// In a rank, runs `body` on the job's case and exits. In the test itself, returns.
    pub fn of(body: impl FnOnce(&str)) -> Self {
        if env::var_os(IN_RANK).is_some() {
            body(&env::var(CASE).unwrap_or_default());
            process::exit(0);
        }
        let variables = Vec::new();
        Self { variables }
            .with(IN_RANK, "1")
            .with("COLLTUNE_TABLE", "")
    }

    pub fn with(&self, name: &str, value: impl ToString) -> Self {
        let mut job = self.clone();
        job.variables.push((name.into(), value.to_string()));
        job
    }

    pub fn over(&self, transport: &str) -> Self {
        self.with("COLLTUNE_TRANSPORT", transport)
    }

    pub fn case(&self, case: impl ToString) -> Self {
        self.with(CASE, case)
    }

    /// Starts the ranks, each through `wrapper` if that is not empty.
    pub fn start(&self, procs: u32, wrapper: &[&str]) -> Vec<Process> {
        let job = LocalJob::new(procs).unwrap();
        let start = |rank| {
            let mut command = Command::new("env");
            self.spawn(command.args(wrapper).envs(job.environment(rank)))
        };
        (0..procs).map(start).collect()
    }

    /// Returns what each rank printed. All must succeed.
    pub fn run(&self, procs: u32) -> Vec<String> {
        self.start(procs, &[])
            .into_iter()
            .map(Process::succeed)
            .collect()
    }

    /// Has `launcher` start the ranks, and returns what they printed. It must succeed.
    pub fn launch<S: AsRef<OsStr>>(
        &self,
        mut launcher: Command,
        flags: impl IntoIterator<Item = S>,
    ) -> String {
        self.spawn(launcher.args(flags)).succeed()
    }

    fn spawn(&self, command: &mut Command) -> Process {
        let log = NamedTempFile::new().unwrap();
        let output = || log.as_file().try_clone().unwrap();
        command.args(this_test()).envs(self.variables.clone());
        let child = command
            .stdin(Stdio::null())
            .stdout(output())
            .stderr(output())
            .spawn();
        Process {
            child: child.unwrap_or_else(|error| panic!("{:?}: {error}", command.get_program())),
            log,
        }
    }
}

/// Killed when dropped.
pub struct Process {
    child: Child,
    log: NamedTempFile,
}

impl Process {
    pub fn succeed(mut self) -> String {
        let status = self.child.wait_timeout(TIMEOUT).unwrap();
        let log = fs::read_to_string(&self.log).unwrap();
        assert!(
            status.is_some_and(|status| status.success()),
            "{status:?}\n{log}"
        );
        log
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}
