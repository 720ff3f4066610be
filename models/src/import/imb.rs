//! The headings of the Intel MPI Benchmarks.
//!
//! ```text
//! # Benchmarking Reduce
//! # #processes = 2
//!        #bytes #repetitions  t_min[usec]  t_max[usec]  t_avg[usec]
//! ```

use colltune_decision_tables::{Collective, Procs};

use super::table::{BenchmarkTable, Column, Heading, blocking_collective};
use crate::timings::conditions::{BUFFERS, DATATYPE};

/// From this year and update on, the size of a reduce-scatter is one rank's part.
const PER_RANK_SINCE: (u32, u32) = (2019, 1);

#[derive(Default)]
pub(super) struct Imb {
    release: Option<(u32, u32)>,
    on_device: bool,
    datatype: Option<String>,
    reduced_datatype: Option<String>,
    collective: Option<Collective>,
    procs: Option<Procs>,
    subgroup: bool,
}

impl Imb {
    pub fn heading(&mut self, line: &str) -> Option<Heading> {
        let after = |marker: &str| Some(line.split_once(marker)?.1.trim());
        let value = |marker| Some(after(marker)?.strip_prefix(':')?.trim().to_owned());
        if let Some(at) = line.find("#bytes").or(line.find("#repetitions")) {
            let table = self.table(&line[..at], &line[at..]);
            return Some(table.map_or(Heading::Title, |table| Heading::Table(table.into())));
        } else if let Some(name) = after("# Benchmarking ") {
            (self.collective, self.procs, self.subgroup) = (blocking_collective(name), None, false);
            return Some(Heading::Title);
        } else if let Some((version, part)) = after("MPI Benchmark").and_then(|s| s.split_once(','))
        {
            let mut numbers = version
                .split(|c: char| !c.is_ascii_digit())
                .flat_map(str::parse);
            *self = Self {
                release: numbers
                    .next()
                    .map(|year| (year, numbers.next().unwrap_or(0))),
                on_device: part.contains("GPU"),
                ..Self::default()
            };
        } else if let Some(count) = after("#processes =") {
            self.procs = count.split_whitespace().next()?.parse().ok();
        } else if let Some(name) = value("# MPI_Datatype for reductions") {
            self.reduced_datatype = Some(name);
        } else if let Some(name) = value("# MPI_Datatype") {
            self.datatype = Some(name);
        } else if let Some(kind) = after("-mem_alloc_type") {
            self.on_device = !kind.starts_with("cpu");
        }
        self.subgroup |= line.contains("additional process");
        None
    }

    fn table(&self, label: &str, headings: &str) -> Option<BenchmarkTable> {
        let column = |heading| match heading {
            "#bytes" => Column::Size,
            "#repetitions" => Column::Integer,
            "t_avg[usec]" => Column::Mean,
            "t_max[usec]" => Column::Slowest,
            "defects" => Column::Defects,
            _ => Column::Decimal,
        };
        let collective = self.collective.clone()?;
        let mut table = BenchmarkTable {
            procs: self.procs,
            subgroup: self.subgroup,
            sizes_per_rank: match collective {
                Collective::ReduceScatterBlock => Some(true),
                _ => self.release.map(|release| release >= PER_RANK_SINCE),
            },
            ..BenchmarkTable::new(label, headings.split_whitespace().map(column).collect())
        };
        let reduces = collective.name().contains("reduce");
        if let Some(name) = if reduces {
            &self.reduced_datatype
        } else {
            &self.datatype
        } {
            table.origin.set_condition(DATATYPE, name);
        }
        if self.on_device {
            table.origin.set_condition(BUFFERS, "gpu");
        }
        table.collective = Some(collective);
        table.columns.contains(&Column::Mean).then_some(table)
    }
}
