//! Several files and folders as one list of rows that can be compared.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use colltune_decision_tables::Collective;
use serde::Serialize;

use super::folder::{self, RunName};
use super::{ImportOptions, InputFormat, Note, import};
use crate::run::{MixedFabrics, SeenFabrics};
use crate::timings::conditions::{self, BUFFERS, ConditionError, DATATYPE, FABRIC};
use crate::timings::source::{InputFault, InputFile, Place};
use crate::timings::{Row, Timings, TimingsError};

#[derive(Debug, thiserror::Error)]
pub enum ImportError {
    #[error(transparent)]
    Input(#[from] TimingsError),
    #[error(transparent)]
    Conditions(#[from] ConditionError),
    #[error(transparent)]
    Fabrics(#[from] MixedFabrics),
    /// With all that was said about the files.
    #[error("no timing of a blocking MPI collective was found\n  {}", .0.join("\n  "))]
    NoRows(Vec<String>),
}

#[derive(Serialize)]
pub struct ImportedFile {
    pub path: String,
    pub format: InputFormat,
    pub rows: usize,
    pub collectives: BTreeSet<Collective>,
}

#[derive(Default)]
pub struct ImportBatch {
    pub files: Vec<ImportedFile>,
    pub timings: Timings,
    notes: BTreeSet<Note>,
    fabrics: SeenFabrics,
}

impl ImportBatch {
    /// Reads `paths`, whose rows are to join the `earlier` ones.
    pub fn read(
        paths: &[PathBuf],
        earlier: &[Row],
        options: &ImportOptions,
    ) -> Result<Self, ImportError> {
        let mut batch = Self::default();
        for path in paths {
            match path.is_dir() {
                true => batch.add_folder(path, options)?,
                false => batch.add_file(path, options)?,
            }
        }
        if batch.timings.rows.is_empty() {
            return Err(ImportError::NoRows(batch.warnings()));
        }
        options.policy.apply(&mut batch.timings.rows)?;
        batch.leave_out_device_rows();
        let all = [earlier, &batch.timings.rows].concat();
        // One launch may time several datatypes. They are recorded, and `fit` asks for one.
        conditions::check(&all, &[DATATYPE])?;
        (batch.notes).extend(
            conditions::check(&all, &[])
                .err()
                .map(|_| Note::SeveralDatatypes),
        );
        Ok(batch)
    }

    pub fn warnings(&self) -> Vec<String> {
        let of_lines = self.timings.warnings.iter().map(ToString::to_string);
        of_lines
            .chain(self.notes.iter().map(ToString::to_string))
            .collect()
    }

    fn add_folder(&mut self, path: &Path, options: &ImportOptions) -> Result<(), ImportError> {
        let files = folder::files(path).map_err(|cause| TimingsError::Unreadable {
            path: path.into(),
            cause,
        })?;
        if files.is_empty() {
            let fault: InputFault = Place { path: path.into(), line: None }.fault(
                "the folder holds no file named ID_Nranks_runR.out, as Open MPI's tuning scripts leave them",
                "name the files to import",
            );
            return Err(TimingsError::from(fault).into());
        }
        files
            .iter()
            .try_for_each(|file| self.add_file(file, options))
    }

    fn add_file(&mut self, path: &Path, options: &ImportOptions) -> Result<(), ImportError> {
        let file = InputFile::read(path)?;
        let imported = match RunName::of(path) {
            None => import(&file, options)?,
            Some(name) => {
                let named = ImportOptions {
                    algorithm: Some(name.algorithm.to_string()),
                    procs: Some(name.procs),
                    ..options.clone()
                };
                let flags = [
                    (options.algorithm.is_some() && options.algorithm != named.algorithm)
                        .then_some("--algorithm"),
                    (options.procs.is_some() && options.procs != named.procs).then_some("--procs"),
                ];
                self.notes
                    .extend(flags.into_iter().flatten().map(Note::Overruled));
                // A launch that failed leaves an empty file, or only its error message.
                if !super::benchmark::is_marked(&file) {
                    let text = "holds no benchmark's output, so its launch may have failed";
                    self.timings.warnings.push(file.whole().warning(text));
                    return Ok(());
                }
                import(&file, &named)?
            }
        };
        let (rows, format) = (&imported.timings.rows, imported.format);
        if rows.is_empty() {
            self.timings
                .warnings
                .push(file.whole().warning("gives no rows"));
        }
        if !options.policy.merges(FABRIC) {
            self.fabrics.add(path, rows)?;
        }
        self.files.push(ImportedFile {
            path: path.display().to_string(),
            format,
            rows: rows.len(),
            collectives: rows.iter().map(|row| row.collective.clone()).collect(),
        });
        self.notes.extend(imported.notes);
        self.timings.append(imported.timings);
        Ok(())
    }

    /// Where a collective was timed in both, the times of host buffers are the ones to tune by.
    fn leave_out_device_rows(&mut self) {
        let rows = &mut self.timings.rows;
        let on_host = rows
            .iter()
            .filter(|row| !row.origin.conditions.contains_key(BUFFERS));
        let on_host: BTreeSet<_> = on_host.map(|row| row.collective.clone()).collect();
        rows.retain(|row| {
            let Some(device) = row.origin.conditions.get(BUFFERS) else {
                return true;
            };
            let keep = !on_host.contains(&row.collective);
            self.notes.insert(match keep {
                true => Note::DeviceBuffers,
                false => Note::DeviceBuffersLeftOut(device.clone()),
            });
            keep
        });
    }
}
