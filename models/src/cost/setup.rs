//! What a timings file leaves unsaid about how it was measured.

use colltune_algorithms::steps::Placement;
use colltune_decision_tables::Cell;
use serde::Serialize;

/// How ranks are dealt out to nodes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Mapping {
    /// Equal blocks of neighbouring ranks, as in colltune's own sweeps.
    Block,
    /// Each node takes this many neighbouring ranks, and the last one the rest.
    Fill(u32),
    RoundRobin,
}

impl Mapping {
    /// A cell without a node count has one node.
    pub fn placement(self, cell: Cell) -> Placement {
        let procs = cell.procs.0;
        let nodes = cell.nodes.map_or(1, |nodes| nodes.0.clamp(1, procs));
        Placement::new((0..procs).map(|rank| match self {
            Self::Fill(each) if procs.div_ceil(each) == nodes => rank / each,
            Self::Block | Self::Fill(_) => {
                (u64::from(rank) * u64::from(nodes) / u64::from(procs)) as u32
            }
            Self::RoundRobin => rank % nodes,
        }))
    }
}

/// Which ranks' times a timing stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::IntoStaticStr)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Statistic {
    Slowest,
    /// The mean over ranks, which the OSU benchmarks print.
    Mean,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct MeasurementSetup {
    pub mapping: Mapping,
    pub statistic: Statistic,
}
