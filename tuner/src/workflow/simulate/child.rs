//! One child process with SimGrid and the platform loaded.

use std::io::{BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};
use std::process::{ChildStdin, Command};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use serde::de::DeserializeOwned;

use crate::cluster::{Processes, Stop, signals};
use crate::protocol::simulation::Schedules;

/// Loading a platform, or timing a stretch, takes seconds.
const DEADLINE: Duration = Duration::from_secs(600);
const POLL: Duration = Duration::from_millis(50);
/// The cause comes first in what SimGrid prints; a backtrace follows.
const LOG_BYTES: u64 = 4096;
const LOG_LINES: usize = 4;

pub struct SimulatorProcess {
    platform: PathBuf,
    input: ChildStdin,
    answers: Receiver<String>,
    /// The start of the child's standard error, once it has ended.
    log: Receiver<Vec<u8>>,
    _child: Processes,
}

impl SimulatorProcess {
    pub fn start(platform: &Path) -> Result<Self> {
        let mut command = Command::new(std::env::current_exe()?);
        command.args(["simulator", "--"]).arg(platform);
        let (child, input, [output, mut errors]) = Processes::spawn(vec![command])?;
        let ((answer, answers), (logged, log)) = (mpsc::channel(), mpsc::channel());
        std::thread::spawn(move || {
            let mut lines = BufReader::new(output).lines().map_while(Result::ok);
            lines.try_for_each(|line| answer.send(line))
        });
        std::thread::spawn(move || {
            let mut start = Vec::new();
            let _ = errors.by_ref().take(LOG_BYTES).read_to_end(&mut start);
            let _ = std::io::copy(&mut errors, &mut std::io::sink());
            logged.send(start)
        });
        Ok(Self {
            platform: platform.into(),
            input,
            answers,
            log,
            _child: child,
        })
    }

    /// Waits for the platform to load. Call it once, before anything else.
    pub fn hosts(&mut self) -> Result<u32> {
        self.answer()
    }

    /// In microseconds.
    pub fn time(&mut self, schedules: &Schedules) -> Result<f64> {
        let line = serde_json::to_string(schedules)? + "\n";
        // A child that is gone says why in its log, which the answer reports.
        let _ = self.input.write_all(line.as_bytes());
        self.answer()
    }

    fn answer<T: DeserializeOwned>(&self) -> Result<T> {
        let deadline = Instant::now() + DEADLINE;
        while Instant::now() < deadline {
            signals::check()?;
            match self.answers.recv_timeout(POLL) {
                Ok(line) => {
                    return serde_json::from_str(&line)
                        .context("SimGrid printed something unexpected");
                }
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return Err(self.failure()),
            }
        }
        let waited = humantime::format_duration(DEADLINE);
        bail!(Stop::Failed(format!(
            "SimGrid gave no answer within {waited}"
        )))
    }

    fn failure(&self) -> anyhow::Error {
        let log = self.log.recv_timeout(DEADLINE).unwrap_or_default();
        let log = String::from_utf8_lossy(&log);
        let platform = self.platform.display();
        if let Some(own) = log.strip_prefix("error: ") {
            return anyhow::anyhow!("{}", own.trim_end());
        }
        let lines = log.lines().map(str::trim).filter(|line| !line.is_empty());
        let cause = lines
            .take_while(|line| !line.contains("acktrace"))
            .take(LOG_LINES);
        match Vec::from_iter(cause).join("\n    ") {
            cause if cause.is_empty() => {
                Stop::Failed("the simulator was killed; it may have run out of memory".into())
                    .into()
            }
            cause => anyhow::anyhow!(
                "SimGrid cannot simulate {platform}\n  cause: {cause}\n  \
                 remedy: correct the platform file; every two hosts need a route"
            ),
        }
    }
}
