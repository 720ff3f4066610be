//! Loading a library, and turning its return codes into errors.

use std::ffi::{CStr, c_int, c_void};
use std::path::Path;
use std::ptr::NonNull;

use libloading::os::unix::{Library, RTLD_GLOBAL, RTLD_NOW};

use super::MpiError;
use crate::abi::Abi;

impl Abi {
    /// The library is never unloaded, since MPI leaves threads and exit handlers behind.
    pub(super) fn load(path: &Path) -> Result<&'static Self, MpiError> {
        let failed = |cause| MpiError::Load {
            path: path.into(),
            cause,
        };
        // SAFETY: loading runs the initialisers of the library that the user chose to tune.
        let library = unsafe { Library::open(Some(path), RTLD_NOW | RTLD_GLOBAL) };
        let library = Box::leak(Box::new(
            library.map_err(|cause| failed(cause.to_string()))?,
        ));
        let address = |name: &str| {
            // SAFETY: only the symbol's address is taken.
            let symbol = unsafe { library.get::<*mut c_void>(name.as_bytes()) };
            NonNull::new(symbol.ok()?.into_raw())
        };
        // SAFETY: the addresses are those of a library that stays loaded.
        let abi = unsafe { Self::recognise(&address, &address) };
        let mut abi = abi.map_err(|name| failed(format!("it lacks {name}")))?;
        super::preload::call_through_it(&mut abi.functions)
            .map_err(|cause| failed(cause.to_string()))?;
        Ok(Box::leak(Box::new(abi)))
    }

    pub(super) fn check(&self, function: &'static str, code: c_int) -> Result<(), MpiError> {
        if code == 0 {
            return Ok(());
        }
        let (mut class, mut text, mut length) = (code, [0u8; 1024], 0);
        // SAFETY: `class` is a live `int`.
        unsafe { (self.functions.MPI_Error_class)(code, &mut class) };
        // SAFETY: `text` is longer than either family's MPI_MAX_ERROR_STRING.
        unsafe { (self.functions.MPI_Error_string)(code, text.as_mut_ptr().cast(), &mut length) };
        Err(MpiError::Call {
            function,
            class,
            message: text_in(&text),
        })
    }
}

/// The C string at the start of `buffer`.
pub fn text_in(buffer: &[u8]) -> String {
    let text = CStr::from_bytes_until_nul(buffer).map_or(buffer, CStr::to_bytes);
    String::from_utf8_lossy(text).into_owned()
}

/// Calls an MPI function and turns its return code into a `Result`. Use it inside `unsafe`.
macro_rules! call {
    ($abi:expr, $name:ident($($argument:expr),* $(,)?)) => {
        $abi.check(stringify!($name), ($abi.functions.$name)($($argument),*))
    };
}
pub(super) use call;
