//! Finds out which launcher started this process, and how it can carry the join info.

use std::env;
use std::os::fd::RawFd;
use std::time::Instant;

use super::{JoinInfo, local, pmi, pmix, slurm};
use crate::runtime::error::{Cause, Error};
use crate::runtime::mesh::thread::ServerThread;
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
    /// `mpirun`, `srun --mpi=pmix`, or any other launcher with a PMIx server.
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
        Some((value, size)) if value >= size => {
            Err(Cause::Variable(rank, value.to_string(), "below the job's size").into())
        }
        place => Ok(place),
    }
}

/// A local socket, named after variables that together identify the job.
fn named_after(variables: &[&str]) -> Bootstrap {
    let values: Vec<_> = variables.iter().map(env::var_os).collect();
    Bootstrap::Local(digest(format!("{values:?}").bytes()))
}

/// Whether a launcher has started this process. It asks the launcher nothing.
pub fn has_launcher() -> Result<bool, Error> {
    let placed = place(local::RANK, local::SIZE)?.or(place(slurm::RANK, slurm::SIZE)?);
    Ok(placed.is_some() || number("PMI_RANK")?.or(number("PMIX_RANK")?).is_some())
}

impl LaunchInfo {
    /// Launchers nest, as `mpirun` does in a Slurm job, so the innermost kinds come first.
    pub fn detect(until: Instant) -> Result<Self, Error> {
        let slurm_one_node = number("SLURM_STEP_NUM_NODES")? == Some(1);
        // On one node, srun's variables say all that its PMIx server would.
        let by_srun = env::var("PMIX_NAMESPACE").is_ok_and(|name| name.starts_with("slurm."));
        let pmix_rank = number("PMIX_RANK")?.filter(|_| !(by_srun && slurm_one_node));
        let pmi = variable("PMI_FD", "a file descriptor")?.zip(place("PMI_RANK", "PMI_SIZE")?);
        let ((rank, size), one_node, bootstrap) =
            if let Some(place) = place(local::RANK, local::SIZE)? {
                (place, true, named_after(&[local::JOB]))
            } else if let Some((socket, place)) = pmi {
                let here = number("MPI_LOCALNRANKS")?;
                let one_node = here.map_or(slurm_one_node, |here| here == place.1);
                (place, one_node, Bootstrap::Pmi(socket))
            } else if let Some(rank) = pmix_rank {
                let ask = |key| pmix::with_client(until, move |client| client.number(key));
                let (size, here) = (ask(c"pmix.job.size")?, ask(c"pmix.local.size")?);
                let job = named_after(&["PMIX_NAMESPACE", "PMIX_SERVER_TMPDIR"]);
                match here == size {
                    true => ((rank, size), true, job),
                    false => ((rank, size), false, Bootstrap::Pmix),
                }
            } else if let Some(place) = place(slurm::RANK, slurm::SIZE)? {
                match slurm_one_node {
                    true => (place, true, named_after(&slurm::IDENTITY)),
                    false => (place, false, Bootstrap::Slurm(slurm::JobStep::current())),
                }
            } else if has_launcher()? {
                let cause = "this launcher is of an unknown kind".into();
                let remedy = "use srun, a launcher with PMIx, or Hydra's mpiexec without -pmi-port";
                return Err(Cause::Launcher { cause, remedy }.into());
            } else {
                ((0, 1), true, Bootstrap::None)
            };
        Ok(Self {
            rank,
            size,
            one_node,
            bootstrap,
        })
    }

    /// On rank 0: offers the join info to the other ranks, at least until the result is dropped.
    pub fn publish(&self, info: JoinInfo, until: Instant) -> Result<Option<ServerThread>, Error> {
        let place = (self.rank, self.size);
        match &self.bootstrap {
            Bootstrap::None => Ok(None),
            Bootstrap::Local(name) => local::offer(*name, info).map(Some),
            Bootstrap::Pmi(socket) => pmi::share(*socket, place, Some(info), until).map(|_| None),
            Bootstrap::Pmix => pmix::share(place, Some(info), until).map(|_| None),
            Bootstrap::Slurm(step) => step.offer(info).map(Some),
        }
    }

    pub fn fetch(&self, until: Instant) -> Result<JoinInfo, Error> {
        let place = (self.rank, self.size);
        match &self.bootstrap {
            Bootstrap::None => unreachable!("a job of one has only rank 0"),
            Bootstrap::Local(name) => local::fetch(*name, until),
            Bootstrap::Pmi(socket) => pmi::share(*socket, place, None, until),
            Bootstrap::Pmix => pmix::share(place, None, until),
            Bootstrap::Slurm(step) => step.fetch(until),
        }
    }
}
