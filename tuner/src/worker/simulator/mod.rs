//! The simulating child: runs schedules on SimGrid's hosts.

mod overheads;
mod simgrid;

use std::cell::Cell;
use std::collections::VecDeque;
use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use colltune_decision_tables::files;
use colltune_models::cost::ELEMENT;
use itertools::Itertools;
use nix::sys::resource::{Resource, setrlimit};

use self::overheads::Overheads;
use self::simgrid::{Actor, SimGrid, SimHost, uncaught};
use crate::protocol::simulation::{RankSchedule, Schedules, SimulatedStep};

/// Like a socket's buffer: a sender waits rather than have more than this many bytes on their
/// way. A longer message travels alone.
const WINDOW: u64 = 64 << 10;
/// A rank keeps this many receives posted, so that messages travel as soon as they are sent, and
/// some more for each sender. With fewer than an algorithm has in flight, full windows would deadlock.
const POSTED: usize = 32;
const POSTED_A_SENDER: usize = 6;
/// SimGrid shares the links out anew at every event, at a cost that grows with the messages
/// under way. So in schedules with more than `MANY_STEPS` steps, events count as simultaneous within
/// this share of the time that the shortest message takes alone.
const TOLERANCE: f64 = 0.01;
const MANY_STEPS: usize = 4096;
const NANOSECOND: f64 = 1e-9;

/// Times schedules until standard input ends.
pub fn serve(platform: &Path) -> Result<()> {
    uncaught(|| answer_requests(platform))?
}

fn answer_requests(platform: &Path) -> Result<()> {
    // SimGrid reports a bad platform by aborting.
    setrlimit(Resource::RLIMIT_CORE, 0, 0)?;
    let overheads = Overheads::parse(&files::read_text(platform)?);
    let overheads = overheads.with_context(|| platform.display().to_string())?;
    let mut simgrid = SimGrid::load(platform)?;
    let mut hosts = simgrid.hosts();
    hosts.sort_by_cached_key(|(name, _)| natural_order(name));
    let hosts: Vec<_> = hosts.into_iter().map(|(_, host)| host).collect();

    writeln!(std::io::stdout(), "{}", hosts.len())?;
    for line in std::io::stdin().lines() {
        let schedules: Schedules = serde_json::from_str(&line?)?;
        let host = |schedule: &RankSchedule| hosts.get(schedule.host as usize).copied();
        let hosts: Option<_> = schedules.0.iter().map(host).collect();
        let simulation = Simulation {
            hosts: hosts.context("no such host")?,
            schedules: &schedules,
            overheads: &overheads,
        };
        let micros = simulation.time(&mut simgrid)? * 1e6;
        writeln!(std::io::stdout(), "{micros}")?;
    }
    Ok(())
}

/// Puts `node-2` before `node-10`, so that neighbouring ranks get neighbouring hosts.
fn natural_order(name: &str) -> Vec<(usize, Vec<u8>)> {
    let runs = name
        .as_bytes()
        .chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
    let digits = |run: &[u8]| run.iter().filter(|it| it.is_ascii_digit()).count();
    runs.map(|run| (digits(run), run.to_vec())).collect()
}

struct Simulation<'a> {
    schedules: &'a Schedules,
    /// Each rank's.
    hosts: Vec<SimHost>,
    overheads: &'a Overheads,
}

impl Simulation<'_> {
    /// The seconds until the last rank is done.
    fn time(&self, simgrid: &mut SimGrid) -> Result<f64> {
        let active = (0..)
            .zip(&self.hosts)
            .filter(|&(rank, _)| !self.steps(rank).is_empty());
        let active: Vec<_> = active.map(|(rank, &host)| (rank, host)).collect();
        let (longest, finished) = (Cell::new(0.0_f64), Cell::new(0));
        simgrid.set_precision(self.precision(simgrid));
        simgrid.run(&active, &|actor, rank| {
            if let Some(seconds) = self.run_rank(actor, rank) {
                longest.set(longest.get().max(seconds));
                finished.set(finished.get() + 1);
            }
        });
        ensure!(
            finished.get() == active.len(),
            "a simulated message was lost; is a host or link of the platform off?"
        );
        Ok(longest.get())
    }

    fn precision(&self, simgrid: &SimGrid) -> f64 {
        if self.schedules.steps() <= MANY_STEPS {
            return NANOSECOND;
        }
        let shortest = |(schedule, &host): (&RankSchedule, &SimHost)| {
            let sends = schedule.steps.iter().filter_map(|&step| match step {
                SimulatedStep::Send(to, bytes) => Some((bytes, to as usize)),
                _ => None,
            });
            let (bytes, to) = sends.min()?;
            Some(simgrid.transit(host, self.hosts[to], bytes))
        };
        let shortest = self
            .schedules
            .0
            .iter()
            .zip(&self.hosts)
            .filter_map(shortest);
        NANOSECOND.max(TOLERANCE * shortest.reduce(f64::min).unwrap_or(0.0))
    }

    fn steps(&self, rank: u32) -> &[SimulatedStep] {
        &self.schedules.0[rank as usize].steps
    }

    /// The seconds that `rank` takes, or `None` if a transfer fails.
    fn run_rank(&self, actor: &Actor, rank: u32) -> Option<f64> {
        let senders = self.steps(rank).iter().filter_map(|step| match *step {
            SimulatedStep::Send(..) => None,
            SimulatedStep::Receive(from, _) | SimulatedStep::Reduce(from, _) => Some(from),
        });
        let mut unposted = senders.clone().map(|from| actor.receive(from, rank));
        let posted = POSTED + POSTED_A_SENDER * senders.unique().count();
        let mut receives = VecDeque::from_iter(unposted.by_ref().take(posted));
        let (mut sends, mut unconfirmed) = (VecDeque::new(), 0);
        let (host, began) = (self.hosts[rank as usize], actor.now());
        // When the processor and the link are next free. The actor sleeps only to send.
        let (mut processor, mut link) = (began, began);

        for &step in self.steps(rank) {
            match step {
                SimulatedStep::Send(to, bytes) => {
                    unconfirmed += bytes;
                    while unconfirmed > WINDOW
                        && let Some((transfer, bytes)) = sends.pop_front()
                    {
                        actor.wait(transfer)?;
                        unconfirmed -= bytes;
                    }
                    let start = processor.max(link).max(actor.now());
                    processor = start + self.overheads.send.seconds(bytes);
                    link = start + bytes as f64 / actor.bandwidth(host, self.hosts[to as usize]);
                    actor.sleep_until(processor);
                    sends.push_back((actor.send(rank, to, bytes), bytes));
                }
                SimulatedStep::Receive(_, bytes) | SimulatedStep::Reduce(_, bytes) => {
                    actor.wait(receives.pop_front()?)?;
                    receives.extend(unposted.next());
                    processor = processor.max(actor.now()) + self.overheads.receive.seconds(bytes);
                    if let SimulatedStep::Reduce(..) = step {
                        processor += bytes as f64 / ELEMENT as f64 / actor.flops(host);
                    }
                }
            }
        }
        sends
            .into_iter()
            .try_for_each(|(transfer, _)| actor.wait(transfer))?;
        Some(processor - began)
    }
}
