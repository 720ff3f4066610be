//! A profile: the collective calls that an application makes, and their time.

mod file;
mod workload;

use std::collections::{BTreeMap, BTreeSet};

use colltune_decision_tables::{Cell, Collective};
use serde::{Deserialize, Serialize};

use crate::timings::Micros;

/// The file of a run folder that holds the profile that it was tuned for.
pub const WORKLOAD: &str = "workload.csv";

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    strum::Display,
    strum::EnumString,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case", ascii_case_insensitive)]
pub enum CallNote {
    /// No table has rules for such a call.
    NotTuned,
    /// Some of the calls have an operation that does not commute.
    Noncommutative,
    /// Some have a derived datatype, or a pair with gaps.
    DerivedDatatypes,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ProfileRow {
    pub collective: Collective,
    #[serde(flatten)]
    pub cell: Cell,
    /// Each counts once for its communicator.
    pub calls: u64,
    /// Of all the calls, on the average rank, after the last rank had come.
    pub time_us: Micros,
    pub algorithm: String,
    /// The same, before the last rank had come.
    pub wait_us: Micros,
    pub notes: BTreeSet<CallNote>,
}

impl ProfileRow {
    /// The time of all its ranks together, which is what a site pays for.
    pub fn rank_time(&self) -> f64 {
        self.time_us.0 * f64::from(self.cell.procs.0)
    }

    /// Whether a table could have a rule for it.
    pub fn is_tunable(&self) -> bool {
        let has_size = self.cell.bytes.0 > 0 || self.collective == Collective::Barrier;
        Collective::SWEPT.contains(&self.collective)
            && self.cell.procs.0 > 1
            && has_size
            && !self.notes.contains(&CallNote::NotTuned)
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Profile {
    /// One for each collective, cell and algorithm, the longest first.
    pub rows: Vec<ProfileRow>,
    /// The time from `MPI_Init` to `MPI_Finalize`, summed over all ranks. `None` if a file does not say.
    pub run_time: Option<Micros>,
}

impl Profile {
    /// Adds up the rows that are about the same calls.
    pub fn new(rows: impl IntoIterator<Item = ProfileRow>, run_time: Option<Micros>) -> Self {
        let mut merged = BTreeMap::<_, ProfileRow>::new();
        for row in rows {
            let add = |sum: &mut ProfileRow| {
                sum.calls = sum.calls.saturating_add(row.calls);
                sum.time_us.0 += row.time_us.0;
                sum.wait_us.0 += row.wait_us.0;
                sum.notes.extend(&row.notes);
            };
            let key = (
                row.collective.clone(),
                row.cell,
                row.algorithm.clone(),
                row.is_tunable(),
            );
            merged.entry(key).and_modify(add).or_insert(row);
        }
        let mut rows = Vec::from_iter(merged.into_values());
        rows.sort_by(|a, b| b.rank_time().total_cmp(&a.rank_time()));
        Self {
            rows,
            run_time: run_time.filter(|time| time.0 > 0.0),
        }
    }

    pub fn rank_time(&self) -> f64 {
        self.rows.iter().map(ProfileRow::rank_time).sum()
    }

    /// The part of the run that this time of all ranks is.
    pub fn share(&self, rank_time: f64) -> Option<f64> {
        Some(rank_time / self.run_time?.0)
    }

    pub fn has_note(&self, note: CallNote) -> bool {
        self.rows.iter().any(|row| row.notes.contains(&note))
    }
}
