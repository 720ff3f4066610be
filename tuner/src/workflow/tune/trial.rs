//! Tries a fitted table on fresh launches, and ships the part that holds.

use std::fs;
use std::path::Path;
use std::time::Instant;

use anyhow::{Context, Result};
use colltune_decision_tables::Table;
use colltune_decision_tables::table::Score;
use colltune_libraries::Installation;
use colltune_libraries::formats::export::Destination;
use colltune_libraries::ship::{self, Digest, ReleaseFiles, Shipment};
use colltune_models::grid::Grid;
use colltune_models::output::TABLE;
use colltune_models::run::{Assurance, Sensitivity, VERIFICATION, Verification};
use colltune_models::score;
use colltune_models::timings::Row;
use itertools::Itertools;
use tempfile::TempDir;

use crate::cluster::{Cluster, scheduler};
use crate::workflow::sweep::{LiveSweep, RunFolder};
use crate::workflow::verify::prune::{Pruned, prune, prune_unsafe};
use crate::workflow::verify::{PairedResults, ShippedTable, UNPIN, Verifier};
use crate::workflow::{export, release};

/// The folders in which the rounds' releases are tried.
const SCRATCH: &str = ".trial";

pub struct TuneOutcome {
    pub table: Table,
    pub verification: Verification,
    pub results: PairedResults,
    /// The new release, and the shell line that makes jobs use it.
    pub shipped: Option<(Shipment, String)>,
}

/// A fitted table, and what the sweep could see.
pub struct TableTrial<'a> {
    pub folder: &'a RunFolder,
    pub rows: &'a [Row],
    pub fitted: &'a Table,
    /// `None` if the sweep compared nothing with the default.
    pub sensitivity: Option<Sensitivity>,
    pub allow_oversubscribed: bool,
    pub deadline: Option<Instant>,
}

/// A table in a scratch folder.
struct TrialRelease {
    table: Table,
    files: ReleaseFiles,
    shipped: ShippedTable,
}

impl TableTrial<'_> {
    /// `ship/` gets a new release only if the verification has no fault, and it gets the very
    /// files that were last checked.
    pub fn ship_what_holds(&self, live: &mut LiveSweep) -> Result<TuneOutcome> {
        let scratch = new_scratch(self.folder)?;
        let mut verification = Verification {
            caveats: live.caveats.clone(),
            ..Verification::default()
        };
        let verifier = Verifier::new(&mut live.cluster, self.rows, live.prices);
        let mut verifier = verifier.pruning(self.folder.progress());
        let mut rounds = 1..;
        let mut may_be_pinned = true;
        let mut release = |cluster: &Cluster, table| {
            let table = rescored(table, self.fitted, self.rows);
            let files = release_files(cluster, &table, &self.folder.ship())?;
            let folder = scratch.path().join(rounds.next().unwrap_or(0).to_string());
            let shipped = match may_be_pinned {
                true => install(cluster, &files, &folder)?,
                false => ShippedTable::new(ship::ship(&files, &folder)?)?,
            };
            may_be_pinned = shipped.unpin;
            anyhow::Ok(TrialRelease {
                table,
                files,
                shipped,
            })
        };
        let mut tried = release(verifier.cluster, self.fitted.clone())?;
        let mut results = verifier.cells_for(&tried.shipped);
        // The checks that cannot stop halfway come first. Besides, a table that is ignored times
        // like the default, which must not pass for "no gain".
        let began = Instant::now();
        verifier.prove_obeyed(&tried.shipped, &results, &mut verification)?;
        // The last table is proved and checked again.
        verifier.deadline = self.deadline.map(|end| end - began.elapsed() * 2);
        let (mut doubt, mut was_unsafe, mut is_proved) = (1.0f64, false, true);
        let (mut is_first, mut notes) = (true, Vec::new());
        while verification.faults.is_empty() {
            let pruned = if is_first {
                None
            } else {
                self.time(&mut verifier, &tried, &mut results)?
            };
            let (table, reasons) = if let Some(pruned) = pruned {
                doubt = doubt.max(pruned.doubt);
                (pruned.table, pruned.reasons)
            } else {
                // The first checks leave the timing at least a third of the time.
                let first_end = share_of_the_time(verifier.deadline, 2.0 / 3.0);
                let mut safety = verifier.check_safety(
                    &tried.shipped,
                    &results,
                    first_end.filter(|_| is_first),
                )?;
                notes.append(&mut safety.library_faults);
                if let Some(pruned) = prune_unsafe(&tried.table, &safety.faults) {
                    was_unsafe = true;
                    pruned
                } else if let Some(pruned) = prune_unsafe(&tried.table, &safety.unchecked) {
                    doubt = f64::INFINITY;
                    pruned
                } else if std::mem::take(&mut is_first) {
                    continue;
                } else if results
                    .cells
                    .iter()
                    .all(|it| verifier.cluster.holds(it.layout()))
                {
                    if !is_proved {
                        verifier.prove_obeyed(&tried.shipped, &results, &mut verification)?;
                    }
                    safety.record(&mut verification);
                    verifier.record(&tried.shipped, &results, &mut verification);
                    break;
                } else {
                    continue;
                }
            };
            verification.dropped.extend(reasons);
            tried = release(verifier.cluster, table)?;
            (results, is_proved) = (results.under(&tried.shipped), false);
        }
        let manifest = &tried.shipped.shipment.manifest;
        notes.extend(manifest.losses.iter().chain(&manifest.notes).cloned());
        let mut unpin = String::new();
        if tried.shipped.unpin {
            notes.extend(
                tried
                    .shipped
                    .guard_notes(verifier.cluster.runtime.library())?,
            );
            unpin = format!("{}={} ", UNPIN.0, UNPIN.1);
        }
        verification.notes.extend(notes.into_iter().unique());
        let TrialRelease { table, files, .. } = tried;
        let has_rules = table.rules().next().is_some();
        let sensitivity = self
            .sensitivity
            .filter(|_| verification.faults.is_empty() && (has_rules || !was_unsafe));
        verification.conclusion = sensitivity.map(|it| it.doubting(doubt).conclude(has_rules));
        verification.table_digest = Some(Digest::of_table(&table));
        verification.release_digest = Some(files.digest());
        verification.conclude(Some(&table));
        drop(scratch);
        let shipped = store(self.folder, &table, &verification, &files)?.map(|shipment| {
            let line = export::source_line(&shipment.ship);
            (shipment, unpin + &line)
        });
        Ok(TuneOutcome {
            table,
            verification,
            results,
            shipped,
        })
    }

    /// Times what is undecided, and gives the table without what did not hold.
    fn time(
        &self,
        verifier: &mut Verifier,
        tried: &TrialRelease,
        results: &mut PairedResults,
    ) -> Result<Option<Pruned>> {
        // Pruning can change what other cells run, so some time is kept for those.
        let end = verifier.deadline;
        verifier.deadline = share_of_the_time(end, 0.85);
        verifier.time(&tried.shipped, results)?;
        verifier.deadline = end;
        results
            .cells
            .retain(|it| it.is_timed() && (self.allow_oversubscribed || !it.oversubscribed));
        Ok(prune(&tried.table, results))
    }
}

/// When this share of the time up to `end` will have passed.
fn share_of_the_time(end: Option<Instant>, share: f64) -> Option<Instant> {
    let now = Instant::now();
    Some(now + end?.saturating_duration_since(now).mul_f64(share))
}

/// Also removes what a killed `tune` left. The journal's lock keeps a second one out of the run.
fn new_scratch(folder: &RunFolder) -> Result<TempDir> {
    let make = || {
        for entry in fs::read_dir(&folder.0)?.flatten() {
            let name = entry.file_name();
            let is_scratch = name.to_string_lossy().starts_with(SCRATCH);
            if is_scratch && entry.path().join("1").is_dir() {
                let _ = fs::remove_dir_all(entry.path());
            }
        }
        tempfile::Builder::new()
            .prefix(SCRATCH)
            .tempdir_in(&folder.0)
    };
    make().with_context(|| format!("cannot write in {}", folder.0.display()))
}

/// Writes the table and its verification, and ships `files` unless they failed. The release
/// changes after all that can fail.
fn store(
    folder: &RunFolder,
    table: &Table,
    verification: &Verification,
    files: &ReleaseFiles,
) -> Result<Option<Shipment>> {
    // A run that could not tell is no reason to take a release's rules away.
    if verification.is_inconclusive() && folder.ship().exists() {
        return Ok(None);
    }
    TABLE.write(&folder.table(), table.to_yaml())?;
    if verification.standing == Assurance::Failed {
        folder.write_json(VERIFICATION, verification)?;
        return Ok(None);
    }
    release::archive(verification, &folder.ship())?;
    let shipment = ship::ship(files, &folder.ship())?;
    release::warn_of(folder.write_json(VERIFICATION, verification));
    Ok(Some(shipment))
}

/// A file that the site loads today lives on in the release, but for the retuned collectives.
pub(super) fn release_files(cluster: &Cluster, table: &Table, ship: &Path) -> Result<ReleaseFiles> {
    let library = cluster.runtime.library();
    let kept = cluster
        .runtime
        .native()
        .and_then(Installation::site_file)
        .filter(|file| file.is_file());
    let to = Destination::new(cluster.runtime.target(), library, kept.as_deref());
    let partition = scheduler::active().and_then(|it| it.partition());
    release::files_for(table, to, ship, partition)
}

/// Ships `files` into a scratch folder.
pub(super) fn install(
    cluster: &Cluster,
    files: &ReleaseFiles,
    folder: &Path,
) -> Result<ShippedTable> {
    let library = cluster.runtime.library();
    let mut shipped = ShippedTable::new(ship::ship(files, folder)?)?;
    // The summary then gives the line that unpins, with what it replaces.
    shipped.unpin = shipped.is_stopped_by_a_pin(library)?;
    Ok(shipped)
}

/// Scores the trees that pruning changed. They have no held-out figure, since no fit made them.
fn rescored(table: Table, fitted: &Table, rows: &[Row]) -> Table {
    let (source, mut trees) = table.clone().into_parts();
    for (collective, tree) in trees.iter_mut().filter(|(_, tree)| tree.score.is_none()) {
        let scored = score::score(&Grid::of(collective, rows), |cell| {
            table.lookup(collective, cell).choice
        });
        let before = fitted
            .trees()
            .get(collective)
            .and_then(|tree| tree.score.clone());
        tree.score = scored.zip(before).map(|(scored, before)| Score {
            leaves: tree.root.leaf_count(),
            slowdown: scored.slowdown,
            held_out_slowdown: None,
            ..before
        });
    }
    Table::new(source, trees)
}
