//! What runs of an application showed, with a table and without.

use serde::{Deserialize, Serialize};

use super::SpeedUp;
use crate::profile::ProfileRow;

/// With less of the run than this, collectives cannot gain what wall times would show.
const SMALL_SHARE: f64 = 0.05;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ApplicationResult {
    pub command: String,
    /// Of the wall time, over pairs of runs without the profiler.
    pub speed_up: SpeedUp,
    pub pairs: usize,
    /// Geometric means.
    pub default_seconds: f64,
    pub table_seconds: f64,
    /// Of the time in collectives, from one profiled run each way. `None` if no call was recorded.
    pub collective_speed_up: Option<f64>,
    /// That time's share of the run without the table.
    pub collective_share: Option<f64>,
    /// The longest rows of the two profiles.
    pub default_calls: Vec<ProfileRow>,
    pub table_calls: Vec<ProfileRow>,
}

impl ApplicationResult {
    /// The gain in wall time, and the gain in collectives apart from it.
    pub fn sentences(&self) -> Vec<String> {
        let (SpeedUp { ratio, low, high }, pairs) = (self.speed_up, self.pairs);
        let mut lines = vec![format!(
            "The application ran {ratio:.2}x ({low:.2} to {high:.2}) as fast: {:.2} s against {:.2} s, over {pairs} pairs of runs.",
            self.table_seconds, self.default_seconds
        )];
        if let Some((speed_up, share)) = self.collective_speed_up.zip(self.collective_share) {
            lines.push(format!(
                "Its collectives ran {speed_up:.2}x as fast, and were {:.1}% of its run.",
                100.0 * share
            ));
            lines.extend(
                (share < SMALL_SHARE)
                    .then(|| "That is too small a share for any table to matter.".into()),
            );
        }
        lines
    }
}
