//! `tune`: sweep, fit, try on fresh launches, and ship what holds.

mod summary;
mod trial;
mod unlisted;

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, bail};
use colltune_decision_tables::table::Caveat;
use colltune_decision_tables::tree::Node;
use colltune_decision_tables::{Choice, Collective, Table};
use colltune_libraries::formats::export::UNNAMEABLE;
use colltune_libraries::{Identity, Target};
use colltune_models::grid::Grid;
use colltune_models::output::{PROGRESS, TABLE};
use colltune_models::run::Sensitivity;
use colltune_models::timings::Row;

use self::trial::{TableTrial, TuneOutcome};
use crate::cluster::Stop;
use crate::protocol::Layout;
use crate::workflow::fit::{Fitting, fit_rows};
use crate::workflow::release;
use crate::workflow::sweep::{Excluded, SweepRun, TimingSource};

pub use summary::TuneSummary;

/// Faults in trees and rings show only from a few ranks up, and at odd counts.
const SAFETY_RANKS: u32 = 5;

/// Sweeps, fits, verifies, ships and reports.
pub fn tune(run: &mut SweepRun) -> Result<TuneSummary> {
    let mut swept = run.sweep().inspect_err(|error| {
        // What was measured already makes a table, though an unverified one.
        let first_table = error.is::<Stop>() && !run.folder.ship().exists();
        if first_table && fit(run, &Default::default()).is_ok() {
            log::info!(
                "{} is fitted to the timings so far, and not verified.",
                run.folder.table().display()
            );
        }
    })?;
    let checked = check_unlisted(run)?;
    let fitting = fit(run, &checked)?;
    let allow_oversubscribed = run.settings.grid.allow_oversubscribed;
    let unused = run
        .rows()
        .iter()
        .filter(|row| earns_no_rule(run, row))
        .count();
    let sensitivity = Sensitivity::of(&Grid::all(&shippable_rows(run)));
    let sensitivity = sensitivity.map(|it| {
        if swept.unmeasured > 0 {
            it.doubting(f64::INFINITY)
        } else {
            it
        }
    });
    let deadline = run.deadline();
    let outcome = match &mut run.timing_source {
        TimingSource::Live(live) => {
            if let Some(library) = live
                .cluster
                .runtime
                .native()
                .filter(|library| library.version.target().is_err())
            {
                release::write_page(&run.folder)?;
                bail!(
                    "{} and the report are written, but nothing can be shipped for {library}\n  \
                     cause: it misreads the classic rules file, and colltune's tests cannot run its JSON form\n  remedy: tune it with --via preload",
                    run.folder.table().display()
                );
            }
            let (folder, rows) = (&run.folder, run.journal.rows());
            let trial = TableTrial {
                folder,
                rows,
                fitted: &fitting.table,
                sensitivity,
                allow_oversubscribed,
                deadline,
            };
            let outcome = trial
                .ship_what_holds(live)
                .inspect_err(|_| release::renew_page(folder))?;
            swept
                .missing
                .extend(live.layouts.iter().filter(|it| !live.cluster.holds(**it)));
            Some(outcome)
        }
        TimingSource::Replay(_) | TimingSource::Simulated(_) => None,
    };
    match outcome.as_ref().and_then(|it| it.shipped.as_ref()) {
        // The new release is in force, so the run has not failed.
        Some(_) => release::write_or_remove_page(&run.folder),
        None => release::write_page(&run.folder)?,
    }
    let hint = fitting.summary.assume_hint();
    let summary = TuneSummary::new(
        run,
        swept,
        &fitting.table,
        hint,
        unused,
        sensitivity,
        outcome,
    );
    run.record.inconclusive = summary.is_inconclusive();
    release::warn_of(run.folder.write(&run.settings, &run.record));
    // The findings stay only for a run that is to be continued.
    if summary.is_complete() || summary.has_fault() {
        release::warn_of(PROGRESS.remove(&run.folder.progress()).map_err(Into::into));
    }
    Ok(summary)
}

/// The timings that a rule could come from.
fn shippable_rows(run: &SweepRun) -> Vec<Row> {
    let barred = run.barred();
    let is_barred =
        |row: &Row| barred.contains(&(row.collective.clone(), Choice::clone(&row.choice)));
    Vec::from_iter(
        run.rows()
            .iter()
            .filter(|row| !earns_no_rule(run, row) && !is_barred(row))
            .cloned(),
    )
}

/// With more ranks than cores, a time tells of the scheduler more than of the algorithm.
/// A wrong result counts against an algorithm all the same.
fn earns_no_rule(run: &SweepRun, row: &Row) -> bool {
    !run.settings.grid.allow_oversubscribed
        && row.time.is_ok()
        && row.origin.caveats.contains(&Caveat::Oversubscribed)
}

/// Fits the run's timings, and writes `table.yaml`. Algorithms outside the catalogue need to be in `checked`.
fn fit(run: &SweepRun, checked: &BTreeMap<Collective, BTreeSet<String>>) -> Result<Fitting> {
    let allowed = |row: &&Row| {
        !run.settings.grid.bars(&row.collective, &row.choice)
            && !row.collective.name().eq(crate::protocol::PINGPONG)
    };
    let mut rows: Vec<Row> = run.rows().iter().filter(allowed).cloned().collect();
    let has_usable = (rows.iter()).any(|row| row.time.is_ok() && !earns_no_rule(run, row));
    rows.retain(|row| !has_usable || !earns_no_rule(run, row));
    let mut fitting = fit_rows(&rows, &run.settings.fit, checked, run.workload.as_ref())?;
    if !has_usable {
        let (source, mut trees) = fitting.table.into_parts();
        for tree in trees.values_mut() {
            (tree.root, tree.score) = (Node::Leaf(Choice::default()), None);
        }
        fitting.table = Table::new(source, trees);
    }
    let mut switch_off = BTreeMap::new();
    if let TimingSource::Live(live) = &run.timing_source
        && let Some(library) = live.cluster.runtime.library()
    {
        let spans_nodes = live.layouts.iter().any(|layout| layout.spans_nodes());
        let ruled = fitting.table.rules().map(|(collective, _)| {
            (
                collective.clone(),
                library.outranking(collective, spans_nodes),
            )
        });
        switch_off.extend(ruled.filter(|(_, components)| !components.is_empty()));
    }
    let source = fitting.table.source_mut();
    (source.fingerprint, source.switch_off) = (run.record.fingerprint.clone(), switch_off);
    if let Some(target) = Identity::of(source).target() {
        fitting.table = without_unasked_switches(fitting.table, target);
    }
    // Beside a release, the table stays the release's until a trial has come to its end.
    if !(matches!(run.timing_source, TimingSource::Live(_)) && run.folder.ship().exists()) {
        TABLE.write(&run.folder.table(), fitting.table.to_yaml())?;
    }
    Ok(fitting)
}

/// Runs the safety cases on each winner that the catalogue lacks, and returns those that pass.
/// It also records in `run.yaml` what the table may not choose.
fn check_unlisted(run: &mut SweepRun) -> Result<BTreeMap<Collective, BTreeSet<String>>> {
    let mut checked = BTreeMap::<_, BTreeSet<_>>::new();
    let TimingSource::Live(live) = &run.timing_source else {
        return Ok(checked);
    };
    let Some(library) = live.cluster.runtime.native() else {
        return Ok(checked);
    };
    let assume = run.settings.fit.assume.iter().copied().collect();
    let large = live
        .layouts
        .iter()
        .copied()
        .find(|layout| layout.procs.0 >= SAFETY_RANKS && live.cluster.holds(*layout));
    let layout = large.unwrap_or(Layout::new(SAFETY_RANKS, 1));
    let format = library.target().format(Some(&library.path))?;
    for grid in Grid::all(run.rows()) {
        let collective = &grid.collective;
        let winners: BTreeSet<_> = grid
            .cells
            .keys()
            .filter_map(|&cell| Some(grid.winner(cell)?.0))
            .collect();
        for (index, choice) in grid.choices.iter().enumerate() {
            let Err(refusal) = library.catalogue.admit(collective, choice, &assume) else {
                continue;
            };
            let reason = if library
                .catalogue
                .entry(collective, &choice.algorithm)
                .is_some()
            {
                Some(refusal.to_string())
            } else if !format
                .iter()
                .all(|it| it.can_name(&library.catalogue, collective, &choice.algorithm))
            {
                Some(UNNAMEABLE.into())
            } else if winners.contains(&index) {
                let trial = (collective, choice, &assume);
                unlisted::fault(&live.cluster, library, layout, trial, &run.folder.0)?
            } else {
                Some(
                    "it is not in the catalogue, and won nowhere, so its safety was not checked"
                        .into(),
                )
            };
            match reason {
                Some(reason) => run.record.excluded.push(Excluded {
                    collective: collective.clone(),
                    algorithm: choice.to_string(),
                    reason,
                }),
                None => drop(
                    checked
                        .entry(collective.clone())
                        .or_default()
                        .insert(choice.algorithm.clone()),
                ),
            }
        }
    }
    run.folder.write(&run.settings, &run.record)?;
    Ok(checked)
}

/// The table without the rules that need a switch which reaches every job, unless the site asked for it.
fn without_unasked_switches(table: Table, target: Target) -> Table {
    let (mut source, mut trees) = table.into_parts();
    for (collective, tree) in &mut trees {
        let unasked = target
            .unconfined(&source, collective)
            .find(|it| !source.switch_off_everywhere.contains(*it));
        if let Some(component) = unasked.cloned() {
            log::warn!(
                "{collective} gets no rule: `{component}` takes it first, and can only be switched off for every call of every job\n  \
                 remedy: `tune --resume --switch-off {component}` measures what that costs, and ships it if nothing gets slower"
            );
            (tree.root, tree.score) = (Node::Leaf(Choice::default()), None);
            source.switch_off.remove(collective);
        }
    }
    Table::new(source, trees)
}

#[cfg(test)]
mod tests {
    use colltune_libraries::openmpi::OPENMPI5;

    use super::*;

    #[test]
    fn rules_that_need_a_switch_for_all_calls_stay_only_if_it_was_asked_for() {
        let ruled = |asked: &str| {
            let text = format!(
                "version: 1
source: {{switch_off: {{bcast: [han], reduce: [han, hcoll]}}, switch_off_everywhere: [{asked}]}}
collectives: {{bcast: {{rules: [use: chain]}}, reduce: {{rules: [use: linear]}}}}"
            );
            let table = Table::from_yaml(&text, "t.yaml".as_ref()).unwrap();
            let table = without_unasked_switches(table, OPENMPI5);
            Vec::from_iter(table.rules().map(|(collective, _)| collective.to_string()))
        };
        assert_eq!(ruled(""), ["bcast"]);
        assert_eq!(ruled("hcoll"), ["bcast", "reduce"]);
    }
}
