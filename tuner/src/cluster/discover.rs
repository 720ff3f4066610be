//! From the user's settings to a runtime and its launcher.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use colltune_algorithms::Transport;
use colltune_libraries::{Target, TargetName};
use colltune_models::run::HIDDEN;

use super::{
    Cluster, Launcher, Runtime, RuntimeName, RuntimeSettings, Via, WrongLauncher, library,
};
use crate::cluster::hosts::{NamedHosts, Pool};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(20);

impl Cluster {
    /// Asks the hosts that have no count of slots for their cores.
    pub fn open(settings: &RuntimeSettings) -> Result<Self> {
        let (mut cluster, uncounted) = Self::find(None, settings)?;
        if !uncounted.is_empty() {
            cluster.count_cores(&uncounted)?;
        }
        Ok(cluster)
    }

    /// Starts no ranks. `planned` stands for hosts that are yet to be allocated.
    pub fn plan(planned: Option<Pool>, settings: &RuntimeSettings) -> Result<Self> {
        let (cluster, uncounted) = Self::find(planned, settings)?;
        if let Some(first) = uncounted.first() {
            log::warn!(
                "this plan gives one core to each host without a count, such as {first}; the run itself asks them\n  \
                 remedy: write `{first} slots=N` for an exact plan"
            );
        }
        Ok(cluster)
    }

    fn count_cores(&mut self, uncounted: &BTreeSet<String>) -> Result<()> {
        if !self.places_ranks() {
            return Ok(());
        }
        let job = self.start_on_living(None, |nodes| nodes)?;
        for (host, info) in self.pool.hosts_mut().iter_mut().zip(job.rank_infos()) {
            if uncounted.contains(&host.name) {
                host.slots = info.node_cores;
            }
        }
        Ok(())
    }

    /// Also gives the hosts whose cores are not known.
    fn find(planned: Option<Pool>, settings: &RuntimeSettings) -> Result<(Self, BTreeSet<String>)> {
        let given = settings.launcher_words()?;
        let runtime = Runtime::find(settings, given.as_deref().unwrap_or_default())?
            .via(settings.via.unwrap_or_default())?;
        let mut given = given.map(Launcher::new);
        let in_launcher = Vec::from_iter(std::iter::from_fn(|| given.as_mut()?.take_hosts()));
        // A list picks from a file, as it does for the launchers.
        let in_launcher = in_launcher
            .into_iter()
            .max_by_key(|it| matches!(it, NamedHosts::List(_)));
        let hostfile = settings.hostfile.clone().map(NamedHosts::File);
        let named = hostfile.or(in_launcher);
        let mut pool = planned.map_or_else(|| Pool::discover(named.as_ref()), Ok)?;
        let uncounted = pool.assume_one_slot();
        let launcher = match given {
            None => usual_launcher(&runtime, &pool)?.map(Launcher::new),
            given => given,
        };
        if let (Some(library), Some(launcher)) = (runtime.library(), &launcher)
            && let Some(owner) = launcher.library()
            && owner.description().process_manager
                != library.library().description().process_manager
        {
            bail!(WrongLauncher(format!(
                "`{launcher}` belongs to {owner}, and would start {library} as N separate jobs of one rank each"
            )));
        }

        let cluster = Self {
            runtime,
            launcher,
            pool,
            transport: settings.transport,
            timeout: settings.timeout.map_or(DEFAULT_TIMEOUT, |it| it.0),
        };
        Ok((cluster, uncounted))
    }
}

impl Runtime {
    fn via(self, via: Via) -> Result<Self> {
        match (self, via) {
            (Self::Mpi(library), Via::Preload) => Ok(Self::Mpi(library.via_preload().into())),
            (Self::Mpi(library), Via::Native) => match library.untunable() {
                Some(cause) => bail!("{library} {cause}\n  remedy: tune it with --via preload"),
                None => Ok(Self::Mpi(library)),
            },
            (Self::Builtin { .. }, Via::Preload) => {
                bail!(
                    "--via preload needs an MPI library\n  remedy: load its module, or name it with --runtime or --library"
                )
            }
            (builtin, Via::Native) => Ok(builtin),
        }
    }

    /// `launcher` may be empty.
    fn find(settings: &RuntimeSettings, launcher: &[String]) -> Result<Self> {
        let builtin = Self::Builtin {
            transport: settings.transport,
        };
        let mpi = |name, launcher: &[String]| {
            library::find(name, launcher, settings.library.as_deref())
                .map(|library| Self::Mpi(Box::new(library)))
        };
        match settings.runtime.clone().unwrap_or_default() {
            RuntimeName::Target(name) if name == TargetName::BUILTIN => Ok(builtin),
            RuntimeName::Target(TargetName::Target(Target::PRELOAD)) => bail!(
                "preload is no runtime\n  remedy: give --via preload, and name the MPI library with --runtime"
            ),
            RuntimeName::Target(name) => {
                if !matches!(settings.transport, None | Some(Transport::Tcp)) {
                    log::warn!(
                        "--transport steers only the built-in runtime; give an MPI its own flags in --launcher",
                    );
                }
                mpi(Some(name), launcher)
            }
            RuntimeName::Auto => {
                let mut launchers = [launcher.to_vec()].into_iter().chain(launchers_on_path());
                let (runtime, why) = if settings.library.is_some() {
                    (mpi(None, launcher)?, "which --library names".into())
                } else if settings.transport.is_some() && launcher.is_empty() {
                    (builtin, "as --transport is its flag".into())
                } else if let Some((owner, words)) =
                    launchers.find_map(|it| Some((library::of_launcher(&it)?, it)))
                {
                    let beside = Some(launcher).filter(|it| !it.is_empty()).unwrap_or(&words);
                    let why = format!("whose launcher is {}", words[0]);
                    (mpi(Some(TargetName::of(owner)), beside)?, why)
                } else {
                    (builtin, "as no MPI's launcher is on PATH".into())
                };
                log::info!("Using {runtime}, {why}.");
                Ok(runtime)
            }
            name => {
                bail!("--runtime {name} has no ranks to start; only `sweep` and `tune` take it")
            }
        }
    }
}

impl RuntimeSettings {
    pub fn launcher_words(&self) -> Result<Option<Vec<String>>> {
        self.launcher.as_deref().map(launcher_words).transpose()
    }
}

pub fn launcher_words(launcher: &str) -> Result<Vec<String>> {
    ensure!(
        !launcher.contains(HIDDEN),
        "the launcher `{launcher}` lacks its values\n  \
         cause: they are in launcher.private beside run.yaml, which is missing, unreadable or of another launcher\n  \
         remedy: give the whole line with --launcher"
    );
    let words = shlex::split(launcher).context("--launcher: a quote is left open")?;
    super::secrets::seen().take_from_words(&words);
    let program = words.first().context("--launcher is empty")?;
    ensure!(
        which::which(program).is_ok(),
        "cannot find the launcher `{program}`\n  cause: it is no program on PATH\n  \
         remedy: load the MPI's module, or give --launcher the program's full path"
    );
    Ok(words)
}

fn launchers_on_path() -> impl Iterator<Item = Vec<String>> {
    let found = ["mpirun", "mpiexec"]
        .into_iter()
        .filter_map(|name| which::which(name).ok());
    found.map(|path| vec![path.to_string_lossy().into_owned()])
}

/// `None` where colltune starts the ranks itself.
fn usual_launcher(runtime: &Runtime, pool: &Pool) -> Result<Option<Vec<String>>> {
    let schedulers = || Some(vec![pool.scheduler()?.launcher()?.program().to_owned()]);
    Ok(Some(match runtime.library().map(library::launcher_for) {
        Some(Ok(path)) => vec![path.to_string_lossy().into_owned()],
        Some(Err(error)) => schedulers().ok_or(error)?,
        None if pool.is_this_machine() => return Ok(None),
        None => schedulers().or_else(|| launchers_on_path().next()).context(
            "ranks on the hosts of a host file need a launcher\n  remedy: give --launcher any MPI's mpirun or mpiexec",
        )?,
    }))
}
