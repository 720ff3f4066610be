//! Sets runs side by side, cell for cell.

use std::collections::{BTreeMap, BTreeSet};

use colltune_decision_tables::table::Caveat;
use colltune_decision_tables::{Cell, Choice, Collective, Procs};
use colltune_models::grid::{Grid, Timing};
use colltune_models::stats::geometric_mean;
use serde::Serialize;

use crate::slice::{self, CellLayout, Slice};
use crate::{StoredRun, words};

/// A smaller speed-up is a tie.
const LEAST_SPEED_UP: f64 = 1.02;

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
    /// Whether it timed two candidates in any cell.
    has_rivals: bool,
    /// Its own cell for each of the comparison's.
    pub cells: BTreeMap<Cell, Cell>,
}

impl<'a> ComparedRun<'a> {
    pub fn timing(&self, cell: Cell, basis: Basis) -> Option<&'a Timing> {
        let &cell = self.cells.get(&cell)?;
        match basis {
            // A candidate that was timed without the run's others is not its fastest.
            Basis::Fastest if self.has_rivals && self.grid.cells[&cell].len() == 1 => None,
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
    pub least_at: Cell,
    pub most_at: Cell,
    pub caveats: BTreeSet<Caveat>,
}

impl Ratio {
    /// Which run wins, and where most and least.
    pub fn sentences(&self) -> String {
        let (most, least) = ((self.most, self.most_at), (self.least, self.least_at));
        let inverse = |(ratio, cell): (f64, Cell)| (1.0 / ratio, cell);
        let (winner, loser, speed_up, most, least) = match self.speed_up >= 1.0 {
            true => (&self.run, &self.baseline, self.speed_up, most, least),
            false => (
                &self.baseline,
                &self.run,
                1.0 / self.speed_up,
                inverse(least),
                inverse(most),
            ),
        };
        let cells = words::counted(self.cells, "cell");
        let mut text = match speed_up >= LEAST_SPEED_UP {
            true => format!(
                "{winner} wins: it is {} as fast as {loser} over {cells}.",
                words::ratio(speed_up)
            ),
            false => format!("Neither wins: {winner} and {loser} are equally fast over {cells}."),
        };
        let place = |(ratio, cell): (f64, Cell)| match ratio * LEAST_SPEED_UP > 1.0 {
            true => format!("{} ({})", slice::describe(cell), words::ratio(ratio)),
            false => format!(
                "{}, where {loser} is {} as fast",
                slice::describe(cell),
                words::ratio(1.0 / ratio)
            ),
        };
        if words::ratio(most.0) != words::ratio(least.0) {
            text += &format!(
                " {winner} gains most at {}, and least at {}.",
                place(most),
                place(least)
            );
        }
        text
    }
}

/// Which of `runs` wins over all collectives. It must beat each other run in the cells that the
/// two share.
pub fn headline(runs: &[&StoredRun], comparisons: &[Comparison]) -> String {
    let speed_up = |run: usize, other: usize| {
        let pairs = comparisons.iter().filter_map(|comparison| {
            let side = |index| comparison.sides.iter().find(|side| side.index == index);
            side(other).zip(side(run))
        });
        let ratios = pairs.flat_map(|(other, run)| speed_ups(other, run, Basis::Fastest));
        geometric_mean(ratios.map(|(_, ratio)| ratio))
    };
    let others = |run: usize| (0..runs.len()).filter(move |&other| other != run);
    let wins = |&run: &usize| others(run).all(|other| speed_up(run, other) >= Some(LEAST_SPEED_UP));
    let is_compared = |run| others(run).any(|other| speed_up(run, other).is_some());
    match ((0..runs.len()).find(wins), runs.len()) {
        (Some(run), 2) => {
            let ratio = words::ratio(speed_up(run, 1 - run).unwrap_or(1.0));
            format!(
                "{} is {ratio} as fast as {}",
                runs[run].name,
                runs[1 - run].name
            )
        }
        (Some(run), count) => format!("{} is the fastest of the {count} runs", runs[run].name),
        (None, count) if !(0..count).any(is_compared) => "These runs have no cell in common".into(),
        (None, 2) => "Neither run is faster overall".into(),
        (None, _) => "No run is faster than all the others".into(),
    }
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
                        has_rivals: grid.contested().next().is_some(),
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
        let runs = |slice: &Slice| sides.iter().filter(|side| covers(side, slice)).count();
        let needed = slices.iter().map(runs).max().unwrap_or(0).min(2);
        slices.retain(|slice| runs(slice) >= needed);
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
    let timed = |&cell: &Cell| side.timing(cell, Basis::Fastest).is_some();
    slice.cells.iter().any(timed)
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

/// The baseline's time over the other run's, in each cell that both timed.
fn speed_ups(baseline: &ComparedRun, side: &ComparedRun, basis: Basis) -> Vec<(Cell, f64)> {
    let speed_up = |&cell: &Cell| {
        let (base, own) = (baseline.timing(cell, basis)?, side.timing(cell, basis)?);
        Some((cell, base.median.0 / own.median.0))
    };
    side.cells.keys().filter_map(speed_up).collect()
}

/// The fastest algorithms' ratio, the default's, then that of each algorithm that both ran.
fn ratios(baseline: &ComparedRun, side: &ComparedRun) -> Vec<Ratio> {
    let ratio = |basis: Basis| {
        let speed_ups = speed_ups(baseline, side, basis);
        let (cells, ratios): (Vec<_>, Vec<f64>) = speed_ups.iter().copied().unzip();
        let &(least_at, least) = speed_ups.iter().min_by(|a, b| a.1.total_cmp(&b.1))?;
        let &(most_at, most) = speed_ups.iter().max_by(|a, b| a.1.total_cmp(&b.1))?;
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
            least,
            most,
            least_at,
            most_at,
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
