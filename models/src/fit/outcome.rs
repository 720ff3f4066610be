//! What a fit gives.

use colltune_decision_tables::table::Tree;
use colltune_decision_tables::tree::Node;
use colltune_decision_tables::{Cell, Choice, Collective, Table};
use serde::Serialize;

use super::Model;
use crate::timings::Failure;
use crate::timings::conditions::ConditionError;

/// A table, and how it was chosen.
#[derive(Clone, Debug)]
pub struct Fit {
    pub table: Table,
    /// One for each collective of the table, in its order.
    pub collectives: Vec<Fitted>,
    pub warnings: Vec<FitWarning>,
}

/// One collective's tree, beside the others that were tried.
#[derive(Clone, Debug, Serialize)]
pub struct Fitted {
    pub collective: Collective,
    /// The tree in the table, with its range and score.
    #[serde(skip)]
    pub tree: Tree,
    /// The kind of that tree.
    pub model: Model,
    /// The cells on which the models were compared.
    pub cells: usize,
    /// The oversubscribed cells that were kept apart from those.
    pub oversubscribed: usize,
    /// The typical relative error of one timing: 0.05 is 5%.
    pub noise: f64,
    /// What validation held out. `None` if the grid is too small for it.
    pub held_out: Option<HeldOut>,
    /// Whether neighbouring cells were merged, so that `optimal` is not exact.
    pub coarsened: bool,
    /// The three models in the order of [`Model::ALL`], each at its own best size.
    pub models: Vec<ModelResult>,
}

/// One model's best tree.
#[derive(Clone, Debug, Serialize)]
pub struct ModelResult {
    pub model: Model,
    #[serde(skip)]
    pub root: Node,
    #[serde(flatten)]
    pub chosen: SizeScore,
    /// Size against slowdown, by rising size.
    pub curve: Vec<SizeScore>,
}

/// How a tree of one size does.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct SizeScore {
    pub leaves: usize,
    pub slowdown: f64,
    pub held_out_slowdown: Option<f64>,
}

/// What cross-validation hides from the fits that it scores.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "lowercase")]
pub enum HeldOut {
    #[strum(to_string = "process counts")]
    ProcessCounts,
    Repeats,
    Sizes,
}

/// Something about the timings that the user should hear.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum FitWarning {
    #[error(
        "all algorithms of {0} time alike, so forcing them may have had no effect\n  \
         remedy: check that the setting reached the library, and that no component outranks it"
    )]
    NoEffect(Collective),
    #[error("{0} has no usable timing, so the table leaves it to the library")]
    NothingTimed(Collective),
    #[error(
        "no cell of {0} has timings of two algorithms, so none could be compared\n  \
         remedy: time the algorithms at the same process counts, nodes and sizes"
    )]
    NothingCompared(Collective),
    #[error(
        "{collective} by {choice} is left out: `{}` at {} processes and {}",
        failure.name(), cell.procs, cell.bytes
    )]
    Disqualified {
        collective: Collective,
        choice: Choice,
        cell: Cell,
        failure: Failure,
    },
}

/// Timings that give no table.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum FitError {
    #[error("the timings hold no successful measurement")]
    NoTimings,
    #[error(transparent)]
    Incomparable(#[from] ConditionError),
}
