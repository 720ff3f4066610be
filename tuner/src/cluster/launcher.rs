//! The command lines of the libraries' and the schedulers' launchers.

use std::fmt;
use std::process::Command;

use colltune_libraries::Library;
use colltune_libraries::launcher::LaunchRequest;
use itertools::Itertools;

use crate::cluster::hosts::{NamedHosts, Pool};
use crate::cluster::scheduler::{Host, JobStep, SchedulerLauncher, launcher_named};
use crate::protocol::Environment;

#[derive(Clone, Copy, Debug)]
enum Dialect {
    Scheduler(&'static dyn SchedulerLauncher),
    Mpi(&'static dyn Library),
    /// Understands `-n`, as the MPI standard suggests, and nothing else that we know of.
    Unknown,
}

/// A launcher with the user's flags.
#[derive(Clone, Debug)]
pub struct Launcher {
    words: Vec<String>,
    dialect: Dialect,
}

impl Launcher {
    /// `words` holds the program and its flags.
    pub fn new(words: Vec<String>) -> Self {
        let dialect = if let Some(own) = words.iter().find_map(|word| launcher_named(word)) {
            Dialect::Scheduler(own)
        } else {
            super::library::of_launcher(&words).map_or(Dialect::Unknown, Dialect::Mpi)
        };
        Self { words, dialect }
    }

    pub fn program(&self) -> &str {
        &self.words[0]
    }

    /// `None` for a launcher that serves any MPI.
    pub fn library(&self) -> Option<&'static dyn Library> {
        match self.dialect {
            Dialect::Mpi(library) => Some(library),
            Dialect::Scheduler(_) | Dialect::Unknown => None,
        }
    }

    /// The command, up to the program's name, that starts `slots` ranks on each host of `placement`.
    pub fn command(
        &self,
        pool: &Pool,
        library: Option<&'static dyn Library>,
        placement: &[Host],
        environment: &Environment,
    ) -> Command {
        let mut command = Command::new(self.program());
        command.args(&self.words[1..]);
        apply(environment, &mut command);
        if let Dialect::Scheduler(own) = self.dialect {
            let step = JobStep {
                library,
                placement,
                names_hosts: !pool.is_this_machine() && self.takes_hosts(),
                oversubscribed: pool.is_oversubscribed(placement),
            };
            own.arrange(&mut command, &step);
            return command;
        }
        if let Some(scheduler) = pool.scheduler() {
            scheduler.prepare_launch(&mut command);
        }
        let named = |host: &Host| format!("{}:{}", host.name, host.slots);
        let names_hosts = !pool.is_this_machine() && self.takes_hosts();
        if let Some(library) = self.library() {
            let request = LaunchRequest {
                flags: &self.words[1..],
                hosts: names_hosts.then(|| placement.iter().map(named).join(",")),
                oversubscribed: pool.is_oversubscribed(placement),
                environment,
            };
            library.arrange_launch(&mut command, &request);
        }
        let ranks: u32 = placement.iter().map(|host| host.slots).sum();
        command.args(["-n", &ranks.to_string()]);
        // An unknown launcher may pass no variable on, and the ranks of an MPI library need ours alike.
        let mut own = (environment.iter())
            .filter(|(name, _)| name.starts_with("COLLTUNE_") && library.is_some())
            .filter_map(|(name, value)| Some(format!("{name}={}", value.as_ref()?)))
            .peekable();
        if matches!(self.dialect, Dialect::Unknown) && own.peek().is_some() {
            command.arg("env").args(own);
        }
        command
    }

    /// Whether colltune can tell the launcher which hosts to use.
    pub fn takes_hosts(&self) -> bool {
        let names_hosts = |word: &String| {
            let flag = word.strip_prefix('-').unwrap_or_default();
            let name = flag.trim_start_matches('-');
            let long = ["nodelist", "nodefile", "rankfile"];
            name == "w" || long.iter().any(|it| name.starts_with(it))
        };
        !matches!(self.dialect, Dialect::Unknown) && !self.words.iter().any(names_hosts)
    }

    /// Whether the user's flags say how ranks are bound.
    pub fn binds(&self) -> bool {
        let mut flags = self.words[1..].iter();
        flags.any(|word| word.to_lowercase().contains("bind"))
    }

    /// Takes out the flags that name hosts, since each launch names its own, and gives their hosts.
    pub fn take_hosts(&mut self) -> Option<NamedHosts> {
        self.library()?;
        let flag = |word: &str| {
            let word = word.strip_prefix('-')?.trim_start_matches('-');
            let (name, value) = word
                .split_once('=')
                .map_or((word, None), |(name, value)| (name, Some(value.to_owned())));
            match name {
                "hostfile" | "machinefile" | "default-hostfile" | "f" => Some((true, value)),
                "host" | "hosts" | "hostlist" | "H" => Some((false, value)),
                _ => None,
            }
        };
        let mut flags = self.words.iter().enumerate();
        let (at, (is_file, joined)) = flags.find_map(|(at, word)| Some((at, flag(word)?)))?;
        let last = at + usize::from(joined.is_none());
        let value = joined.or_else(|| self.words.get(last).cloned())?;
        self.words.drain(at..=last);
        Some(match is_file {
            true => NamedHosts::File(value.into()),
            false => NamedHosts::List(value),
        })
    }
}

impl fmt::Display for Launcher {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let shown = super::secrets::seen().take_from_words(&self.words);
        f.write_str(&shown.join(" "))
    }
}

pub fn apply(environment: &Environment, command: &mut Command) {
    for (name, value) in environment {
        match value {
            Some(value) => command.env(name, value),
            None => command.env_remove(name),
        };
    }
}
