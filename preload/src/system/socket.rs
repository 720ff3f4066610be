//! A TCP connection, each of whose steps has a timeout.
#![allow(unsafe_code)]

use core::ffi::{c_int, c_long};
use core::net::SocketAddrV4;

use super::Descriptor;

#[repr(C)]
struct InternetAddress {
    family: u16,
    port: [u8; 2],
    address: [u8; 4],
    zeros: [u8; 8],
}

unsafe extern "C" {
    safe fn socket(family: c_int, kind: c_int, protocol: c_int) -> c_int;
    fn setsockopt(
        fd: c_int,
        level: c_int,
        name: c_int,
        value: *const [c_long; 2],
        len: u32,
    ) -> c_int;
    fn connect(fd: c_int, address: *const InternetAddress, len: u32) -> c_int;
    fn send(fd: c_int, from: *const u8, len: usize, flags: c_int) -> isize;
    fn recv(fd: c_int, into: *mut u8, len: usize, flags: c_int) -> isize;
    safe fn __errno_location() -> *const c_int;
}

const SECONDS: c_long = 5;

pub struct Connection(Descriptor);

/// Repeats a system call that signals interrupt, such as a profiler's, and gives its count.
fn uninterrupted(mut call: impl FnMut() -> isize) -> Option<usize> {
    const EINTR: c_int = 4;
    let end = super::monotonic() + SECONDS as u64 * 1_000_000_000;
    loop {
        let count = call();
        // SAFETY: this is the thread's own `errno`.
        if count >= 0 || unsafe { *__errno_location() } != EINTR || super::monotonic() > end {
            return count.try_into().ok();
        }
    }
}

impl Connection {
    pub fn to(peer: SocketAddrV4) -> Option<Self> {
        const AF_INET: c_int = 2;
        const SOCK_STREAM_CLOEXEC: c_int = 0o2_000_001;
        const SOL_SOCKET: c_int = 1;
        const TIMEOUTS: [c_int; 2] = if cfg!(target_arch = "powerpc64") {
            [18, 19]
        } else {
            [20, 21]
        };
        let own = Descriptor::new(socket(AF_INET, SOCK_STREAM_CLOEXEC, 0))?;
        let address = InternetAddress {
            family: AF_INET as u16,
            port: peer.port().to_be_bytes(),
            address: peer.ip().octets(),
            zeros: [0; 8],
        };
        for name in TIMEOUTS {
            // SAFETY: a `timeval` is two longs.
            unsafe { setsockopt(own.0, SOL_SOCKET, name, &[SECONDS, 0], 16) };
        }
        // SAFETY: the address has this length.
        uninterrupted(|| unsafe { connect(own.0, &address, 16) } as isize)?;
        Some(Self(own))
    }

    pub fn send(&self, mut bytes: &[u8]) -> Option<()> {
        const MSG_NOSIGNAL: c_int = 0x4000;
        while !bytes.is_empty() {
            // SAFETY: `bytes` is readable for its length.
            bytes = &bytes[uninterrupted(|| unsafe {
                send(self.0.0, bytes.as_ptr(), bytes.len(), MSG_NOSIGNAL)
            })?..];
        }
        Some(())
    }

    pub fn receive_word(&self) -> Option<u64> {
        let (mut word, mut filled) = ([0; 8], 0);
        while filled < word.len() {
            let rest = &mut word[filled..];
            // SAFETY: `rest` is writable for its length.
            filled += uninterrupted(|| unsafe { recv(self.0.0, rest.as_mut_ptr(), rest.len(), 0) })
                .filter(|&it| it > 0)?;
        }
        Some(u64::from_le_bytes(word))
    }
}
