//! What is drawn: turns analyses and comparisons into titled plots.

pub mod compare;
pub mod cost;
pub mod maps;
pub mod table;
pub mod times;

use std::collections::BTreeSet;

use colltune_decision_tables::Cell;
use colltune_decision_tables::table::Caveat;
use colltune_models::grid::Timing;
use colltune_models::stats::Estimate;

use crate::analysis::Analysis;
use crate::plot::Plot;

pub struct Figure {
    /// The kind of figure, as part of its file's name.
    pub kind: &'static str,
    pub title: String,
    /// How to read it.
    pub note: String,
    /// Of the timings that it shows.
    pub caveats: BTreeSet<Caveat>,
    pub plot: Plot,
}

impl Figure {
    /// A figure of the timings in `cells`.
    fn of(
        analysis: &Analysis,
        cells: &[Cell],
        kind: &'static str,
        title: &str,
        plot: Plot,
    ) -> Self {
        Self {
            kind,
            title: format!("{}: {title}", analysis.collective()),
            note: String::new(),
            caveats: analysis.run.caveats_in(analysis.grid, cells),
            plot,
        }
    }

    fn noted(self, note: impl Into<String>) -> Self {
        let note = note.into();
        Self { note, ..self }
    }
}

/// A timing's median, with its interval.
fn median(timing: &Timing) -> Estimate {
    let [value, low, high] = [timing.median.0, timing.low.0, timing.high.0];
    Estimate { value, low, high }
}

/// A value without an interval.
fn exact(value: f64) -> Estimate {
    let [low, high] = [value; 2];
    Estimate { value, low, high }
}

/// The ratio of two values, with the widest interval that theirs allow.
fn ratio(a: Estimate, b: Estimate) -> Estimate {
    let [value, low, high] = [a.value / b.value, a.low / b.high, a.high / b.low];
    Estimate { value, low, high }
}
