//! The headings of the OSU micro-benchmarks.
//!
//! ```text
//! # OSU MPI Broadcast Latency Test v7.3
//! # Datatype: MPI_CHAR.
//! # Size       Avg Latency(us)   Min Latency(us)   Max Latency(us)  Iterations
//! ```

use colltune_decision_tables::Collective;

use super::Note;
use super::benchmark::{Heading, Sizes, Table, blocking_collective};

/// What the last title announced.
#[derive(Default)]
enum Subject {
    /// The log starts below the title.
    #[default]
    Untitled,
    Collective(Collective),
    Other,
}

#[derive(Default)]
pub(super) struct Osu {
    subject: Subject,
    on_device: bool,
    datatypes: usize,
}

impl Osu {
    pub fn heading(&mut self, line: &str) -> Option<Heading> {
        let text = line.strip_prefix('#')?.trim_start();
        if let Some(title) = text.strip_prefix("OSU ") {
            *self = Self::titled(title);
            return Some(Heading::Title);
        }
        self.datatypes += usize::from(text.starts_with("Datatype:"));
        let sized = text.starts_with("Size ") || text.starts_with("Size\t");
        if !(sized || text.starts_with("Avg ")) || !text.contains("Latency") {
            return None;
        }
        let collective = match &self.subject {
            Subject::Collective(collective) => Some(collective.clone()),
            Subject::Untitled => None,
            Subject::Other => return None,
        };
        let average = usize::from(sized);
        let before_slowest = text.split_once("Max Latency").map(|(before, _)| before);
        let notes = [
            self.on_device.then_some(Note::DeviceBuffers),
            (self.datatypes > 1).then_some(Note::SeveralDatatypes),
        ];
        Some(Heading::Table(Table {
            collective,
            procs: None,
            sizes: if sized { Sizes::AsOurs } else { Sizes::Absent },
            average,
            slowest: before_slowest.map(|before| average + before.matches("Latency").count()),
            notes: notes.into_iter().flatten().collect(),
        }))
    }

    /// Reads `MPI-CUDA All-to-All Personalized Exchange Latency Test v5.8`.
    fn titled(title: &str) -> Self {
        let (interface, rest) = title.split_once(' ').unwrap_or_default();
        let on_device = interface.starts_with("MPI-");
        let name = rest
            .split_once("Latency")
            .filter(|_| interface == "MPI" || on_device);
        let name = name.map(|(name, _)| name.replace("Personalized Exchange", ""));
        let collective = name.as_deref().and_then(blocking_collective);
        Self {
            subject: collective.map_or(Subject::Other, Subject::Collective),
            on_device,
            datatypes: 0,
        }
    }
}
