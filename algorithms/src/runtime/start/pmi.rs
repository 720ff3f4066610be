//! The PMI-1 wire protocol: lines of `name=value` words on a socket from the launcher.

use std::io::{self, BufRead, BufReader};
use std::os::fd::RawFd;
use std::time::Instant;

use socket2::Socket;

use super::JoinInfo;
use super::key_exchange::{self, KeyValueStore};
use crate::runtime::error::{Cause, Error};
use crate::runtime::mesh::wire;
use crate::runtime::sys;

/// Returns the `info` that rank 0 gives. Every rank must call it.
pub fn share(
    socket: RawFd,
    place: (u32, u32),
    info: Option<JoinInfo>,
    until: Instant,
) -> Result<JoinInfo, Error> {
    let shared = PmiClient::init(socket, until).and_then(|mut client| {
        let info = key_exchange::share(&mut client, place, info)?;
        client.ask("finalize").map(|_| info)
    });
    shared.map_err(|error| {
        let cause = match wire::timed_out(&error) {
            true => "not all of them joined before the deadline".into(),
            false => format!("the launcher's PMI service failed: {error}"),
        };
        let remedy = "see that every rank joins, and only once: PMI serves a process one time, \
                      so it cannot also start MPI";
        Cause::Launcher { cause, remedy }.into()
    })
}

struct PmiClient {
    replies: BufReader<Socket>,
    /// The name of the job's store.
    store: String,
    until: Instant,
}

impl PmiClient {
    fn init(socket: RawFd, until: Instant) -> io::Result<Self> {
        let mut client = Self {
            replies: BufReader::new(sys::duplicate(socket)?.into()),
            store: String::new(),
            until,
        };
        client.ask("init pmi_version=1 pmi_subversion=1")?;
        client.store = field(&client.ask("get_my_kvsname")?, "kvsname")?;
        Ok(client)
    }

    fn ask(&mut self, request: &str) -> io::Result<String> {
        let socket = self.replies.get_ref();
        wire::write(socket, format!("cmd={request}\n").as_bytes(), self.until)?;
        socket.set_read_timeout(Some(wire::time_left(self.until)?))?;
        let mut reply = String::new();
        self.replies.read_line(&mut reply)?;
        match field(&reply, "rc") {
            Ok(code) if code != "0" => Err(io::Error::other(reply)),
            _ => field(&reply, "cmd").map(|_| reply),
        }
    }
}

impl KeyValueStore for PmiClient {
    fn put(&mut self, key: &str, value: &str) -> io::Result<()> {
        let request = format!("put kvsname={} key={key} value={value}", self.store);
        self.ask(&request).map(drop)
    }

    fn fence(&mut self) -> io::Result<()> {
        self.ask("barrier_in").map(drop)
    }

    fn get(&mut self, _: u32, key: &str) -> io::Result<String> {
        let request = format!("get kvsname={} key={key}", self.store);
        field(&self.ask(&request)?, "value")
    }
}

fn field(reply: &str, name: &str) -> io::Result<String> {
    let mut words = reply.split_whitespace();
    let value = words.find_map(|word| word.strip_prefix(name)?.strip_prefix('='));
    let missing = || io::Error::other(format!("its reply `{}` has no {name}", reply.trim()));
    value.map(String::from).ok_or_else(missing)
}
