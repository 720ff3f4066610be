//! Jobs on one node, and starting one without a launcher.

use std::env;
use std::io::{self, ErrorKind};
use std::process::{Child, Command, ExitCode, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use nix::sys::socket::{getsockopt, sockopt};
use nix::unistd::geteuid;
use socket2::Socket;

use super::key_exchange::{self, EphemeralKey};
use super::launcher::has_launcher;
use super::{JoinInfo, server};
use crate::runtime::error::{Cause, Error, IoContext};
use crate::runtime::mesh::{GRACE, random, thread::ServerThread, wire};
use crate::runtime::sys;

pub(super) const JOB: &str = "COLLTUNE_JOB";
pub(super) const RANK: &str = "COLLTUNE_RANK";
pub(super) const SIZE: &str = "COLLTUNE_SIZE";

/// A job on this machine, for a parent that starts the ranks itself.
#[derive(Clone, Debug)]
pub struct LocalJob {
    name: u64,
    procs: u32,
}

impl LocalJob {
    pub fn new(procs: u32) -> Result<Self, Error> {
        let name = u64::from_le_bytes(random()?);
        Ok(Self { name, procs })
    }

    /// The variables that make a process rank `rank` of this job.
    pub fn environment(&self, rank: u32) -> Vec<(&'static str, String)> {
        vec![
            (JOB, self.name.to_string()),
            (RANK, rank.to_string()),
            (SIZE, self.procs.to_string()),
        ]
    }
}

/// Runs this program as `procs` ranks on this machine, unless a launcher has started it.
///
/// In a rank it returns `None` at once. Otherwise it starts the ranks with this process's
/// arguments, waits for them, and returns the status to exit with. If one rank fails, or this
/// process dies, the rest are killed.
///
/// ```
/// use std::process::ExitCode;
/// use colltune_algorithms::{Communicator, Error, Sum, relaunch};
///
/// fn main() -> Result<ExitCode, Error> {
///     if let Some(status) = relaunch(3)? {
///         return Ok(status);
///     }
///     let mut world = Communicator::join()?;
///     let mut total = [0];
///     world.allreduce(&[world.rank()], &mut total, Sum)?;
///     assert_eq!(total, [0 + 1 + 2]);
///     Ok(ExitCode::SUCCESS)
/// }
/// ```
pub fn relaunch(procs: u32) -> Result<Option<ExitCode>, Error> {
    if has_launcher()? {
        return Ok(None);
    }
    if procs == 0 {
        return Err(Cause::NoSuchRank { rank: 0, size: 0 }.into());
    }
    let job = LocalJob::new(procs)?;
    let program = env::current_exe().doing("find this program")?;
    let mut ranks = ChildRanks(Vec::new());
    for rank in 0..procs {
        let mut command = Command::new(&program);
        command.args(env::args_os().skip(1));
        command.envs(job.environment(rank));
        if rank > 0 {
            command.stdin(Stdio::null());
        }
        sys::die_with_parent(&mut command);
        ranks.0.push(command.spawn().doing("start a rank")?);
    }
    ranks.wait().map(Some).doing("wait for the ranks")
}

struct ChildRanks(Vec<Child>);

impl ChildRanks {
    /// After a failure the others get a moment to report their own errors.
    fn wait(&mut self) -> io::Result<ExitCode> {
        let mut failure = None;
        loop {
            let mut running = false;
            for child in &mut self.0 {
                match child.try_wait()? {
                    None => running = true,
                    Some(status) if status.success() => {}
                    Some(status) => {
                        let code = status.code().map_or(1, |code| code as u8);
                        failure.get_or_insert((code, Instant::now() + GRACE));
                    }
                }
            }
            match failure {
                Some((code, until)) if !running || Instant::now() > until => return Ok(code.into()),
                None if !running => return Ok(ExitCode::SUCCESS),
                _ => thread::sleep(Duration::from_millis(20)),
            }
        }
    }
}

impl Drop for ChildRanks {
    fn drop(&mut self) {
        for child in &mut self.0 {
            let _ = child.kill().and_then(|()| child.wait());
        }
    }
}

/// Anyone can reach a local socket, so both ends ask the kernel who the other is.
fn is_own_user(socket: &Socket) -> bool {
    getsockopt(socket, sockopt::PeerCredentials).is_ok_and(|peer| peer.uid() == geteuid().as_raw())
}

pub(super) fn offer(name: u64, info: JoinInfo) -> Result<ServerThread, Error> {
    let listener = wire::local_name(name).and_then(|name| wire::listen(&name));
    let answer = move |caller: &Socket| {
        let caller = Some(caller).filter(|caller| is_own_user(caller))?;
        let request: String = wire::read(caller, Instant::now() + GRACE).ok()?;
        key_exchange::seal(&info, &request).ok()
    };
    server::serve(listener.doing("listen on the job's socket")?, answer)
}

pub(super) fn fetch(name: u64, until: Instant) -> Result<JoinInfo, Error> {
    server::fetch(until, || {
        let socket = wire::connect(&wire::local_name(name)?, until)?;
        if !is_own_user(&socket) {
            return Err(ErrorKind::PermissionDenied.into());
        }
        let key = EphemeralKey::new()?;
        wire::write(&socket, &wire::frame(&key.request()?), until)?;
        key.open(&wire::read::<String>(&socket, until)?)
    })
}
