//! `colltune verify`.

use std::env;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result};
use colltune_decision_tables::ship::{MANIFEST, Shipment};
use colltune_decision_tables::table::Caveat;
use colltune_decision_tables::target::Target;
use colltune_models::run::Verification;
use colltune_models::timings;

use crate::cli::output::{self, Output, Status};
use crate::cluster::{self, Cluster, RuntimeFlags, RuntimeName, TimeSpan};
use crate::library::Family;
use crate::protocol::{Environment, Layout};
use crate::workflow::doctor;
use crate::workflow::sweep::{Capacity, RunFolder, RunSettings};
use crate::workflow::verify::{ShippedTable, Verifier, verdict_text};

const REFUSED: &str = "The table must not be used.";

#[derive(clap::Args)]
#[command(
    after_help = "Exits 1 if the table is ignored, gives wrong results, is stale, or is slower \
                        than the default beyond noise. No gain is no fault."
)]
pub struct VerifyArgs {
    /// A run folder, or a ship/ folder
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    /// After this time, stop timing as soon as there are intervals to give
    #[arg(long, value_name = "TIME", default_value = "2m")]
    budget: TimeSpan,
    #[command(flatten)]
    runtime: RuntimeFlags,
}

pub fn run(args: VerifyArgs, output: &Output) -> Result<Status> {
    let deadline = Instant::now() + args.budget.0;
    let folders = [RunFolder(args.folder.clone()).ship(), args.folder.clone()];
    let ship = folders.iter().find(|folder| folder.join(MANIFEST).is_file()).with_context(|| {
        format!("{} is no ship/ folder, and holds none\n  remedy: make one with `colltune tune` or `colltune ship`", args.folder.display())
    })?;
    let shipment = Shipment::read(ship)?;
    // A ship/ folder has the run's launcher and timings only while it lies where `tune` put it.
    let run = shipment
        .folder
        .parent()
        .map(|parent| RunFolder(parent.into()))
        .filter(|run| run.ship() == shipment.folder);
    let earlier = run.as_ref().map(RunFolder::read).transpose()?.flatten();
    let rows = match run.filter(|run| earlier.is_some() && run.has_timings()) {
        Some(run) => timings::read(&[run.timings()])?.rows,
        None => Vec::new(),
    };
    let given = RunSettings {
        runtime: args.runtime,
        ..RunSettings::default()
    };
    let mut flags = given
        .over(&earlier.map(|(settings, _)| settings).unwrap_or_default())?
        .runtime;
    if flags
        .runtime
        .as_ref()
        .is_none_or(|name| *name == RuntimeName::Auto || !name.has_ranks())
    {
        flags.runtime = Some(runtime_of(shipment.manifest.target));
    }
    let mut cluster = Cluster::open(&flags)?;
    let library_file = cluster.runtime.library().map(|library| &*library.path);
    let mut verification = Verification {
        faults: shipment.faults(library_file),
        ..Verification::default()
    };
    if !verification.faults.is_empty() {
        output.result(&verification, verdict_text(&verification) + REFUSED)?;
        return Ok(Status::Problem);
    }
    let shipped = ShippedTable::new(shipment)?;
    if let Some(undoing) = shipped.undoing(cluster.runtime.library())? {
        start_over_with(&undoing)?;
    }
    check_fresh(&mut cluster, &shipped, &mut verification)?;
    let mut verifier = Verifier::new(&mut cluster, &rows);
    verifier.deadline = Some(deadline);
    examine(&mut verifier, &shipped, &mut verification)?;

    let (status, verdict) = match (
        verification.faults.is_empty(),
        shipped.table().rules().next(),
    ) {
        (false, _) => (Status::Problem, REFUSED),
        (true, None) => (
            Status::Done,
            "The table has no rules, and leaves every choice to the library.",
        ),
        (true, Some(_)) if verification.cells.is_empty() => (
            Status::Incomplete,
            "No rule could be tried: they need more nodes or ranks than are at hand.",
        ),
        (true, Some(_)) => (
            Status::Done,
            "The table is obeyed, safe and no slower than the default.",
        ),
    };
    output.result(&verification, verdict_text(&verification) + verdict)?;
    Ok(status)
}

/// A table that is already in force would be compared with itself. So this process is replaced,
/// once, by one in whose environment it is not.
fn start_over_with(changes: &Environment) -> Result<()> {
    const DONE: &str = "COLLTUNE_VERIFY_UNLOADED";
    if env::var_os(DONE).is_some() {
        return Ok(());
    }
    output::note("This table is in force already; the default is timed without it.");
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

fn runtime_of(target: Target) -> RuntimeName {
    match target {
        Target::Builtin => RuntimeName::Builtin,
        Target::OpenMpi4 | Target::OpenMpi5 => RuntimeName::Mpi(Family::OpenMpi),
        Target::Mpich => RuntimeName::Mpi(Family::Mpich),
        Target::Intel => RuntimeName::Mpi(Family::Intel),
    }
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
