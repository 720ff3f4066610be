//! The command lines of the libraries' and the schedulers' launchers.

use std::fmt;
use std::process::Command;

use colltune_libraries::launcher::LaunchRequest;
use colltune_libraries::{Library, Target};

use crate::cluster::hosts::Pool;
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
        target: Target,
        placement: &[Host],
        environment: &Environment,
    ) -> Command {
        let mut command = Command::new(self.program());
        command.args(&self.words[1..]);
        apply(environment, &mut command);
        if let Dialect::Scheduler(own) = self.dialect {
            let step = JobStep {
                target,
                placement,
                names_hosts: !pool.is_this_machine(),
                oversubscribed: pool.is_oversubscribed(placement),
            };
            own.arrange(&mut command, &step);
            return command;
        }
        if let Some(scheduler) = pool.scheduler() {
            scheduler.prepare_launch(&mut command);
        }
        let named: Vec<_> = placement
            .iter()
            .map(|host| format!("{}:{}", host.name, host.slots))
            .collect();
        if let Some(library) = self.library() {
            let request = LaunchRequest {
                flags: &self.words[1..],
                hosts: (!pool.is_this_machine()).then(|| named.join(",")),
                oversubscribed: pool.is_oversubscribed(placement),
                environment,
            };
            library.arrange_launch(&mut command, &request);
        }
        let ranks: u32 = placement.iter().map(|host| host.slots).sum();
        command.args(["-n", &ranks.to_string()]);
        command
    }

    /// Whether the launcher takes its hosts from its own flags, or from a scheduler that colltune does not know.
    pub fn picks_hosts(&self) -> bool {
        let host_flag = |word: &String| {
            word.starts_with('-') && ["H", "f", "w"].contains(&word.trim_start_matches('-'))
        };
        let scheduled = ["PBS_NODEFILE", "LSB_MCPU_HOSTS", "PE_HOSTFILE"]
            .iter()
            .any(|name| std::env::var_os(name).is_some());
        self.mentions("-host")
            || self.mentions("-machinefile")
            || self.words.iter().any(host_flag)
            || scheduled
    }

    fn mentions(&self, part: &str) -> bool {
        self.words[1..]
            .iter()
            .any(|word| word.to_lowercase().contains(part))
    }
}

impl fmt::Display for Launcher {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(
            &super::secrets::seen()
                .take_from_words(&self.words)
                .join(" "),
        )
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
