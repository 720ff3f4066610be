//! The headings of the OSU micro-benchmarks.
//!
//! ```text
//! # OSU MPI Broadcast Latency Test v7.3
//! # Datatype: MPI_CHAR.
//! # Size       Avg Latency(us)   Min Latency(us)   Max Latency(us)  Iterations
//! ```

use std::collections::BTreeSet;

use colltune_decision_tables::Collective;

use super::table::{BenchmarkTable, Column, Heading, blocking_collective};
use crate::timings::Origin;
use crate::timings::conditions::{BUFFERS, DATATYPE};

#[derive(Default)]
pub(super) struct Osu {
    collective: Option<Collective>,
    /// Whether the last title announced something other than a blocking collective of MPI.
    foreign: bool,
    origin: Origin,
    /// The interfaces other than MPI, such as NCCL, whose tables were passed over.
    pub unread: BTreeSet<String>,
}

impl Osu {
    pub fn heading(&mut self, line: &str) -> Option<Heading> {
        let (label, text) = line.rsplit_once("# ")?;
        let text = text.trim();
        if let Some(title) = text.strip_prefix("OSU ") {
            self.title(title);
            return Some(Heading::Title);
        }
        if let Some(name) = text.strip_prefix("Datatype:") {
            (self.origin).set_condition(DATATYPE, name.trim_end_matches('.'));
            return None;
        }
        if !(text.starts_with("Size") || text.starts_with("Avg ")) {
            return None;
        }
        let columns = columns(text);
        if self.foreign || !columns.contains(&Column::Mean) {
            // Below a title, any table ends the last. Elsewhere this is a comment.
            return self.collective.as_ref().map(|_| Heading::Title);
        }
        Some(Heading::Table(Box::new(BenchmarkTable {
            collective: self.collective.clone(),
            rising: true,
            origin: self.origin.clone(),
            ..BenchmarkTable::new(label, columns)
        })))
    }

    /// Reads `MPI-CUDA All-to-All Personalized Exchange Latency Test v5.8`.
    fn title(&mut self, title: &str) {
        let (first, rest) = title.split_once(' ').unwrap_or_default();
        let (interface, device) = first.split_once('-').unwrap_or((first, ""));
        let name = rest.split_once("Latency").filter(|_| interface == "MPI");
        let name = name.map(|(name, _)| name.replace("Personalized Exchange", ""));
        self.collective = name.as_deref().and_then(blocking_collective);
        self.foreign = self.collective.is_none();
        self.origin = Origin::default();
        if !device.is_empty() {
            self.origin.set_condition(BUFFERS, &device.to_lowercase());
        }
        if !interface.starts_with("MPI") {
            self.unread.insert(interface.into());
        }
    }
}

/// A heading has several words, and ends in its unit or in one of a few nouns.
fn columns(text: &str) -> Vec<Column> {
    let words: Vec<_> = text.split_whitespace().collect();
    let ends = |word: &&str| {
        word.ends_with(')') || ["Size", "Iterations", "Validation", "Errors"].contains(word)
    };
    let column = |words: &[&str]| match &*words.concat() {
        "Size" => Column::Size,
        "AvgLatency(us)" | "Latency(us)" => Column::Mean,
        "MaxLatency(us)" => Column::Slowest,
        "Validation" => Column::Validation,
        "Errors" => Column::Defects,
        heading if heading.ends_with(')') => Column::Decimal,
        _ => Column::Integer,
    };
    words.split_inclusive(ends).map(column).collect()
}
