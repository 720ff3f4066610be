//! The fitters on the timings of ORFEO, Leonardo and LUMI.

use std::collections::BTreeSet;
use std::path::PathBuf;

use colltune_decision_tables::{Cell, Nodes, Procs};
use colltune_models::effect::no_effect;
use colltune_models::fit::{self, FitOptions, Model};
use colltune_models::grid::Grid;
use colltune_models::score::score;
use colltune_models::{stats, timings};

use crate::made_up::exactly;

/// The least slowdown for each number of leaves.
type Optima = Vec<(usize, f64)>;

/// Each grid, with its file's name and its published optima.
fn grids() -> Vec<(String, Grid, Optima)> {
    let folder = PathBuf::from(
        std::env::var_os("COLLTUNE_TEST_TIMINGS").expect("set COLLTUNE_TEST_TIMINGS"),
    );
    let mut optima = csv::Reader::from_path(folder.join("optima.csv")).unwrap();
    let optima: Vec<(String, String, usize, f64)> =
        optima.deserialize().map(Result::unwrap).collect();
    let grid = |lines: &[(String, String, usize, f64)]| {
        let (file, collective, ..) = &lines[0];
        let rows = timings::read(&[folder.join(file).with_extension("csv")])
            .unwrap()
            .rows;
        let optima = lines
            .iter()
            .map(|&(.., leaves, slowdown)| (leaves, slowdown));
        (
            format!("{file} {collective}"),
            Grid::of(&collective.parse().unwrap(), &rows),
            optima.collect(),
        )
    };
    let grids: Vec<_> = optima
        .chunk_by(|a, b| (&a.0, &a.1) == (&b.0, &b.1))
        .map(grid)
        .collect();
    assert_eq!(grids.len(), 28);
    grids
}

#[test]
#[ignore = "needs the real timings in $COLLTUNE_TEST_TIMINGS"]
fn optimal_reaches_every_published_optimum() {
    let mut excess = f64::NEG_INFINITY;
    for (name, grid, optima) in grids() {
        for (leaves, optimum) in optima {
            let tree = fit::tree_only(&grid, &exactly(Model::Optimal, Some(leaves), None));
            let score = tree.unwrap().score.unwrap();
            assert!(
                score.leaves <= leaves && score.slowdown < optimum + 2e-5,
                "{name}: {score:?}, not {optimum}"
            );
            excess = excess.max(score.slowdown - optimum);
        }
    }
    println!("at worst {excess:.6} above the optimum");
}

#[test]
#[ignore = "needs the real timings in $COLLTUNE_TEST_TIMINGS"]
fn no_real_grid_is_taken_for_one_without_effect() {
    for (name, grid, _) in grids() {
        assert!(!no_effect(&grid), "{name}");
    }
}

/// Fits every other process count and both ends, and scores the rest. Parity 0 is the published split.
#[test]
#[ignore = "needs the real timings in $COLLTUNE_TEST_TIMINGS"]
fn the_default_fit_holds_up_on_unseen_process_counts() {
    let grids = grids();
    for parity in [0, 1] {
        let (mut slowdowns, mut leaves) = (Vec::new(), 0);
        for (name, grid, _) in &grids {
            let counts: BTreeSet<Procs> = grid.contested().map(|(cell, _)| cell.procs).collect();
            if counts.len() < 5 {
                continue;
            }
            let kept =
                |&(at, _): &(usize, _)| at % 2 == parity || at == 0 || at == counts.len() - 1;
            let seen: BTreeSet<Procs> = counts
                .iter()
                .enumerate()
                .filter(kept)
                .map(|(_, &p)| p)
                .collect();
            let training = grid.subset(|cell| seen.contains(&cell.procs));
            let root = fit::fit_grid(&training, &FitOptions::default())
                .unwrap()
                .tree
                .root;
            let choose = |c: Cell| root.choose(c.procs, c.nodes.unwrap_or(Nodes(1)), c.bytes);
            let scored = score(&grid.subset(|cell| !seen.contains(&cell.procs)), choose).unwrap();
            println!(
                "{name}: {:.3} with {} leaves",
                scored.slowdown,
                root.leaf_count()
            );
            assert!(
                scored
                    .default_slowdown
                    .is_none_or(|default| scored.slowdown <= default + 0.02)
            );
            slowdowns.push(scored.slowdown);
            leaves += root.leaf_count();
        }
        assert_eq!(slowdowns.len(), 14);
        let (slowdown, leaves) = (
            stats::geometric_mean(slowdowns).unwrap(),
            leaves as f64 / 14.0,
        );
        println!("parity {parity}: {slowdown:.4} with {leaves:.1} leaves");
        assert!(slowdown <= 1.068 && leaves <= 16.0);
    }
}
