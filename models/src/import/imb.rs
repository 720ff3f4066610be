//! The headings of the Intel MPI Benchmarks.
//!
//! ```text
//! # Benchmarking Reduce
//! # #processes = 2
//!        #bytes #repetitions  t_min[usec]  t_max[usec]  t_avg[usec]
//! ```

use colltune_decision_tables::{Collective, Procs};

use super::benchmark::{Heading, Sizes, Table, blocking_collective};

/// From this release on, the size of a reduce-scatter is one rank's part.
const PER_RANK_SINCE: u32 = 2019;

#[derive(Default)]
pub(super) struct Imb {
    release: Option<u32>,
    collective: Option<Collective>,
    procs: Option<Procs>,
}

impl Imb {
    pub fn heading(&mut self, line: &str) -> Option<Heading> {
        let text = line.strip_prefix('#')?.trim_start();
        if let Some((_, rest)) = text.split_once("MPI Benchmark") {
            let mut numbers = rest.split(|c: char| !c.is_ascii_digit());
            self.release = numbers.find_map(|number| number.parse().ok());
            return None;
        }
        if let Some(name) = text.strip_prefix("Benchmarking ") {
            (self.collective, self.procs) = (blocking_collective(name), None);
            return Some(Heading::Title);
        }
        if let Some(count) = text.strip_prefix("#processes =") {
            self.procs = count.split_whitespace().next()?.parse().ok();
            return None;
        }
        let column = |name| line.split_whitespace().position(|column| column == name);
        let average = column("t_avg[usec]")?;
        let collective = self.collective.clone()?;
        let scatters = matches!(
            collective,
            Collective::ReduceScatter | Collective::ReduceScatterBlock
        );
        let per_rank = scatters && self.release.is_none_or(|year| year >= PER_RANK_SINCE);
        Some(Heading::Table(Table {
            collective: Some(collective),
            procs: self.procs,
            sizes: match column("#bytes") {
                None => Sizes::Absent,
                Some(_) if per_rank => Sizes::PerRank,
                Some(_) => Sizes::AsOurs,
            },
            average,
            slowest: column("t_max[usec]"),
            notes: Vec::new(),
        }))
    }
}
