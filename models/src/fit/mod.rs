//! Timings to a table.

mod options;
mod outcome;

use colltune_decision_tables::table::{Source, Swept, Tree};
use colltune_decision_tables::tree::Node;
use colltune_decision_tables::{Choice, Table};
use rayon::prelude::*;

pub use options::{Limits, Model, Options, Unlimited};
pub use outcome::{Contender, Fit, FitError, Fitted, HeldOut, Point, Warning};

use crate::grid::Grid;
use crate::score::score;
use crate::timings::Row;

/// Fits a tree to each collective of `rows`.
pub fn fit(rows: &[Row], options: &Options) -> Result<Fit, FitError> {
    let source = source(rows)?;
    let grids = Grid::all(rows);
    let fitted = grids.par_iter().filter_map(|grid| fit_grid(grid, options));
    let collectives: Vec<Fitted> = fitted.collect();
    if collectives.is_empty() {
        return Err(FitError::NoTimings);
    }
    let trees = (collectives.iter()).map(|fitted| (fitted.collective.clone(), fitted.tree.clone()));
    Ok(Fit {
        table: Table::new(source, trees.collect()),
        collectives,
        warnings: Vec::new(),
    })
}

/// Where `rows` came from.
pub fn source(rows: &[Row]) -> Result<Source, FitError> {
    let mut source = Source::default();
    for origin in rows.iter().map(|row| &row.origin) {
        match (&source.runtime, &origin.runtime) {
            (Some(first), Some(other)) if first != other => {
                return Err(FitError::MixedRuntimes(first.clone(), other.clone()));
            }
            (None, runtime) => source.runtime.clone_from(runtime),
            _ => {}
        }
        if source.library.is_none() {
            source.library.clone_from(&origin.library);
        }
        source.caveats.extend(&origin.caveats);
    }
    Ok(source)
}

/// Fits one collective. `None` if its grid has no cells.
pub fn fit_grid(grid: &Grid, options: &Options) -> Option<Fitted> {
    let procs = || grid.cells.keys().map(|cell| cell.procs);
    let bytes = || grid.cells.keys().map(|cell| cell.bytes);
    let admitted = |choice: &&Choice| {
        choice.is_default() || procs().all(|p| options.limits.admits(&grid.collective, choice, p))
    };
    let slowdown = |choice: &Choice| score(grid, |_| choice).map_or(1.0, |s| s.slowdown);
    let best =
        (grid.choices.iter().filter(admitted)).min_by(|a, b| slowdown(a).total_cmp(&slowdown(b)));
    let swept = Swept {
        procs: procs().min()?..=procs().max()?,
        bytes: bytes().min()?..=bytes().max()?,
        layouts: Vec::new(),
    };
    Some(Fitted {
        collective: grid.collective.clone(),
        tree: Tree {
            root: Node::Leaf(best.cloned().unwrap_or_default()),
            swept: Some(swept),
            score: None,
        },
        model: Model::Optimal,
        cells: grid.cells.len(),
        noise: 0.0,
        held_out: None,
        coarsened: false,
        models: Vec::new(),
    })
}
