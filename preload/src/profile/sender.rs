//! Sends a rank's reports to the collector, with its samples on the collector's clock.

use alloc::string::ToString;
use alloc::vec::Vec;
use core::ffi::c_int;
use core::net::SocketAddrV4;

use super::report::{COLLECTOR, Collector, GroupCalls, Report};
use crate::loader::Object;
use crate::system::socket::Connection;
use crate::system::{self, monotonic};

const PINGS: usize = 5;

pub struct Sender {
    key: [u64; 2],
    address: SocketAddrV4,
    /// The fields that all its reports share.
    own: Report,
    /// This rank's clock and the collector's at the last report.
    clocks: [u64; 2],
    /// A child of the program inherits the exit handler, and must not report again.
    process: c_int,
}

impl Sender {
    pub fn introduce((rank, size): (c_int, c_int)) -> Option<Self> {
        let text = system::read_file(&[Object::this()?.folder(), COLLECTOR.as_bytes()].concat())?;
        let Collector { key, addresses } = Collector::read(str::from_utf8(&text).ok()?)?;
        let own = Report {
            rank: rank as u64,
            size: size as u64,
            host: system::host(),
            ..Report::default()
        };
        addresses.into_iter().find_map(|address| {
            let mut sender = Self {
                key,
                address,
                own: own.clone(),
                clocks: [0; 2],
                process: system::getpid(),
            };
            sender.send(Vec::new(), false).map(|()| sender)
        })
    }

    pub fn send(&mut self, mut groups: Vec<GroupCalls>, is_finalized: bool) -> Option<()> {
        (self.process == system::getpid()).then_some(())?;
        let connection = Connection::to(self.address)?;
        (connection.receive_word()? == self.key[0]).then_some(())?;
        connection.send(&self.key[1].to_le_bytes())?;
        let mut best = (u64::MAX, [0; 2]);
        for _ in 0..PINGS {
            let sent = monotonic();
            connection.send(&[1])?;
            let (theirs, back) = (connection.receive_word()?, monotonic());
            best = best.min((back - sent, [sent.midpoint(back), theirs]));
        }
        let is_first = self.own.job == 0;
        let ([own_then, their_then], [own_now, their_now]) =
            (core::mem::replace(&mut self.clocks, best.1), best.1);
        // Clocks drift, so a sample is placed between the two comparisons.
        let rate = their_now.saturating_sub(their_then) as f64 / (own_now - own_then) as f64;
        for [_, began, _] in groups
            .iter_mut()
            .flat_map(|it| &mut it.cells)
            .flat_map(|it| &mut it.samples)
        {
            *began = their_then + (began.saturating_sub(own_then) as f64 * rate) as u64;
        }
        let elapsed = if is_first { 0 } else { own_now - own_then };
        let text = Report {
            elapsed,
            is_finalized,
            groups,
            ..self.own
        }
        .to_string();
        connection.send(
            &[
                &[0][..],
                &(text.len() as u64).to_le_bytes(),
                text.as_bytes(),
            ]
            .concat(),
        )?;
        self.own.job = connection.receive_word()?;
        Some(())
    }
}
