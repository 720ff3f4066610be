//! The headings of ReproMPI. Each of its times is the slowest rank's.
//!
//! ```text
//! #@datatype_size_bytes=1
//! #@nprocs=8
//!         test       nrep        count    runtime_sec
//! ```

use std::collections::BTreeMap;

use super::TimeUnit;
use super::table::{BenchmarkTable, Column, Heading};
use crate::timings::conditions::DATATYPE;

/// The headings of times, of single calls or in a summary. The earlier is the better.
const TIMES: [&str; 3] = ["runtime_sec", "median_sec", "mean_sec"];

#[derive(Default)]
pub(super) struct ReproMpi {
    settings: BTreeMap<String, String>,
}

impl ReproMpi {
    pub fn heading(&mut self, line: &str) -> Option<Heading> {
        if let Some((_, setting)) = line.split_once("#@") {
            let (name, value) = setting.trim().split_once('=')?;
            self.settings.insert(name.into(), value.into());
            return (name == "nprocs").then_some(Heading::Title);
        }
        let time = TIMES.into_iter().find(|name| line.contains(name))?;
        let at = line.rfind("test").filter(|_| line.contains("nrep"))?;
        let headings: Vec<_> = line[at..].split_whitespace().collect();
        let column = |&heading: &&str| match heading {
            "test" => Column::Collective,
            "count" | "msize" | "msize_bytes" => Column::Size,
            "errorcode" => Column::Late,
            _ if heading == time => Column::Slowest,
            _ if heading.ends_with("_sec") => Column::Decimal,
            _ => Column::Integer,
        };
        let columns: Vec<_> = headings.iter().map(column).collect();
        let setting = |name| self.settings.get(name);
        // Without these, the file is read as any other table of columns.
        columns.contains(&Column::Size).then_some(())?;
        let element = match headings.contains(&"count") {
            true => setting("datatype_size_bytes")?.parse().ok()?,
            false => 1,
        };
        let mut table = BenchmarkTable {
            procs: setting("nprocs").and_then(|count| count.parse().ok()),
            element,
            sizes_per_rank: Some(true),
            time_unit: TimeUnit::Seconds,
            decimals: 10,
            ..BenchmarkTable::new(&line[..at], columns)
        };
        for name in [DATATYPE, "operation"] {
            if let Some(value) = setting(name) {
                table.origin.set_condition(name, value);
            }
        }
        Some(Heading::Table(table.into()))
    }
}
