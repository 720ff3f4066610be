//! With a model and a size given, a fit is what its definition says.

use colltune_decision_tables::tree::{Node, Test};
use colltune_decision_tables::{Cell, Nodes};
use colltune_models::fit::{self, Model};
use colltune_models::grid::Grid;
use colltune_models::score;

use crate::made_up::*;

/// The least total loss of any tree within both limits, by trying every one.
fn brute_force(grid: &Grid, cells: &[Cell], leaves: usize, depth: usize) -> f64 {
    let loss = |choice, cell: &Cell| {
        score::ratio(&grid.cells[cell], Some(choice), grid.default_index()).ln()
    };
    let leaf = |choice| cells.iter().map(|cell| loss(choice, cell)).sum();
    let mut least = (0..grid.choices.len())
        .map(leaf)
        .fold(f64::INFINITY, f64::min);
    let mut tests = vec![Test::ProcsPowerOfTwo];
    for cell in cells.iter().filter(|_| leaves > 1) {
        let new = [Test::ProcsBelow(cell.procs), Test::BytesBelow(cell.bytes)];
        tests.retain(|test| !new.contains(test));
        tests.extend(new);
    }
    for test in tests.into_iter().filter(|_| depth > 0) {
        let holds = |cell: &&Cell| test.holds(cell.procs, Nodes(1), cell.bytes);
        let (yes, no): (Vec<Cell>, Vec<Cell>) = cells.iter().partition(holds);
        for left in (1..leaves).filter(|_| !yes.is_empty() && !no.is_empty()) {
            let yes = brute_force(grid, &yes, left, depth - 1);
            least = least.min(yes + brute_force(grid, &no, leaves - left, depth - 1));
        }
    }
    least
}

fn depth(node: &Node) -> usize {
    match node {
        Node::Leaf(_) => 0,
        Node::Split { yes, no, .. } => 1 + depth(yes).max(depth(no)),
    }
}

#[test]
fn optimal_equals_brute_force_and_no_model_beats_it() {
    for seed in 0..150 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let cells = ladder(
            rng.choose_multiple(2..20, 1 + seed as usize % 4),
            rng.u32(2..=4),
        );
        let mut rows = Sweep::exact(&cells, 4).rows(seed, |_, _| 1.0 + 2.0 * rng.f64());
        let has_default = rng.bool();
        rows.retain(|row| rng.f64() < 0.85 && (has_default || !row.choice.is_default()));
        let grid = Grid::of(&BCAST, &rows);
        let contested: Vec<Cell> = grid.contested().map(|(cell, _)| cell).collect();
        let (leaves, deepest) = (rng.usize(1..=5), rng.bool().then(|| rng.usize(0..=3)));
        let least = brute_force(&grid, &contested, leaves, deepest.unwrap_or(leaves));
        let least = (least / contested.len() as f64).exp();

        for model in Model::ALL {
            let table = table_with(&rows, &exactly(model, Some(leaves), deepest));
            let (root, slowdown) = (&table.trees()[&BCAST].root, own_score(&table).slowdown);
            assert!(root.leaf_count() <= leaves, "seed {seed}, {model}");
            if model != Model::Quadtree {
                assert!(
                    depth(root) <= deepest.unwrap_or(leaves),
                    "seed {seed}, {model}"
                );
                assert!(slowdown > least - 1e-5, "seed {seed}, {model}");
            }
            if model == Model::Optimal {
                assert!(
                    slowdown < least + 1e-5,
                    "seed {seed}: {slowdown}, not {least}"
                );
            }
        }
    }
}

#[test]
fn every_model_reaches_the_winners_given_leaves_enough() {
    let mut rng = fastrand::Rng::with_seed(1);
    let rows = Sweep::exact(&ladder(2..12, 9), 4).rows(0, |_, _| f64::from(rng.u8(1..5)));
    for model in Model::ALL {
        let table = table_with(&rows, &exactly(model, Some(1000), None));
        assert!(own_score(&table).slowdown < 1.0 + 1e-9, "{model}");
    }
}

#[test]
fn cart_makes_the_split_with_the_least_gini_impurity() {
    let impurity = |wins: Vec<bool>| {
        let share = wins.iter().filter(|&&wins| wins).count() as f64 / wins.len().max(1) as f64;
        wins.len() as f64 * share * (1.0 - share)
    };
    let mut splits = 0;
    for seed in 0..40 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let cells = ladder([3, 5, 6, 7, 9], 6);
        let wins: Vec<bool> = cells.iter().map(|_| rng.bool()).collect();
        let after = |test: Test| -> f64 {
            let side = |side: bool| {
                let on_side =
                    |(c, _): &(&Cell, &bool)| test.holds(c.procs, Nodes(1), c.bytes) == side;
                impurity(
                    cells
                        .iter()
                        .zip(&wins)
                        .filter(on_side)
                        .map(|(_, &wins)| wins)
                        .collect(),
                )
            };
            side(true) + side(false)
        };
        let tests = cells
            .iter()
            .flat_map(|c| [Test::ProcsBelow(c.procs), Test::BytesBelow(c.bytes)]);
        let least = tests.map(after).fold(f64::INFINITY, f64::min);
        let winner = won_by(|cell| wins[cells.binary_search(&cell).unwrap()].into());
        let rows = Sweep::exact(&cells, 2).rows(0, winner);
        let table = table_with(&rows, &exactly(Model::Cart, None, Some(1)));
        if let Node::Split { test, .. } = table.trees()[&BCAST].root {
            assert!((after(test) - least).abs() < 1e-4, "seed {seed}");
            splits += 1;
        }
    }
    assert!(splits > 20);
}

#[test]
fn a_quadtree_level_halves_both_axes() {
    let quadrant = |cell: Cell| 2 * usize::from(cell.procs.0 > 10) + usize::from(cell.bytes.0 > 32);
    let cells = ladder([3, 5, 7, 9, 11, 13, 15, 17], 8);
    let options = exactly(Model::Quadtree, None, Some(1));
    let aligned = table_with(&Sweep::exact(&cells, 4).rows(0, won_by(quadrant)), &options);
    assert_eq!(
        (own_score(&aligned).leaves, own_score(&aligned).slowdown),
        (4, 1.0)
    );

    let off_centre = won_by(|cell| usize::from(cell.bytes.0 > 16));
    let missed = table_with(&Sweep::exact(&cells, 2).rows(0, off_centre), &options);
    assert!((own_score(&missed).slowdown - 2_f64.powf(1.0 / 8.0)).abs() < 1e-9);
}

#[test]
fn a_large_grid_is_coarsened_and_keeps_its_real_boundaries() {
    let winner = |cell: Cell| 2 * usize::from(cell.procs.0 > 37) + usize::from(cell.bytes.0 > 4096);
    let rows = Sweep::exact(&ladder(2..120, 28), 4).rows(0, won_by(winner));
    let fitted = fit::fit_grid(&Grid::of(&BCAST, &rows), &Default::default()).unwrap();
    let score = fitted.tree.score.unwrap();
    assert!(fitted.coarsened);
    assert_eq!((score.leaves, score.slowdown), (4, 1.0));
}

#[test]
fn extreme_cells_and_times_give_a_table() {
    let counts = [1, 2, 3, 1 << 31, u32::MAX - 1, u32::MAX];
    let sizes = [0, 1, 2, 1 << 60, u64::MAX - 1, u64::MAX];
    let times = [1e-300, 1e-9, 1.0, 1.1, 1e9, 1e300];
    for seed in 0..100 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut random = || {
            let mut cell = cell(counts[rng.usize(..6)], sizes[rng.usize(..6)]);
            cell.nodes = (seed % 2 == 0).then(|| Nodes(rng.u32(1..4)));
            row(&name(rng.usize(..3)), cell, times[rng.usize(..6)])
        };
        let rows: Vec<_> = (0..=2 * seed).map(|_| random()).collect();
        let text = table(&rows).to_yaml();
        let read = colltune_decision_tables::Table::from_yaml(&text, "table".as_ref());
        assert!(read.is_ok(), "seed {seed}: {read:?}\n{text}");
    }
}
