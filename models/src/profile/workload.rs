//! What a profile asks of a sweep, and what a table would save of its time.

use std::collections::{BTreeMap, BTreeSet};

use colltune_decision_tables::{Cell, Collective, Table};

use super::{Profile, ProfileRow};
use crate::run::{Layout, VerifiedCell};

/// The cells that are measured hold this much of the time that can be tuned.
const COVERED: f64 = 0.99;
/// Each collective and layout costs launches, so only so many are measured, and none below this share.
const MOST_GROUPS: usize = 16;
const LEAST_GROUP: f64 = 0.01;
/// A size with this share is measured whatever its neighbours. Others are if they lie this factor apart.
const OWN_CELL: f64 = 0.05;
const APART: f64 = 1.5;

impl Profile {
    /// The cells that matter, at their exact sizes, among the collectives that are `wanted`.
    pub fn hot_cells(&self, wanted: impl Fn(&Collective) -> bool) -> BTreeSet<(Collective, Cell)> {
        let rows = self
            .rows
            .iter()
            .filter(|row| row.is_tunable() && wanted(&row.collective));
        let total: f64 = rows.clone().map(ProfileRow::rank_time).sum();
        let (mut groups, mut covered) = (BTreeMap::<_, BTreeMap<Cell, f64>>::new(), 0.0);
        for row in rows {
            if covered >= COVERED * total {
                break;
            }
            covered += row.rank_time();
            let sizes = groups
                .entry((&row.collective, Layout::of(row.cell)))
                .or_default();
            *sizes.entry(row.cell).or_default() += row.rank_time() / total;
        }
        let share = |sizes: &BTreeMap<Cell, f64>| sizes.values().sum::<f64>();
        let mut groups = Vec::from_iter(groups);
        groups.sort_by(|a, b| share(&b.1).total_cmp(&share(&a.1)));
        let least = groups
            .first()
            .map_or(0.0, |it| share(&it.1).min(LEAST_GROUP));
        let mut cells = BTreeSet::new();
        for ((collective, _), sizes) in groups
            .iter()
            .take(MOST_GROUPS)
            .filter(|it| share(&it.1) >= least)
        {
            let mut next = 0.0;
            for (index, (&cell, &share)) in sizes.iter().enumerate() {
                if cell.bytes.0 as f64 >= next || share >= OWN_CELL || index + 1 == sizes.len() {
                    cells.insert((Collective::clone(collective), cell));
                    next = cell.bytes.0 as f64 * APART;
                }
            }
        }
        cells
    }

    /// Each row's speed-up under `table`, by the verified cell of its rule and layout that is nearest in size.
    pub fn speed_ups<'a>(
        &'a self,
        table: &'a Table,
        verified: &'a [VerifiedCell],
    ) -> impl Iterator<Item = (&'a ProfileRow, f64)> {
        self.rows.iter().map(move |row| {
            let decision = table.lookup(&row.collective, row.cell);
            let is_ruled = row.is_tunable() && !decision.choice.is_default();
            let same = verified.iter().filter(|it| {
                is_ruled && it.rule == decision.rule && Layout::of(it.cell) == Layout::of(row.cell)
            });
            let nearest = same.min_by_key(|it| it.cell.bytes.0.abs_diff(row.cell.bytes.0));
            (row, nearest.map_or(1.0, |it| it.speed_up.ratio))
        })
    }

    /// The time of all ranks that `table` should save.
    pub fn saving(&self, table: &Table, verified: &[VerifiedCell]) -> f64 {
        self.speed_ups(table, verified)
            .map(|(row, speed_up)| row.rank_time() * (1.0 - 1.0 / speed_up))
            .sum()
    }
}
