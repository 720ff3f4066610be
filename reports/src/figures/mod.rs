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
use crate::leaders::Winner;
use crate::plot::Plot;
use crate::plot::axis::Unit;
use crate::plot::curves::Curves;
use crate::slice::Slice;
use crate::words;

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

impl Analysis<'_> {
    /// A figure of the timings in `cells`.
    fn figure(&self, cells: &[Cell], kind: &'static str, title: &str, plot: Plot) -> Figure {
        Figure {
            kind,
            title: format!("{}: {title}", self.collective()),
            note: String::new(),
            caveats: self.run.caveats_in(self.grid, cells),
            plot,
        }
    }
}

impl Slice {
    /// An empty plot along this slice.
    fn curves(&self, title: &'static str, unit: Unit) -> Curves {
        Curves::new(self.along, self.columns(), title, unit)
    }
}

impl Figure {
    fn noted(self, note: impl Into<String>) -> Self {
        let note = note.into();
        Self { note, ..self }
    }
}

/// Why a cell has no winner, or which candidates are as fast as it.
fn winner_note(analysis: &Analysis, cell: Cell, winner: Winner) -> Option<String> {
    const NAMED: usize = 3;
    let name = |&choice: &usize| analysis.grid.choices[choice].to_string();
    Some(match winner {
        Winner::NoRival => "No winner: one candidate was timed alone".into(),
        Winner::RivalMissing(rival) => format!("No winner: {} was not timed here", name(&rival)),
        Winner::Disputed => {
            "No winner: the sweep favours the default, but a verified rule applies".into()
        }
        Winner::Is(choice) => {
            let close = analysis.leaders.close(cell);
            let others = close.iter().filter(|&&it| it != choice);
            let mut names = Vec::from_iter(others.clone().take(NAMED).map(name));
            let more = others.count() - names.len();
            names.extend((more > 0).then(|| format!("{more} more")));
            let others = words::list(&names)?;
            format!("{} is within noise of {others}", name(&choice))
        }
    })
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
