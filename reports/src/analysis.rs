//! One collective of one run, cut into slices and set beside its table.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use colltune_decision_tables::table::Leaf;
use colltune_decision_tables::{Cell, Choice, Collective, Decision};
use colltune_models::fit::Fitted;
use colltune_models::grid::{Grid, Timing};
use colltune_models::run::VerifiedCell;
use colltune_models::score::{self, Scored};

use crate::StoredRun;
use crate::leaders::{AppliedRule, Leaders, Winner};
use crate::plot::axis::{Dimension, place};
use crate::slice::{self, CellLayout, MapAxes, Slice};
use crate::verdict;

pub struct Analysis<'a> {
    pub run: &'a StoredRun,
    pub grid: &'a Grid,
    pub fitted: &'a Fitted,
    pub leaders: Leaders<'a>,
    pub cells: Vec<Cell>,
    pub by_size: Vec<Slice>,
    pub by_procs: Vec<Slice>,
}

/// What a map shows for one cell.
#[derive(Clone, Copy)]
pub struct MapWinner<'a> {
    pub choice: &'a Choice,
    /// Whether every other named algorithm is behind it beyond noise.
    pub clear: bool,
    /// If not, the cell lies between two cells of its row that were.
    pub measured: bool,
}

impl<'a> Analysis<'a> {
    /// One for each collective that has a timing.
    pub fn all(run: &'a StoredRun) -> Vec<Self> {
        let analysis = |grid: &'a Grid| {
            let fitted = run
                .fits
                .iter()
                .find(|fit| fit.collective == grid.collective)?;
            let cells: Vec<Cell> = grid.cells.keys().copied().collect();
            let by_size = slice::by_size(&cells);
            Some(Self {
                run,
                grid,
                fitted,
                leaders: leaders(run, grid, &by_size),
                by_size,
                by_procs: slice::by_procs(&cells),
                cells,
            })
        };
        run.grids.iter().filter_map(analysis).collect()
    }

    pub fn collective(&self) -> &'a Collective {
        &self.grid.collective
    }

    pub fn slices(&self) -> impl Iterator<Item = &Slice> {
        self.by_size.iter().chain(&self.by_procs)
    }

    pub fn decision(&self, cell: Cell) -> Decision<'a> {
        self.run.table.lookup(self.collective(), cell)
    }

    /// The table's leaves that replace the default.
    pub fn rules(&self) -> impl Iterator<Item = &'a Leaf> {
        let rules = self.run.table.rules();
        rules
            .filter(|(collective, _)| *collective == self.collective())
            .map(|(_, leaf)| leaf)
    }

    pub fn timing(&self, cell: Cell, choice: &Choice) -> Option<&'a Timing> {
        self.grid.timing(cell, self.grid.index_of(choice)?)
    }

    pub fn winner(&self, cell: Cell) -> Option<&'a Choice> {
        Some(&self.grid.choices[self.leaders.winner(cell)?.choice()?])
    }

    /// The slice by size of one layout.
    fn row(&self, layout: CellLayout) -> Option<&Slice> {
        let of = |slice: &Slice| CellLayout::of(slice.cells[0]);
        Some(&self.by_size[self.by_size.binary_search_by_key(&layout, of).ok()?])
    }

    /// Each row of a map, as the strip over that layout's plot shows it.
    pub fn map_winners(&self, axes: &MapAxes) -> Vec<Vec<Option<MapWinner<'a>>>> {
        let row = |&layout: &CellLayout| {
            let slice = self.row(layout).expect("a map's layouts have timings");
            let ranges = self.leaders.along(slice).ranges(slice);
            let winner = |cell: Cell| {
                let own = self.leaders.winner(cell).and_then(Winner::choice);
                let range = ranges
                    .iter()
                    .find(|r| r.counts.contains(&(cell.bytes.0 as f64)));
                let choice = own.or(range.map(|range| range.choice))?;
                let led = |&other: &Cell| self.leaders.winner(other) == Some(Winner::Is(choice));
                let close = self
                    .leaders
                    .close(nearest(cell, slice.cells.iter().copied().filter(led))?);
                let is_rival = |&c: &usize| c != choice && !self.grid.choices[c].is_default();
                Some(MapWinner {
                    choice: &self.grid.choices[choice],
                    clear: !close.iter().any(is_rival),
                    measured: own.is_some(),
                })
            };
            axes.sizes
                .iter()
                .map(|&size| winner(layout.at(size)))
                .collect()
        };
        axes.layouts.iter().map(row).collect()
    }

    /// The cell whose timings stand for `cell` in the speed-up map: itself if it was timed, else
    /// the nearer of its two neighbours in size that fall under the same rule.
    pub fn timed_neighbour(&self, cell: Cell) -> Option<Cell> {
        let row = &self.row(CellLayout::of(cell))?.cells;
        let Err(next) = row.binary_search(&cell) else {
            return Some(cell);
        };
        let sides = [*row[..next].last()?, *row.get(next)?].into_iter();
        nearest(
            cell,
            sides.filter(|&side| self.decision(side).rule == self.decision(cell).rule),
        )
    }

    /// The cells in which fresh launches timed this collective's rules, if the table passed.
    pub fn verified_cells(&self) -> impl Iterator<Item = &'a VerifiedCell> {
        verified_cells(self.run, self.grid)
    }

    /// The default's time over that of the table's choice, where both were measured.
    pub fn speed_up(&self, cell: Cell) -> Option<f64> {
        let default = self.timing(cell, &Choice::default())?;
        Some(default.median.0 / self.timing(cell, self.decision(cell).choice)?.median.0)
    }

    /// The speed-ups in the cells where the table replaces the default.
    pub fn gains(&self) -> impl Iterator<Item = (Cell, f64)> {
        let changed = self
            .cells
            .iter()
            .filter(|&&cell| !self.decision(cell).choice.is_default());
        changed.filter_map(|&cell| Some((cell, self.speed_up(cell)?)))
    }

    pub fn score(&self) -> Option<Scored> {
        score::score(self.grid, |cell| self.decision(cell).choice)
    }

    /// The rows and columns in which algorithms compete, or all of them if they compete nowhere.
    pub fn map_axes(&self, rows: usize, columns: usize) -> MapAxes {
        let contested: Vec<Cell> = self.grid.contested().map(|(cell, _)| cell).collect();
        let cells = if contested.is_empty() {
            &self.cells
        } else {
            &contested
        };
        MapAxes::new(cells, rows, columns)
    }

    /// The slice to show first: one of those with the most timings, the largest job or the middle size.
    pub fn initial_slice(&self, slices: &[Slice]) -> usize {
        let count = |cell: &Cell| self.grid.cells[cell].len();
        let timings = |slice: &Slice| slice.cells.iter().map(count).sum::<usize>();
        let most = slices.iter().map(timings).max().unwrap_or(0);
        let full: Vec<_> = (0..slices.len())
            .filter(|&n| timings(&slices[n]) == most)
            .collect();
        let pick = match slices.first().map(|slice| slice.along) {
            Some(Dimension::Bytes) => full.last(),
            _ => full.get(full.len() / 2),
        };
        pick.copied().unwrap_or(0)
    }

    /// The candidates and the table's choices, those that win or are picked most often first.
    pub fn by_prominence(&self) -> Vec<&'a Choice> {
        let leaves = self.run.table.leaves(self.collective());
        let picked = leaves.iter().map(|leaf| &leaf.choice);
        let all = self.grid.choices.iter().chain(picked);
        let mut counts: BTreeMap<_, usize> = all.map(|choice| (choice, 0)).collect();
        for (cell, _) in self.grid.contested() {
            let winner = self.winner(cell);
            for choice in winner.into_iter().chain([self.decision(cell).choice]) {
                *counts.entry(choice).or_default() += 1;
            }
        }
        let mut choices: Vec<_> = counts.keys().copied().collect();
        choices.sort_by_key(|choice| Reverse(counts[choice]));
        choices
    }
}

fn verified_cells<'a>(
    run: &'a StoredRun,
    grid: &'a Grid,
) -> impl Iterator<Item = &'a VerifiedCell> {
    let cells = verdict::passed(run)
        .into_iter()
        .flat_map(|passed| &passed.cells);
    cells.filter(|cell| cell.collective == grid.collective && !cell.choice.is_default())
}

fn leaders<'a>(run: &StoredRun, grid: &'a Grid, by_size: &[Slice]) -> Leaders<'a> {
    let decision = |cell| run.table.lookup(&grid.collective, cell);
    let verified = Vec::from_iter(verified_cells(run, grid).map(|verified| verified.cell));
    let upheld = BTreeSet::from_iter(verified.iter().map(|&cell| decision(cell).rule));
    let rule = |cell| {
        let Decision { choice, rule, .. } = decision(cell);
        (!choice.is_default()).then(|| AppliedRule {
            choice: grid.index_of(choice),
            verified: upheld.contains(rule),
        })
    };
    Leaders::new(grid, by_size, rule, verified)
}

/// The one of `others` whose size is nearest to `cell`'s on a log axis.
fn nearest(cell: Cell, others: impl Iterator<Item = Cell>) -> Option<Cell> {
    let distance = |other: &Cell| (place(other.bytes.0 as f64) - place(cell.bytes.0 as f64)).abs();
    others.min_by(|a, b| distance(a).total_cmp(&distance(b)))
}
