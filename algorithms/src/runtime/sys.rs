//! The system calls that have no safe wrapper.
#![allow(unsafe_code)]

use std::io::{self, ErrorKind, IoSlice, IoSliceMut};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::process::CommandExt;
use std::process::Command;

use nix::errno::Errno;
use nix::sys::prctl;
use nix::sys::signal::Signal;
use nix::sys::socket::{ControlMessage, ControlMessageOwned, MsgFlags, recvmsg, sendmsg};
use socket2::Socket;

pub(super) fn send_descriptor(socket: &Socket, file: &impl AsRawFd) -> io::Result<()> {
    let rights = [ControlMessage::ScmRights(&[file.as_raw_fd()])];
    let (byte, flags) = ([IoSlice::new(&[0])], MsgFlags::MSG_NOSIGNAL);
    sendmsg::<()>(socket.as_raw_fd(), &byte, &rights, flags, None)?;
    Ok(())
}

pub(super) fn receive_descriptor(socket: &Socket) -> io::Result<OwnedFd> {
    let (mut byte, mut space) = ([0], nix::cmsg_space!(RawFd));
    let (mut byte, flags) = ([IoSliceMut::new(&mut byte)], MsgFlags::MSG_CMSG_CLOEXEC);
    loop {
        let message = match recvmsg::<()>(socket.as_raw_fd(), &mut byte, Some(&mut space), flags) {
            Err(Errno::EINTR) => continue,
            result => result?,
        };
        return match message.cmsgs()?.next() {
            Some(ControlMessageOwned::ScmRights(fds)) => {
                // SAFETY: the kernel has just made this descriptor, and nothing else knows of it.
                Ok(unsafe { OwnedFd::from_raw_fd(fds[0]) })
            }
            _ => Err(ErrorKind::UnexpectedEof.into()),
        };
    }
}

/// A copy of a descriptor that this process inherited.
pub(super) fn duplicate(inherited: RawFd) -> io::Result<OwnedFd> {
    // SAFETY: the call touches no memory, and fails if the descriptor is not open.
    let copy = Errno::result(unsafe { libc::fcntl(inherited, libc::F_DUPFD_CLOEXEC, 0) })?;
    // SAFETY: the kernel has just made this descriptor, and nothing else knows of it.
    Ok(unsafe { OwnedFd::from_raw_fd(copy) })
}

/// Has the kernel kill the command's process when the thread that spawns it ends.
pub(super) fn die_with_parent(command: &mut Command) {
    // SAFETY: the closure makes one system call and allocates nothing, so it may follow a fork.
    unsafe { command.pre_exec(|| Ok(prctl::set_pdeathsig(Signal::SIGKILL)?)) };
}
