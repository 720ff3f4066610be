//! The C library: the environment, files, time, a lock and a child process.
#![allow(unsafe_code)]

pub mod memory;
pub mod socket;

use alloc::ffi::CString;
use alloc::format;
use alloc::vec::Vec;
use core::cell::UnsafeCell;
use core::ffi::{CStr, c_char, c_int, c_long, c_short, c_ulong, c_void};
use core::sync::atomic::{AtomicUsize, Ordering};
use core::time::Duration;

#[repr(C)]
struct PollFd {
    fd: c_int,
    events: c_short,
    returned: c_short,
}

unsafe extern "C" {
    fn getenv(name: *const c_char) -> *const c_char;
    fn setenv(name: *const c_char, value: *const c_char, overwrite: c_int) -> c_int;
    fn unsetenv(name: *const c_char) -> c_int;
    fn fopen(path: *const c_char, mode: *const c_char) -> *mut c_void;
    fn fread(into: *mut c_void, size: usize, count: usize, file: *mut c_void) -> usize;
    fn fclose(file: *mut c_void) -> c_int;
    fn open(path: *const c_char, flags: c_int, ...) -> c_int;
    fn read(fd: c_int, into: *mut c_void, count: usize) -> isize;
    fn write(fd: c_int, from: *const c_void, count: usize) -> isize;
    fn close(fd: c_int) -> c_int;
    fn dup2(from: c_int, to: c_int) -> c_int;
    fn pipe(ends: *mut [c_int; 2]) -> c_int;
    fn poll(fds: *mut PollFd, count: c_ulong, milliseconds: c_int) -> c_int;
    fn fork() -> c_int;
    fn kill(pid: c_int, signal: c_int) -> c_int;
    fn waitpid(pid: c_int, status: *mut c_int, options: c_int) -> c_int;
    fn nanosleep(time: *const [c_long; 2], left: *mut [c_long; 2]) -> c_int;
    fn clock_gettime(clock: c_int, time: *mut [c_long; 2]) -> c_int;
    fn gethostname(name: *mut u8, len: usize) -> c_int;
    safe fn __cxa_atexit(handler: extern "C" fn(), argument: usize, object: usize) -> c_int;
    safe fn sched_yield() -> c_int;
    pub safe fn getpid() -> c_int;
    safe fn _exit(status: c_int) -> !;
    safe fn pthread_self() -> usize;
}

/// No tuning file comes near this, and a pin may name a file without end.
const LARGEST_FILE: usize = 64 << 20;

/// A variable's value. Paths are bytes, so it need not be text.
pub fn variable(name: &str) -> Option<Vec<u8>> {
    let name = CString::new(name).ok()?;
    // SAFETY: `name` is a C string, and getenv returns one or null.
    unsafe {
        let value = getenv(name.as_ptr());
        (!value.is_null()).then(|| CStr::from_ptr(value).to_bytes().to_vec())
    }
}

pub fn number(name: &str) -> Option<u32> {
    str::from_utf8(&variable(name)?).ok()?.parse().ok()
}

/// Sets or removes a variable. Call it only while MPI starts, when the libraries do the same.
pub fn set_variable(name: &str, value: Option<&[u8]>) {
    let (Ok(name), Ok(value)) = (CString::new(name), value.map(CString::new).transpose()) else {
        return;
    };
    // SAFETY: both are C strings, which libc copies. It never frees an earlier value.
    unsafe {
        match value {
            Some(value) => setenv(name.as_ptr(), value.as_ptr(), 1),
            None => unsetenv(name.as_ptr()),
        }
    };
}

/// As much of a file as can be read.
pub fn read_file(path: &[u8]) -> Option<Vec<u8>> {
    let path = CString::new(path).ok()?;
    // SAFETY: both are C strings.
    let file = unsafe { fopen(path.as_ptr(), c"re".as_ptr()) };
    if file.is_null() {
        return None;
    }
    let (mut content, mut piece) = (Vec::new(), [0u8; 4096]);
    while content.len() < LARGEST_FILE {
        // SAFETY: `file` is open, and `piece` has room for the count.
        match unsafe { fread(piece.as_mut_ptr().cast(), 1, piece.len(), file) } {
            0 => break,
            count => content.extend(&piece[..count]),
        }
    }
    // SAFETY: `file` is open, and is not used again.
    unsafe { fclose(file) };
    Some(content)
}

fn write_all(fd: c_int, mut bytes: &[u8]) {
    while !bytes.is_empty() {
        // SAFETY: `bytes` is readable for its length.
        match unsafe { write(fd, bytes.as_ptr().cast(), bytes.len()) } {
            ..=0 => return,
            count => bytes = &bytes[count as usize..],
        }
    }
}

/// Prints a line on standard error.
pub fn say(message: &str) {
    write_all(2, format!("colltune: {message}\n").as_bytes());
}

/// Closes when it is dropped.
pub struct Descriptor(c_int);

impl Descriptor {
    /// Takes the result of a call that opens one.
    fn new(fd: c_int) -> Option<Self> {
        (fd >= 0).then(|| Self(fd))
    }
}

impl Drop for Descriptor {
    fn drop(&mut self) {
        // SAFETY: the descriptor is ours, and is not used again.
        unsafe { close(self.0) };
    }
}

/// Nanoseconds on this node's own clock.
#[inline]
pub fn monotonic() -> u64 {
    const CLOCK_MONOTONIC: c_int = 1;
    let mut time = [0; 2];
    // SAFETY: a `timespec` is two longs.
    unsafe { clock_gettime(CLOCK_MONOTONIC, &mut time) };
    time[0] as u64 * 1_000_000_000 + time[1] as u64
}

/// A number for this node's name.
pub fn host() -> u64 {
    let mut name = [0; 256];
    // SAFETY: `name` has room for the count.
    unsafe { gethostname(name.as_mut_ptr(), name.len()) };
    crate::plan::digest(&name)
}

pub fn yield_core() {
    sched_yield();
}

pub fn at_exit(handler: extern "C" fn()) {
    __cxa_atexit(handler, 0, 0);
}

/// Sleeps for all of `time`, also if signals arrive.
pub fn sleep(time: Duration) {
    let mut left = [time.as_secs() as c_long, time.subsec_nanos() as c_long];
    let left = &raw mut left;
    // SAFETY: a `timespec` is two longs. With a valid time, only a signal makes the call fail.
    while unsafe { nanosleep(left, left) } != 0 {}
}

/// Runs `work` in a copy of this process, with its output dropped, and gives its answer. The
/// answer is `None` if the copy fails, crashes or takes longer than `timeout`.
pub fn in_child(timeout: Duration, work: impl FnOnce() -> Option<Vec<u8>>) -> Option<Vec<u8>> {
    const O_WRONLY: c_int = 1;
    const SIGKILL: c_int = 9;
    let mut ends = [0; 2];
    // SAFETY: `ends` has room for two descriptors.
    if unsafe { pipe(&mut ends) } != 0 {
        return None;
    }
    let [from_child, to_parent] = ends;
    // SAFETY: the child leaves by `_exit` and never returns to the program. If it waits for a lock
    // that another thread held, the timeout ends it.
    let child = unsafe { fork() };
    if child == 0 {
        // SAFETY: the path is a C string, and the descriptors are the child's own copies.
        unsafe {
            let null = open(c"/dev/null".as_ptr(), O_WRONLY);
            for output in [1, 2].into_iter().filter(|&fd| fd != to_parent) {
                dup2(null, output);
            }
        }
        if let Some(answer) = work() {
            write_all(
                to_parent,
                &[&answer.len().to_ne_bytes(), &answer[..]].concat(),
            );
        }
        _exit(0);
    }
    // SAFETY: the descriptor is ours, and is not used again.
    unsafe { close(to_parent) };
    let received = (child > 0).then(|| read_to_end(from_child, timeout));
    // SAFETY: the same holds for this one. A child that holds its pipe open is still alive, so the
    // process id is still its own.
    unsafe {
        close(from_child);
        if received == Some(None) {
            kill(child, SIGKILL);
        }
        if child > 0 {
            waitpid(child, core::ptr::null_mut(), 0);
        }
    }
    let received = received??;
    let (length, answer) = received.split_first_chunk()?;
    (usize::from_ne_bytes(*length) == answer.len()).then(|| answer.to_vec())
}

fn read_to_end(fd: c_int, timeout: Duration) -> Option<Vec<u8>> {
    const POLLIN: c_short = 1;
    const STEP: Duration = Duration::from_millis(5);
    let (mut content, mut piece) = (Vec::new(), [0u8; 4096]);
    let mut waited = Duration::ZERO;
    while waited < timeout {
        let mut ready = PollFd {
            fd,
            events: POLLIN,
            returned: 0,
        };
        // SAFETY: `ready` is one entry.
        match unsafe { poll(&mut ready, 1, STEP.as_millis() as c_int) } {
            0 => waited += STEP,
            // A profiler's timer may interrupt every wait, and must not use up the timeout.
            ..0 => waited += STEP / 50,
            // SAFETY: `piece` has room for the count.
            _ => match unsafe { read(fd, piece.as_mut_ptr().cast(), piece.len()) } {
                0 => return Some(content),
                ..0 => waited += STEP,
                count => content.extend(&piece[..count as usize]),
            },
        }
    }
    None
}

/// A value that one thread has at a time.
pub struct Lock<T> {
    holder: AtomicUsize,
    value: UnsafeCell<T>,
}

// SAFETY: `with` gives the value to one thread at a time.
unsafe impl<T: Send> Sync for Lock<T> {}

impl<T> Lock<T> {
    pub const fn new(value: T) -> Self {
        Self {
            holder: AtomicUsize::new(0),
            value: UnsafeCell::new(value),
        }
    }

    /// Waits for the value. Gives `None` at once if this very thread already has it.
    #[inline]
    pub fn with<R>(&self, action: impl FnOnce(&mut T) -> R) -> Option<R> {
        let (me, mut tries) = (pthread_self(), 0u32);
        while let Err(holder) =
            (self.holder).compare_exchange(0, me, Ordering::Acquire, Ordering::Relaxed)
        {
            if holder == me {
                return None;
            }
            tries = tries.saturating_add(1);
            if tries < 1000 {
                yield_core()
            } else {
                sleep(Duration::from_millis(1))
            }
        }
        // SAFETY: this thread holds the lock, and a nested call returned above.
        let result = action(unsafe { &mut *self.value.get() });
        self.holder.store(0, Ordering::Release);
        Some(result)
    }
}
