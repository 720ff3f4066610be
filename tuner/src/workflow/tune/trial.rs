//! Tries a fitted table on fresh launches, and ships the part that holds.

use std::path::Path;

use anyhow::Result;
use colltune_decision_tables::files::write_atomically;
use colltune_decision_tables::table::Score;
use colltune_decision_tables::{Procs, Table};
use colltune_models::grid::Grid;
use colltune_models::run::Verification;
use colltune_models::score;
use colltune_models::timings::Row;

use crate::cluster::Cluster;
use crate::workflow::export;
use crate::workflow::sweep::{LiveSweep, RunFolder};
use crate::workflow::verify::prune::{Strictness, prune, prune_unsafe};
use crate::workflow::verify::{PairedResults, ShippedTable, UNPIN, Verifier};
use colltune_libraries::Installation;

pub struct TuneOutcome {
    pub table: Table,
    pub verification: Verification,
    pub results: PairedResults,
    /// The shell line that makes jobs use the table, if it was shipped.
    pub activation: Option<String>,
}

/// `ship/` exists afterwards only if the verification has no fault. Its speed-up is from a round
/// that changed nothing, so no rule was chosen on the measurements that it is judged by.
pub fn ship_what_holds(
    live: &mut LiveSweep,
    folder: &RunFolder,
    rows: &[Row],
    fitted: &Table,
) -> Result<TuneOutcome> {
    let scratch = tempfile::Builder::new()
        .prefix(".trial")
        .tempdir_in(&folder.0)?;
    let mut verification = Verification {
        caveats: live.caveats.clone(),
        ..Verification::default()
    };
    let mut verifier = Verifier::new(&mut live.cluster, rows);
    let (mut table, mut results) = (fitted.clone(), PairedResults::default());
    let mut levels = [Strictness::Trial, Strictness::Confirmation].into_iter();
    for round in 1.. {
        let shipped = pack(
            verifier.cluster,
            &table,
            &scratch.path().join(round.to_string()),
        )?;
        // A table that is ignored times like the default, which must not pass for "no gain".
        if round == 1 {
            verifier.prove_obeyed(&shipped, &mut verification)?;
        }
        if !verification.faults.is_empty() {
            break;
        }
        results = verifier.time(&format!("Verifying, round {round}"), &shipped)?;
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
            verification.notes.extend(
                shipped
                    .source(Procs(2))?
                    .1
                    .lines()
                    .map(|line| line.trim_start_matches("colltune: ").into()),
            );
        }
        break;
    }
    let table = rescored(table, fitted, rows);
    write_atomically(&folder.table(), table.to_yaml())?;
    folder.write_json("verify.json", &verification)?;
    let mut activation = None;
    if verification.faults.is_empty() {
        let shipped = pack(&live.cluster, &table, &folder.ship())?;
        let unpin = if shipped.unpin {
            format!("{}={} ", UNPIN.0, UNPIN.1)
        } else {
            String::new()
        };
        activation = Some(
            unpin + &export::source_line(live.cluster.runtime.target(), &shipped.shipment.ship),
        );
    }
    Ok(TuneOutcome {
        table,
        verification,
        results,
        activation,
    })
}

/// Writes a ship folder. A file that the site loads today lives on in it, but for the retuned collectives.
fn pack(cluster: &Cluster, table: &Table, folder: &Path) -> Result<ShippedTable> {
    let library = cluster.runtime.library();
    let site = library.map(Installation::site_tuning).unwrap_or_default();
    let kept = library
        .and_then(Installation::site_file)
        .filter(|file| file.is_file());
    let mut shipped = ShippedTable::new(export::ship(
        table,
        cluster.runtime.target(),
        library,
        kept.as_deref(),
        folder,
    )?)?;
    // The summary then gives the line that unpins, with what it replaces.
    shipped.unpin = !site.is_empty() && shipped.environment(Procs(2))?.is_empty();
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
