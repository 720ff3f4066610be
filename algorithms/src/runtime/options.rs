//! A job's settings, from the program or from the environment.

use std::env;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use super::communicator::Communicator;
use super::error::{Cause, Error};
use super::link::Transport;
use super::start;

const DEFAULT_DEADLINE: Duration = Duration::from_secs(120);
/// As good as no deadline, and safe to add to an instant.
pub(super) const LONGEST_DEADLINE: Duration = Duration::from_secs(1 << 32);

/// How to join a job. What is not set here comes from the environment.
///
/// | setting | variable | otherwise |
/// | --- | --- | --- |
/// | [`table`](Self::table) | `COLLTUNE_TABLE` | the built-in rules |
/// | [`transport`](Self::transport) | `COLLTUNE_TRANSPORT` | the best for each pair of ranks |
/// | [`deadline`](Self::deadline) | `COLLTUNE_DEADLINE`, in seconds | 120 s |
///
/// ```
/// use std::time::Duration;
/// use colltune_algorithms::{Options, Transport};
///
/// let options = Options::new().transport(Transport::Tcp).deadline(Duration::from_secs(30));
/// let mut world = options.join()?;
/// world.barrier()?;
/// # Ok::<(), colltune_algorithms::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Options {
    table: Option<PathBuf>,
    transport: Option<Transport>,
    deadline: Option<Duration>,
    pub(super) host: Option<String>,
}

impl Options {
    /// Takes every setting from the environment.
    pub fn new() -> Self {
        Self::default()
    }

    /// The decision table, such as a run's `table.yaml`. All ranks must hold the same rules.
    pub fn table(mut self, path: impl Into<PathBuf>) -> Self {
        self.table = Some(path.into());
        self
    }

    /// Puts every pair of ranks on one transport. Joining fails if it cannot be used.
    pub fn transport(mut self, transport: Transport) -> Self {
        self.transport = Some(transport);
        self
    }

    /// How long to wait for the ranks to join, and later for a peer that makes no progress.
    pub fn deadline(mut self, deadline: Duration) -> Self {
        self.deadline = Some(deadline);
        self
    }

    /// Has this rank act as if on another node, to test layouts on one machine.
    #[doc(hidden)]
    pub fn pretend_host(mut self, host: impl Into<String>) -> Self {
        self.host = Some(host.into());
        self
    }

    /// Joins the job that this process was started in, and returns once every rank has.
    /// Without a launcher, the process is a job of one rank.
    ///
    /// # Errors
    /// If any rank cannot read its table or use the transport, if the ranks' tables differ, or if
    /// a rank does not come.
    pub fn join(&self) -> Result<Communicator, Error> {
        let deadline = self.chosen_deadline()?.min(LONGEST_DEADLINE);
        let (mesh, rules) = start::join(self, deadline)?;
        Ok(Communicator::new(mesh, rules, deadline))
    }

    pub(super) fn table_path(&self) -> Option<PathBuf> {
        let inherited = env::var_os("COLLTUNE_TABLE").filter(|path| !path.is_empty());
        self.table.clone().or(inherited.map(PathBuf::from))
    }

    pub(super) fn forced_transport(&self) -> Result<Option<Transport>, Error> {
        match self.transport {
            None => variable("COLLTUNE_TRANSPORT", Transport::NAMES),
            forced => Ok(forced),
        }
    }

    fn chosen_deadline(&self) -> Result<Duration, Error> {
        if let Some(deadline) = self.deadline {
            return Ok(deadline);
        }
        let seconds = variable("COLLTUNE_DEADLINE", "a positive number of seconds")?;
        Ok(seconds.map_or(DEFAULT_DEADLINE, |Seconds(deadline)| deadline))
    }
}

struct Seconds(Duration);

impl FromStr for Seconds {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        let seconds = text.parse().ok().filter(|&it| it > 0.0).ok_or(())?;
        let duration = Duration::try_from_secs_f64(seconds);
        Ok(Self(duration.unwrap_or(LONGEST_DEADLINE)))
    }
}

/// Parses an environment variable. An empty one counts as unset.
pub(super) fn variable<T: FromStr>(
    name: &'static str,
    expected: &'static str,
) -> Result<Option<T>, Error> {
    let value = env::var_os(name).unwrap_or_default();
    let value = value.to_string_lossy().trim().to_owned();
    if value.is_empty() {
        return Ok(None);
    }
    let invalid = |_| Cause::Variable(name, value.clone(), expected).into();
    value.parse().map(Some).map_err(invalid)
}
