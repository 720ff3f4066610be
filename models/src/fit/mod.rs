//! Timings to a table.
//!
//! A grid becomes a `lattice` of `losses`, with the `evidence` for each rule. Together they are
//! the `problem` that `optimal`, `cart` and `quadtree` solve for every size of tree. `validation`
//! scores the results on unseen timings, and `selection` picks one.

mod budget;
mod cart;
mod coarsen;
mod context;
mod evidence;
mod greedy;
mod lattice;
mod losses;
mod optimal;
mod options;
mod outcome;
mod problem;
mod quadtree;
mod samples;
mod selection;
mod shape;
mod validation;
mod workload;

use std::collections::BTreeSet;

use colltune_decision_tables::table::{Score, Source, Swept, Tree};
use colltune_decision_tables::tree::{Node, Test};
use colltune_decision_tables::{Cell, Nodes, Table};
use colltune_libraries::catalogue::Abilities;
use itertools::Itertools;
use rayon::prelude::*;

pub use options::{FitOptions, Limits, Model, Unlimited};
pub use outcome::{Fit, FitError, FitWarning, Fitted, HeldOut, ModelResult, SizeScore};

use self::context::FitContext;
use self::lattice::TestAxis;
use crate::effect::no_effect;
use crate::grid::Grid;
use crate::score::score;
use crate::timings::{Row, conditions};

/// Fits a tree to each collective of `rows`.
pub fn fit(rows: &[Row], options: &FitOptions) -> Result<Fit, FitError> {
    fit_grids(&Grid::all(rows), source(rows)?, options)
}

/// Fits a tree to each of `grids`, which are sorted by collective.
pub fn fit_grids(grids: &[Grid], source: Source, options: &FitOptions) -> Result<Fit, FitError> {
    let fitted = grids.par_iter().filter_map(|grid| fit_grid(grid, options));
    let collectives: Vec<Fitted> = fitted.collect();
    if collectives.is_empty() {
        return Err(FitError::NoTimings);
    }
    let trees = (collectives.iter()).map(|fitted| (fitted.collective.clone(), fitted.tree.clone()));
    Ok(Fit {
        table: Table::new(source, trees.collect()),
        collectives,
        warnings: grids.par_iter().flat_map_iter(warnings).collect(),
    })
}

/// Where `rows` came from. It fails if they cannot be compared.
pub fn source(rows: &[Row]) -> Result<Source, FitError> {
    conditions::check(rows, &[])?;
    let mut source = Source::default();
    for origin in rows.iter().map(|row| &row.origin) {
        if source.runtime.is_none() {
            source.runtime.clone_from(&origin.runtime);
        }
        if source.library.is_none() {
            source.library.clone_from(&origin.library);
        }
        source.caveats.extend(&origin.caveats);
    }
    Ok(source)
}

fn warnings(grid: &Grid) -> Vec<FitWarning> {
    let failed = grid.disqualified.iter();
    let failed = failed.map(|(choice, &(cell, failure))| FitWarning::Disqualified {
        collective: grid.collective.clone(),
        choice: choice.clone(),
        cell,
        failure,
    });
    let mut warnings: Vec<FitWarning> = failed.collect();
    if grid.cells.is_empty() {
        warnings.push(FitWarning::NothingTimed(grid.collective.clone()));
    } else if grid.contested().next().is_none() {
        warnings.push(FitWarning::NothingCompared(grid.collective.clone()));
    } else if no_effect(grid) {
        warnings.push(FitWarning::NoEffect(grid.collective.clone()));
    }
    warnings
}

/// Fits one collective with all three models. `None` if its grid has no cells.
pub fn fit_grid(grid: &Grid, options: &FitOptions) -> Option<Fitted> {
    fit_models(grid, options, &Model::ALL)
}

/// Fits one collective with one model alone, `optimal` unless the options name another.
pub fn tree_only(grid: &Grid, options: &FitOptions) -> Option<Tree> {
    let model = options.model.unwrap_or(Model::Optimal);
    Some(fit_models(grid, options, &[model])?.tree)
}

fn fit_models(grid: &Grid, options: &FitOptions, models: &[Model]) -> Option<Fitted> {
    if let Some(profile) = options.workload
        && let Some(root) = workload::root(grid, profile, options)
    {
        let (model, fitted) = (Model::Optimal, fit_evenly(grid, options, models)?);
        return Some(Fitted {
            tree: tree(grid, root, model, None)?,
            model,
            held_out: None,
            ..fitted
        });
    }
    let oversubscribed = |cell| grid.oversubscribed.contains(&cell);
    let real_contest = || grid.contested().any(|(cell, _)| !oversubscribed(cell));
    if grid.oversubscribed.is_empty() || !real_contest() {
        return fit_evenly(grid, options, models);
    }
    // Oversubscribed timings say nothing about the others, so each part gets a tree of its own.
    let real = grid.subset(|cell| !oversubscribed(cell));
    let mut fitted = fit_evenly(&real, options, models)?;
    fitted.oversubscribed = grid.oversubscribed.len();
    let format = options.limits.format(&grid.collective);
    let left = |limit: Option<usize>, used| limit.map(|limit| limit.saturating_sub(used));
    let rest = FitOptions {
        max_leaves: left(options.max_leaves, fitted.tree.root.leaf_count()),
        ..*options
    };
    if let Some(test) = separating_test(&real, &grid.oversubscribed, format)
        && rest.max_leaves != Some(0)
        && options.max_depth.is_none()
        && let Some(beyond) = tree_only(&grid.subset(oversubscribed), &rest)
    {
        let root = Node::split(test, fitted.tree.root, beyond.root).simplified();
        let held_out = fitted.tree.score.and_then(|score| score.held_out_slowdown);
        fitted.tree = tree(grid, root, fitted.model, held_out)?;
    }
    Some(fitted)
}

/// A test that every `real` cell passes and every `oversubscribed` one fails.
fn separating_test(
    real: &Grid,
    oversubscribed: &BTreeSet<Cell>,
    format: Abilities,
) -> Option<Test> {
    let placed = (real.cells.keys().chain(oversubscribed)).all(|cell| cell.nodes.is_some());
    let separating = |axis: TestAxis| {
        let greatest = real.cells.keys().map(|&cell| axis.value(cell)).max()?;
        (oversubscribed
            .iter()
            .all(|&cell| axis.value(cell) > greatest))
        .then(|| axis.below(greatest + 1))
    };
    separating(TestAxis::Procs)
        .or(separating(TestAxis::RanksPerNode).filter(|_| placed && format.layouts))
}

/// Fits a grid whose cells all count alike.
fn fit_evenly(grid: &Grid, options: &FitOptions, models: &[Model]) -> Option<Fitted> {
    grid.cells.first_key_value()?;
    let context = FitContext::new(grid, options);
    let selection = selection::select(&context, models);
    let best = &selection.models[selection.chosen];
    let held_out = best.chosen.held_out_slowdown;
    Some(Fitted {
        collective: grid.collective.clone(),
        tree: tree(grid, best.root.clone(), best.model, held_out)?,
        model: best.model,
        cells: grid.contested().count(),
        oversubscribed: 0,
        noise: context.noise.typical,
        held_out: selection.held_out,
        coarsened: selection.coarsened,
        models: selection.models,
    })
}

/// Gives `root` its range and its score.
fn tree(grid: &Grid, root: Node, model: Model, held_out: Option<f64>) -> Option<Tree> {
    // A rule may replace the default only as far as the two were compared.
    let compared = grid.default_index().is_some() && grid.contested().next().is_some();
    let cells = grid
        .cells
        .iter()
        .filter(|(_, timings)| !compared || timings.len() > 1);
    let cells = cells.map(|(cell, _)| cell);
    let (fewest, most) = cells.clone().map(|it| it.procs).minmax().into_option()?;
    let (least, largest) = cells.clone().map(|it| it.bytes).minmax().into_option()?;
    let layouts = cells.filter_map(|it| Some((it.procs, it.nodes?)));
    let swept = Swept {
        procs: fewest..=most,
        bytes: least..=largest,
        layouts: layouts.dedup().collect(),
    };
    let choose = |cell: Cell| root.choose(cell.procs, cell.nodes.unwrap_or(Nodes(1)), cell.bytes);
    let score = score(grid, choose).map(|scored| Score {
        model: model.name().into(),
        leaves: root.leaf_count(),
        slowdown: scored.slowdown,
        held_out_slowdown: held_out,
        default_slowdown: scored.default_slowdown,
    });
    Some(Tree {
        root,
        swept: Some(swept),
        score,
    })
}
