use std::path::Path;

use colltune_decision_tables::Bytes;
use colltune_models::timings;

use super::*;
use crate::plot::curves::Crossing;
use crate::slice;

/// Sorted, so that a name's index is the grid's.
const NAMES: [&str; 4] = ["a", "b", "c", "default"];

/// Times at 4 processes from 1 B to 1 MiB, by candidate and by the size's logarithm.
fn grid(mut time: impl FnMut(usize, i32) -> Option<f64>) -> Grid {
    let mut csv = "collective,algorithm,procs,bytes,time_us\n".to_owned();
    for (index, name) in NAMES.iter().enumerate() {
        for power in 0..=20 {
            let row = |time| format!("bcast,{name},4,{},{time:.6}\n", 1 << power);
            csv.extend(time(index, power).map(row));
        }
    }
    let timings = timings::parse(Path::new("t.csv"), csv.as_bytes()).unwrap();
    Grid::all(&timings.rows).remove(0)
}

/// With a verified rule for the first candidate at the sizes `verified`.
fn leaders(grid: &Grid, verified: &[u64]) -> SliceLeaders {
    let cells: Vec<_> = grid.cells.keys().copied().collect();
    let slices = slice::by_size(&cells);
    let rule = |cell: Cell| {
        verified.contains(&cell.bytes.0).then_some(AppliedRule {
            choice: Some(0),
            verified: true,
        })
    };
    let at = |&bytes| Cell {
        bytes: Bytes(bytes),
        ..cells[0]
    };
    Leaders::new(grid, &slices, rule, verified.iter().map(at).collect()).along(&slices[0])
}

/// Two lines that cross at `truth` bytes.
fn lines(truth: f64, second: bool, power: i32) -> f64 {
    let (latency, slope) = if second { (3.0, 1.0) } else { (1.0, 3.0) };
    latency + slope * 2f64.powi(power) / truth
}

fn only_crossover(leaders: &SliceLeaders) -> Crossing {
    match &leaders.changes[..] {
        [change] if change.cause == ChangeCause::Crossover => change.crossing,
        changes => panic!("{changes:?}"),
    }
}

#[test]
fn two_lines_cross_once_within_the_stated_interval() {
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..200 {
        let truth = (5.0 + 10.0 * rng.f64()).exp2();
        let grid = grid(|name, power| {
            (name < 2).then(|| lines(truth, name == 1, power) * (0.98 + 0.04 * rng.f64()))
        });
        let Crossing { at, low, high } = only_crossover(&leaders(&grid, &[]));
        assert!((low as f64..high as f64).contains(&truth));
        assert!((0.85..1.18).contains(&(at / truth)), "{at} for {truth}");
    }
}

#[test]
fn neither_noise_nor_a_gap_makes_a_crossover() {
    let mut rng = fastrand::Rng::with_seed(2);
    let noise = grid(|name, _| (name < 2).then(|| 0.95 + 0.1 * rng.f64()));
    assert!(leaders(&noise, &[]).changes.is_empty());

    let gap = grid(|name, power| (name > 0 || power != 10).then_some(1.0 + name as f64));
    let gap = leaders(&gap, &[]);
    assert!(gap.changes.is_empty());
    assert_eq!(gap.winners[10], Winner::RivalMissing(0));

    let end = grid(|name, power| (name > 0 || power < 10).then_some(1.0 + name as f64));
    let causes = Vec::from_iter(leaders(&end, &[]).changes.iter().map(|change| change.cause));
    assert_eq!(causes, [ChangeCause::NotMeasured(0)]);
}

#[test]
fn slow_candidates_that_were_timed_more_often_never_lead_or_hide_a_crossover() {
    for dense in [3..4, 2..4] {
        let grid = grid(|name, power| match dense.contains(&name) {
            true => Some(name as f64 * 10.0 * lines(700.0, false, power)),
            false => (name < 2 && power % 4 == 0).then(|| lines(700.0, name == 1, power)),
        });
        let leaders = leaders(&grid, &[]);
        let Crossing { low, high, .. } = only_crossover(&leaders);
        assert_eq!((low, high), (256, 4096));
        let led = Vec::from_iter(leaders.winners.iter().filter_map(|winner| winner.choice()));
        assert_eq!(led, [0, 0, 0, 1, 1, 1]);
    }
}

#[test]
fn the_default_never_leads_under_a_verified_rule() {
    let grid = grid(|name, power| (name % 3 == 0).then(|| lines(700.0, name == 3, power)));
    assert!((650.0..750.0).contains(&only_crossover(&leaders(&grid, &[])).at));
    assert_eq!(only_crossover(&leaders(&grid, &[512, 900])).at, 900.0);

    let leaders = leaders(&grid, &[512, 1024, 2048, 3000]);
    assert_eq!(
        leaders.winners[10..13],
        [Winner::Disputed, Winner::Disputed, Winner::Is(1)]
    );
    assert_eq!(only_crossover(&leaders).at, 3000.0);
}

#[test]
fn on_any_timings_a_leader_is_near_the_fastest_and_the_changes_part_the_leaders() {
    let mut rng = fastrand::Rng::with_seed(3);
    let mut crossovers = 0;
    for _ in 0..300 {
        let (share, spread) = (0.4 + 0.7 * rng.f64(), 2.0 * rng.f64().powi(2));
        let grid = grid(|_, _| (rng.f64() < share).then(|| 1.0 + spread * rng.f64()));
        let leaders = leaders(&grid, &[]);
        let ranges =
            leaders.ranges(&slice::by_size(&Vec::from_iter(grid.cells.keys().copied()))[0]);
        let SliceLeaders { winners, changes } = leaders;
        let time = |bytes, choice| {
            let cell = grid.cells.keys().find(|cell| cell.bytes.0 == bytes);
            grid.timing(*cell.unwrap(), choice).unwrap().median.0
        };
        for ((cell, timings), winner) in grid.cells.iter().zip(winners) {
            let bytes = cell.bytes.0;
            let mut over = ranges
                .iter()
                .filter(|range| range.counts.contains(&(bytes as f64)));
            let Some(leader) = winner.choice() else {
                assert!(timings.len() == 1 || over.next().is_none());
                continue;
            };
            assert!(over.any(|range| range.choice == leader));
            assert!(timings.len() > 1);
            assert!(time(bytes, leader) <= 1.2 * grid.winner(*cell).unwrap().1.median.0);
            let next = changes
                .iter()
                .find(|change| change.crossing.at > bytes as f64);
            let before = changes
                .iter()
                .rfind(|change| change.crossing.at < bytes as f64);
            if changes
                .iter()
                .all(|change| change.crossing.at != bytes as f64)
            {
                assert!(next.is_none_or(|change| change.from == leader));
                assert!(before.is_none_or(|change| change.to == leader));
            }
        }
        for change in changes.iter().filter(|c| c.cause == ChangeCause::Crossover) {
            let Crossing { at, low, high } = change.crossing;
            assert!(low as f64 <= at && at <= high as f64);
            assert!(time(low, change.from) < time(low, change.to));
            assert!(time(high, change.from) > time(high, change.to));
            crossovers += 1;
        }
    }
    assert!(crossovers > 300);
}
