//! Calling a library through a preloaded shared object, as a linked program does.
//!
//! Functions are otherwise taken from the library itself, so no preload sees them. A table that
//! the user's shell has in force thus never reaches a sweep or a timing of the default.

use std::ffi::{CStr, CString, c_char, c_int};
use std::path::Path;

use libloading::os::unix::{Library, RTLD_LAZY};

use super::{Comm, Mpi, MpiError};
use crate::abi::{Abi, Functions};

/// The environment variable that holds the path of the preloaded object to call through.
pub const PRELOAD_VARIABLE: &str = "COLLTUNE_PRELOAD";

const RTLD_NOLOAD: i32 = 0x4;

pub(super) fn call_through_it(functions: &mut Functions) -> Result<(), libloading::Error> {
    if std::env::var_os(PRELOAD_VARIABLE).is_some() {
        let process = Library::this();
        // SAFETY: each field has the signature of the function of its name, which stays loaded.
        unsafe {
            functions.MPI_Init = *process.get(b"MPI_Init")?;
            functions.MPI_T_init_thread = *process.get(b"MPI_T_init_thread")?;
        }
        take_collectives(functions, &process)?;
    }
    Ok(())
}

fn take_collectives(functions: &mut Functions, from: &Library) -> Result<(), libloading::Error> {
    // SAFETY: each field has the signature of the function of its name, which stays loaded.
    unsafe {
        functions.MPI_Bcast = *from.get(b"MPI_Bcast")?;
        functions.MPI_Reduce = *from.get(b"MPI_Reduce")?;
        functions.MPI_Allreduce = *from.get(b"MPI_Allreduce")?;
    }
    Ok(())
}

/// colltune's shared object in a job that has started without it.
pub struct SharedObject {
    /// The library, with the object's collectives.
    abi: &'static Abi,
    set_rules: unsafe extern "C" fn(*const c_char) -> c_int,
}

impl SharedObject {
    /// Loads it for good. `set_rules` names its function that takes the text of rules.
    pub fn load(mpi: &Mpi, path: &Path, set_rules: &CStr) -> Result<Self, MpiError> {
        let load = || {
            let mut abi = mpi.abi.clone();
            // SAFETY: the object is colltune's own, which runs nothing at load.
            let object = Box::leak(Box::new(unsafe { Library::new(path) }?));
            take_collectives(&mut abi.functions, object)?;
            // SAFETY: that function has this signature.
            let set_rules = *unsafe { object.get(set_rules.to_bytes()) }?;
            Ok(Self {
                abi: Box::leak(Box::new(abi)),
                set_rules,
            })
        };
        load().map_err(|cause: libloading::Error| MpiError::Load {
            path: path.into(),
            cause: cause.to_string(),
        })
    }

    /// Sets the rules for communicators that it has yet to meet, and says whether it will follow
    /// them. All ranks of the job must make the first call together.
    pub fn set_rules(&self, text: &str) -> bool {
        // SAFETY: the function only reads the C string.
        CString::new(text).is_ok_and(|text| unsafe { (self.set_rules)(text.as_ptr()) } != 0)
    }

    /// `comm`, with its collectives going through the object.
    pub fn take(&self, mut comm: Comm) -> Comm {
        comm.abi = self.abi;
        comm
    }
}

/// The text that a function of that object returns. `None` if the process has not loaded it.
pub fn ask_preload(function: &CStr) -> Option<String> {
    ask_object(std::env::var_os(PRELOAD_VARIABLE)?.as_ref(), function)
}

/// The same for colltune's object at `path`.
pub fn ask_object(path: &Path, function: &CStr) -> Option<String> {
    // SAFETY: with RTLD_NOLOAD no code is loaded. The object is colltune's own, whose functions
    // of this kind take nothing and return a C string or null.
    unsafe {
        let object = Library::open(Some(path), RTLD_LAZY | RTLD_NOLOAD).ok()?;
        let function = object.get::<extern "C" fn() -> *const c_char>(function.to_bytes());
        let text = function.ok()?();
        (!text.is_null()).then(|| CStr::from_ptr(text).to_string_lossy().into())
    }
}
