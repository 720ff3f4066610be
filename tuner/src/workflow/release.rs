//! Ships and rolls back releases, and keeps a run folder's `verify.json` and page in step with them.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use colltune_decision_tables::Table;
use colltune_libraries::formats::export::Destination;
use colltune_libraries::ship::{self, MANIFEST, ReleaseFiles, ReleaseNumber, Shipment};
use colltune_models::output::PAGE;
use colltune_models::run::{Assurance, VERIFICATION, Verification};
use colltune_reports::{PlotOptions, RunReport, StoredRun};

use crate::cluster::secrets;
use crate::workflow::fit::limits_for;
use crate::workflow::sweep::RunFolder;

/// The ship folder that `folder` is, or that it holds as a run folder.
pub fn ship_folder(folder: &Path) -> Result<PathBuf> {
    let mut folders = [RunFolder(folder.into()).ship(), folder.into()].into_iter();
    let is_shipped = |it: &PathBuf| {
        it.join(MANIFEST).is_file() || it.join(ship::CURRENT).join(MANIFEST).is_file()
    };
    folders.find(is_shipped).with_context(|| {
        format!("{} is no ship/ folder, and holds none\n  remedy: make one with `colltune tune` or `colltune ship`", folder.display())
    })
}

/// The run folder that `folder` names or lies in. Its `ship/` may be a link to another place.
pub fn run_around(folder: &Path, shipment: &Shipment) -> Option<RunFolder> {
    let given = std::path::absolute(folder).ok()?;
    let around = [Some(&*given), given.parent(), shipment.ship.parent()];
    let mut runs = around.into_iter().flatten().map(|it| RunFolder(it.into()));
    runs.find(|run| {
        run.timings().exists()
            && run
                .ship()
                .canonicalize()
                .is_ok_and(|it| it == shipment.ship)
    })
}

/// The files of a release for `folder`. Without a `partition`, it serves the same one as the current release.
pub fn files_for(
    table: &Table,
    to: Destination,
    folder: &Path,
    partition: Option<String>,
) -> Result<ReleaseFiles> {
    let partition = partition.or_else(|| Shipment::read(folder).ok()?.manifest.partition);
    Ok(ReleaseFiles::new(table, to, folder, partition.as_deref())?)
}

/// Makes `files` the current release of `folder`, and says what is known of that content.
pub fn ship(files: &ReleaseFiles, folder: &Path) -> Result<(Shipment, Assurance)> {
    let shipment = ship::ship(files, folder)?;
    let standing = follow_current(folder, &shipment);
    Ok((shipment, standing))
}

pub struct Rollback {
    pub replaced: ReleaseNumber,
    pub shipment: Shipment,
    pub standing: Assurance,
}

pub fn roll_back(folder: &Path) -> Result<Rollback> {
    let (replaced, shipment) = ship::roll_back(&ship_folder(folder)?)?;
    Ok(Rollback {
        replaced,
        standing: follow_current(folder, &shipment),
        shipment,
    })
}

/// Brings the run folder around a new current release up to date. The release is in force
/// whatever happens here, so a failure is only a warning.
fn follow_current(folder: &Path, shipment: &Shipment) -> Assurance {
    let current = Verification::of_release(shipment).unwrap_or_else(|error| {
        log::warn!("{error}");
        Verification::default()
    });
    if let Some(run) = run_around(folder, shipment) {
        // A refusal by `tune`, and a file of version 0.1, have no copy in the ship folder.
        let is_only_copy = |latest: Verification| {
            let is_stub =
                latest.standing == Assurance::Unverified && latest.release_digest.is_some();
            !is_stub
                && latest
                    .archived(&shipment.ship)
                    .is_ok_and(|copy| copy.is_none())
        };
        let latest = Verification::read(&run.0.join(VERIFICATION)).unwrap_or_default();
        if !latest.is_some_and(is_only_copy) {
            warn_of(run.write_json(VERIFICATION, &current));
        }
        renew_page(&run);
    }
    current.standing
}

/// Keeps a verification in the ship folder, under the digest of what it is about.
pub fn archive(verification: &Verification, ship: &Path) -> Result<()> {
    let digest = (verification.release_digest.as_ref()).context("no release was verified")?;
    let text = secrets::to_json(verification)?;
    Ok(digest.write_verification(ship, &text)?)
}

/// Writes the report on a run into its folder.
pub fn write_page(run: &RunFolder) -> Result<()> {
    let runs = StoredRun::load_all(std::slice::from_ref(&run.0), &|source| {
        limits_for(source, None)
    })?;
    RunReport::new(&runs).write(&run.0, &PlotOptions::default())?;
    Ok(())
}

/// Writes a run's page again, if it has one.
pub fn renew_page(run: &RunFolder) {
    if run.report().exists() {
        write_or_remove_page(run);
    }
}

/// A page that cannot be written is removed, since its old verdict may be wrong.
pub fn write_or_remove_page(run: &RunFolder) {
    warn_of(write_page(run).with_context(|| {
        let _ = PAGE.remove(&run.report());
        format!(
            "the page is not up to date; `colltune report {}` makes it anew",
            run.0.display()
        )
    }));
}

pub fn warn_of(result: Result<()>) {
    if let Err(error) = result {
        log::warn!("{error:#}");
    }
}

/// One line on a release and its standing, such as `Release 2 is unverified.`
pub fn standing_text(shipment: &Shipment, standing: Assurance) -> String {
    let name = shipment
        .release
        .map_or("The release".into(), |it| format!("Release {it}"));
    match standing {
        Assurance::Verified => format!("{name} is verified."),
        Assurance::Unverified => format!("{name} is unverified."),
        Assurance::Failed => format!("{name} failed its verification."),
    }
}
