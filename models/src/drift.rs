//! Drift: what slows all of a cell's candidates alike, from one round of repeats to the next.
//!
//! A sweep times its candidates in turn, so their first repeats belong together, and so on. On a
//! busy machine, or between launches, whole rounds move by far more than the candidates differ.
//! That is no noise in their comparison.

use std::f64::consts::SQRT_2;

use crate::stats;

/// With fewer rounds, one spike would pass for drift.
const FEWEST_ROUNDS: usize = 3;
/// The timings needed to tell whether a grid drifts.
const FEWEST_TIMINGS: usize = 8;
/// A grid drifts if taking out what rounds share leaves less than this part of its noise.
const NOISE_LEFT: f64 = 0.7;

/// The rounds of one cell.
pub struct Rounds<'a> {
    /// The times of the candidates that took part in every round. There are at least two.
    witnesses: Vec<&'a [f64]>,
    /// How much slower than usual each round was.
    factors: Vec<f64>,
}

impl<'a> Rounds<'a> {
    /// `candidates` gives each one's times, in the order of their measurement.
    pub fn of(candidates: impl Iterator<Item = &'a [f64]> + Clone) -> Option<Self> {
        let rounds = candidates.clone().map(<[_]>::len).max()?;
        let witnesses = Vec::from_iter(candidates.filter(|times| times.len() == rounds));
        if rounds < FEWEST_ROUNDS || witnesses.len() < 2 {
            return None;
        }
        let usual = witnesses
            .iter()
            .map(|times| stats::median(&mut times.to_vec()));
        let usual: Vec<f64> = usual.collect::<Option<_>>()?;
        let factor = |round: usize| {
            let ratios = witnesses
                .iter()
                .zip(&usual)
                .map(|(times, usual)| times[round] / usual);
            stats::median(&mut Vec::from_iter(ratios))
        };
        let factors = (0..rounds).map(factor).collect::<Option<_>>()?;
        Some(Self { witnesses, factors })
    }

    /// One candidate's times, as if every round had been a usual one.
    pub fn levelled(&self, times: &[f64]) -> Vec<f64> {
        ratios(times, &self.factors)
    }

    /// One candidate's noise without the drift. It is taken against a single rival, since the
    /// factors are partly the candidate's own noise.
    pub fn noise(&self, times: &[f64]) -> Option<f64> {
        let own = self
            .witnesses
            .iter()
            .position(|&it| std::ptr::eq(it, times));
        let rival = self.witnesses[own.map_or(0, |own| (own + 1) % self.witnesses.len())];
        Some(stats::noise(&ratios(times, rival))? / SQRT_2)
    }
}

fn ratios(above: &[f64], below: &[f64]) -> Vec<f64> {
    above.iter().zip(below).map(|(a, b)| a / b).collect()
}

/// Whether the repeats in these cells move together. Those of separate jobs do not.
pub fn is_present(cells: impl Iterator<Item = Vec<Vec<f64>>>) -> bool {
    let (mut with, mut without) = (Vec::new(), Vec::new());
    for cell in cells {
        if let Some(rounds) = Rounds::of(cell.iter().map(Vec::as_slice)) {
            with.extend(rounds.witnesses.iter().filter_map(|it| stats::noise(it)));
            without.extend(rounds.witnesses.iter().filter_map(|it| rounds.noise(it)));
        }
    }
    with.len() >= FEWEST_TIMINGS
        && stats::median(&mut without) < stats::median(&mut with).map(|noise| NOISE_LEFT * noise)
}
