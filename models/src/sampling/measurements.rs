//! What the rows so far say about one collective.

use std::collections::{BTreeMap, HashSet};

use colltune_decision_tables::{Cell, Choice};

use super::space::Space;
use super::{Barred, CellRequest};
use crate::grid::Grid;
use crate::timings::Row;

pub(super) struct Measurements<'a> {
    pub space: &'a Space,
    /// Without the barred candidates.
    pub grid: Grid,
    pub barred: HashSet<Choice>,
    failed: HashSet<&'a Choice>,
    /// The candidates that have a row, with a time or without.
    answered: BTreeMap<Cell, HashSet<&'a Choice>>,
    /// How many of them were asked for. A journal also notes what a plan leaves out.
    paid: BTreeMap<Cell, usize>,
}

impl<'a> Measurements<'a> {
    pub fn new(space: &'a Space, rows: &'a [Row], barred: &Barred) -> Self {
        let barred = barred.iter().filter(|it| it.0 == space.collective);
        let barred = HashSet::from_iter(barred.map(|it| it.1.clone()));
        let mut answered = BTreeMap::<_, HashSet<_>>::new();
        let (mut paid, mut failed) = (BTreeMap::new(), HashSet::new());
        for row in rows.iter().filter(|row| row.collective == space.collective) {
            let is_new = answered.entry(row.cell).or_default().insert(&*row.choice);
            failed.extend(
                row.time
                    .is_err_and(|it| it.disqualifies())
                    .then_some(&*row.choice),
            );
            let planned = || space.planned(row.cell).contains(&row.choice);
            if is_new && (row.time.is_ok() || planned()) {
                *paid.entry(row.cell).or_default() += 1;
            }
        }
        Self {
            space,
            grid: Grid::of(
                &space.collective,
                rows.iter().filter(|row| !barred.contains(&*row.choice)),
            ),
            barred,
            answered,
            paid,
            failed,
        }
    }

    /// The (cell, candidate) pairs that have been paid for.
    pub fn spent(&self) -> usize {
        self.paid.values().sum()
    }

    pub fn visited(&self, cell: Cell) -> bool {
        self.paid.contains_key(&cell)
    }

    /// Whether `choice` has no row in `cell`, and has failed nowhere.
    pub fn is_open(&self, cell: Cell, choice: &Choice) -> bool {
        let answered = self
            .answered
            .get(&cell)
            .is_some_and(|known| known.contains(choice));
        !answered && !self.failed.contains(choice)
    }

    /// A request for those of `choices` that are open, if any is.
    pub fn request_open<'c>(
        &self,
        cell: Cell,
        choices: impl IntoIterator<Item = &'c Choice>,
    ) -> Option<CellRequest> {
        let open = choices
            .into_iter()
            .filter(|choice| self.is_open(cell, choice));
        Some(self.request(cell, open)).filter(|request| !request.choices.is_empty())
    }

    pub fn request<'c>(
        &self,
        cell: Cell,
        choices: impl IntoIterator<Item = &'c Choice>,
    ) -> CellRequest {
        CellRequest {
            collective: self.space.collective.clone(),
            cell,
            choices: choices.into_iter().cloned().collect(),
        }
    }
}
