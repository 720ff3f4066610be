//! Statistics, grids and scores, against figures worked out by hand.

use colltune_decision_tables::Choice;
use colltune_models::grid::Grid;
use colltune_models::score::score;
use colltune_models::stats;
use colltune_models::timings::Micros;

use crate::made_up::*;

#[test]
fn the_intervals_hold_the_truth_19_times_in_20() {
    let mut rng = fastrand::Rng::with_seed(0);
    for count in [6, 9, 15, 40] {
        let (mut medians, mut means) = (0, 0);
        for _ in 0..2000 {
            let mut ratios: Vec<f64> = (0..count).map(|_| (rng.f64() - rng.f64()).exp()).collect();
            let holds = |estimate: stats::Estimate| {
                usize::from((estimate.low..estimate.high).contains(&1.0))
            };
            means += holds(stats::geometric_mean_interval(&ratios).unwrap());
            medians += holds(stats::median_interval(&mut ratios).unwrap());
        }
        assert!((1860..1940).contains(&means), "{count}: {means}");
        assert!((1880..2000).contains(&medians), "{count}: {medians}");
    }
}

#[test]
fn a_cell_holds_the_median_of_its_repeats() {
    let rows = [3.0, 900.0, 1.0, 2.0].map(|time| row("a1", cell(2, 8), time));
    let timing = *Grid::of(&BCAST, &rows).timing(cell(2, 8), 0).unwrap();
    assert_eq!((timing.median, timing.repeats), (Micros(2.5), 4));
    assert_eq!((timing.steady.median, timing.steady.repeats), (2.0, 3));
}

#[test]
fn an_unmeasured_choice_counts_as_the_default_or_else_the_slowest() {
    let rows = [
        (1, "a1", 2.0),
        (1, "a2", 1.0),
        (1, "default", 8.0),
        (2, "a2", 1.0),
        (2, "default", 4.0),
        (2, "a3", 9.0),
        (3, "a2", 1.0),
        (3, "a3", 27.0),
        (4, "a2", 1.0),
    ];
    let rows = rows.map(|(bytes, algorithm, time)| row(algorithm, cell(2, bytes), time));
    let choice = Choice::named("a1");
    let scored = score(&Grid::of(&BCAST, &rows), |_| &choice).unwrap();
    assert_eq!(
        (scored.cells, scored.unmeasured, scored.worst_cell),
        (3, 2, cell(2, 3))
    );
    assert!((scored.slowdown - 6.0).abs() < 1e-9);
    assert!((scored.default_slowdown.unwrap() - 864_f64.cbrt()).abs() < 1e-9);
}
