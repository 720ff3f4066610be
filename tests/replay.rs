//! `--runtime replay:CSV`, with and without a budget.

mod common;

use std::collections::HashSet;
use std::fs;
use std::path::Path;

use assert_cmd::assert::OutputAssertExt;
use colltune_decision_tables::{Cell, Choice, Collective, Table};
use colltune_models::grid::Grid;
use colltune_models::score::score;
use colltune_models::stats::geometric_mean;
use colltune_models::timings::{self, Row};
use tempfile::TempDir;

fn rows(path: &Path) -> Vec<Row> {
    timings::read(&[path]).unwrap().rows
}

fn pairs(rows: &[Row]) -> HashSet<(&Collective, Cell, &Choice)> {
    rows.iter()
        .map(|row| (&row.collective, row.cell, &*row.choice))
        .collect()
}

/// Replays `file` under a budget, checks the journal, and scores the table on each whole grid.
fn slowdowns(file: &Path, percent: usize, seed: u64) -> Vec<f64> {
    let folder = TempDir::new().unwrap();
    fs::copy(file, folder.path().join("all.csv")).unwrap();
    for command in [
        format!("sweep --runtime replay:all.csv --budget {percent}% --seed {seed} --out run"),
        "fit run/timings.csv --out table.yaml".into(),
    ] {
        common::run(folder.path(), &command).assert().success();
    }
    let (all, asked) = (rows(file), rows(&folder.path().join("run/timings.csv")));
    let (held, paid) = (pairs(&all), pairs(&asked));
    assert!(paid.is_subset(&held) && paid.len() * 100 <= held.len() * percent);
    let repeats = all
        .iter()
        .filter(|row| paid.contains(&(&row.collective, row.cell, &*row.choice)));
    assert_eq!(repeats.count(), asked.len());

    let table = Table::load(folder.path().join("table.yaml")).unwrap();
    let slowdown = |grid: Grid| {
        score(&grid, |cell| table.lookup(&grid.collective, cell).choice)
            .unwrap()
            .slowdown
    };
    Grid::all(&all).into_iter().map(slowdown).collect()
}

#[test]
fn a_quarter_of_a_grid_finds_its_crossover() {
    let mut text = String::from("collective,algorithm,procs,bytes,time_us\n");
    for (procs, power) in (2..18).flat_map(|procs| (2..22).map(move |power| (procs, power))) {
        let (tree, ring) = if power < 13 { (1.0, 3.0) } else { (3.0, 1.0) };
        for (name, time) in [
            ("default", 2.0),
            ("tree", tree),
            ("ring", ring),
            ("linear", 9.0),
        ] {
            text += &format!("bcast,{name},{procs},{},{time}\n", 1 << power).repeat(2);
        }
    }
    let folder = TempDir::new().unwrap();
    let file = folder.path().join("made-up.csv");
    fs::write(&file, text).unwrap();
    assert_eq!(slowdowns(&file, 25, 0), [1.0]);
}

#[test]
#[ignore = "needs the real timings in $COLLTUNE_TEST_TIMINGS"]
fn a_fraction_of_the_orfeo_grids_gives_nearly_the_best_table() {
    let folder = common::folder_from("COLLTUNE_TEST_TIMINGS");
    let files = ["epyc", "thin"].map(|node| {
        ["core", "socket", "node"].map(|map| folder.join(format!("orfeo-{node}-{map}-openmpi.csv")))
    });
    let seeds = if common::full() { 8 } else { 2 };
    let figures = [(10, 1.050), (25, 1.042)].map(|(percent, most)| {
        let of_seed = |seed| {
            let grids = files
                .iter()
                .flatten()
                .flat_map(|file| slowdowns(file, percent, seed));
            let slowdown = geometric_mean(grids).unwrap();
            println!("--budget {percent}% --seed {seed}: {slowdown:.4}");
            slowdown
        };
        (geometric_mean((0..seeds).map(of_seed)).unwrap(), most)
    });
    assert!(
        figures.iter().all(|(slowdown, most)| slowdown <= most),
        "{figures:?}"
    );
}
