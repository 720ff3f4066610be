//! What each stage of a run takes, from the fabric's latency and rate.

use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use colltune_decision_tables::{Cell, Collective};
use colltune_libraries::catalogue::key_factor;
use colltune_models::sampling::{CellRequest, ROWS_PER_REQUEST};
use colltune_models::stats::median;
use colltune_models::timings::Row;

use crate::cluster::serialize_as;
use crate::protocol::{BLOCK, BLOCK_CALLS, LONG_CALL, Layout, WARM_CALLS};

/// A size up to this one costs its latency alone, and one from 16 times it shows the rate.
const SMALL: u64 = 1024;
/// In passes down a tree: agreeing on a call's start, and making a candidate's communicator.
const AGREEING: f64 = 2.5;
const PREPARING: f64 = 10.0;
/// The part of a contender's time that the average candidate gets, and what the second pass adds.
const RACED: f64 = 0.7;
const REPEATED: f64 = 0.4;
/// A verification's pairs of launches for each layout, and the part of its cells that have a rule.
const PAIRS: f64 = 3.0;
const RULED: f64 = 0.5;
/// The safety matrix for one collective on one size of communicator, in shared memory.
const MATRIX: f64 = 1.0;

/// The value of `--latency`, in seconds.
#[derive(Clone, Copy, Debug)]
pub struct Latency(f64);

/// The value of `--rate`, in bytes a second.
#[derive(Clone, Copy, Debug)]
pub struct LinkRate(f64);

/// Reads a number above zero and one of `units`, which are in lower case.
fn quantity(text: &str, units: &[(&str, f64)]) -> Option<f64> {
    let (number, unit) = text.split_at(text.find(char::is_alphabetic)?);
    let factor = units
        .iter()
        .find(|it| it.0 == unit.trim().to_lowercase())?
        .1;
    number
        .trim()
        .parse::<f64>()
        .ok()
        .filter(|it| (1e-3..1e9).contains(it))
        .map(|it| it * factor)
}

impl FromStr for Latency {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let units = [("ns", 1e-9), ("us", 1e-6), ("µs", 1e-6), ("ms", 1e-3)];
        let seconds = quantity(text, &units).filter(|it| *it < 10.0);
        seconds
            .map(Self)
            .ok_or("a latency is such as 900ns, 1.5us or 2ms")
    }
}

impl FromStr for LinkRate {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        // `Gb` counts bits, and `GB` bytes.
        let text = text.trim().trim_end_matches("/s").replace("bps", "b");
        let text = text
            .strip_suffix('b')
            .map_or(text.clone(), |it| format!("{it}bit"));
        let units = [
            ("mbit", 1e6 / 8.0),
            ("gbit", 1e9 / 8.0),
            ("mb", 1e6),
            ("gb", 1e9),
        ];
        quantity(&text, &units)
            .map(Self)
            .ok_or("a rate is such as 200Mbit, 100Gbit or 12GB, each for one second")
    }
}

serialize_as!(Latency, |it| format!("{}us", (it.0 * 1e6) as f32));

serialize_as!(LinkRate, |it| format!("{}MB", (it.0 / 1e6) as f32));

#[derive(Clone, Copy)]
struct Link {
    latency: Latency,
    rate: LinkRate,
}

#[derive(Clone, Copy)]
pub struct Prices {
    /// Within a node, and between nodes.
    links: [Link; 2],
    spans_nodes: bool,
    /// Starting and ending a job, in seconds.
    launch: f64,
}

/// The stages of `tune` that follow the sweep.
pub struct LaterStages {
    pub proof: Duration,
    pub safety: Duration,
    pub timing: Duration,
}

impl LaterStages {
    pub fn total(&self) -> Duration {
        self.proof + self.safety + self.timing
    }
}

impl Default for Prices {
    fn default() -> Self {
        Self::given(None, None, true)
    }
}

fn levels(cell: Cell) -> f64 {
    f64::from(cell.procs.0.max(2)).log2().ceil()
}

fn volume(collective: &Collective, cell: Cell) -> f64 {
    cell.bytes.0 as f64 * key_factor(collective, cell.procs) as f64
}

/// The estimates stay within what a `Duration` and an `Instant` can add up.
fn seconds(seconds: f64) -> Duration {
    Duration::from_secs_f64(seconds.min(1e9))
}

impl Prices {
    /// The figures are for the link between nodes, or for the only one of a run on one node.
    pub fn given(latency: Option<Latency>, rate: Option<LinkRate>, spans_nodes: bool) -> Self {
        let usual = Link {
            latency: Latency(2e-6),
            rate: LinkRate(5e9),
        };
        let mut links = [usual; 2];
        links[usize::from(spans_nodes)] = Link {
            latency: latency.unwrap_or(usual.latency),
            rate: rate.unwrap_or(usual.rate),
        };
        Self {
            links,
            spans_nodes,
            launch: if spans_nodes { 2.0 } else { 0.5 },
        }
    }

    pub fn with_launch(self, start: Duration) -> Self {
        // Ending a job, and a release's guard, cost about half as much again.
        Self {
            launch: 1.5 * start.as_secs_f64(),
            ..self
        }
    }

    /// These prices with the latencies and rates that `rows` show.
    pub fn corrected(mut self, rows: &[Row]) -> Self {
        for (link, spans_nodes) in self.links.iter_mut().zip([false, true]) {
            let rows = rows
                .iter()
                .filter(|it| Layout::of(it.cell).spans_nodes() == spans_nodes);
            let steps = rows.filter_map(|it| {
                Some((
                    volume(&it.collective, it.cell),
                    it.time.ok()?.0 / 1e6 / levels(it.cell),
                ))
            });
            let small = steps
                .clone()
                .filter(|it| it.0 <= SMALL as f64)
                .map(|it| it.1);
            link.latency = median(&mut Vec::from_iter(small)).map_or(link.latency, Latency);
            let large = steps.filter(|it| it.0 >= 16.0 * SMALL as f64);
            let rates = large.map(|(bytes, time)| bytes / (time - link.latency.0).max(time / 2.0));
            link.rate = median(&mut Vec::from_iter(rates)).map_or(link.rate, LinkRate);
        }
        self
    }

    /// A candidate that is timed in every round.
    fn contender(&self, collective: &Collective, cell: Cell) -> f64 {
        let Link { latency, rate } = self.links[usize::from(Layout::of(cell).spans_nodes())];
        let tree = levels(cell) * latency.0;
        let call = tree + levels(cell) * volume(collective, cell) / rate.0;
        let (each, rounds) = (call + AGREEING * tree, f64::from(ROWS_PER_REQUEST));
        let block =
            (BLOCK.0 / 1e6 / each).clamp(*BLOCK_CALLS.start() as f64, *BLOCK_CALLS.end() as f64);
        let calls = match call * 1e6 > LONG_CALL.0 {
            true => 1.5 + rounds,
            false => 1.0 + WARM_CALLS as f64 + rounds * block,
        };
        PREPARING * tree + calls * each
    }

    pub fn request(&self, ask: &CellRequest) -> Duration {
        let candidates = 1.0 + RACED * (ask.choices.len() as f64 - 1.0);
        seconds(candidates * self.contender(&ask.collective, ask.cell))
    }

    /// Both passes.
    pub fn sweep(&self, asks: &[CellRequest], launches: usize) -> Duration {
        let first: f64 = asks.iter().map(|it| self.request(it).as_secs_f64()).sum();
        seconds(first * (1.0 + REPEATED) + self.launch * launches as f64)
    }

    /// A launch under a table and one without, which time these cells.
    pub fn pair<'a>(&self, cells: impl Iterator<Item = (&'a Collective, Cell)>) -> Duration {
        let cells: f64 = cells
            .map(|(collective, cell)| self.contender(collective, cell))
            .sum();
        seconds(2.0 * (self.launch + cells))
    }

    /// For a typical table over this grid, which is also timed between its sizes and its layouts.
    pub fn after_sweep(&self, asks: &[CellRequest]) -> LaterStages {
        const MOST_LAYOUTS: usize = 16;
        const MOST_CELLS: f64 = 600.0;
        const REPEATING: f64 = 10.0;
        let swept = BTreeSet::from_iter(asks.iter().map(|it| Layout::of(it.cell)));
        let layouts = (2 * swept.len()).saturating_sub(1).min(MOST_LAYOUTS) as f64;
        let all: f64 = asks
            .iter()
            .map(|it| self.contender(&it.collective, it.cell))
            .sum();
        let asked = asks.len().max(1) as f64;
        let cells = (2.0 * RULED * asked * layouts / swept.len().max(1) as f64).min(MOST_CELLS);
        let collectives = BTreeSet::from_iter(asks.iter().map(|it| &it.collective)).len();
        let sizes = BTreeSet::from_iter(swept.iter().map(|it| it.procs)).len() + 1;
        let across_nodes = if self.spans_nodes {
            REPEATING + self.launch
        } else {
            0.0
        };
        LaterStages {
            proof: seconds(4.0 * self.launch),
            safety: seconds(
                2.0 * self.launch + MATRIX * (collectives * sizes) as f64 + across_nodes,
            ),
            timing: seconds(PAIRS * 2.0 * (layouts * self.launch + cells * all / asked)),
        }
    }
}

impl fmt::Display for Prices {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Link { latency, rate } = self.links[usize::from(self.spans_nodes)];
        write!(
            f,
            "a latency of {} us and {} MB/s",
            (latency.0 * 1e6) as f32,
            (rate.0 / 1e6) as f32
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rate_counts_bits_or_bytes_as_it_is_written() {
        let rate = |text: &str| text.parse::<LinkRate>().map(|it| it.0).ok();
        for text in [
            "200Mbit",
            "200 Mbit/s",
            "200Mb/s",
            "200Mbps",
            "25MB",
            "0.025 GB/s",
        ] {
            assert_eq!(rate(text), Some(25e6), "{text}");
        }
        assert_eq!(["200", "0MB", "fast", "1e9MB"].map(rate), [None; 4]);
        assert_eq!("0.5 ms".parse::<Latency>().map(|it| it.0), Ok(5e-4));
    }
}
