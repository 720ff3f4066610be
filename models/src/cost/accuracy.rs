//! How close a model comes to timings.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::stats;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Accuracy {
    /// An error is the larger of prediction and timing over the smaller, less one.
    pub median_error: f64,
    pub p90_error: f64,
    /// The slowdown from running in each cell what the model takes for the fastest. `None` if
    /// no cell has two algorithms that it can price.
    pub slowdown: Option<f64>,
    pub timings: usize,
}

impl Accuracy {
    /// Takes each timing's cell, predicted time and measured time.
    pub(super) fn of<K: Ord>(timings: impl Iterator<Item = (K, f64, f64)>) -> Option<Self> {
        let (mut errors, mut cells) = (Vec::new(), BTreeMap::<K, Vec<_>>::new());
        for (cell, predicted, measured) in timings {
            errors.push((predicted / measured).max(measured / predicted) - 1.0);
            cells.entry(cell).or_default().push((predicted, measured));
        }
        let slowdown = |rivals: &Vec<(f64, f64)>| {
            let picked = rivals.iter().min_by(|a, b| a.0.total_cmp(&b.0))?.1;
            let best = rivals.iter().map(|it| it.1).min_by(f64::total_cmp)?;
            (rivals.len() > 1).then_some(picked / best)
        };
        Some(Self {
            median_error: stats::median(&mut errors)?,
            p90_error: errors[errors.len() * 9 / 10],
            slowdown: stats::geometric_mean(cells.values().filter_map(slowdown)),
            timings: errors.len(),
        })
    }
}
