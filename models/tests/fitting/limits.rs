//! Failures, oversubscription and a target's limits bind every model.

use std::sync::Arc;

use colltune_decision_tables::table::Caveat;
use colltune_decision_tables::{Cell, Choice, Collective, Procs, Table};
use colltune_libraries::catalogue::Abilities;
use colltune_models::fit::{self, FitError, FitOptions, Limits, Model};
use colltune_models::timings::{Failure, Origin, Row};

use crate::made_up::*;

struct TargetLimits {
    admits: fn(&str, u32) -> bool,
    format: Abilities,
}

impl Limits for TargetLimits {
    fn admits(&self, _: &Collective, choice: &Choice, procs: Procs) -> bool {
        (self.admits)(&choice.algorithm, procs.0)
    }

    fn format(&self, _: &Collective) -> Abilities {
        self.format
    }
}

/// Each model's table, by cross-validation and exact.
fn tables(rows: &[Row], admits: fn(&str, u32) -> bool, format: Abilities) -> Vec<Table> {
    let limits = &TargetLimits { admits, format };
    let fit = |model, max_leaves| {
        table_with(
            rows,
            &FitOptions {
                model: Some(model),
                max_leaves,
                limits,
                ..FitOptions::default()
            },
        )
    };
    Model::ALL
        .into_iter()
        .flat_map(|model| [fit(model, None), fit(model, Some(16))])
        .collect()
}

/// `a1` is the fastest everywhere, then `a2`, then the default.
fn ranked(cells: &[Cell]) -> Vec<Row> {
    Sweep::exact(cells, 3).rows(0, |algorithm, _| [4.0, 1.0, 2.0][algorithm])
}

fn fail(rows: &mut [Row], algorithm: &str, cell: Cell, failure: Failure) {
    let failed = |row: &&mut Row| row.choice.algorithm == algorithm && row.cell == cell;
    rows.iter_mut()
        .filter(failed)
        .for_each(|row| row.time = Err(failure));
}

#[test]
fn a_candidate_that_failed_once_is_chosen_nowhere() {
    let cells = ladder([2, 3, 4], 6);
    let mut rows = ranked(&cells);
    fail(&mut rows, "a1", cell(3, 16), Failure::WrongResult);
    for table in tables(&rows, |_, _| true, Abilities::ANYTHING) {
        assert!(cells.iter().all(|&cell| picks(&table, cell) == "a2"));
    }
}

#[test]
fn a_default_that_failed_is_replaced_although_it_was_faster() {
    let cells = ladder([2, 3], 4);
    let mut rows = Sweep::exact(&cells, 2).rows(0, won_by(|_| 0));
    fail(&mut rows, "default", cell(3, 16), Failure::Hung);
    let table = table(&rows);
    assert!(cells.iter().all(|&cell| picks(&table, cell) == "a1"));
}

#[test]
fn a_candidate_is_not_chosen_where_it_does_not_apply() {
    let cells = ladder([2, 3, 4], 6);
    let mut rows = ranked(&cells);
    fail(&mut rows, "a1", cell(3, 16), Failure::NotApplicable);
    for table in tables(&rows, |_, _| true, Abilities::ANYTHING) {
        assert_eq!(
            [cell(3, 16), cell(2, 128)].map(|cell| picks(&table, cell)),
            ["a2", "a1"]
        );
    }
}

#[test]
fn only_admitted_choices_are_chosen() {
    let cells = ladder([2, 3, 4, 8], 6);
    let mut rows = ranked(&cells);
    for table in tables(
        &rows,
        |name, procs| name != "a1" || procs == 2,
        Abilities::ANYTHING,
    ) {
        let expected = |cell: Cell| if cell.procs.0 == 2 { "a1" } else { "a2" };
        assert!(
            cells
                .iter()
                .all(|&cell| picks(&table, cell) == expected(cell))
        );
    }
    rows.retain(|row| !row.choice.is_default());
    for table in tables(&rows, |_, _| false, Abilities::ANYTHING) {
        assert_eq!(table.rules().count(), 0);
    }
}

#[test]
fn a_format_without_sizes_gets_one_choice_for_each_count() {
    let cells = ladder([2, 8], 9);
    let winner = won_by(|cell| {
        if cell.bytes.0 > 16 {
            1 + usize::from(cell.procs.0 > 2)
        } else {
            0
        }
    });
    let format = Abilities {
        sizes: false,
        ..Abilities::ANYTHING
    };
    for table in tables(
        &Sweep::exact(&cells, 3).rows(0, winner),
        |_, _| true,
        format,
    ) {
        let expected = |cell: Cell| if cell.procs.0 == 2 { "a1" } else { "a2" };
        assert!(
            cells
                .iter()
                .all(|&cell| picks(&table, cell) == expected(cell))
        );
    }
}

#[test]
fn a_format_without_default_ranges_tunes_a_count_wholly_or_not_at_all() {
    let cells = ladder([2, 8], 9);
    let factor = |algorithm, cell: Cell| match (algorithm, cell.procs.0, cell.bytes.0) {
        (1, 8, 256..) => 0.5,
        (1, ..) => 2.0,
        (2, ..) => 1.01,
        _ => 1.0,
    };
    let format = Abilities {
        default_ranges: false,
        ..Abilities::ANYTHING
    };
    for table in tables(
        &Sweep::exact(&cells, 3).rows(0, factor),
        |_, _| true,
        format,
    ) {
        let asked = [cell(2, 4), cell(2, 512), cell(8, 4), cell(8, 512)];
        assert_eq!(
            asked.map(|cell| picks(&table, cell)),
            ["default", "default", "a2", "a1"],
            "{}",
            table.to_yaml()
        );
    }
}

#[test]
fn a_rule_that_cannot_tell_layouts_apart_is_slower_on_none() {
    let cells: Vec<Cell> = [1, 4]
        .into_iter()
        .flat_map(|n| (0..8).map(move |s| placed(8, n, 4 << s)))
        .collect();
    let factor = |algorithm, cell: Cell| match (algorithm, cell.nodes.unwrap().0) {
        (1, 4) => 0.2,
        (1, _) => 1.3,
        (2, _) => 0.8,
        _ => 1.0,
    };
    let rows = Sweep::exact(&cells, 3).rows(0, factor);
    let both = |table: &Table| [1, 4].map(|nodes| picks(table, placed(8, nodes, 64)).to_owned());
    for table in tables(&rows, |_, _| true, Abilities::ANYTHING) {
        assert_eq!(both(&table), ["a2", "a1"]);
    }
    for table in tables(
        &rows,
        |_, _| true,
        Abilities {
            layouts: false,
            ..Abilities::ANYTHING
        },
    ) {
        assert_eq!(both(&table), ["a2", "a2"]);
    }
}

#[test]
fn oversubscribed_timings_leave_the_other_rules_as_they_are() {
    let (real, crowded) = (ladder([2], 12), ladder([2, 3, 4, 5], 12));
    let sweep = |cells, noise| Sweep {
        cells,
        algorithms: 3,
        repeats: 3,
        noise,
    };
    let gain = |algorithm, cell: Cell| {
        if algorithm == 1 && cell.bytes.0 == 256 {
            0.8
        } else {
            1.0
        }
    };
    let mut rows = sweep(&real, 0.01).rows(0, gain);
    let alone = table(&rows);
    let origin = Arc::new(Origin {
        caveats: [Caveat::Oversubscribed].into(),
        ..Origin::default()
    });
    let noisy = sweep(&crowded, 0.3).rows(1, |algorithm, _| if algorithm == 2 { 0.1 } else { 1.0 });
    rows.extend(noisy.into_iter().map(|row| Row {
        origin: origin.clone(),
        ..row
    }));

    let table = table(&rows);
    for &cell in &crowded {
        let expected = match (cell.procs.0, cell.bytes.0) {
            (2, 256) => "a1",
            (2, _) => picks(&alone, cell),
            _ => "a2",
        };
        assert_eq!(picks(&table, cell), expected, "{cell:?}");
    }
    assert!(table.source().caveats.contains(&Caveat::Oversubscribed));
}

#[test]
fn timings_of_two_runtimes_or_of_none_give_no_table() {
    let of = |runtime: &str| Row {
        origin: Arc::new(Origin {
            runtime: Some(runtime.into()),
            ..Origin::default()
        }),
        ..row("default", cell(2, 4), 1.0)
    };
    let error = |rows: &[Row]| fit::fit(rows, &FitOptions::default()).unwrap_err();
    let mixed = error(&[of("mpich"), of("intel")]).to_string();
    assert!(mixed.contains("`runtime`: some have `mpich` and some `intel`"));
    assert_eq!(
        error(&[Row {
            time: Err(Failure::Crashed),
            ..of("mpich")
        }]),
        FitError::NoTimings
    );
}
