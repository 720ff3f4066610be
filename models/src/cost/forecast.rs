//! Predicted times along the message sizes, and where the fastest algorithm changes.

use colltune_decision_tables::{Bytes, Choice, Collective, Nodes, Procs};
use rayon::prelude::*;
use serde::Serialize;

use super::{Calibration, FittedModel};
use crate::run::Layout;
use crate::timings::Micros;

/// Algorithms with the same schedule differ only by rounding, which is no crossover.
const TIE: f64 = 1.0 + 1e-6;

/// One collective on one layout.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Forecast {
    pub collective: Collective,
    pub procs: Procs,
    pub nodes: Nodes,
    pub bytes: Vec<Bytes>,
    pub algorithms: Vec<Curve>,
    pub fastest: Vec<FastestRange>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Curve {
    #[serde(flatten)]
    pub choice: Choice,
    /// One for each size. `None` where it would not run as itself, or cannot be followed.
    pub time_us: Vec<Option<Micros>>,
}

/// Consecutive sizes at which one algorithm is the fastest.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct FastestRange {
    #[serde(flatten)]
    pub choice: Choice,
    /// Where it overtakes the band before, if both have times on both sides.
    pub crossover: Option<Bytes>,
    pub bytes: [Bytes; 2],
    pub time_us: [Micros; 2],
}

impl Calibration {
    /// Prices `choices` at `sizes`, which rise. Those without any time are left out.
    pub fn forecast(
        &self,
        fitted: &FittedModel,
        collective: &Collective,
        choices: &[Choice],
        (procs, nodes): (Procs, Nodes),
        sizes: &[Bytes],
    ) -> Forecast {
        let layout = Layout { procs, nodes };
        let curve = |choice: &Choice| {
            let time = |&bytes| self.predict(fitted, collective, choice, layout.cell(bytes));
            let (choice, time_us) = (choice.clone(), sizes.par_iter().map(time).collect());
            Curve { choice, time_us }
        };
        let mut algorithms: Vec<_> = choices.par_iter().map(curve).collect();
        algorithms.retain(|curve| curve.time_us.iter().any(Option::is_some));
        Forecast {
            collective: collective.clone(),
            procs,
            nodes,
            bytes: sizes.to_vec(),
            fastest: bands(&algorithms, sizes),
            algorithms,
        }
    }
}

fn bands(curves: &[Curve], sizes: &[Bytes]) -> Vec<FastestRange> {
    let least = |at: usize| {
        let times = curves.iter().filter_map(|curve| curve.time_us[at]);
        times.map(|it| it.0).fold(f64::INFINITY, f64::min)
    };
    // The times of a curve from size `first` on, for as long as nothing beats it.
    let run = |curve: &Curve, first: usize| {
        let winning = |at: usize| curve.time_us[at].filter(|it| it.0 <= least(at) * TIE);
        Vec::from_iter((first..sizes.len()).map_while(winning))
    };
    let (mut bands, mut first, mut previous) = (Vec::new(), 0, None);
    while first < sizes.len() {
        let runs = curves.iter().rev().map(|it| (it, run(it, first)));
        let longest = runs.max_by_key(|(_, times)| times.len());
        let Some((curve, times)) = longest.filter(|(_, times)| !times.is_empty()) else {
            (first, previous) = (first + 1, None);
            continue;
        };
        bands.push(FastestRange {
            choice: curve.choice.clone(),
            crossover: previous.and_then(|loser| crossover(loser, curve, sizes, first)),
            bytes: [sizes[first], sizes[first + times.len() - 1]],
            time_us: [times[0], times[times.len() - 1]],
        });
        (first, previous) = (first + times.len(), Some(curve));
    }
    bands
}

/// Between two sizes, the models' times are nearly straight lines.
fn crossover(loser: &Curve, winner: &Curve, sizes: &[Bytes], at: usize) -> Option<Bytes> {
    let lead = |at: usize| Some(winner.time_us[at]?.0 - loser.time_us[at]?.0);
    let (before, after) = (lead(at - 1)?.max(0.0), lead(at)?);
    let span = (sizes[at].0 - sizes[at - 1].0) as f64;
    let beyond = (span * before / (before - after)).round() as u64;
    Some(Bytes(sizes[at - 1].0 + beyond))
}
