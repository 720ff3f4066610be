//! Plots and the HTML report of the colltune autotuner.
//!
//! A [`Run`] is read from a run folder or a timings file, and a [`Report`] on one or more runs
//! is written to a folder. Between the two, `study` and `compare` find what there is to say,
//! `figures` chooses what to draw, `plot` draws it, and `page` sets it in HTML.
//!
//! This crate serves the `colltune` command. Nothing in it is a stable interface.
#![doc(hidden)]

mod compare;
mod crossover;
mod figures;
mod files;
mod page;
mod plot;
mod records;
mod run;
mod slice;
mod study;
mod terminal;
mod verdict;
mod words;

use std::path::PathBuf;

use colltune_decision_tables::files::{ReadError, WriteError};
use colltune_models::fit::FitError;
use colltune_models::timings;

pub use self::files::{Options, Written};
pub use self::run::Run;
pub use self::terminal::Summary;

use self::compare::Comparison;
use self::plot::look::Looks;
use self::study::Study;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Timings(#[from] timings::TimingsError),
    #[error(transparent)]
    Read(#[from] ReadError),
    #[error(transparent)]
    Write(#[from] WriteError),
    #[error(
        "{} holds no timings.csv\n  remedy: name a folder that `tune` or `sweep` wrote, or a timings file",
        .0.display()
    )]
    NotARun(PathBuf),
    #[error("{}: {cause}", path.display())]
    Fit { path: PathBuf, cause: FitError },
    #[error("no run has timings at {0}\n  remedy: name a value that was measured")]
    NotMeasured(String),
}

/// What there is to say about some runs, and about how they compare with the first.
pub struct Report<'a> {
    runs: Vec<(&'a Run, Vec<Study<'a>>)>,
    comparisons: Vec<Comparison<'a>>,
    looks: Looks,
}

impl<'a> Report<'a> {
    pub fn new(runs: &'a [Run]) -> Self {
        let comparisons = Comparison::all(runs);
        let runs: Vec<_> = runs.iter().map(|run| (run, Study::all(run))).collect();
        let studies = runs.iter().flat_map(|(_, studies)| studies);
        let looks = Looks::assign(&studies.map(Study::by_prominence).collect::<Vec<_>>());
        Self {
            runs,
            comparisons,
            looks,
        }
    }

    fn studies(&self) -> impl Iterator<Item = &Study<'a>> {
        self.runs.iter().flat_map(|(_, studies)| studies)
    }
}
