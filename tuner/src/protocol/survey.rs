//! The facts that the doctor gathers from every node of a launch.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::Task;
use super::node::NodeInfo;
use super::route::{Carrier, Route};

/// The built-in runtime's name where a library's version would stand.
pub const BUILT_IN: &str = concat!("colltune ", env!("CARGO_PKG_VERSION"));

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Survey {
    pub nodes: Vec<NodeInfo>,
    /// In the order of `nodes`.
    pub software: Vec<Software>,
    pub paths: Vec<Route>,
}

/// What a node's first rank runs with. A file is described by its size.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Software {
    pub host: String,
    /// The MPI library, or colltune itself for the built-in runtime.
    pub library: String,
    pub launcher: Option<String>,
    /// In bytes, if there is a limit.
    pub locked_memory: Option<u64>,
}

/// How far a path goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
pub enum Distance {
    #[strum(to_string = "Within a node")]
    Within,
    #[strum(to_string = "Between nodes")]
    Between,
}

impl Survey {
    pub fn node(&self, host: &str) -> Option<&NodeInfo> {
        self.nodes.iter().find(|node| node.host == host)
    }

    /// The paths of each reach that has any, the nearer first.
    pub fn paths_by_distance(&self) -> Vec<(Distance, Vec<&Route>)> {
        let (between, within) = self.paths.iter().partition(|path| path.leaves_node());
        let mut groups: Vec<(_, Vec<_>)> =
            vec![(Distance::Within, within), (Distance::Between, between)];
        groups.retain(|(_, paths)| !paths.is_empty());
        groups
    }

    /// What carried the data between the farthest ranks.
    pub fn carried_by(&self) -> Carrier {
        let farthest = self.paths_by_distance().pop();
        farthest.map_or(Carrier::Unknown, |(_, paths)| carrier_of(&paths))
    }
}

/// One path over TCP holds back every collective, so it speaks for all.
pub fn carrier_of(paths: &[&Route]) -> Carrier {
    let carriers = paths.iter().map(|path| path.carrier());
    carriers.min().unwrap_or(Carrier::Unknown)
}

/// The request for a [`Survey`].
#[derive(Clone, Serialize, Deserialize)]
pub struct SurveyNodes {
    /// Each host with its ranks.
    pub hosts: Vec<(String, Vec<u32>)>,
    pub library: Option<PathBuf>,
    pub launcher: Option<PathBuf>,
    /// The folder that holds `sys` and `proc`.
    pub root: PathBuf,
}

impl Task for SurveyNodes {
    type Reply = Survey;
}
