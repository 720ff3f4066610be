//! Makes timings, and asks tables about them.

use std::sync::Arc;

use colltune_decision_tables::table::Score;
use colltune_decision_tables::{Bytes, Cell, Choice, Collective, Nodes, Procs, Table};
use colltune_models::fit::{self, FitOptions, Model};
use colltune_models::timings::{Micros, Row};

pub const BCAST: Collective = Collective::Bcast;

pub fn cell(procs: u32, bytes: u64) -> Cell {
    Cell {
        procs: Procs(procs),
        nodes: None,
        bytes: Bytes(bytes),
    }
}

pub fn placed(procs: u32, nodes: u32, bytes: u64) -> Cell {
    Cell {
        nodes: Some(Nodes(nodes)),
        ..cell(procs, bytes)
    }
}

/// Each count at `sizes` sizes that double from 4 bytes.
pub fn ladder(counts: impl IntoIterator<Item = u32>, sizes: u32) -> Vec<Cell> {
    let row = |procs| (0..sizes).map(move |step| cell(procs, 4 << step));
    counts.into_iter().flat_map(row).collect()
}

pub fn row(algorithm: &str, cell: Cell, time: f64) -> Row {
    Row {
        collective: BCAST,
        choice: Arc::new(Choice::named(algorithm)),
        cell,
        time: Ok(Micros(time)),
        origin: Arc::default(),
    }
}

/// `default`, then `a1`, `a2` and so on.
pub fn name(algorithm: usize) -> String {
    match algorithm {
        0 => Choice::DEFAULT.into(),
        _ => format!("a{algorithm}"),
    }
}

pub struct Sweep<'a> {
    pub cells: &'a [Cell],
    pub algorithms: usize,
    pub repeats: usize,
    pub noise: f64,
}

impl<'a> Sweep<'a> {
    pub fn exact(cells: &'a [Cell], algorithms: usize) -> Self {
        Self {
            cells,
            algorithms,
            repeats: 1,
            noise: 0.0,
        }
    }

    /// `factor` gives an algorithm's true time in a cell, relative to a trend that all share.
    pub fn rows(&self, seed: u64, mut factor: impl FnMut(usize, Cell) -> f64) -> Vec<Row> {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut rows = Vec::new();
        for &cell in self.cells {
            let trend = f64::from(cell.procs.0).ln_1p() * (2.0 + cell.bytes.0 as f64 / 4000.0);
            for algorithm in 0..self.algorithms {
                let time = trend * factor(algorithm, cell);
                for _ in 0..self.repeats {
                    let noise = (self.noise * normal(&mut rng)).exp();
                    rows.push(row(&name(algorithm), cell, time * noise));
                }
            }
        }
        rows
    }
}

fn normal(rng: &mut fastrand::Rng) -> f64 {
    (-2.0 * (1.0 - rng.f64()).ln()).sqrt() * (std::f64::consts::TAU * rng.f64()).cos()
}

/// The factor of an algorithm that is twice as fast as the others where it wins.
pub fn won_by(winner: impl Fn(Cell) -> usize) -> impl Fn(usize, Cell) -> f64 {
    move |algorithm, cell| if winner(cell) == algorithm { 1.0 } else { 2.0 }
}

pub fn exactly(
    model: Model,
    max_leaves: Option<usize>,
    max_depth: Option<usize>,
) -> FitOptions<'static> {
    FitOptions {
        model: Some(model),
        max_leaves,
        max_depth,
        min_gain: Some(0.0),
        ..FitOptions::default()
    }
}

pub fn table_with(rows: &[Row], options: &FitOptions) -> Table {
    fit::fit(rows, options)
        .expect("the timings give a table")
        .table
}

pub fn table(rows: &[Row]) -> Table {
    table_with(rows, &FitOptions::default())
}

pub fn picks(table: &Table, cell: Cell) -> &str {
    &table.lookup(&BCAST, cell).choice.algorithm
}

pub fn own_score(table: &Table) -> &Score {
    table.trees()[&BCAST]
        .score
        .as_ref()
        .expect("a fitted tree has a score")
}
