//! Plain `srun`, which tells ranks their places but carries nothing between them.
//!
//! Rank 0 listens on a port that follows from the job's number, and hands each caller the
//! join info sealed by MUNGE, so that no other user can read or forge it.

use std::env;
use std::io::{self, ErrorKind};
use std::net::{Ipv4Addr, SocketAddr, ToSocketAddrs};
use std::time::Instant;

use super::munge::Munge;
use super::{JoinInfo, server};
use crate::runtime::error::{Cause, Error, IoContext};
use crate::runtime::mesh::{GRACE, thread::ServerThread, wire};
use crate::runtime::message::digest;

pub const RANK: &str = "SLURM_PROCID";
pub const SIZE: &str = "SLURM_STEP_NUM_TASKS";
/// Variables that together tell this step from any other.
pub const IDENTITY: [&str; 3] = ["SLURM_JOB_ID", "SLURM_STEP_ID", "SLURM_SRUN_COMM_PORT"];

pub struct JobStep {
    identity: String,
    first_node: String,
}

fn failed(doing: &str) -> impl Fn(io::Error) -> Error {
    move |error| {
        let cause = format!("under plain srun they must {doing}, which failed: {error}");
        let remedy = "use `srun --mpi=pmi2` or `srun --mpi=pmix`";
        Cause::Launcher { cause, remedy }.into()
    }
}

/// MUNGE, once it is seen to work.
fn munge() -> Result<Munge, Error> {
    let munge = Munge::load().and_then(|munge| munge.seal("").map(|_| munge));
    munge.map_err(failed("use MUNGE"))
}

impl JobStep {
    pub fn current() -> Self {
        let text = |name| env::var(name).unwrap_or_default();
        Self {
            identity: format!("{:?}", IDENTITY.map(text)),
            first_node: first_host(&text("SLURM_STEP_NODELIST")),
        }
    }

    /// Rank 0 takes the first that is free. All lie below the range that Linux hands out.
    fn ports(&self) -> impl Iterator<Item = u16> + use<> {
        let first = 20_000 + (digest(self.identity.bytes()) % 12_000) as u16;
        first..first + 4
    }

    pub fn offer(&self, info: JoinInfo) -> Result<ServerThread, Error> {
        let munge = munge()?;
        let listen = |port| wire::listen(&SocketAddr::from((Ipv4Addr::UNSPECIFIED, port)).into());
        let listener = self.ports().find_map(|port| listen(port).ok());
        let listener = listener.ok_or(ErrorKind::AddrInUse.into());
        let info = serde_json::to_string(&info).doing("write the job's address and secret")?;
        let text = format!("{}{info}", self.identity);
        server::serve(listener.map_err(failed("open a port"))?, move |_| {
            munge.seal(&text).ok()
        })
    }

    pub fn fetch(&self, until: Instant) -> Result<JoinInfo, Error> {
        let munge = munge()?;
        let addresses = (self.first_node.as_str(), 0).to_socket_addrs();
        let addresses = addresses.map_err(failed(&format!("look up {}", self.first_node)))?;
        let ips: Vec<_> = addresses.map(|address| address.ip()).collect();
        let ask = |address: SocketAddr| {
            let soon = until.min(Instant::now() + 5 * GRACE);
            let socket = wire::connect(&address.into(), soon).ok()?;
            let text = munge.open(wire::read(&socket, soon).ok()?).ok()?;
            serde_json::from_str(text.strip_prefix(&self.identity)?).ok()
        };
        server::fetch(until, || {
            let at = |port| ips.iter().find_map(|&ip| ask((ip, port).into()));
            self.ports().find_map(at).ok_or(ErrorKind::NotFound.into())
        })
    }
}

/// The first name in a host list such as `rack[2-3]n[07,09-12],login`.
fn first_host(list: &str) -> String {
    let (mut host, mut rest) = (String::new(), list);
    loop {
        let (plain, after) = rest.split_at(rest.find(['[', ',']).unwrap_or(rest.len()));
        host += plain;
        let Some((ranges, after)) = after.strip_prefix('[').and_then(|s| s.split_once(']')) else {
            return host;
        };
        host.extend(ranges.split([',', '-']).next());
        rest = after;
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_first_host_keeps_its_padding() {
        for (list, first) in [
            ("node1", "node1"),
            ("gpu-b,gpu-a", "gpu-b"),
            ("node[3-4,1]", "node3"),
            ("rack[2-3]n[07,09-12],login", "rack2n07"),
        ] {
            assert_eq!(super::first_host(list), first);
        }
    }
}
