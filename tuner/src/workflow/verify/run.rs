//! Verifies a shipped table on the cluster as it is today.

use std::env;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use colltune_decision_tables::Table;
use colltune_decision_tables::table::Caveat;
use colltune_libraries::ship::{Digest, Shipment};
use colltune_libraries::{LibraryVersion, Target, TargetName};
use colltune_models::run::{Assurance, VERIFICATION, Verification};
use colltune_models::timings;

use super::{InForce, ShippedTable, Verifier, application};
use crate::cluster::{self, Cluster, RuntimeName, RuntimeSettings, Via};
use crate::protocol::{Environment, Layout};
use crate::workflow::sweep::{Capacity, Prices, RunFolder, RunSettings};
use crate::workflow::{doctor, release};

pub enum VerifyOutcome {
    /// The verification has a fault.
    Refused,
    NoRules,
    /// Every rule needs more nodes or ranks than are at hand.
    Untried,
    Passed,
}

/// Verifies the current release of `folder`, a run folder or a ship folder, and records the result.
/// `command` may be an application to run under it.
pub fn verify(
    folder: &Path,
    runtime: RuntimeSettings,
    budget: Duration,
    command: &[String],
) -> Result<(Shipment, Verification, VerifyOutcome)> {
    let shipment = Shipment::read(&release::ship_folder(folder)?)?;
    // A ship/ folder has the run's launcher and timings only while it lies where `tune` put it.
    let run = release::run_around(folder, &shipment);
    if let Some(program) = command.first() {
        which::which(program).with_context(|| format!("cannot find the command `{program}`"))?;
    }
    let mut verification = Verification::begin(&shipment)?;
    check(&shipment, run.as_ref(), runtime, budget, &mut verification)?;
    if !command.is_empty() && verification.faults.is_empty() {
        application::compare(
            command,
            &ShippedTable::new(shipment.clone())?,
            budget,
            &mut verification,
        )?;
    }
    let table = shipment.table().ok();
    verification.conclude(table.as_ref());
    record(
        &mut verification,
        &shipment,
        run.filter(|_| shipment.is_current()),
    );
    let outcome = match verification.standing {
        Assurance::Failed => VerifyOutcome::Refused,
        Assurance::Unverified => VerifyOutcome::Untried,
        Assurance::Verified if table.is_some_and(|it| it.rules().count() == 0) => {
            VerifyOutcome::NoRules
        }
        Assurance::Verified => VerifyOutcome::Passed,
    };
    Ok((shipment, verification, outcome))
}

/// Anyone may verify a site's folder, so a result that cannot be written only gives a warning.
fn record(verification: &mut Verification, shipment: &Shipment, run: Option<RunFolder>) {
    if let Ok(Some(earlier)) = verification.archived(&shipment.ship) {
        (verification.dropped, verification.conclusion) = (earlier.dropped, earlier.conclusion);
        verification.application = verification.application.take().or(earlier.application);
    }
    let unrecorded = "the result is not recorded";
    release::warn_of(release::archive(verification, &shipment.ship).context(unrecorded));
    let Some(run) = run else {
        return;
    };
    let own = Table::load(run.table()).ok();
    if run.table().exists() && own.as_ref().map(Digest::of_table) != verification.table_digest {
        verification.notes.push(format!(
            "{} is not the table of this release, so it and its page are not verified; ship it first",
            run.table().display()
        ));
    }
    release::warn_of(
        run.write_json(VERIFICATION, verification)
            .context(unrecorded),
    );
    release::renew_page(&run);
}

fn check(
    shipment: &Shipment,
    run: Option<&RunFolder>,
    runtime: RuntimeSettings,
    budget: Duration,
    verification: &mut Verification,
) -> Result<()> {
    let (deadline, target) = (Instant::now() + budget, shipment.manifest.target);
    let earlier = run.map(RunFolder::read).transpose()?.flatten();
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
        let named = shipment
            .manifest
            .library
            .as_deref()
            .and_then(LibraryVersion::parse);
        settings.runtime = Some(match target.library().or(named.map(|it| it.library)) {
            _ if target == Target::BUILTIN => RuntimeName::Target(TargetName::BUILTIN),
            Some(library) => RuntimeName::Target(TargetName::of(library)),
            None => RuntimeName::Auto,
        });
    }
    settings.via = (target == Target::PRELOAD).then_some(Via::Preload);
    let mut cluster = Cluster::open(&settings)?;
    let library_file = cluster.runtime.library().map(|library| &*library.path);
    verification.faults = shipment.faults(library_file);
    if !verification.faults.is_empty() {
        return Ok(());
    }
    let shipped = ShippedTable::new(shipment.clone())?;
    if let Some(undoing) = shipped.undoing(cluster.runtime.library()) {
        start_over_with(&undoing)?;
    }
    check_fresh(&mut cluster, &shipped, verification)?;
    let mut verifier = Verifier::new(&mut cluster, &rows, Prices::default());
    verifier.deadline = Some(deadline);
    examine(&mut verifier, &shipped, verification)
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
    let mut results = verifier.cells_for(shipped);
    if verification.faults.is_empty() {
        verifier.prove_obeyed(shipped, &results, verification)?;
    }
    if verification.faults.is_empty() {
        verifier
            .check_safety(shipped, &results, None)?
            .record(verification);
    }
    if verification.faults.is_empty() {
        verifier.time(shipped, &mut results)?;
        verifier.record(shipped, &results, verification);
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
