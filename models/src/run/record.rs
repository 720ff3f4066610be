//! The content of `run.yaml`.

use std::fmt;

use colltune_decision_tables::yaml::Version;
use colltune_decision_tables::{Bytes, Cell, Collective, Nodes, Procs};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{Fingerprint, Secrets};

/// The keys of `run.yaml` that are no settings.
pub const RECORD_KEYS: [&str; 6] = [
    "version",
    "fingerprint",
    "layouts",
    "excluded",
    "mapping",
    "inconclusive",
];

/// What a run found, beside its settings.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct RunRecord {
    version: Version<1>,
    pub fingerprint: Fingerprint,
    /// Kept so that a later job, on other hosts, continues the same grid.
    pub layouts: Vec<Layout>,
    pub excluded: Vec<Excluded>,
    /// How the ranks lay on their nodes and cores.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mapping: Option<String>,
    /// Whether the latest `tune` could not tell, so that the next one adds repeats.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub inconclusive: bool,
    /// The other keys, by their flags' names. The command line checks and writes them.
    #[serde(flatten, skip_serializing)]
    pub settings: Map<String, Value>,
}

impl RunRecord {
    /// Takes the launcher's values out of a record that holds them, as the first release's do.
    pub fn take_secrets(&mut self) -> Secrets {
        let mut secrets = Secrets::default();
        if let Some(Value::String(launcher)) = self.settings.get_mut("launcher") {
            *launcher = secrets.take_from(launcher);
        }
        for excluded in &mut self.excluded {
            excluded.reason = secrets.hide(&excluded.reason);
        }
        secrets
    }

    /// The setting `name`, if it is text.
    pub fn setting(&self, name: &str) -> Option<&str> {
        self.settings.get(name)?.as_str()
    }
}

/// An algorithm that the table may not choose.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Excluded {
    pub collective: Collective,
    pub algorithm: String,
    pub reason: String,
}

/// Ranks spread as evenly as they go over nodes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Layout {
    pub procs: Procs,
    pub nodes: Nodes,
}

impl Layout {
    pub fn new(procs: u32, nodes: u32) -> Self {
        Self {
            procs: Procs(procs),
            nodes: Nodes(nodes),
        }
    }

    pub fn of(cell: Cell) -> Self {
        Self {
            procs: cell.procs,
            nodes: cell.nodes.unwrap_or(Nodes(1)),
        }
    }

    pub fn cell(self, bytes: Bytes) -> Cell {
        Cell::new(self.procs, Some(self.nodes), bytes)
    }

    pub fn ranks_per_node(self) -> u32 {
        self.procs.0.div_ceil(self.nodes.0)
    }

    pub fn spans_nodes(self) -> bool {
        self.nodes.0 > 1
    }
}

impl fmt::Display for Layout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.nodes {
            Nodes(1) => write!(f, "{} ranks", self.procs),
            nodes => write!(f, "{} ranks on {nodes} nodes", self.procs),
        }
    }
}
