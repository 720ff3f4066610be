//! Memory that the ranks of a node share. It has no name, so nothing outlives the job.
#![allow(unsafe_code)]

use alloc::ffi::CString;
use alloc::format;
use core::ffi::{c_char, c_int, c_long, c_void};
use core::ptr::null_mut;

use super::{Descriptor, getpid, monotonic, open};

unsafe extern "C" {
    fn syscall(number: c_long, ...) -> c_long;
    fn mmap(
        at: *mut c_void,
        len: usize,
        access: c_int,
        flags: c_int,
        fd: c_int,
        offset: i64,
    ) -> *mut u8;
    fn munmap(at: *mut u8, len: usize) -> c_int;
    fn readlink(path: *const c_char, into: *mut u8, len: usize) -> isize;
    fn getrlimit(resource: c_int, limits: *mut [u64; 2]) -> c_int;
    safe fn ftruncate(fd: c_int, len: i64) -> c_int;
}

/// glibc has no wrapper for it before 2.27.
const MEMFD_CREATE: c_long = if cfg!(target_arch = "x86_64") {
    319
} else if cfg!(target_arch = "powerpc64") {
    360
} else {
    279
};

/// How another process of the node finds the memory: a process, its descriptor, and a number in its name.
pub type MemoryAddress = [u64; 3];

/// Makes memory of zeros. Others can open it for as long as the descriptor is open.
pub fn create(len: usize) -> Option<(Descriptor, MemoryAddress)> {
    const RLIMIT_FSIZE: c_int = 1;
    const MFD_CLOEXEC: c_long = 1;
    let (number, mut limits) = (monotonic() | 1, [0; 2]);
    let name = CString::new(format!("colltune-{number}")).ok()?;
    // SAFETY: an `rlimit` is two words, and the name is a C string.
    let file = unsafe {
        // A file beyond the limit would end the process.
        (getrlimit(RLIMIT_FSIZE, &mut limits) == 0 && limits[0] >= len as u64).then_some(())?;
        Descriptor::new(syscall(MEMFD_CREATE, name.as_ptr(), MFD_CLOEXEC) as c_int)?
    };
    let address = [getpid() as u64, file.0 as u64, number];
    (ftruncate(file.0, len as i64) == 0).then_some((file, address))
}

pub struct Mapping {
    pub start: *mut u8,
    len: usize,
}

impl Mapping {
    /// `None` where this process may not see the other, as from another container.
    pub fn open([process, fd, number]: MemoryAddress, len: usize) -> Option<Self> {
        const O_RDWR: c_int = 2;
        const READ_WRITE: c_int = 3;
        const MAP_SHARED: c_int = 1;
        let path = CString::new(format!("/proc/{process}/fd/{fd}")).ok()?;
        let mut target = [0; 64];
        // SAFETY: the path is a C string, `target` has room for the count, and the mapping is a new one.
        let start = unsafe {
            readlink(path.as_ptr(), target.as_mut_ptr(), target.len());
            target
                .starts_with(format!("/memfd:colltune-{number} ").as_bytes())
                .then_some(())?;
            let file = Descriptor::new(open(path.as_ptr(), O_RDWR))?;
            mmap(null_mut(), len, READ_WRITE, MAP_SHARED, file.0, 0)
        };
        (start as isize != -1).then(|| Self { start, len })
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: this is the mapping that `open` made, and its users have gone before it.
        unsafe { munmap(self.start, self.len) };
    }
}
