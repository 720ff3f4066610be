//! Verifies a shipped table on the cluster as it is today.

use std::env;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use colltune_decision_tables::table::Caveat;
use colltune_libraries::TargetName;
use colltune_libraries::ship::{MANIFEST, Shipment};
use colltune_models::run::Verification;
use colltune_models::timings;

use super::{ShippedTable, Verifier};
use crate::cluster::{self, Cluster, RuntimeName, RuntimeSettings};
use crate::protocol::{Environment, Layout};
use crate::workflow::doctor;
use crate::workflow::sweep::{Capacity, RunFolder, RunSettings};

pub enum VerifyOutcome {
    /// The verification has a fault.
    Refused,
    NoRules,
    /// Every rule needs more nodes or ranks than are at hand.
    Untried,
    Passed,
}

/// `folder` is a run folder or a ship folder.
pub fn verify(
    folder: &Path,
    runtime: RuntimeSettings,
    budget: Duration,
) -> Result<(Verification, VerifyOutcome)> {
    let deadline = Instant::now() + budget;
    let folders = [RunFolder(folder.into()).ship(), folder.into()];
    let ship = folders.iter().find(|folder| folder.join(MANIFEST).is_file()).with_context(|| {
        format!("{} is no ship/ folder, and holds none\n  remedy: make one with `colltune tune` or `colltune ship`", folder.display())
    })?;
    let shipment = Shipment::read(ship)?;
    // A ship/ folder has the run's launcher and timings only while it lies where `tune` put it.
    let run = shipment
        .ship
        .parent()
        .map(|parent| RunFolder(parent.into()))
        .filter(|run| run.ship() == shipment.ship);
    let earlier = run.as_ref().map(RunFolder::read).transpose()?.flatten();
    let rows = match run.filter(|run| earlier.is_some() && run.has_timings()) {
        Some(run) => timings::read(&[run.timings()])?.rows,
        None => Vec::new(),
    };
    let given = RunSettings {
        runtime,
        ..RunSettings::default()
    };
    let mut settings = given
        .over(&earlier.map(|(earlier, _)| earlier).unwrap_or_default())
        .runtime;
    if settings
        .runtime
        .as_ref()
        .is_none_or(|name| *name == RuntimeName::Auto || !name.has_ranks())
    {
        // Another version of the library is found too, and the table is then named stale.
        let library = shipment.manifest.target.library();
        settings.runtime = Some(RuntimeName::Target(
            library.map_or(TargetName::BUILTIN, TargetName::of),
        ));
    }
    let mut cluster = Cluster::open(&settings)?;
    let library_file = cluster.runtime.library().map(|library| &*library.path);
    let mut verification = Verification {
        faults: shipment.faults(library_file),
        ..Verification::default()
    };
    if !verification.faults.is_empty() {
        return Ok((verification, VerifyOutcome::Refused));
    }
    let shipped = ShippedTable::new(shipment)?;
    if let Some(undoing) = shipped.undoing(cluster.runtime.library())? {
        start_over_with(&undoing)?;
    }
    check_fresh(&mut cluster, &shipped, &mut verification)?;
    let mut verifier = Verifier::new(&mut cluster, &rows);
    verifier.deadline = Some(deadline);
    examine(&mut verifier, &shipped, &mut verification)?;

    let outcome = match shipped.table().rules().next() {
        _ if !verification.faults.is_empty() => VerifyOutcome::Refused,
        None => VerifyOutcome::NoRules,
        Some(_) if verification.cells.is_empty() => VerifyOutcome::Untried,
        Some(_) => VerifyOutcome::Passed,
    };
    Ok((verification, outcome))
}

/// A table that is already in force would be compared with itself. So this process is replaced,
/// once, by one in whose environment it is not.
fn start_over_with(changes: &Environment) -> Result<()> {
    const DONE: &str = "COLLTUNE_VERIFY_UNLOADED";
    if env::var_os(DONE).is_some() {
        return Ok(());
    }
    log::info!("This table is in force already; the default is timed without it.");
    let mut again = Command::new(env::current_exe()?);
    cluster::apply(changes, &mut again);
    Err(again
        .args(env::args_os().skip(1))
        .env(DONE, "1")
        .exec()
        .into())
}

/// Each step needs the one before it to have found nothing.
fn examine(
    verifier: &mut Verifier,
    shipped: &ShippedTable,
    verification: &mut Verification,
) -> Result<()> {
    if verification.faults.is_empty() {
        verifier.prove_obeyed(shipped, verification)?;
    }
    if verification.faults.is_empty() {
        verifier.check_safety(shipped)?.record(verification);
    }
    if verification.faults.is_empty() {
        let mut results = verifier.time("Timing table against default", shipped)?;
        verifier.confirm_losses(shipped, &mut results)?;
        results.record(verification);
    }
    Ok(())
}

/// Compares today's library, fabric and processors with those that the table was made on.
fn check_fresh(
    cluster: &mut Cluster,
    shipped: &ShippedTable,
    verification: &mut Verification,
) -> Result<()> {
    let (table, target) = (shipped.table(), shipped.shipment.manifest.target);
    let mut changes = Vec::new();
    if target != cluster.runtime.target() {
        changes.push(format!(
            "it was shipped for {target}, and this is {}",
            cluster.runtime
        ));
    }
    if !table.source().fingerprint.is_empty() {
        let swept = table
            .trees()
            .values()
            .filter_map(|tree| tree.swept.as_ref())
            .flat_map(|swept| &swept.layouts);
        let layouts: Vec<_> = swept
            .map(|&(procs, nodes)| Layout { procs, nodes })
            .filter(|layout| cluster.can_run(*layout))
            .collect();
        let usual = Capacity::of(&cluster.pool).usual;
        let mut job = cluster.start_widest(
            if layouts.is_empty() { &usual } else { &layouts },
            &Environment::new(),
        )?;
        let today = doctor::fingerprint(cluster, &mut job)?;
        changes.extend(doctor::changes(
            &table.source().fingerprint,
            &today.fingerprint,
        ));
        verification
            .caveats
            .extend(today.emulated.then_some(Caveat::Emulated));
    }
    if !changes.is_empty() {
        verification.faults.push(format!(
            "the table is stale: {}\n  remedy: run `colltune tune` again",
            changes.join("; ")
        ));
    }
    Ok(())
}
