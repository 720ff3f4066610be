//! Plots and the HTML report of the colltune autotuner.
//!
//! A [`StoredRun`] is read from a run folder or a timings file, and a [`RunReport`] on one or more runs
//! is written to a folder. Between the two, `analysis` and `compare` find what there is to say,
//! `figures` chooses what to draw, `plot` draws it, and `page` sets it in HTML.
//!
//! This crate serves the `colltune` command. Nothing in it is a stable interface.
#![doc(hidden)]

mod analysis;
mod compare;
mod figures;
mod files;
mod leaders;
mod page;
mod plot;
mod records;
mod run;
mod slice;
mod terminal;
mod verdict;
mod words;

use std::path::PathBuf;

use colltune_decision_tables::files::{ReadError, WriteError};
use colltune_models::fit::FitError;
use colltune_models::output::OutputError;
use colltune_models::timings;

use self::analysis::Analysis;
use self::compare::Comparison;
use self::plot::style::Styles;

pub use self::files::{PlotOptions, ReportFiles};
pub use self::run::{StoredRun, TableSource};
pub use self::terminal::ReportSummary;

#[derive(Debug, thiserror::Error)]
pub enum ReportError {
    #[error(transparent)]
    Timings(#[from] timings::TimingsError),
    #[error(transparent)]
    Read(#[from] ReadError),
    #[error(transparent)]
    Write(#[from] WriteError),
    #[error(transparent)]
    Output(#[from] OutputError),
    #[error(
        "{} holds no timings.csv\n  remedy: name a folder that `tune` or `sweep` wrote, or a timings file",
        .0.display()
    )]
    NotARun(PathBuf),
    #[error("{}: {cause}", path.display())]
    Fit { path: PathBuf, cause: FitError },
    #[error("no run has timings at {asked}\n  remedy: give {flag} any of {known}")]
    NotMeasured {
        asked: String,
        flag: &'static str,
        known: String,
    },
}

/// What there is to say about some runs, and about how they compare with the first.
pub struct RunReport<'a> {
    runs: Vec<(&'a StoredRun, Vec<Analysis<'a>>)>,
    comparisons: Vec<Comparison<'a>>,
    styles: Styles,
}

impl<'a> RunReport<'a> {
    pub fn new(runs: &'a [StoredRun]) -> Self {
        let comparisons = Comparison::all(runs);
        let runs: Vec<_> = runs.iter().map(|run| (run, Analysis::all(run))).collect();
        let analyses = runs.iter().flat_map(|(_, analyses)| analyses);
        let styles = Styles::assign(&analyses.map(Analysis::by_prominence).collect::<Vec<_>>());
        Self {
            runs,
            comparisons,
            styles,
        }
    }

    /// Which run wins. `None` for a single run.
    fn comparison_headline(&self) -> Option<String> {
        let runs = Vec::from_iter(self.runs.iter().map(|&(run, _)| run));
        (runs.len() > 1).then(|| compare::headline(&runs, &self.comparisons))
    }

    fn analyses(&self) -> impl Iterator<Item = &Analysis<'a>> {
        self.runs.iter().flat_map(|(_, analyses)| analyses)
    }
}
