//! Reads one run: its timings, and whatever else its folder holds.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use colltune_decision_tables::files::{self, ReadError};
use colltune_decision_tables::table::{Caveat, Source};
use colltune_decision_tables::{Cell, Choice, Collective, Procs, Table, yaml};
use colltune_libraries::{Identity, Target};
use colltune_models::cost::{self, Calibration};
use colltune_models::fit::{self, Fitted, Limits};
use colltune_models::grid::Grid;
use colltune_models::profile::{Profile, WORKLOAD};
use colltune_models::run::{Diagnosis, RunEvidence, RunRecord, ShippedContent, Verification};
use colltune_models::timings::{self, Failure, Row, Timings};
use serde::de::DeserializeOwned;

use crate::{PlotOptions, ReportError};

/// The largest job that a report prices. A schedule can grow with the square of its processes.
pub const MOST_PRICED: Procs = Procs(256);

/// The cells in which a candidate failed, by collective, candidate and cause.
pub type Failures = BTreeMap<(Collective, Choice, Failure), BTreeSet<Cell>>;

/// Says what a fit may choose, given where its timings came from.
pub type LimitsFor<'a> = &'a dyn Fn(&Source) -> Box<dyn Limits>;

/// Where a run's table comes from.
#[derive(Clone, Copy, Default)]
pub enum TableSource<'a> {
    /// Its folder, or else a fit.
    #[default]
    Own,
    /// A fit for this target.
    FittedFor(Target),
    File(&'a Path),
}

/// One set of timings with its table.
pub struct StoredRun {
    /// Tells this run from the others in its report.
    pub name: String,
    /// What the reader of the timings and the fit had to say.
    pub warnings: Vec<String>,
    pub(crate) timings_file: PathBuf,
    pub(crate) measurements: usize,
    pub(crate) grids: Vec<Grid>,
    pub(crate) failures: Failures,
    pub(crate) caveats: BTreeSet<Caveat>,
    pub(crate) table: Table,
    /// `None` if the table was fitted for this report.
    pub(crate) table_file: Option<PathBuf>,
    /// What the table is for, if anything says so.
    pub(crate) target: Option<Target>,
    pub(crate) workload: Option<Profile>,
    pub(crate) fits: Vec<Fitted>,
    /// `None` if the cost models can price no timing.
    pub(crate) calibration: Option<Calibration>,
    pub(crate) ship_script: Option<PathBuf>,
    pub(crate) shipped: ShippedContent,
    pub(crate) has_unbound_verification: bool,
    /// Only one that is about this very table.
    pub(crate) verification: Option<Verification>,
    pub(crate) diagnosis: Option<Diagnosis>,
    pub(crate) record: RunRecord,
}

impl StoredRun {
    /// Reads each of `paths`, a run folder or a timings file, as one run.
    pub fn load_all(paths: &[PathBuf], limits: LimitsFor) -> Result<Vec<Self>, ReportError> {
        Self::load_for(paths, limits, TableSource::Own, &PlotOptions::default())
    }

    /// Like [`Self::load_all`], but refuses `options` that do not suit the timings before it/// spends time on fitting them.
    pub fn load_for(
        paths: &[PathBuf],
        limits: LimitsFor,
        table: TableSource,
        options: &PlotOptions,
    ) -> Result<Vec<Self>, ReportError> {
        let read = |path: &PathBuf| {
            let file = if path.is_dir() {
                path.join("timings.csv")
            } else {
                path.clone()
            };
            if path.is_dir() && !file.exists() {
                return Err(ReportError::NotARun(path.clone()));
            }
            Ok((timings::read(&[&file])?, file))
        };
        let timings = paths.iter().map(read).collect::<Result<Vec<_>, _>>()?;
        options.check(timings.iter().flat_map(|(timings, _)| &timings.rows))?;
        let runs = paths.iter().zip(names(paths)).zip(timings);
        runs.map(|((path, name), timings)| Self::load(path, name, timings, limits, table))
            .collect()
    }

    fn load(
        path: &Path,
        name: String,
        (timings, timings_file): (Timings, PathBuf),
        limits: LimitsFor,
        from: TableSource,
    ) -> Result<Self, ReportError> {
        let part = |name: &str| Some(path.join(name)).filter(|file| file.exists());
        let (table_file, target) = match from {
            TableSource::Own => (part("table.yaml"), None),
            TableSource::FittedFor(target) => (None, Some(target)),
            TableSource::File(file) => (Some(file.into()), None),
        };
        let table = table_file.as_ref().map(Table::load).transpose()?;
        let stored = table
            .as_ref()
            .filter(|_| path.is_dir())
            .map(|table| RunEvidence::read(path, table));
        let evidence = stored.transpose()?.unwrap_or_default();
        let diagnosis = part("doctor.json").map(read_json).transpose()?;
        let record = part("run.yaml").map(|file| yaml::read(&file)).transpose()?;
        let mut record: RunRecord = record.unwrap_or_default();
        let (verification, diagnosis) = (record
            .take_secrets()
            .without((evidence.verification, diagnosis)))
        .map_err(|cause| ReadError::new(path, None, cause))?;

        let unfit = |cause| ReportError::Fit {
            path: timings_file.clone(),
            cause,
        };
        let source = fit::source(&timings.rows).map_err(unfit)?;
        let mut caveats = source.caveats.clone();
        let limits = limits(table.as_ref().map_or(&source, Table::source));
        let options = fit::FitOptions {
            limits: &*limits,
            ..Default::default()
        };
        let grids = Grid::all(&timings.rows);
        let (fit, calibration) = rayon::join(
            || fit::fit_grids(&grids, source, &options),
            || calibrate(&grids),
        );
        let fit = fit.map_err(unfit)?;
        caveats.extend(table.iter().flat_map(|table| &table.source().caveats));
        caveats.extend(verification.iter().flat_map(|verified| &verified.caveats));
        let warnings = timings.warnings.iter().map(ToString::to_string);
        Ok(Self {
            name,
            warnings: warnings
                .chain(fit.warnings.iter().map(ToString::to_string))
                .collect(),
            timings_file,
            measurements: timings.rows.len(),
            calibration,
            grids,
            failures: failures(&timings.rows),
            caveats,
            target: target.or(Identity::of(table.as_ref().unwrap_or(&fit.table).source()).target()),
            table: table.unwrap_or(fit.table),
            table_file,
            workload: part(WORKLOAD)
                .map(|file| Profile::read(&[file]))
                .transpose()?,
            fits: fit.collectives,
            ship_script: part("ship/env.sh"),
            shipped: evidence.shipped,
            has_unbound_verification: evidence.is_unbound,
            verification,
            diagnosis,
            record,
        })
    }

    /// What was timed, such as `Open MPI 4.1.4`.
    pub(crate) fn subject(&self) -> Option<&str> {
        let source = self.table.source();
        (source.library.as_ref().or(source.runtime.as_ref()))
            .map(String::as_str)
            .or(self.record.setting("runtime"))
    }

    /// The caveats of the timings in `cells` of one of this run's grids.
    pub(crate) fn caveats_in(&self, grid: &Grid, cells: &[Cell]) -> BTreeSet<Caveat> {
        let mut caveats = self.caveats.clone();
        if !cells.iter().any(|cell| grid.oversubscribed.contains(cell)) {
            caveats.remove(&Caveat::Oversubscribed);
        }
        caveats
    }
}

/// Fits the cost models to the jobs that are quick to price.
fn calibrate(grids: &[Grid]) -> Option<Calibration> {
    let small = |grid: &Grid| grid.subset(|cell| cell.procs <= MOST_PRICED);
    let grids = Vec::from_iter(grids.iter().map(small));
    Calibration::fit(&grids, &cost::CalibrationOptions::default()).ok()
}

fn read_json<T: DeserializeOwned>(path: PathBuf) -> Result<T, ReadError> {
    let text = files::read_text(&path)?;
    serde_json::from_str(&text).map_err(|cause| ReadError::new(&path, None, cause))
}

fn failures(rows: &[Row]) -> Failures {
    let mut failures = Failures::new();
    for row in rows {
        if let Err(failure) = row.time {
            let key = (row.collective.clone(), Choice::clone(&row.choice), failure);
            failures.entry(key).or_default().insert(row.cell);
        }
    }
    failures
}

/// Each path's last part, with as many parts before it as tell it from the others.
fn names(paths: &[PathBuf]) -> Vec<String> {
    let parts = |path: &PathBuf| -> Vec<String> {
        let mut path = path.canonicalize().unwrap_or_else(|_| path.clone());
        if !path.is_dir() {
            path.set_extension("");
        }
        let parts = path.iter().filter(|&part| part != "/");
        parts
            .map(|part| part.to_string_lossy().into_owned())
            .collect()
    };
    let paths: Vec<_> = paths.iter().map(parts).collect();
    let name = |(index, path): (usize, &Vec<String>)| {
        let alone = |tail: &&[String]| paths.iter().filter(|p| p.ends_with(tail)).count() == 1;
        let mut tails = (0..path.len()).rev().map(|start| &path[start..]);
        match tails.find(alone) {
            Some(tail) => tail.join("/"),
            None => format!("{} ({})", path.last().map_or("run", |last| last), index + 1),
        }
    };
    paths.iter().enumerate().map(name).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn runs_get_the_shortest_names_that_differ() {
        let paths = [
            "x/osu.csv",
            "old/timings.csv",
            "new/timings.csv",
            "a.csv",
            "a.csv",
        ];
        let expected = ["osu", "old/timings", "new/timings", "a (4)", "a (5)"];
        assert_eq!(names(&paths.map(PathBuf::from)), expected);
    }
}
