//! A live launch: the command's end of the conversation with rank 0.

use std::collections::VecDeque;
use std::io::{BufRead, BufReader, Read, Write};
use std::process::ChildStdin;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use colltune_models::timings::Failure;

use super::process::Processes;
use super::{Cluster, WrongLauncher};
use crate::cluster::signals;
use crate::protocol::{self, Environment, Layout, RankInfo, Task, WorkerEvent, WorkerRequest};

/// How many lines of the launch's own output are kept for messages.
const LOG_LINES: usize = 200;
const POLL: Duration = Duration::from_millis(20);
/// Starting may wait for a scheduler or a slow file system.
const START_ALLOWANCE: Duration = Duration::from_secs(90);

/// How a launch was lost.
#[derive(Debug, thiserror::Error)]
#[error("the launch {}{log}", if *hung { "stopped answering" } else { "ended early" })]
pub struct LaunchLost {
    /// It fell silent, rather than ended.
    pub hung: bool,
    /// What rank 0 last said it was doing.
    pub step: Option<String>,
    /// The end of the launch's output, each line after a line break and a bar.
    log: String,
}

impl LaunchLost {
    pub fn failure(&self) -> Failure {
        match self.hung {
            true => Failure::Hung,
            false => Failure::Crashed,
        }
    }
}

/// Ranks that serve [`Task`]s. Dropping it ends them.
///
/// Errors hold a [`LaunchLost`] if the ranks crashed or hung, and a `Stop` if the user gave up.
pub struct Job {
    processes: Processes,
    input: ChildStdin,
    lines: Receiver<String>,
    log: VecDeque<String>,
    rank_infos: Vec<RankInfo>,
    timeout: Duration,
    alive: bool,
    /// Whether the launcher chose the hosts, so that only the number of ranks could be asked for.
    placed_by_launcher: bool,
}

impl Job {
    /// Starts ranks, and waits until they have found each other.
    pub fn start(cluster: &Cluster, layout: Layout, environment: &Environment) -> Result<Self> {
        signals::check()?;
        let (processes, input, outputs) = Processes::spawn(cluster.commands(layout, environment)?)?;
        let (sender, lines) = mpsc::channel();
        for output in outputs {
            forward_lines(output, sender.clone());
        }
        let (log, rank_infos, timeout) = (VecDeque::new(), Vec::new(), cluster.timeout);
        let job = Self {
            processes,
            input,
            lines,
            log,
            rank_infos,
            timeout,
            alive: false,
            placed_by_launcher: !cluster.places_ranks(),
        };
        job.await_hello(cluster, layout)
    }

    fn await_hello(mut self, cluster: &Cluster, layout: Layout) -> Result<Self> {
        let WorkerEvent::Hello(rank_infos) =
            self.next_event(self.timeout + START_ALLOWANCE, None)?
        else {
            bail!("rank 0 spoke before it had joined the other ranks");
        };
        if rank_infos.len() != layout.procs.0 as usize {
            bail!(WrongLauncher(format!(
                "asked for one job of {} ranks of {}, it started separate jobs of {}",
                layout.procs,
                cluster.runtime,
                rank_infos.len()
            )));
        }
        (self.rank_infos, self.alive) = (rank_infos, true);
        Ok(self)
    }

    /// Where each rank runs.
    pub fn rank_infos(&self) -> &[RankInfo] {
        &self.rank_infos
    }

    /// The ranks that make up `layout`, which is this launch's or a smaller one.
    pub fn members(&self, layout: Layout) -> Result<Vec<u32>> {
        let is_whole = self.placed_by_launcher && layout.procs.0 as usize == self.rank_infos.len();
        let whole = || is_whole.then(|| (0..layout.procs.0).collect());
        protocol::members(layout, &self.rank_infos).or_else(whole).with_context(|| {
            format!(
                "asked for {} ranks on {} node(s), but the launcher put {} ranks on {}\n  \
                 remedy: take host and placement flags out of --launcher, and name the hosts with --hostfile",
                layout.procs, layout.nodes, self.rank_infos.len(), protocol::by_host(self.rank_infos.iter().zip(0..)).len()
            )
        })
    }

    /// Whether ranks outnumber cores, which makes timings meaningless.
    pub fn oversubscribed(&self) -> bool {
        protocol::oversubscribed(&self.rank_infos)
    }

    /// The last lines that the launcher and the ranks have printed for people.
    pub fn log(&self) -> impl Iterator<Item = &str> {
        self.log.iter().map(String::as_str)
    }

    /// Runs a task on every rank, with the cluster's limit on silence.
    pub fn ask<T: Task>(&mut self, task: &T) -> Result<T::Reply> {
        self.ask_within(task, self.timeout + task.allowance())
    }

    /// Runs a task on every rank. It has hung if rank 0 says nothing for `silence`.
    pub fn ask_within<T: Task>(&mut self, task: &T, silence: Duration) -> Result<T::Reply> {
        self.alive = false;
        self.send(&task.clone().into())?;
        let mut step = None;
        loop {
            match self.next_event(silence, step.take())? {
                WorkerEvent::Step(name) => step = name,
                WorkerEvent::Reply(reply) => {
                    self.alive = true;
                    return Ok(serde_json::from_value(reply)?);
                }
                WorkerEvent::Hello(_) => bail!("the launcher started more than one job"),
            }
        }
    }

    fn send(&mut self, request: &WorkerRequest) -> Result<()> {
        let line = serde_json::to_string(request)? + "\n";
        // A closed pipe means that the launch has ended, which the wait for its answer reports.
        let _ = self.input.write_all(line.as_bytes());
        Ok(())
    }

    fn next_event(&mut self, silence: Duration, step: Option<String>) -> Result<WorkerEvent> {
        let deadline = Instant::now() + silence;
        let hung = loop {
            signals::check()?;
            match self.lines.recv_timeout(POLL) {
                Ok(line) => match WorkerEvent::parse(&line) {
                    Some(event) => return Ok(event),
                    None => self.remember(line),
                },
                Err(RecvTimeoutError::Timeout) if !self.processes.any_ended() => {}
                Err(_) => break false,
            }
            if Instant::now() > deadline {
                break true;
            }
        };
        self.processes.stop(Duration::ZERO);
        while let Ok(line) = self.lines.recv_timeout(POLL) {
            self.remember(line);
        }
        signals::check()?;
        let log = String::from_iter(self.log().take(20).map(|line| format!("\n  | {line}")));
        Err(LaunchLost { hung, step, log }.into())
    }

    fn remember(&mut self, line: String) {
        let line = super::secrets::seen().hide_anywhere(&line);
        if line.trim_matches(['-', '=', ' ']).is_empty() || self.log.contains(&line) {
            return;
        }
        if self.log.len() == LOG_LINES {
            self.log.pop_front();
        }
        self.log.push_back(line);
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        // Some libraries hang in MPI_Finalize, so even a healthy launch gets only so long.
        let asked_to_quit = self.alive && self.send(&WorkerRequest::Quit).is_ok();
        self.processes
            .stop(Duration::from_secs(if asked_to_quit { 3 } else { 0 }));
    }
}

fn forward_lines(output: impl Read + Send + 'static, lines: Sender<String>) {
    std::thread::spawn(move || {
        let mut read = BufReader::new(output).split(b'\n').map_while(Result::ok);
        read.try_for_each(|line| lines.send(String::from_utf8_lossy(&line).into_owned()))
    });
}
