//! What a rank tells `colltune profile`, as lines of text.
//!
//! A rank connects for each report. The collector greets with the first word of the key, and the
//! rank answers with the second. Each byte that it then sends gets the collector's time, until a 0
//! ends that. The report follows after its length, and its answer is the job's number.

use alloc::string::{String, ToString};
use alloc::vec::Vec;
use core::fmt;
use core::net::SocketAddrV4;

/// The file beside the profiler that holds a [`Collector`].
pub const COLLECTOR: &str = "collector.txt";

/// Where reports go.
#[derive(Clone, Debug, PartialEq)]
pub struct Collector {
    pub key: [u64; 2],
    /// A rank takes the first that answers.
    pub addresses: Vec<SocketAddrV4>,
}

impl Collector {
    pub fn read(text: &str) -> Option<Self> {
        let mut words = text.split_whitespace();
        let key = [words.next()?.parse().ok()?, words.next()?.parse().ok()?];
        let addresses = words.map(|word| word.parse().ok()).collect::<Option<_>>()?;
        Some(Self { key, addresses })
    }
}

impl fmt::Display for Collector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.key[0], self.key[1])?;
        self.addresses
            .iter()
            .try_for_each(|address| write!(f, " {address}"))
    }
}

/// What a rank has seen since its last report. Times are in nanoseconds.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Report {
    /// 0 in a rank's first report.
    pub job: u64,
    pub rank: u64,
    pub size: u64,
    pub host: u64,
    pub elapsed: u64,
    /// Whether the rank has reached `MPI_Finalize`.
    pub is_finalized: bool,
    pub groups: Vec<GroupCalls>,
}

/// The calls on all communicators that have the same members.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct GroupCalls {
    pub key: u64,
    pub procs: u64,
    /// Whether the rank names the group for the first time.
    pub is_new: bool,
    pub cells: Vec<CellCalls>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct CellCalls {
    pub collective: String,
    pub algorithm: String,
    pub bytes: u64,
    /// The bits [`NOT_TUNED`], [`NONCOMMUTATIVE`] and [`DERIVED`].
    pub notes: u64,
    pub calls: u64,
    pub time: u64,
    /// Some calls that every member samples: each one's number in its cell, its start by the
    /// collector's clock, and its length.
    pub samples: Vec<[u64; 3]>,
}

pub const NOT_TUNED: u64 = 1;
pub const NONCOMMUTATIVE: u64 = 2;
pub const DERIVED: u64 = 4;

/// The first so many calls of a cell are all sampled. Call n after them is with a chance of this over n.
pub const SAMPLED: u64 = 32;

/// A size to three binary digits, which is within an eighth of it.
pub fn rounded(bytes: u64) -> u64 {
    let step = 1 << bytes.max(4).ilog2().saturating_sub(2);
    bytes.saturating_add(step / 2) / step * step
}

impl Report {
    pub fn read(text: &str) -> Option<Self> {
        let mut report = Self::default();
        for line in text.lines() {
            let mut fields = line.split('\t');
            let (kind, numbers) = (fields.next()?, fields.next()?.split(' '));
            let numbers: Vec<u64> = numbers.map(|it| it.parse().ok()).collect::<Option<_>>()?;
            match (kind, &numbers[..]) {
                ("rank", &[job, rank, size, host, elapsed, finalized]) => {
                    report = Self {
                        job,
                        rank,
                        size,
                        host,
                        elapsed,
                        is_finalized: finalized != 0,
                        groups: Vec::new(),
                    };
                }
                ("group", &[key, procs @ 1..=u64::MAX, new]) => {
                    report.groups.push(GroupCalls {
                        key,
                        procs,
                        is_new: new != 0,
                        cells: Vec::new(),
                    });
                }
                ("cell", &[bytes, notes, calls, time, ref samples @ ..]) => {
                    report.groups.last_mut()?.cells.push(CellCalls {
                        collective: fields.next()?.to_string(),
                        algorithm: fields.next()?.to_string(),
                        bytes,
                        notes,
                        calls,
                        time,
                        samples: samples.as_chunks().0.into(),
                    })
                }
                _ => return None,
            }
        }
        (report.rank < report.size).then_some(report)
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            job,
            rank,
            size,
            host,
            elapsed,
            ..
        } = self;
        writeln!(
            f,
            "rank\t{job} {rank} {size} {host} {elapsed} {}",
            u8::from(self.is_finalized)
        )?;
        for group in &self.groups {
            writeln!(
                f,
                "group\t{} {} {}",
                group.key,
                group.procs,
                u8::from(group.is_new)
            )?;
            for cell in &group.cells {
                write!(
                    f,
                    "cell\t{} {} {} {}",
                    cell.bytes, cell.notes, cell.calls, cell.time
                )?;
                cell.samples
                    .as_flattened()
                    .iter()
                    .try_for_each(|number| write!(f, " {number}"))?;
                writeln!(f, "\t{}\t{}", cell.collective, cell.algorithm)?;
            }
        }
        Ok(())
    }
}
