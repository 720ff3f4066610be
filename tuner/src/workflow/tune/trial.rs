//! Tries a fitted table on fresh launches, and ships the part that holds.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use colltune_decision_tables::Table;
use colltune_decision_tables::table::Score;
use colltune_libraries::Installation;
use colltune_libraries::formats::export::Destination;
use colltune_libraries::ship::{self, Digest, ReleaseFiles, Shipment};
use colltune_models::grid::Grid;
use colltune_models::output::TABLE;
use colltune_models::run::{Assurance, VERIFICATION, Verification};
use colltune_models::score;
use colltune_models::timings::Row;
use tempfile::TempDir;

use crate::cluster::{Cluster, scheduler};
use crate::workflow::sweep::{LiveSweep, RunFolder};
use crate::workflow::verify::prune::{Strictness, prune, prune_unsafe};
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

/// `ship/` gets a new release only if the verification has no fault, and it gets the very files
/// that were tried. The speed-up is from a round that changed nothing, so no rule was chosen on
/// the measurements that it is judged by.
pub fn ship_what_holds(
    live: &mut LiveSweep,
    folder: &RunFolder,
    rows: &[Row],
    fitted: &Table,
    allow_oversubscribed: bool,
) -> Result<TuneOutcome> {
    let scratch = new_scratch(folder)?;
    let mut verification = Verification {
        caveats: live.caveats.clone(),
        ..Verification::default()
    };
    let mut verifier = Verifier::new(&mut live.cluster, rows);
    let (mut table, mut results) = (fitted.clone(), PairedResults::default());
    let mut levels = [Strictness::Trial, Strictness::Confirmation].into_iter();
    let mut round = 0;
    let (files, tried) = loop {
        round += 1;
        table = rescored(table, fitted, rows);
        let files = release_files(verifier.cluster, &table, &folder.ship())?;
        let shipped = install(
            verifier.cluster,
            &files,
            &scratch.path().join(round.to_string()),
        )?;
        // A table that is ignored times like the default, which must not pass for "no gain".
        if round == 1 {
            verifier.prove_obeyed(&shipped, &mut verification)?;
        }
        if !verification.faults.is_empty() {
            break (files, shipped);
        }
        results = verifier.time(&format!("Verifying, round {round}"), &shipped)?;
        (results.cells).retain(|timed| allow_oversubscribed || !timed.oversubscribed);
        if let Some((pruned, reasons)) =
            prune(&table, &results, levels.next().unwrap_or(Strictness::Last))
        {
            table = pruned;
            verification.dropped.extend(reasons);
            continue;
        }
        let safety = verifier.check_safety(&shipped)?;
        if let Some((pruned, reasons)) = prune_unsafe(&table, &safety.faults) {
            table = pruned;
            verification.dropped.extend(reasons);
            continue;
        }
        if round > 1 {
            verifier.prove_obeyed(&shipped, &mut verification)?;
        }
        safety.record(&mut verification);
        results.record(&mut verification);
        let manifest = &shipped.shipment.manifest;
        verification
            .notes
            .extend(manifest.losses.iter().chain(&manifest.notes).cloned());
        if shipped.unpin {
            let library = verifier.cluster.runtime.library();
            verification.notes.extend(shipped.guard_notes(library)?);
        }
        break (files, shipped);
    };
    verification.table_digest = Some(Digest::of_table(&table));
    verification.release_digest = Some(files.digest());
    verification.conclude(Some(&table));
    let unpin = match tried.unpin {
        true => format!("{}={} ", UNPIN.0, UNPIN.1),
        false => String::new(),
    };
    drop(scratch);
    let shipped = store(folder, &table, &verification, &files)?.map(|shipment| {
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
    let kept = library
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
