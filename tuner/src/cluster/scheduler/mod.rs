//! Batch schedulers, behind one trait. A new one is a module here and an entry in [`SCHEDULERS`].

mod flux;
mod grid_engine;
pub mod hostfile;
mod lsf;
mod pbs;
mod slurm;

use std::collections::BTreeSet;
use std::fmt::Debug;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Result, bail};
use colltune_libraries::Library;
use serde::Serialize;

use crate::cluster::command::capture;

/// The first that is active counts. Flux often runs inside another's job, and Slurm can set PBS's variables.
pub const SCHEDULERS: &[&dyn Scheduler] = &[
    &flux::Flux,
    &slurm::Slurm,
    &pbs::Pbs,
    &lsf::Lsf,
    &grid_engine::GridEngine,
];

/// A node with a number of ranks: those that fit in a pool, those to start in a placement.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Host {
    pub name: String,
    pub slots: u32,
}

impl Host {
    /// The slots of a host whose cores nobody has told.
    pub const UNCOUNTED: u32 = 0;
}

/// A scheduler, and the allocation that it has given this process.
pub trait Scheduler: Debug + Sync {
    /// Whether this process runs inside one of the scheduler's allocations.
    fn is_active(&self) -> bool;

    /// The allocation's nodes, each with the ranks that fit on it.
    fn hosts(&self) -> Result<Vec<Host>>;

    /// The part of the cluster that the allocation lies in.
    fn partition(&self) -> Option<String> {
        None
    }

    /// The time until the allocation ends, if it has a limit.
    fn time_left(&self) -> Option<Duration> {
        None
    }

    /// The allocation's nodes that the scheduler has given up on.
    fn hosts_down(&self) -> BTreeSet<String> {
        BTreeSet::new()
    }

    /// Adapts the command of an MPI library's launcher to the allocation.
    fn prepare_launch(&self, _command: &mut Command) {}

    /// `None` if only the libraries' launchers start ranks.
    fn launcher(&self) -> Option<&dyn SchedulerLauncher> {
        None
    }

    /// `None` if `--submit` cannot use the scheduler.
    fn queue(&self) -> Option<&dyn BatchQueue> {
        None
    }
}

/// A scheduler's own launcher, which serves any MPI library.
pub trait SchedulerLauncher: Debug + Sync {
    fn program(&self) -> &'static str;

    /// Completes `command`, which holds the launcher and the user's flags, up to the program's name.
    fn arrange(&self, command: &mut Command, step: &JobStep);

    /// A command, up to the program's name, that starts a plain process on each of `hosts`.
    fn on_each(&self, hosts: &[Host]) -> Command;
}

/// One launch by a scheduler's launcher.
pub struct JobStep<'a> {
    /// `None` for the built-in runtime.
    pub library: Option<&'static dyn Library>,
    /// Each host's `slots` is its rank count.
    pub placement: &'a [Host],
    /// If false, the scheduler chooses the hosts.
    pub names_hosts: bool,
    pub oversubscribed: bool,
}

/// How a scheduler takes batch jobs.
pub trait BatchQueue {
    /// The scheduler's name in messages.
    fn title(&self) -> &'static str;

    /// The program that submits a script, which is also the script's extension.
    fn submitter(&self) -> &'static str;

    /// The working nodes of a partition, or of the default one, and the fewest cores on any.
    fn partition_shape(&self, partition: Option<&str>) -> Option<(u32, u32)>;

    /// The script's lines that ask for `nodes` whole nodes, and for a log in `folder`.
    fn directives(&self, options: &BatchOptions, folder: &str, nodes: usize) -> Result<String>;

    fn submit(&self, script: &Path) -> Result<QueuedJob>;
}

/// What the user asks of a batch job.
#[derive(Clone, Default)]
pub struct BatchOptions {
    pub account: Option<String>,
    pub partition: Option<String>,
    /// In the scheduler's own forms.
    pub time: Option<String>,
    /// Further options for the scheduler, each as a shell would split it.
    pub extra: Vec<String>,
}

/// A job that the scheduler accepted.
#[derive(Serialize)]
pub struct QueuedJob {
    pub job: String,
    pub log: PathBuf,
    /// The job's exit status if the scheduler was told to wait for it, else 0.
    pub exit_status: i32,
}

/// The scheduler whose allocation this process runs in.
pub fn active() -> Option<&'static dyn Scheduler> {
    SCHEDULERS.iter().copied().find(|it| it.is_active())
}

/// The schedulers' launcher that `program` names, if it names one.
pub fn launcher_named(program: &str) -> Option<&'static dyn SchedulerLauncher> {
    let mut launchers = SCHEDULERS.iter().filter_map(|it| it.launcher());
    launchers.find(|it| Path::new(program).ends_with(it.program()))
}

/// The standard output of a scheduler's client that succeeded.
fn ask(program: &str, arguments: &[&str]) -> Result<String> {
    match capture(Command::new(program).args(arguments)) {
        Ok(answer) if answer.status.success() => Ok(answer.output),
        Ok(answer) => bail!("`{program}` failed: {}", answer.errors.trim()),
        Err(error) if error.kind() == ErrorKind::TimedOut => {
            bail!("`{program}` gave no answer; is the scheduler up?")
        }
        Err(error) => bail!("cannot run the scheduler's `{program}`; is it on PATH?: {error}"),
    }
}

/// Reads `[[[days-]hours:]minutes:]seconds`. `UNLIMITED` gives `None`.
fn parse_time(text: &str) -> Option<Duration> {
    let fields = text.trim().rsplit([':', '-']).zip([1, 60, 3600, 86400]);
    let seconds = fields.map(|(field, unit)| Some(u64::from(field.parse::<u32>().ok()?) * unit));
    seconds.sum::<Option<u64>>().map(Duration::from_secs)
}
