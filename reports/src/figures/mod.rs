//! What is drawn: turns studies and comparisons into titled plots.

pub mod compare;
pub mod cost;
pub mod maps;
pub mod table;
pub mod times;

use std::collections::BTreeSet;

use colltune_decision_tables::Cell;
use colltune_decision_tables::table::Caveat;
use colltune_models::grid::Timing;

use crate::plot::Plot;
use crate::plot::curves::Value;
use crate::study::Study;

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
    fn of(study: &Study, cells: &[Cell], kind: &'static str, title: &str, plot: Plot) -> Self {
        Self {
            kind,
            title: format!("{}: {title}", study.collective()),
            note: String::new(),
            caveats: study.run.caveats_in(study.grid, cells),
            plot,
        }
    }

    fn noted(self, note: impl Into<String>) -> Self {
        let note = note.into();
        Self { note, ..self }
    }
}

impl From<&Timing> for Value {
    fn from(timing: &Timing) -> Self {
        Self {
            middle: timing.median.0,
            low: timing.low.0,
            high: timing.high.0,
        }
    }
}
