//! Tables hold up in cells that the fit did not see.

use colltune_decision_tables::tree::{Node, Test};
use colltune_decision_tables::{Bytes, Cell, Table};
use colltune_models::fit::{self, FitOptions, HeldOut};
use colltune_models::grid::Grid;
use colltune_models::{score, stats};

use crate::made_up::*;

/// A cluster on which each algorithm has its own latency, bandwidth and change of protocol.
fn cluster(seed: u64, algorithms: usize) -> impl Fn(usize, Cell) -> f64 {
    let mut rng = fastrand::Rng::with_seed(seed);
    let traits: Vec<[f64; 5]> = (0..algorithms)
        .map(|_| std::array::from_fn(|_| rng.f64()))
        .collect();
    move |algorithm, cell| {
        let [shape, latency, bandwidth, switch, ragged] = traits[algorithm];
        let (procs, bytes) = (f64::from(cell.procs.0), cell.bytes.0 as f64);
        // From a tree, with few rounds of whole messages, to a ring, with many of small parts.
        let rounds = procs.log2().ceil().powf(1.0 - shape) * (procs - 1.0).powf(shape);
        let volume = procs.log2().powf(1.0 - shape) * 2_f64.powf(shape);
        let handshake = if bytes.log2() > 10.0 + 6.0 * switch {
            2.0
        } else {
            1.0
        };
        let folding = if ragged > 0.7 && !cell.procs.0.is_power_of_two() {
            1.5
        } else {
            1.0
        };
        let time =
            rounds * handshake * (1.0 + latency) + volume * bytes / 4000.0 * (1.0 + bandwidth);
        folding * time / (2.0 + bytes / 4000.0)
    }
}

fn slowdown(table: &Table, truth: &Grid) -> f64 {
    score::score(truth, |cell| table.lookup(&BCAST, cell).choice)
        .unwrap()
        .slowdown
}

/// The slowdown of taking the winner at the next lower measured count.
fn nearest_lower(seen: &Grid, truth: &Grid) -> f64 {
    let choose = |asked: Cell| {
        let lower = |cell: &&Cell| cell.procs <= asked.procs && cell.bytes == asked.bytes;
        let cell = seen.cells.keys().rfind(lower).unwrap();
        &seen.choices[seen.winner(*cell).unwrap().0]
    };
    score::score(truth, choose).unwrap().slowdown
}

#[test]
fn the_default_fit_beats_a_lookup_on_made_up_clusters() {
    let few: (&[u32], &[u32], usize) = (&[4, 24, 64, 200, 1024], &[8, 16, 48, 128, 254, 512], 14);
    let many = (
        &[2, 6, 8, 14, 20, 28, 32, 40, 48][..],
        &[4, 10, 16, 24, 30, 36, 44][..],
        5,
    );
    for (seen, unseen, algorithms) in [few, many] {
        let (seen, unseen) = (
            ladder(seen.iter().copied(), 18),
            ladder(unseen.iter().copied(), 18),
        );
        let (mut fitted, mut looked_up) = (Vec::new(), Vec::new());
        for seed in 0..20 {
            let sweep = Sweep {
                cells: &seen,
                algorithms,
                repeats: 1,
                noise: 0.07,
            };
            let rows = sweep.rows(seed, cluster(seed, algorithms));
            let truth = Sweep::exact(&unseen, algorithms).rows(seed, cluster(seed, algorithms));
            let truth = Grid::of(&BCAST, &truth);
            fitted.push(slowdown(&table(&rows), &truth));
            looked_up.push(nearest_lower(&Grid::of(&BCAST, &rows), &truth));
        }
        let [fitted, looked_up] =
            [fitted, looked_up].map(|all| stats::geometric_mean(all).unwrap());
        println!("{algorithms} algorithms: fitted {fitted:.3}, nearest lower {looked_up:.3}");
        assert!(fitted < looked_up);
    }
}

#[test]
fn scattered_cells_with_missing_candidates_give_nearly_the_whole_truth() {
    let cells = ladder((2..50).step_by(2), 20);
    let slowdowns = (0..10).map(|seed| {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut some = rng.choose_multiple(cells.iter().copied(), cells.len() / 6);
        some.extend([cells[0], cells[cells.len() - 1]]);
        let mut rows = Sweep {
            cells: &some,
            algorithms: 5,
            repeats: 1,
            noise: 0.03,
        }
        .rows(seed, cluster(seed, 5));
        rows.retain(|row| row.choice.is_default() || rng.f64() < 0.7);
        let truth = Sweep::exact(&cells, 5).rows(seed, cluster(seed, 5));
        slowdown(&table(&rows), &Grid::of(&BCAST, &truth))
    });
    let slowdown = stats::geometric_mean(slowdowns).unwrap();
    println!("scattered: {slowdown:.3}");
    assert!(slowdown < 1.04);
}

#[test]
fn a_threshold_is_a_round_number_between_the_measured_sizes() {
    let winner = won_by(|cell| 1 + usize::from(cell.bytes.0 > 4096));
    let table = table(&Sweep::exact(&ladder([2, 4], 16), 3).rows(0, winner));
    let Node::Split { test, .. } = table.trees()[&BCAST].root else {
        panic!("no split")
    };
    assert_eq!(test, Test::BytesBelow(Bytes(6144)));
    assert_eq!(
        [cell(5, 64), cell(2, 2), cell(2, 1 << 20)].map(|cell| picks(&table, cell)),
        ["default"; 3]
    );
}

#[test]
fn powers_of_two_are_told_from_other_counts() {
    let winner = won_by(|cell| 1 + usize::from(cell.procs.0.is_power_of_two()));
    let table = table(&Sweep::exact(&ladder([3, 4, 6, 8, 12, 32, 48, 64], 5), 3).rows(0, winner));
    assert_eq!(
        [16, 17, 63].map(|procs| picks(&table, cell(procs, 16))),
        ["a2", "a1", "a1"]
    );
    assert_eq!(own_score(&table).leaves, 2);
}

#[test]
fn ranks_per_node_are_told_apart() {
    let layouts = [2, 3, 5, 9, 17]
        .into_iter()
        .flat_map(|nodes| [1, 2, 16, 32].map(|each| (nodes, each)));
    let cells: Vec<Cell> = layouts
        .flat_map(|(n, each)| [8, 64, 512].map(|s| placed(n * each, n, s)))
        .collect();
    let winner = won_by(|cell| 1 + usize::from(cell.procs.0 > 8 * cell.nodes.unwrap().0));
    let table = table(&Sweep::exact(&cells, 3).rows(0, winner));
    assert_eq!(
        [placed(16, 8, 64), placed(16, 1, 64)].map(|cell| picks(&table, cell)),
        ["a1", "a2"]
    );
    assert_eq!(own_score(&table).leaves, 2);
}

#[test]
fn few_counts_are_validated_on_repeats_or_sizes() {
    let held_out = |counts: &[u32], sizes, repeats| {
        let cells = ladder(counts.iter().copied(), sizes);
        let rows = Sweep {
            cells: &cells,
            algorithms: 3,
            repeats,
            noise: 0.02,
        }
        .rows(0, cluster(0, 3));
        fit::fit(&rows, &FitOptions::default()).unwrap().collectives[0].held_out
    };
    assert_eq!(
        held_out(&[2, 4, 8, 16, 32], 6, 3),
        Some(HeldOut::ProcessCounts)
    );
    assert_eq!(held_out(&[2, 4], 6, 3), Some(HeldOut::Repeats));
    assert_eq!(held_out(&[2, 4], 6, 1), Some(HeldOut::Sizes));
    assert_eq!(held_out(&[2], 2, 1), None);
}

#[test]
fn the_held_out_score_shows_what_a_fit_only_memorised() {
    let mut rng = fastrand::Rng::with_seed(0);
    let rows = Sweep::exact(&ladder(2..14, 8), 3).rows(0, |_, _| 1.0 + rng.f64());
    let table = table_with(&rows, &exactly(fit::Model::Optimal, Some(100), None));
    assert!(own_score(&table).slowdown < 1.001);
    assert!(own_score(&table).held_out_slowdown.unwrap() > 1.12);
}
