//! Starting a library through a preloaded shared object, as a linked program does.
//!
//! Functions are otherwise taken from the library itself, so no preload sees them. A table that
//! the user's shell has in force thus never reaches a sweep or a timing of the default.

use std::ffi::{CStr, c_char};

use libloading::os::unix::{Library, RTLD_LAZY};

use crate::abi::Functions;

/// The environment variable that holds the path of the preloaded object to start through.
pub const PRELOAD_VARIABLE: &str = "COLLTUNE_PRELOAD";

const RTLD_NOLOAD: i32 = 0x4;

pub(crate) fn start_through_it(functions: &mut Functions) -> Result<(), libloading::Error> {
    if std::env::var_os(PRELOAD_VARIABLE).is_some() {
        let process = Library::this();
        // SAFETY: each field has the signature of the function of its name, which stays loaded.
        unsafe {
            functions.MPI_Init = *process.get(b"MPI_Init")?;
            functions.MPI_T_init_thread = *process.get(b"MPI_T_init_thread")?;
        }
    }
    Ok(())
}

/// The text that a function of that object returns. `None` if the process has not loaded it.
pub fn ask_preload(function: &CStr) -> Option<String> {
    let path = std::env::var_os(PRELOAD_VARIABLE)?;
    // SAFETY: with RTLD_NOLOAD no code is loaded. The object is colltune's own, whose functions
    // of this kind take nothing and return a C string or null.
    unsafe {
        let object = Library::open(Some(path), RTLD_LAZY | RTLD_NOLOAD).ok()?;
        let function = object.get::<extern "C" fn() -> *const c_char>(function.to_bytes());
        let text = function.ok()?();
        (!text.is_null()).then(|| CStr::from_ptr(text).to_string_lossy().into())
    }
}
