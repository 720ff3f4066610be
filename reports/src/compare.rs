//! Sets runs side by side, cell for cell.

use std::collections::{BTreeMap, BTreeSet};

use colltune_decision_tables::table::Caveat;
use colltune_decision_tables::{Cell, Choice, Collective, Procs};
use colltune_models::grid::{Grid, Timing};
use colltune_models::stats::geometric_mean;
use serde::Serialize;

use crate::StoredRun;
use crate::slice::{self, CellLayout, Slice};

/// Which of a cell's timings stands for a run.
#[derive(Clone, Copy, PartialEq)]
pub enum Basis<'a> {
    Fastest,
    Algorithm(&'a Choice),
}

/// One run's timings of a collective.
pub struct ComparedRun<'a> {
    /// The run's place on the command line.
    pub index: usize,
    pub run: &'a StoredRun,
    pub grid: &'a Grid,
    /// Its own cell for each of the comparison's.
    pub cells: BTreeMap<Cell, Cell>,
}

impl<'a> ComparedRun<'a> {
    pub fn timing(&self, cell: Cell, basis: Basis) -> Option<&'a Timing> {
        let &cell = self.cells.get(&cell)?;
        match basis {
            Basis::Fastest => self.grid.winner(cell).map(|(_, timing)| timing),
            Basis::Algorithm(choice) => self.grid.timing(cell, self.grid.index_of(choice)?),
        }
    }

    pub fn caveats_in(&self, cells: &[Cell]) -> BTreeSet<Caveat> {
        let own: Vec<Cell> = cells
            .iter()
            .filter_map(|c| self.cells.get(c).copied())
            .collect();
        self.run.caveats_in(self.grid, &own)
    }
}

/// How much faster one run is than the baseline: its time divides the baseline's.
#[derive(Serialize)]
pub struct Ratio {
    pub collective: Collective,
    pub run: String,
    pub baseline: String,
    /// `None` compares each cell's fastest algorithms.
    pub algorithm: Option<String>,
    pub cells: usize,
    /// The geometric mean over the cells that both runs timed.
    pub speed_up: f64,
    pub least: f64,
    pub most: f64,
    pub caveats: BTreeSet<Caveat>,
}

/// One collective that at least two runs timed.
pub struct Comparison<'a> {
    /// The first is the baseline.
    pub sides: Vec<ComparedRun<'a>>,
    pub slices: Vec<Slice>,
    pub ratios: Vec<Ratio>,
}

impl<'a> Comparison<'a> {
    pub fn all(runs: &'a [StoredRun]) -> Vec<Self> {
        let mut collectives: BTreeMap<_, Vec<ComparedRun>> = BTreeMap::new();
        for (index, run) in runs.iter().enumerate() {
            for grid in run.grids.iter().filter(|grid| !grid.cells.is_empty()) {
                collectives
                    .entry(&grid.collective)
                    .or_default()
                    .push(ComparedRun {
                        index,
                        run,
                        grid,
                        cells: BTreeMap::new(),
                    });
            }
        }
        collectives
            .into_values()
            .filter(|sides| sides.len() > 1)
            .map(Self::new)
            .collect()
    }

    fn new(mut sides: Vec<ComparedRun<'a>>) -> Self {
        let unplaced = matched_by_count(&sides);
        for side in &mut sides {
            let shared = |&cell: &Cell| {
                let nodes = cell.nodes.filter(|_| !unplaced.contains(&cell.procs));
                (Cell { nodes, ..cell }, cell)
            };
            side.cells = side.grid.cells.keys().map(shared).collect();
        }
        let cells: BTreeSet<Cell> = sides.iter().flat_map(|s| s.cells.keys().copied()).collect();
        let mut slices = slice::by_size(&Vec::from_iter(cells));
        let shared = |slice: &Slice| sides.iter().filter(|side| covers(side, slice)).count() > 1;
        if slices.iter().any(shared) {
            slices.retain(shared);
        }
        let ratios = sides[1..]
            .iter()
            .flat_map(|side| ratios(&sides[0], side))
            .collect();
        Self {
            sides,
            slices,
            ratios,
        }
    }

    pub fn collective(&self) -> &'a Collective {
        &self.sides[0].grid.collective
    }

    /// The largest job that the most runs timed.
    pub fn initial_slice(&self) -> usize {
        let runs = |slice: &Slice| self.sides.iter().filter(|side| covers(side, slice)).count();
        (0..self.slices.len())
            .max_by_key(|&index| runs(&self.slices[index]))
            .unwrap_or(0)
    }
}

fn covers(side: &ComparedRun, slice: &Slice) -> bool {
    slice.cells.iter().any(|cell| side.cells.contains_key(cell))
}

/// The process counts that each run placed one way, but not all the same way. Their cells match
/// whatever the nodes: the placement may be unknown, or be the very thing that is compared.
fn matched_by_count(sides: &[ComparedRun]) -> BTreeSet<Procs> {
    let mut placements: BTreeMap<Procs, BTreeSet<_>> = BTreeMap::new();
    for side in sides {
        for CellLayout { procs, nodes } in side.grid.cells.keys().copied().map(CellLayout::of) {
            placements
                .entry(procs)
                .or_default()
                .insert((side.index, nodes));
        }
    }
    placements.retain(|_, placements| {
        let (runs, nodes): (BTreeSet<_>, BTreeSet<_>) = placements.iter().copied().unzip();
        runs.len() == placements.len() && nodes.len() > 1
    });
    placements.into_keys().collect()
}

/// The fastest algorithms' ratio, the default's, then that of each algorithm that both ran.
fn ratios(baseline: &ComparedRun, side: &ComparedRun) -> Vec<Ratio> {
    let ratio = |basis: Basis| {
        let pair = |&cell: &Cell| {
            let ratio = baseline.timing(cell, basis)?.median.0 / side.timing(cell, basis)?.median.0;
            Some((cell, ratio))
        };
        let (cells, ratios): (Vec<_>, Vec<f64>) = side.cells.keys().filter_map(pair).unzip();
        Some(Ratio {
            collective: side.grid.collective.clone(),
            run: side.run.name.clone(),
            baseline: baseline.run.name.clone(),
            algorithm: match basis {
                Basis::Fastest => None,
                Basis::Algorithm(choice) => Some(choice.to_string()),
            },
            cells: cells.len(),
            speed_up: geometric_mean(ratios.iter().copied())?,
            least: ratios.iter().copied().reduce(f64::min)?,
            most: ratios.iter().copied().reduce(f64::max)?,
            caveats: &baseline.caveats_in(&cells) | &side.caveats_in(&cells),
        })
    };
    let mut choices: Vec<_> = side.grid.choices.iter().collect();
    choices.sort_by_key(|choice| !choice.is_default());
    let bases = [Basis::Fastest]
        .into_iter()
        .chain(choices.into_iter().map(Basis::Algorithm));
    bases.filter_map(ratio).collect()
}
