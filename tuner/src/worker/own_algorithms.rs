//! colltune's shared object in a rank that has started without it, so that a sweep times the very
//! code that is shipped.

use std::fs::File;
use std::io::Write;
use std::os::fd::IntoRawFd;
use std::path::PathBuf;

use anyhow::Result;
use colltune_algorithms::algo::Algorithm;
use colltune_decision_tables::{Choice, Collective};
use colltune_mpi::{Mpi, SharedObject};
use colltune_preload::rules::Rule;
use colltune_preload::{SET_RULES, SHARED_OBJECT};
use rustix::fs::{MemfdFlags, memfd_create};

pub struct OwnAlgorithms {
    pub object: SharedObject,
    pub path: PathBuf,
    /// False where the object keeps the library's collectives, as beside a GPU runtime.
    pub can_run: bool,
}

impl OwnAlgorithms {
    /// All ranks of the launch must call it together. The object lives in the rank's memory.
    pub fn load(mpi: &Mpi) -> Result<Self> {
        let mut file = File::from(memfd_create(c"colltune-preload", MemfdFlags::CLOEXEC)?);
        file.write_all(SHARED_OBJECT)?;
        let path = PathBuf::from(format!("/proc/self/fd/{}", file.into_raw_fd()));
        let object = SharedObject::load(mpi, &path, SET_RULES)?;
        let can_run = object.set_rules("");
        Ok(Self {
            object,
            path,
            can_run,
        })
    }
}

/// The rules under which every call of `collective` runs `choice`.
pub fn forcing_rules(collective: &Collective, choice: &Choice) -> Result<String> {
    let algorithm = Algorithm::resolve(collective, choice)?;
    Ok(Rule::always(algorithm, &algorithm.choice().to_string()).to_string())
}
