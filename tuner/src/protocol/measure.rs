//! The request to time candidates in one cell.

use std::collections::BTreeMap;
use std::time::Duration;

use colltune_decision_tables::{Bytes, Collective};
use colltune_models::timings::{Failure, Micros};
use serde::{Deserialize, Serialize};

use super::{RankInfo, Switch, Task};

/// Half a round trip between a layout's first and last rank, for the cost models.
pub const PINGPONG: &str = "pingpong";

/// The calls that warm a candidate up, unless they are long.
pub const WARM_CALLS: usize = 5;
/// A block is about this long, and its median is one row of the timings.
pub const BLOCK: Micros = Micros(1500.0);
pub const BLOCK_CALLS: std::ops::RangeInclusive<usize> = 3..=101;
/// A longer call is a block by itself.
pub const LONG_CALL: Micros = Micros(5000.0);

/// The type of the data in a timed call. Reductions add.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Element {
    /// `u8`, which wraps.
    Byte,
    /// `f32`.
    Float,
}

impl Element {
    /// Reductions use floats where the size allows. All else moves bytes.
    pub fn of(collective: &Collective, bytes: Bytes) -> Self {
        use Collective::{Allreduce, Reduce, ReduceScatter, ReduceScatterBlock};
        match collective {
            Reduce | Allreduce | ReduceScatter | ReduceScatterBlock
                if bytes.0.is_multiple_of(4) =>
            {
                Self::Float
            }
            _ => Self::Byte,
        }
    }

    pub fn size(self) -> usize {
        match self {
            Self::Byte => 1,
            Self::Float => 4,
        }
    }
}

/// How closely a candidate is timed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum RaceRole {
    /// In every round, however slow.
    Baseline,
    /// For as long as it is close to the best.
    Rival,
    /// It cannot be shipped, so it drops no other, and is timed on only while it beats them all.
    Barred,
    /// No collective: each rank passes the cell's bytes to the next. No table changes that, so it
    /// shows how fast the nodes are at the moment. It is not applicable beside a call of over a millisecond.
    Reference,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Candidate {
    pub switch: Switch,
    pub role: RaceRole,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct MeasureCell {
    pub members: Vec<u32>,
    pub collective: Collective,
    pub bytes: Bytes,
    /// Counted among the members.
    pub root: u32,
    pub candidates: Vec<Candidate>,
    /// The calls on a communicator after which the library's own choice no longer changes.
    pub calls_to_settle: usize,
    pub rounds: usize,
    pub seed: u64,
}

impl MeasureCell {
    /// Whether every node has the memory for its members' buffers, and the count fits MPI's `int`.
    pub fn fits(&self, rank_infos: &[RankInfo]) -> bool {
        let each = footprint(&self.collective, self.bytes.0, self.members.len() as u32);
        let mut needs = BTreeMap::<&str, u64>::new();
        let has_memory = |&rank: &u32| {
            let info = &rank_infos[rank as usize];
            let need = needs.entry(&info.kernel).or_default();
            *need = need.saturating_add(each);
            *need <= info.memory.0
        };
        self.members.iter().all(has_memory) && i32::try_from(self.bytes.0).is_ok()
    }
}

impl Task for MeasureCell {
    /// Each candidate's block medians. While one is first run, the step is its index.
    type Reply = Vec<Result<Vec<Micros>, Failure>>;

    /// Each rank's data in turn, at 50 MB/s.
    fn allowance(&self) -> Duration {
        Duration::from_micros(self.bytes.0.saturating_mul(self.members.len() as u64) / 50)
    }
}

/// The most memory that a rank needs for a cell, leaving the library as much as the call's own buffers.
fn footprint(collective: &Collective, bytes: u64, procs: u32) -> u64 {
    use Collective::{Allgather, Alltoall, Gather, Scatter};
    let blocks = if matches!(collective, Allgather | Alltoall | Gather | Scatter) {
        procs
    } else {
        1
    };
    bytes.saturating_mul(u64::from(blocks)).saturating_mul(6)
}
