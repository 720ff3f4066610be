//! The PMI-1 wire protocol: lines of `name=value` words on a socket from the launcher.

use std::io::{self, BufRead, BufReader};
use std::os::fd::RawFd;
use std::time::Instant;

use socket2::Socket;

use crate::runtime::error::{Cause, Error};
use crate::runtime::mesh::wire;
use crate::runtime::sys;

/// Returns the text that one rank gives. Every rank must call it.
pub fn share(socket: RawFd, text: Option<String>, until: Instant) -> Result<String, Error> {
    exchange(socket, text, until).map_err(|error| {
        let cause = match wire::timed_out(&error) {
            true => "not all of them joined before the deadline".into(),
            false => format!("the launcher's PMI service failed: {error}"),
        };
        let remedy = "see that every rank joins, and only once: PMI serves a process one time, \
                      so it cannot also start MPI";
        Cause::Launcher { cause, remedy }.into()
    })
}

fn exchange(socket: RawFd, text: Option<String>, until: Instant) -> io::Result<String> {
    let socket = Socket::from(sys::duplicate(socket)?);
    let mut replies = BufReader::new(&socket);
    let mut ask = |request: &str| {
        wire::write(&socket, format!("cmd={request}\n").as_bytes(), until)?;
        socket.set_read_timeout(Some(wire::time_left(until)?))?;
        let mut reply = String::new();
        replies.read_line(&mut reply)?;
        match field(&reply, "rc") {
            Ok(code) if code != "0" => Err(io::Error::other(reply)),
            _ => field(&reply, "cmd").map(|_| reply),
        }
    };
    ask("init pmi_version=1 pmi_subversion=1")?;
    let store = field(&ask("get_my_kvsname")?, "kvsname")?;
    if let Some(text) = &text {
        ask(&format!("put kvsname={store} key=colltune value={text}"))?;
    }
    ask("barrier_in")?;
    let text = match text {
        Some(text) => text,
        None => field(&ask(&format!("get kvsname={store} key=colltune"))?, "value")?,
    };
    ask("finalize")?;
    Ok(text)
}

fn field(reply: &str, name: &str) -> io::Result<String> {
    let mut words = reply.split_whitespace();
    let value = words.find_map(|word| word.strip_prefix(name)?.strip_prefix('='));
    let missing = || io::Error::other(format!("its reply `{}` has no {name}", reply.trim()));
    value.map(String::from).ok_or_else(missing)
}
