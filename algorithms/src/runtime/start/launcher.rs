//! Finds out which launcher started this process, and how it can carry the join info.

use std::env;
use std::os::fd::RawFd;
use std::time::Instant;

use super::server::JoinServer;
use super::{JoinInfo, local, pmi, pmix, slurm};
use crate::runtime::error::{Cause, Error, IoContext};
use crate::runtime::message::digest;
use crate::runtime::options::variable;

pub struct LaunchInfo {
    pub rank: u32,
    pub size: u32,
    /// Whether the launcher says that all ranks are on this node.
    pub one_node: bool,
    bootstrap: Bootstrap,
}

enum Bootstrap {
    /// No launcher: the process is a job of its own.
    None,
    /// A socket on this node, with a name that all ranks can work out.
    Local(u64),
    /// Hydra's `mpiexec`, or `srun --mpi=pmi2`.
    Pmi(RawFd),
    /// Open MPI's `mpirun`, or `srun --mpi=pmix`.
    Pmix,
    /// Plain `srun`.
    Slurm(slurm::JobStep),
}

fn number(name: &'static str) -> Result<Option<u32>, Error> {
    variable(name, "a number")
}

/// A launcher's rank and size, if it has set both.
fn place(rank: &'static str, size: &'static str) -> Result<Option<(u32, u32)>, Error> {
    match number(rank)?.zip(number(size)?) {
        Some((value, size)) if value >= size => Err(Cause::Variable {
            name: rank,
            value: value.to_string(),
            expected: "below the job's size",
        }
        .into()),
        place => Ok(place),
    }
}

/// A local socket, named after variables that together identify the job.
fn named_after(variables: &[&str]) -> Bootstrap {
    let values: Vec<_> = variables.iter().map(env::var_os).collect();
    Bootstrap::Local(digest(format!("{values:?}").bytes()))
}

impl LaunchInfo {
    /// Launchers nest, as `mpirun` does in a Slurm job, so the innermost kinds come first.
    pub fn detect() -> Result<Self, Error> {
        let slurm_one_node = number("SLURM_STEP_NUM_NODES")? == Some(1);
        let pmi = variable("PMI_FD", "a file descriptor")?.zip(place("PMI_RANK", "PMI_SIZE")?);
        let (place, one_node, bootstrap) = if let Some(place) = place(local::RANK, local::SIZE)? {
            (place, true, named_after(&[local::JOB]))
        } else if let Some((socket, place)) = pmi {
            let here = number("MPI_LOCALNRANKS")?;
            let one_node = here.map_or(slurm_one_node, |here| here == place.1);
            (place, one_node, Bootstrap::Pmi(socket))
        } else if let Some(place) = place("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE")? {
            match number("OMPI_COMM_WORLD_LOCAL_SIZE")? == Some(place.1) {
                true => (
                    place,
                    true,
                    named_after(&["PMIX_NAMESPACE", "PMIX_SERVER_TMPDIR"]),
                ),
                false => (place, false, Bootstrap::Pmix),
            }
        } else if let Some(place) = place("SLURM_PROCID", "SLURM_STEP_NUM_TASKS")? {
            let bootstrap = if slurm_one_node {
                named_after(&slurm::IDENTITY)
            } else if env::var_os("PMIX_NAMESPACE").is_some() {
                Bootstrap::Pmix
            } else {
                Bootstrap::Slurm(slurm::JobStep::current())
            };
            (place, slurm_one_node, bootstrap)
        } else if number("PMI_RANK")?.or(number("PMIX_RANK")?).is_some() {
            return Err(Cause::Launcher {
                cause: "this launcher is of an unknown kind".into(),
                remedy: "use srun, Open MPI's mpirun, or Hydra's mpiexec without -pmi-port",
            }
            .into());
        } else {
            ((0, 1), true, Bootstrap::None)
        };
        Ok(Self {
            rank: place.0,
            size: place.1,
            one_node,
            bootstrap,
        })
    }

    pub fn has_launcher(&self) -> bool {
        !matches!(self.bootstrap, Bootstrap::None)
    }

    /// On rank 0: offers the join info to the other ranks, at least until the result is dropped.
    pub fn publish(
        &self,
        join_info: &JoinInfo,
        until: Instant,
    ) -> Result<Option<JoinServer>, Error> {
        let text = serde_json::to_string(join_info).doing("write the job's address and secret")?;
        match &self.bootstrap {
            Bootstrap::None => Ok(None),
            Bootstrap::Local(name) => local::offer(*name, text).map(Some),
            Bootstrap::Pmi(socket) => pmi::share(*socket, Some(text), until).map(|_| None),
            Bootstrap::Pmix => pmix::share(Some(text), until).map(|_| None),
            Bootstrap::Slurm(step) => step.offer(text).map(Some),
        }
    }

    pub fn fetch(&self, until: Instant) -> Result<JoinInfo, Error> {
        let text = match &self.bootstrap {
            Bootstrap::None => unreachable!("a job of one has only rank 0"),
            Bootstrap::Local(name) => local::fetch(*name, until)?,
            Bootstrap::Pmi(socket) => pmi::share(*socket, None, until)?,
            Bootstrap::Pmix => pmix::share(None, until)?,
            Bootstrap::Slurm(step) => step.fetch(until)?,
        };
        serde_json::from_str(&text).doing("read the job's address and secret")
    }
}
