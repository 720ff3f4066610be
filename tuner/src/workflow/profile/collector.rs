//! Takes the ranks' reports over TCP, so that they need no folder to write in.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, SocketAddrV4, TcpListener, TcpStream};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use colltune_preload::report::{Collector, Report};
use nix::ifaddrs::getifaddrs;
use nix::sys::socket::{Backlog, listen};

use super::merge::Merger;

/// The reports that are read at one time.
const THREADS: usize = 32;
const TIMEOUT: Duration = Duration::from_secs(5);
/// A rank's cells and samples stay far below this.
const LONGEST_REPORT: u64 = 64 << 20;
const MOST_PINGS: usize = 64;

pub struct Listener {
    pub collector: Collector,
    merger: Arc<Mutex<Merger>>,
}

impl Listener {
    /// Its threads end with the process.
    pub fn start() -> Result<Self> {
        let socket = Arc::new(
            TcpListener::bind((Ipv4Addr::UNSPECIFIED, 0))
                .context("cannot listen for the ranks' reports")?,
        );
        // All ranks of a job connect at once.
        listen(&*socket, Backlog::MAXCONN)?;
        let port = socket.local_addr()?.port();
        let own = getifaddrs()?.filter_map(|it| Some(it.address?.as_sockaddr_in()?.ip()));
        let mut addresses = Vec::from_iter(own.map(|ip| SocketAddrV4::new(ip, port)));
        addresses.sort_by_key(|it| !it.ip().is_loopback());
        let (key, merger, began) = (
            [getrandom::u64()?, getrandom::u64()?],
            Arc::<Mutex<Merger>>::default(),
            Instant::now(),
        );
        for _ in 0..THREADS {
            let (socket, merger) = (Arc::clone(&socket), Arc::clone(&merger));
            // A rank whose report is lost counts as one that did not finish.
            thread::spawn(move || {
                socket
                    .incoming()
                    .flatten()
                    .for_each(|rank| drop(serve(rank, key, began, &merger)))
            });
        }
        Ok(Self {
            collector: Collector { key, addresses },
            merger,
        })
    }

    /// A rank waits for the answer to its report, so none that has ended is still being read.
    pub fn finish(self) -> Merger {
        std::mem::take(&mut self.merger.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

fn serve(
    mut rank: TcpStream,
    key: [u64; 2],
    began: Instant,
    merger: &Mutex<Merger>,
) -> io::Result<()> {
    fn read<const N: usize>(rank: &mut TcpStream) -> io::Result<[u8; N]> {
        let mut bytes = [0; N];
        rank.read_exact(&mut bytes).map(|()| bytes)
    }
    rank.set_nodelay(true)?;
    rank.set_read_timeout(Some(TIMEOUT))?;
    rank.set_write_timeout(Some(TIMEOUT))?;
    rank.write_all(&key[0].to_le_bytes())?;
    if u64::from_le_bytes(read(&mut rank)?) != key[1] {
        return Ok(());
    }
    for _ in 0..MOST_PINGS {
        if read(&mut rank)? == [0] {
            break;
        }
        rank.write_all(&(began.elapsed().as_nanos() as u64).to_le_bytes())?;
    }
    let (len, mut text) = (u64::from_le_bytes(read(&mut rank)?), String::new());
    (&rank)
        .take(len.min(LONGEST_REPORT))
        .read_to_string(&mut text)?;
    let report = Report::read(&text)
        .filter(|_| text.len() as u64 == len)
        .ok_or(io::ErrorKind::InvalidData)?;
    let job = merger
        .lock()
        .unwrap_or_else(PoisonError::into_inner)
        .add(report);
    rank.write_all(&job.to_le_bytes())
}
