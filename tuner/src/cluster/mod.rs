//! Starting ranks: the runtime, its launcher and the hosts.

pub mod batch;
pub mod command;
mod discover;
pub mod foreground;
pub mod hosts;
mod job;
mod launcher;
pub mod library;
mod process;
mod runtime;
pub mod scheduler;
pub mod secrets;
mod settings;
pub mod signals;

use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use colltune_algorithms::LocalJob;
use colltune_decision_tables::Nodes;
use colltune_libraries::Installation;
use itertools::{Itertools, chain};

use crate::cluster::hosts::Pool;
use crate::cluster::scheduler::Host;
use crate::protocol::{Environment, Layout};

pub use job::{Job, LaunchLost};
pub use launcher::{Launcher, apply};
pub use process::Processes;
pub use runtime::Runtime;
pub(crate) use settings::serialize_as;
pub use settings::{RuntimeName, RuntimeSettings, TimeSpan, Via};
pub use signals::Stop;

/// A launcher that starts many jobs of one rank, where one job of many was asked for.
#[derive(Debug, thiserror::Error)]
#[error(
    "the launcher does not fit the library\n  cause: {0}\n  \
     remedy: give --launcher the library's own mpirun or mpiexec, or srun with the right --mpi"
)]
pub struct WrongLauncher(pub String);

#[derive(Debug, Default, thiserror::Error)]
#[error("some nodes have died")]
pub struct DeadHosts(pub Vec<String>);

#[derive(Clone, Debug)]
pub struct Cluster {
    pub runtime: Runtime,
    /// `None` for built-in ranks on this machine, which colltune starts itself.
    pub launcher: Option<Launcher>,
    pub pool: Pool,
    /// The value of `--transport`, which for an MPI only says that TCP is meant.
    pub transport: Option<colltune_algorithms::Transport>,
    /// How long ranks may stay silent.
    pub timeout: Duration,
}

impl Cluster {
    /// Whether the living hosts are enough for `layout`. A launcher that picks its own hosts may have any number.
    pub fn holds(&self, layout: Layout) -> bool {
        self.placement(layout).is_some()
    }

    /// Whether colltune decides which hosts a launch gets.
    pub fn places_ranks(&self) -> bool {
        self.launcher.as_ref().is_none_or(Launcher::takes_hosts)
    }

    /// Whether the launcher picks from hosts of which colltune knows nothing.
    fn has_unknown_hosts(&self) -> bool {
        self.pool.is_this_machine() && !self.places_ranks()
    }

    fn placement(&self, layout: Layout) -> Option<Vec<Host>> {
        let nodes = if self.has_unknown_hosts() {
            1
        } else {
            layout.nodes.0
        };
        self.pool.place(layout.procs, Nodes(nodes))
    }

    /// Whether `layout` fits well enough to show behaviour. A login node must not get a whole job's ranks.
    pub fn can_run(&self, layout: Layout) -> bool {
        const MOST_RANKS_OVERSUBSCRIBED: u32 = 16;
        let tolerable = |hosts: Vec<Host>| {
            self.has_unknown_hosts() && layout.spans_nodes()
                || !self.pool.is_oversubscribed(&hosts)
                || layout.ranks_per_node() <= MOST_RANKS_OVERSUBSCRIBED
        };
        self.placement(layout).is_some_and(tolerable)
    }

    /// The layout to launch for `layout`: one that also serves as many of `all` as it can, by sub-communicators.
    pub fn launch_layout(&self, layout: Layout, all: &[Layout]) -> Layout {
        let fits = |layout: &Layout| {
            let has_cores = |hosts: Vec<Host>| !self.pool.is_oversubscribed(&hosts);
            self.has_unknown_hosts() && layout.spans_nodes()
                || self.placement(*layout).is_some_and(has_cores)
        };
        if self.runtime.is_fixed_at_launch() || !fits(&layout) {
            return layout;
        }
        let served = all.iter().copied().filter(fits).chain([layout]);
        let launched = if self.pool.is_this_machine() {
            served.max()
        } else if !self.places_ranks() {
            // Only a launch of every slot is sure to have each layout among its ranks.
            let hosts = self.pool.hosts();
            return Layout::new(hosts.iter().map(|it| it.slots).sum(), hosts.len() as u32);
        } else {
            let nodes = served.clone().map(|layout| layout.nodes.0).max();
            let each = served.map(Layout::ranks_per_node).max();
            nodes
                .zip(each)
                .map(|(nodes, each)| Layout::new(nodes * each, nodes))
        };
        launched.filter(fits).unwrap_or(layout)
    }

    /// Starts the one of `layouts` that has the most nodes, among those that the living hosts hold.
    pub fn start_widest(&mut self, layouts: &[Layout], environment: &Environment) -> Result<Job> {
        loop {
            let possible = layouts.iter().copied().filter(|layout| self.holds(*layout));
            let widest = possible.max_by_key(|layout| (layout.nodes, layout.procs));
            let widest = widest.ok_or_else(|| Stop::Failed(self.too_few_hosts(layouts[0])))?;
            if let Some(job) = self.try_start(widest, environment)? {
                return Ok(job);
            }
        }
    }

    /// Starts ranks on the nodes asked for, or on all that are alive.
    pub fn start_on_living(
        &mut self,
        asked: Option<Nodes>,
        procs_on: impl Fn(u32) -> u32,
    ) -> Result<Job> {
        loop {
            let alive = self.pool.hosts().len() as u32;
            let nodes = asked.map_or(alive.min(procs_on(alive)), |nodes| nodes.0);
            let layout = Layout::new(procs_on(nodes), nodes);
            ensure!(
                layout.procs.0 >= nodes,
                "--procs {} leaves some of {nodes} nodes empty",
                layout.procs
            );
            if let Some(job) = self.try_start(layout, &Environment::new())? {
                return Ok(job);
            }
        }
    }

    /// Starts a job. `None` if it failed because hosts have died; they are then out of the pool.
    pub fn try_start(&mut self, layout: Layout, environment: &Environment) -> Result<Option<Job>> {
        let lost = match Job::start(self, layout, environment) {
            Ok(job) => return Ok(Some(job)),
            Err(error) => error.downcast::<LaunchLost>()?,
        };
        if self.drop_dead_hosts(layout)? {
            return Ok(None);
        }
        Err(Stop::Failed(format!(
            "cannot start {layout} of {}\n  cause: {lost}\n  \
             remedy: check that the launcher belongs to this runtime and can start a small job by hand, \
             and that colltune is at the same path on every node",
            self.runtime
        ))
        .into())
    }

    /// The hosts of `layout` on which no process starts.
    pub fn dead_hosts(&self, layout: Layout) -> Result<DeadHosts, Stop> {
        let (Some(launcher), Some(suspects)) = (&self.launcher, self.placement(layout)) else {
            return Ok(DeadHosts::default());
        };
        let pool = &self.pool;
        let library = self.runtime.library().map(Installation::library);
        let dead = pool.clone().remove_dead(&suspects, |hosts| {
            launcher.command(pool, library, hosts, &Environment::new())
        });
        signals::check()?;
        Ok(DeadHosts(dead))
    }

    /// Names these hosts, and takes them out of the pool. False if there are none.
    pub fn drop_hosts(&mut self, DeadHosts(dead): DeadHosts) -> bool {
        let hosts = self.pool.hosts_mut();
        hosts.retain(|host| !dead.contains(&host.name));
        for host in &dead {
            log::warn!(
                "node {host} is dead; going on with the {} that are left",
                hosts.len()
            );
        }
        !dead.is_empty()
    }

    /// After a launch of `layout` was lost, names and drops the hosts that died. False if none did.
    pub fn drop_dead_hosts(&mut self, layout: Layout) -> Result<bool, Stop> {
        Ok(self.drop_hosts(self.dead_hosts(layout)?))
    }

    pub fn too_few_hosts(&self, layout: Layout) -> String {
        format!(
            "{layout} need more than the {} host(s) at hand\n  \
             remedy: run inside a larger allocation, or use --submit or --hostfile",
            self.pool.hosts().len()
        )
    }

    /// A launch as a shell would start it, or just its layout where no launcher can be asked yet.
    pub fn describe(&self, layout: Layout, environment: &Environment) -> String {
        let set = |(name, value): (_, &Option<_>)| Some(format!("{name}={}", value.as_ref()?));
        let commands = self
            .launcher
            .as_ref()
            .map(|_| self.commands(layout, environment));
        let launch = match commands {
            Some(Ok(commands)) => {
                let words = chain([commands[0].get_program()], commands[0].get_args());
                let words = Vec::from_iter(words.map(|word| word.display().to_string()));
                secrets::seen().take_from_words(&words).join(" ")
            }
            _ => layout.to_string(),
        };
        environment.iter().filter_map(set).chain([launch]).join(" ")
    }

    /// The processes to start for a job. The first one's standard input leads to rank 0.
    fn commands(&self, layout: Layout, environment: &Environment) -> Result<Vec<Command>> {
        let too_few = || self.too_few_hosts(layout);
        let placement = self.placement(layout).with_context(too_few)?;
        let program = std::env::current_exe()?;
        // The built-in runtime's default is its own rules, whatever table the user's shell has loaded.
        let mut environment = environment.clone();
        environment.entry("COLLTUNE_TABLE".into()).or_default();
        let environment = &environment;
        let as_worker = |command: &mut Command| {
            command.arg("worker");
            match &self.runtime {
                Runtime::Mpi(library) => command.arg("--library").arg(&library.path),
                Runtime::Builtin { transport } => {
                    command.args(transport.map(|name| format!("--transport={name}")))
                }
            };
        };
        if let Some(launcher) = &self.launcher {
            let library = self.runtime.library().map(Installation::library);
            let mut command = launcher.command(&self.pool, library, &placement, environment);
            as_worker(command.arg(program));
            command.args((!launcher.binds()).then_some("--bind"));
            return Ok(vec![command]);
        }
        let job = LocalJob::new(layout.procs.0)?;
        let fits = !self.pool.is_oversubscribed(&placement);
        let rank = |rank| {
            let mut command = Command::new(&program);
            as_worker(&mut command);
            apply(environment, &mut command);
            command.envs(job.environment(rank));
            command.args(fits.then(|| format!("--pin={rank}")));
            command
        };
        Ok((0..layout.procs.0).map(rank).collect())
    }
}
