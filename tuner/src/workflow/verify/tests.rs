//! The whole decision, from sweep to verdict, on made-up times for 64 nodes of 128 ranks.

use std::sync::Arc;

use colltune_decision_tables::{Bytes, Choice, Table};
use colltune_models::fit::{self, FitOptions};
use colltune_models::grid::Grid;
use colltune_models::run::{Sensitivity, Verdict};
use colltune_models::timings::Micros;
use itertools::iproduct;
use rayon::prelude::*;

use super::paired::PairTimes;
use super::prune::prune;
use super::sequence::PairTimer;
use super::*;
use crate::cluster::hosts::pool_of;
use crate::workflow::sweep::Capacity;

const GAINING_SIZES: std::ops::RangeInclusive<u64> = 16 << 10..=1 << 20;

/// A library in which `ring` takes 1 / `gain` of the default's time at [`GAINING_SIZES`], and ties elsewhere.
struct MadeUpLibrary {
    gain: f64,
    noise: f64,
    rng: fastrand::Rng,
    pairs: u32,
}

impl MadeUpLibrary {
    fn time(&mut self, choice: &Choice, cell: Cell) -> Micros {
        let factor = match &*choice.algorithm {
            "ring" if GAINING_SIZES.contains(&cell.bytes.0) => 1.0 / self.gain,
            "chain" => 1.4,
            _ => 1.0,
        };
        let normal = (0..12).map(|_| self.rng.f64()).sum::<f64>() - 6.0;
        let usual = f64::from(cell.procs.0).log2() * (2.0 + cell.bytes.0 as f64 / 1e4);
        Micros(usual * factor * (self.noise * normal).exp())
    }
}

impl PairTimer for MadeUpLibrary {
    fn time_pair(
        &mut self,
        _: Layout,
        indices: &[usize],
        results: &mut PairedResults,
    ) -> Result<bool> {
        self.pairs += 1;
        for &index in indices {
            let CellTimes { probe, times, .. } = &mut results.cells[index];
            let [default, table] =
                [&Choice::default(), &probe.choice].map(|it| self.time(it, probe.cell));
            times.push(PairTimes {
                pair: self.pairs,
                default,
                table,
                drift: 1.0,
            });
        }
        Ok(true)
    }
}

impl InForce for Table {
    fn table(&self) -> &Table {
        self
    }

    fn picks(&self, collective: &Collective, cell: Cell) -> Choice {
        self.lookup(collective, cell).choice.clone()
    }

    fn reaches_beyond_rules(&self, _: &Collective) -> bool {
        false
    }

    fn sees_placement(&self) -> bool {
        false
    }
}

struct Outcome {
    verdict: Verdict,
    /// The share of the swept cells at [`GAINING_SIZES`] in which the table picks `ring`.
    kept: f64,
    pairs: u32,
}

/// With `forced`, the table to verify is `ring` everywhere, as if the fit had been fooled.
fn tune(gain: f64, noise: f64, forced: bool, seed: u64) -> Outcome {
    let pool = pool_of(&[128; 64]);
    let mut library = MadeUpLibrary {
        gain,
        noise,
        rng: fastrand::Rng::with_seed(seed),
        pairs: 0,
    };
    let cells = iproduct!(Capacity::of(&pool).usual, (2..=22).step_by(2));
    let cells = Vec::from_iter(cells.map(|(layout, power)| layout.cell(Bytes(1 << power))));
    let choices = ["default", "ring", "binomial", "chain"].map(|it| Arc::new(Choice::named(it)));
    let row = |(&cell, _, choice): (&Cell, _, &Arc<Choice>)| Row {
        collective: Collective::Allreduce,
        choice: Arc::clone(choice),
        cell,
        time: Ok(library.time(choice, cell)),
        origin: Arc::default(),
    };
    let rows = Vec::from_iter(iproduct!(&cells, 0..3, &choices).map(row));
    let grids = Grid::all(&rows);
    let mut tree = fit::tree_only(&grids[0], &FitOptions::default()).unwrap();
    if forced {
        tree.root = colltune_decision_tables::tree::Node::Leaf(Choice::named("ring"));
    }
    let mut table = Table::new(Default::default(), [(Collective::Allreduce, tree)].into());

    let measured = cells
        .iter()
        .map(|&it| (Collective::Allreduce, it))
        .collect();
    let mut results =
        PairedResults::of(&table, probes::choose(&table, &measured, &pool).iter(), &[]);
    let mut sensitivity = Sensitivity::of(&grids).unwrap();
    let stopping = Stopping {
        most_pairs: MOST_PAIRS,
        gives_up_losers: true,
    };
    while let Some(pruned) = stopping
        .settle(&mut library, &mut results)
        .map(|()| prune(&table, &results))
        .unwrap()
    {
        (table, sensitivity) = (pruned.table, sensitivity.doubting(pruned.doubt));
        results = results.under(&table);
    }
    let gaining = cells
        .iter()
        .filter(|it| GAINING_SIZES.contains(&it.bytes.0));
    let kept = gaining
        .clone()
        .filter(|&&it| table.picks(&Collective::Allreduce, it).algorithm == "ring");
    Outcome {
        verdict: sensitivity.conclude(table.rules().next().is_some()).verdict,
        kept: kept.count() as f64 / gaining.count() as f64,
        pairs: library.pairs,
    }
}

#[track_caller]
fn assert_in_19_of_20(gain: f64, noise: f64, forced: bool, is_right: fn(&Outcome) -> bool) {
    let outcomes: Vec<_> = (0..20)
        .into_par_iter()
        .map(|seed| tune(gain, noise, forced, seed))
        .collect();
    let shown = outcomes
        .iter()
        .map(|it| format!("{:?} {:.2} {}", it.verdict, it.kept, it.pairs));
    let right = outcomes.iter().filter(|it| is_right(it)).count();
    assert!(right >= 19, "{right} of 20: {}", shown.format(", "));
}

#[test]
#[ignore = "fits a large grid many times"]
fn a_true_gain_is_kept() {
    assert_in_19_of_20(1.5, 0.04, false, |it| {
        it.verdict == Verdict::Faster && it.kept > 0.9
    });
}

#[test]
#[ignore = "fits a large grid many times"]
fn no_gain_gives_no_rule_even_if_the_fit_was_fooled() {
    for forced in [false, true] {
        assert_in_19_of_20(1.0, 0.04, forced, |it| it.verdict == Verdict::AlreadyRight);
    }
}

#[test]
#[ignore = "fits a large grid many times"]
fn much_noise_is_inconclusive() {
    for gain in [1.0, 1.5] {
        assert_in_19_of_20(gain, 0.6, false, |it| it.verdict == Verdict::Inconclusive);
    }
}
