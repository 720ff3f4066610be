//! Noise writes no rule, and hides no true gain.

use colltune_decision_tables::Cell;
use colltune_models::effect::no_effect;
use colltune_models::fit::{self, FitOptions, FitWarning};
use colltune_models::grid::Grid;
use colltune_models::noise::Noise;
use colltune_models::timings::Micros;

use crate::made_up::*;

#[test]
fn equal_algorithms_get_no_rule_in_95_of_100_seeds() {
    let shapes = [
        (ladder([2], 21), 20, 4),
        (ladder([2], 21), 6, 1),
        (ladder([2, 4, 8, 16], 8), 4, 1),
        (ladder([2, 3, 4, 5], 10), 5, 2),
        (ladder([2, 4, 6, 8, 12, 16, 24, 32], 12), 5, 1),
        (ladder([2, 4, 8, 16, 32], 12), 6, 5),
    ];
    for (cells, algorithms, repeats) in shapes {
        let sweep = Sweep {
            cells: &cells,
            algorithms,
            repeats,
            noise: 0.05,
        };
        let (mut clean, mut warned) = (0, 0);
        for seed in 0..100 {
            let fit = fit::fit(&sweep.rows(seed, |_, _| 1.0), &FitOptions::default()).unwrap();
            clean += usize::from(fit.table.rules().count() == 0);
            warned += usize::from(fit.warnings == [FitWarning::NoEffect(BCAST)]);
        }
        println!(
            "{} cells, {algorithms} algorithms, {repeats} repeats: {clean} clean, {warned} warned",
            cells.len()
        );
        assert!(clean >= 95 && warned >= 95);
    }
}

/// Each name is one launch for each process count. A launch is off by about 1% as a whole, and at
/// small sizes by several percent more. Its repeats show none of that.
#[test]
fn launches_of_the_same_code_get_a_warning_and_no_rule() {
    for (counts, repeats, with_default) in
        [(23, 1, false), (23, 1, true), (6, 10, true), (6, 10, false)]
    {
        let cells = ladder(2..2 + counts, 19);
        let sweep = Sweep {
            cells: &cells,
            algorithms: 4 + usize::from(!with_default),
            repeats,
            noise: 0.002,
        };
        for seed in 0..5 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let mut rows = sweep.rows(seed, |algorithm, cell| {
                let of_launch = 0.01 * ((algorithm as u32 * 5 + cell.procs.0 / 4) % 3) as f64;
                let spread = if cell.bytes.0 < 512 { 0.06 } else { 0.002 };
                (of_launch + spread * (rng.f64() - rng.f64())).exp()
            });
            rows.retain(|row| with_default || !row.choice.is_default());
            let fit = fit::fit(&rows, &FitOptions::default()).unwrap();
            assert_eq!(fit.warnings, [FitWarning::NoEffect(BCAST)]);
            assert_eq!(fit.table.rules().count(), 0);
        }
    }
}

/// Wins at three sizes, loses badly between two of them, and otherwise ties.
fn notched(algorithm: usize, cell: Cell) -> f64 {
    match (algorithm, cell.bytes.0 >> 10) {
        (1, 4 | 16 | 256) => 1.0 / 1.3,
        (1, 64) => 1.5,
        (0..8, _) => 1.0,
        _ => 1.6,
    }
}

#[test]
fn narrow_wins_at_one_process_count_are_found_and_little_else() {
    let cells = ladder([2], 21);
    let (mut missed, mut invented) = (0, 0);
    for seed in 0..100 {
        let sweep = Sweep {
            cells: &cells,
            algorithms: 20,
            repeats: 2 + seed as usize % 5,
            noise: 0.03,
        };
        let table = table(&sweep.rows(seed, notched));
        assert_ne!(picks(&table, cell(2, 64 << 10)), "a1", "seed {seed}");
        for &cell in &cells {
            let (wins, pick) = (notched(1, cell) < 1.0, picks(&table, cell));
            missed += usize::from(wins && pick != "a1");
            invented += usize::from(pick != "a1" && pick != "default");
        }
    }
    println!("of 300 wins {missed} missed; of 1800 other cells {invented} given to a mere equal");
    assert!(missed <= 3 && invented <= 18);
}

#[test]
fn drift_that_all_candidates_share_hides_no_gain_and_makes_none() {
    const REPEATS: usize = 6;
    let cells = ladder([2], 21);
    let sweep = Sweep {
        cells: &cells,
        algorithms: 5,
        repeats: REPEATS,
        noise: 0.03,
    };
    for seed in 0..20 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut rows = sweep.rows(seed, notched);
        for cell in rows.chunks_mut(sweep.algorithms * REPEATS) {
            let launches = [(); 2].map(|()| 1.0 + 1.5 * rng.f64());
            for (at, row) in cell.iter_mut().enumerate() {
                let drift = launches[2 * (at % REPEATS) / REPEATS];
                row.time = row.time.map(|Micros(time)| Micros(drift * time));
            }
        }
        let table = table(&rows);
        for kib in [4, 16, 256] {
            assert_eq!(picks(&table, cell(2, kib << 10)), "a1", "seed {seed}");
        }
        assert_eq!(picks(&table, cell(2, 64 << 10)), "default", "seed {seed}");
    }
}

#[test]
fn a_spike_among_repeats_changes_nothing() {
    let cells = ladder([2, 4, 8, 16, 32], 10);
    let winner =
        won_by(|cell| usize::from(cell.bytes.0 > 100) * (1 + usize::from(cell.procs.0 > 8)));
    for seed in 0..60 {
        let sweep = Sweep {
            cells: &cells,
            algorithms: 3,
            repeats: 2 + seed as usize % 4,
            noise: 0.05,
        };
        let mut rows = match seed % 3 {
            0 => sweep.rows(seed, |_, _| 1.0),
            _ => sweep.rows(seed, &winner),
        };
        let calm = table(&rows);
        let at = fastrand::Rng::with_seed(seed).usize(..rows.len());
        rows[at].time = rows[at].time.map(|Micros(time)| Micros(100.0 * time));
        let spiked = table(&rows);
        assert_eq!(
            spiked.trees()[&BCAST].root,
            calm.trees()[&BCAST].root,
            "seed {seed}"
        );
    }
}

#[test]
fn min_gain_is_the_least_gain_of_a_rule() {
    let factor = |algorithm, cell: Cell| match (algorithm, cell.bytes.0) {
        (0, ..100) => 1.04,
        (0, _) => 1.3,
        _ => 1.0,
    };
    let rows = Sweep::exact(&ladder([4], 10), 2).rows(0, factor);
    for (gain, small, large) in [
        (0.0, "a1", "a1"),
        (0.05, "default", "a1"),
        (0.5, "default", "default"),
    ] {
        let table = table_with(
            &rows,
            &FitOptions {
                min_gain: Some(gain),
                ..FitOptions::default()
            },
        );
        assert_eq!(
            [picks(&table, cell(4, 8)), picks(&table, cell(4, 1024))],
            [small, large]
        );
    }
}

#[test]
fn the_default_wins_an_exact_tie() {
    let rows = Sweep::exact(&ladder([2, 4], 4), 3).rows(0, |_, _| 1.0);
    let options = FitOptions {
        min_gain: Some(0.0),
        ..FitOptions::default()
    };
    assert_eq!(table_with(&rows, &options).rules().count(), 0);
}

#[test]
fn two_cells_are_enough_for_a_clear_crossover() {
    let cells = [cell(4, 8), cell(4, 1 << 20)];
    let table = table(&Sweep::exact(&cells, 3).rows(0, won_by(|c| 1 + usize::from(c.bytes.0 > 8))));
    assert_eq!(cells.map(|cell| picks(&table, cell)), ["a1", "a2"]);
}

#[test]
fn noise_is_found_with_and_without_repeats() {
    let cells = ladder(2..20, 15);
    for (repeats, noise) in [(1, 0.02), (1, 0.1), (2, 0.05), (7, 0.05)] {
        let sweep = Sweep {
            cells: &cells,
            algorithms: 4,
            repeats,
            noise,
        };
        let rows = sweep.rows(1, |algorithm, cell| {
            (cell.bytes.0 as f64).powf(0.1 * algorithm as f64)
        });
        let found = Noise::of(&Grid::of(&BCAST, &rows));
        assert_eq!(found.from_repeats, repeats > 1);
        assert!(
            (found.typical / noise - 1.0).abs() < 0.15,
            "{found:?}, not {noise}"
        );
    }
}

#[test]
fn any_true_difference_is_an_effect() {
    let cells = ladder([2, 4, 8], 15);
    let alike = |repeats, factor: &dyn Fn(usize, Cell) -> f64| {
        let sweep = Sweep {
            cells: &cells,
            algorithms: 5,
            repeats,
            noise: 0.03,
        };
        no_effect(&Grid::of(&BCAST, &sweep.rows(0, factor)))
    };
    let only = |slower: bool, factor| if slower { factor } else { 1.0 };
    assert!(alike(1, &|algorithm, _| only(algorithm == 1, 1.03)));
    assert!(!alike(1, &|algorithm, _| only(algorithm == 1, 1.1)));
    assert!(!alike(1, &|algorithm, c| only(
        algorithm == 1 && c.bytes.0 > 8192,
        2.0
    )));
    assert!(!alike(5, &|algorithm, c| only(
        algorithm == 1 && c == cell(4, 64),
        1.5
    )));
    assert!(!alike(1, &|algorithm, c| only(
        algorithm == 1 && c.bytes.0 == 64,
        2.0
    )));
    assert!(!alike(1, &|algorithm, c| only(
        algorithm == 1 && c == cell(4, 64),
        0.5
    )));
    assert!(alike(1, &|algorithm, c| only(
        algorithm == 1 && c == cell(4, 64),
        3.0
    )));
    let too_few = Sweep::exact(&cells[..2], 5).rows(0, |_, _| 1.0);
    assert!(!no_effect(&Grid::of(&BCAST, &too_few)));
}
