//! One collective of one run, cut into slices and set beside its table.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use colltune_decision_tables::table::Leaf;
use colltune_decision_tables::{Cell, Choice, Collective, Decision};
use colltune_models::fit::Fitted;
use colltune_models::grid::{Grid, Timing};
use colltune_models::score::{self, Scored};

use crate::StoredRun;
use crate::crossover::{self, Noise, Stretch};
use crate::plot::axis::Dimension;
use crate::slice::{self, MapAxes, Slice};

pub struct Analysis<'a> {
    pub run: &'a StoredRun,
    pub grid: &'a Grid,
    pub fitted: &'a Fitted,
    pub noise: Noise,
    pub cells: Vec<Cell>,
    pub by_size: Vec<Slice>,
    pub by_procs: Vec<Slice>,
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
            Some(Self {
                run,
                grid,
                fitted,
                noise: Noise {
                    typical: fitted.noise,
                },
                by_size: slice::by_size(&cells),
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

    pub fn stretches(&self, slice: &Slice) -> Vec<Stretch> {
        crossover::stretches(self.grid, slice, self.noise)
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

    /// A cell's fastest algorithm, and whether it leads beyond noise. `None` if it had no rival.
    ///
    /// The default is usually one of the others in disguise, so it wins only by a clear lead.
    pub fn winner(&self, cell: Cell) -> Option<(&'a Choice, bool)> {
        let grid = self.grid;
        let timings = grid.cells.get(&cell).filter(|timings| timings.len() > 1)?;
        let (fastest, best) = grid.winner(cell)?;
        let level = timings.iter().filter(|(choice, timing)| {
            !grid.choices[*choice].is_default() && !self.noise.behind(timing, best)
        });
        let first = level
            .clone()
            .min_by(|a, b| a.1.median.0.total_cmp(&b.1.median.0));
        let winner = first.map_or(fastest, |(choice, _)| choice);
        Some((&grid.choices[*winner], level.count() < 2))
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
    pub fn chart(&self, rows: usize, columns: usize) -> MapAxes {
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
            let winner = self.winner(cell).map(|(winner, _)| winner);
            for choice in winner.into_iter().chain([self.decision(cell).choice]) {
                *counts.entry(choice).or_default() += 1;
            }
        }
        let mut choices: Vec<_> = counts.keys().copied().collect();
        choices.sort_by_key(|choice| Reverse(counts[choice]));
        choices
    }
}
