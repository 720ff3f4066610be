//! A safe wrapper over an MPI library that is loaded at run time.
//!
//! Every value here holds a `&Abi`, which is neither `Send` nor `Sync`, so all calls come from
//! the thread that loaded the library.

mod collectives;
mod comm;
mod data;
mod hollow;
mod load;
mod operations;
mod preload;
mod tools;

use std::ffi::c_int;
use std::path::{Path, PathBuf};
use std::ptr::null_mut;

use crate::abi::Abi;
pub use collectives::{Exchange, Reduction, Unread};
pub use comm::Comm;
pub use data::{Datatype, Sink, Source, TypeMap};
pub use hollow::HollowBlocks;
use load::{call, text_in};
pub use operations::{Op, Operation};
pub use preload::{PRELOAD_VARIABLE, SharedObject, ask_object, ask_preload};
pub use tools::{Tools, Variable};

#[derive(Debug, thiserror::Error)]
pub enum MpiError {
    #[error("cannot load {} as an MPI library: {cause}", path.display())]
    Load { path: PathBuf, cause: String },
    #[error("{function} failed: {message}")]
    Call {
        function: &'static str,
        class: c_int,
        message: String,
    },
    #[error("the library refuses to set {name} through MPI_T (error {code})")]
    Control { name: String, code: c_int },
    #[error("{0} elements are more than one MPI call takes")]
    TooMany(usize),
}

pub fn to_int(count: usize) -> Result<c_int, MpiError> {
    c_int::try_from(count).map_err(|_| MpiError::TooMany(count))
}

/// A library that is loaded but not started.
pub struct Loaded(&'static Abi);

impl Loaded {
    pub fn open(path: &Path) -> Result<Self, MpiError> {
        Abi::load(path).map(Self)
    }

    /// The text of `MPI_Get_library_version`.
    pub fn version(&self) -> Result<String, MpiError> {
        let (mut text, mut length) = (vec![0u8; 16 << 10], 0);
        let start = text.as_mut_ptr().cast();
        // SAFETY: `text` is longer than either family's MPI_MAX_LIBRARY_VERSION_STRING.
        unsafe { call!(self.0, MPI_Get_library_version(start, &mut length)) }?;
        Ok(text_in(&text))
    }

    /// Opens the control variables without joining a job.
    pub fn tools(&self) -> Result<Tools, MpiError> {
        Tools::open(self.0)
    }

    /// Joins the job. Errors in later calls are returned rather than fatal.
    pub fn init(self) -> Result<Mpi, MpiError> {
        // SAFETY: MPI allows null for both arguments, and rejects a second call itself.
        unsafe { call!(self.0, MPI_Init(null_mut(), null_mut())) }?;
        let world = Comm::adopt(self.0, self.0.comm_world)?;
        Ok(Mpi { abi: self.0, world })
    }
}

/// This process as a rank of a job.
pub struct Mpi {
    abi: &'static Abi,
    world: Comm,
}

impl Mpi {
    pub fn world(&self) -> &Comm {
        &self.world
    }

    /// The text of `MPI_Get_library_version` on this rank.
    pub fn version(&self) -> Result<String, MpiError> {
        Loaded(self.abi).version()
    }

    pub fn tools(&self) -> Result<Tools, MpiError> {
        Tools::open(self.abi)
    }

    /// Whether a communicator keeps the control variables that it was made under. Otherwise they
    /// are read at each call, and also steer the making of a communicator.
    pub fn binds_controls_to_communicators(&self) -> bool {
        self.abi.has_addresses
    }

    /// Leaves the job, together with all other ranks. The library ends a process that calls it again.
    pub fn finalize(self) -> Result<(), MpiError> {
        // SAFETY: `self` shows that MPI_Init succeeded, and no request is ever left pending.
        unsafe { call!(self.abi, MPI_Finalize()) }
    }
}
