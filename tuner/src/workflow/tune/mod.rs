//! `tune`: sweep, fit, try on fresh launches, and ship what holds.

mod summary;
mod trial;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::{Result, bail};
use colltune_decision_tables::files::write_atomically;
use colltune_decision_tables::tree::Node;
use colltune_decision_tables::{Choice, Collective, Table};
use colltune_libraries::formats::export::UNNAMEABLE;
use colltune_libraries::{Identity, Target};

use colltune_models::grid::Grid;
use colltune_models::timings::Row;
use colltune_reports::{PlotOptions, RunReport, StoredRun};

use self::trial::{TuneOutcome, ship_what_holds};
use crate::cluster::Stop;
use crate::protocol::Layout;
use crate::workflow::fit::{Fitting, fit_rows, limits_for};
use crate::workflow::safety;
use crate::workflow::sweep::{Excluded, SweepRun, TimingSource};

pub use summary::TuneSummary;

/// Faults in trees and rings show only from a few ranks up, and at odd counts.
const SAFETY_RANKS: u32 = 5;

/// Sweeps, fits, verifies, ships and reports.
pub fn tune(run: &mut SweepRun) -> Result<TuneSummary> {
    let swept = run.sweep().inspect_err(|error| {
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
    let outcome = match &mut run.timing_source {
        TimingSource::Live(live) => {
            if let Some(library) = live
                .cluster
                .runtime
                .library()
                .filter(|library| library.version.target().is_err())
            {
                write_report(&run.folder.0)?;
                bail!(
                    "{} and the report are written, but nothing can be shipped for {library}\n  \
                     cause: it misreads the classic rules file, and colltune's tests cannot run its JSON form",
                    run.folder.table().display()
                );
            }
            Some(ship_what_holds(
                live,
                &run.folder,
                run.journal.rows(),
                &fitting.table,
            )?)
        }
        TimingSource::Replay(_) | TimingSource::Simulated(_) => None,
    };
    write_report(&run.folder.0)?;
    Ok(TuneSummary::new(
        &run.folder,
        swept,
        &fitting.table,
        fitting.summary.assume_hint(),
        outcome,
    ))
}

/// Writes the report on the run in `folder` into that folder.
fn write_report(folder: &Path) -> Result<()> {
    let runs = StoredRun::load_all(&[folder.into()], limits_for)?;
    RunReport::new(&runs).write(folder, &PlotOptions::default())?;
    Ok(())
}

/// Fits the run's timings, and writes `table.yaml`. Algorithms outside the catalogue need to be in `checked`.
fn fit(run: &SweepRun, checked: &BTreeMap<Collective, BTreeSet<String>>) -> Result<Fitting> {
    let allowed = |row: &&Row| {
        !run.settings.grid.bars(&row.collective, &row.choice)
            && !row.collective.name().eq(crate::protocol::PINGPONG)
    };
    let rows: Vec<Row> = run.rows().iter().filter(allowed).cloned().collect();
    let mut fitting = fit_rows(&rows, &run.settings.fit, checked)?;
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
    write_atomically(&run.folder.table(), fitting.table.to_yaml())?;
    Ok(fitting)
}

/// Runs the safety cases on each winner that the catalogue lacks, and returns those that pass.
/// It also records in `run.yaml` what the table may not choose.
fn check_unlisted(run: &mut SweepRun) -> Result<BTreeMap<Collective, BTreeSet<String>>> {
    let mut checked = BTreeMap::<_, BTreeSet<_>>::new();
    let TimingSource::Live(live) = &run.timing_source else {
        return Ok(checked);
    };
    let Some(library) = live.cluster.runtime.library() else {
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
                safety::objection(
                    &live.cluster,
                    library,
                    layout,
                    (collective, choice),
                    &assume,
                )?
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
