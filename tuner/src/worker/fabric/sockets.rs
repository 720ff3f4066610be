//! What this very process has moved over TCP. No other process's traffic can show up here.
#![allow(unsafe_code)]

use std::fs;
use std::os::fd::RawFd;

/// The place of `tcpi_bytes_acked` in Linux's `struct tcp_info`, in 8-byte words.
const BYTES_ACKED: usize = 15;

/// The bytes that peers have acknowledged on all open TCP sockets, or `None` before Linux 4.1.
pub fn bytes_sent() -> Option<u64> {
    let entries = fs::read_dir("/proc/self/fd").ok()?.flatten();
    let descriptors = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    descriptors.map(acknowledged).sum()
}

/// Anything but a TCP socket has sent nothing.
fn acknowledged(descriptor: RawFd) -> Option<u64> {
    let mut info = [0_u64; BYTES_ACKED + 1];
    let mut length = size_of_val(&info) as libc::socklen_t;
    let into = info.as_mut_ptr().cast();
    // SAFETY: `into` is writable for `length` bytes, the most that the kernel writes, and any
    // bytes are valid in `info`. The call only reads the descriptor's state, and merely fails
    // if it is closed or of another kind.
    let failed = unsafe {
        libc::getsockopt(
            descriptor,
            libc::IPPROTO_TCP,
            libc::TCP_INFO,
            into,
            &mut length,
        ) != 0
    };
    (failed || length as usize == size_of_val(&info)).then_some(info[BYTES_ACKED])
}

#[cfg(test)]
mod tests {
    use std::io::{Read, Write};
    use std::net::{TcpListener, TcpStream};
    use std::os::fd::AsRawFd;

    use super::*;

    #[test]
    fn a_socket_shows_what_it_sent() -> std::io::Result<()> {
        let listener = TcpListener::bind("127.0.0.1:0")?;
        let mut near = TcpStream::connect(listener.local_addr()?)?;
        let (mut far, _) = listener.accept()?;
        let before = acknowledged(near.as_raw_fd()).unwrap();
        near.write_all(&[0; 1000])?;
        far.read_exact(&mut [0; 1000])?;
        // The answer carries the acknowledgement.
        far.write_all(&[0])?;
        near.read_exact(&mut [0])?;
        assert_eq!(acknowledged(near.as_raw_fd()), Some(before + 1000));
        assert_eq!(acknowledged(tempfile::tempfile()?.as_raw_fd()), Some(0));
        Ok(())
    }
}
