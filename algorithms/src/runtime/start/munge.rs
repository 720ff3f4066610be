//! MUNGE, the service by which a Slurm cluster's nodes prove a user's identity to each other.
#![allow(unsafe_code)]

use std::ffi::{CString, c_char, c_int, c_void};
use std::{io, ptr, slice};

use libloading::Library;
use nix::unistd::geteuid;

const OPTION_UID_RESTRICTION: c_int = 9;

type MungeContext = *mut c_void;
type Create = unsafe extern "C" fn() -> MungeContext;
type Set = unsafe extern "C" fn(MungeContext, c_int, ...) -> c_int;
type Destroy = unsafe extern "C" fn(MungeContext);
type Encode = unsafe extern "C" fn(&mut *mut c_char, MungeContext, *const u8, c_int) -> c_int;
type Decode = unsafe extern "C" fn(
    *const c_char,
    MungeContext,
    &mut *mut u8,
    &mut c_int,
    &mut u32,
    &mut u32,
) -> c_int;

pub struct Munge(Library);

impl Munge {
    pub fn load() -> io::Result<Self> {
        // SAFETY: the library's initialisers ask nothing of the caller.
        let library = unsafe { Library::new("libmunge.so.2") };
        library.map(Self).map_err(io::Error::other)
    }

    /// # Safety
    /// `F` must be the function's type, and must not be called once `self` is dropped.
    unsafe fn function<F: Copy>(&self, name: &str) -> io::Result<F> {
        // SAFETY: the caller vouches for the type.
        let symbol = unsafe { self.0.get::<F>(name.as_bytes()) };
        symbol.map(|function| *function).map_err(io::Error::other)
    }

    /// Encrypts `text` so that only this user can read it, once on each node.
    pub fn seal(&self, text: &str) -> io::Result<String> {
        let len = c_int::try_from(text.len()).map_err(io::Error::other)?;
        let mut sealed = ptr::null_mut();
        // SAFETY: the types are those of munge.h. The context is checked for null and not used
        // after its end, and `text` is readable for `len` bytes. On success `sealed` is a
        // terminated string from `malloc`, which is ours to free.
        unsafe {
            let create = self.function::<Create>("munge_ctx_create")?;
            let set = self.function::<Set>("munge_ctx_set")?;
            let encode = self.function::<Encode>("munge_encode")?;
            let destroy = self.function::<Destroy>("munge_ctx_destroy")?;
            let context = create();
            if context.is_null() {
                return Err(io::ErrorKind::OutOfMemory.into());
            }
            let status = match set(context, OPTION_UID_RESTRICTION, geteuid().as_raw()) {
                0 => encode(&mut sealed, context, text.as_ptr(), len),
                failure => failure,
            };
            destroy(context);
            check(status)?;
            Ok(take(sealed.cast(), libc::strlen(sealed)))
        }
    }

    /// Decrypts what this same user has sealed.
    pub fn open(&self, sealed: String) -> io::Result<String> {
        let sealed = CString::new(sealed)?;
        let (mut data, mut len, mut user, mut group) = (ptr::null_mut(), 0, u32::MAX, 0);
        // SAFETY: the type is that of munge.h, and a null context means the defaults. Afterwards
        // `data` is null, or `len` bytes from `malloc` that are ours to free.
        let (status, text) = unsafe {
            let decode = self.function::<Decode>("munge_decode")?;
            let (sealed, context) = (sealed.as_ptr(), ptr::null_mut());
            let status = decode(sealed, context, &mut data, &mut len, &mut user, &mut group);
            (status, take(data, len as usize))
        };
        check(status)?;
        match user == geteuid().as_raw() {
            true => Ok(text),
            false => Err(io::ErrorKind::PermissionDenied.into()),
        }
    }
}

fn check(status: c_int) -> io::Result<()> {
    match status {
        0 => Ok(()),
        _ => Err(io::Error::other(format!("it returned error {status}"))),
    }
}

/// # Safety
/// `data` must be null, or `len` bytes from `malloc` that nothing else will use.
unsafe fn take(data: *mut u8, len: usize) -> String {
    if data.is_null() {
        return String::new();
    }
    // SAFETY: the caller vouches for the bytes, which are copied before they are freed.
    unsafe {
        let text = String::from_utf8_lossy(slice::from_raw_parts(data, len)).into_owned();
        libc::free(data.cast());
        text
    }
}
