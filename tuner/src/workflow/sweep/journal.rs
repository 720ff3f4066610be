//! `timings.csv`: each measurement is appended as it is made, so a killed run loses none.

use std::fs::{File, TryLockError};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use colltune_models::timings::conditions::{AGREED_INSTANT, START};
use colltune_models::timings::{self, Row};

use crate::cluster::Stop;

/// Written rows survive this process at once, and its node after this long.
const SYNC_EVERY: Duration = Duration::from_secs(5);

pub struct Journal {
    path: PathBuf,
    file: File,
    /// The length of the file's whole rows.
    length: u64,
    synced: Instant,
    rows: Vec<Row>,
    /// Whether the file has the column `conditions`.
    has_conditions: bool,
}

impl Journal {
    /// Opens or creates the journal, and keeps other runs out of it.
    pub fn open(path: &Path) -> Result<Self> {
        let is_plain = !path.exists() || path.is_file();
        ensure!(is_plain, "{} is not a plain file", path.display());
        let mut options = File::options();
        let opened = options.read(true).append(true).create(true).open(path);
        let mut file = opened.with_context(|| format!("cannot open {}", path.display()))?;
        // Some parallel file systems have no locks, which is no reason to refuse the run.
        if let Err(TryLockError::WouldBlock) = file.try_lock() {
            bail!(
                "another colltune is writing {}\n  remedy: wait for it, or choose another --out",
                path.display()
            );
        }
        let mut content = Vec::new();
        file.read_to_end(&mut content)?;
        let last_break = content.iter().rposition(|&byte| byte == b'\n');
        let whole = last_break.map_or(0, |end| end + 1);
        let mut journal = Self {
            path: path.into(),
            file,
            length: whole as u64,
            synced: Instant::now(),
            rows: Vec::new(),
            has_conditions: true,
        };
        let header = timings::HEADER_WITH_CONDITIONS.as_bytes();
        journal.has_conditions = !content.starts_with(timings::HEADER.as_bytes());
        if journal.has_conditions && !content.starts_with(header) && !header.starts_with(&content) {
            bail!(
                "{}:1: these are not the columns that colltune writes, so it cannot add to them\n  \
                 remedy: start a new run, and give both timings files to `colltune fit`",
                path.display()
            );
        }
        if whole > 0 {
            journal.rows = timings::parse(path, &content[..whole])?.rows;
        }
        if whole < content.len() {
            log::warn!(
                "{}: its last row was cut off, and is measured again",
                path.display()
            );
            journal.file.set_len(journal.length)?;
        }
        if whole == 0 {
            journal.write(header)?;
        }
        Ok(journal)
    }

    pub fn rows(&self) -> &[Row] {
        &self.rows
    }

    /// Makes room for calls that start at an agreed instant. Timings from a barrier are not
    /// comparable, so they move to a file of their own. Says whether the rows have gone.
    pub fn set_other_methods_aside(&mut self) -> Result<bool> {
        let is_other = |row: &Row| {
            row.origin
                .stated()
                .any(|it| it.0 == START && it.1 != AGREED_INSTANT)
        };
        if self.has_conditions && !self.rows.iter().any(is_other) {
            return Ok(false);
        }
        let numbered = |number| {
            self.path
                .with_file_name(format!("timings-earlier-{number}.csv"))
        };
        let aside = (1..)
            .map(numbered)
            .find(|it| !it.exists())
            .unwrap_or_default();
        std::fs::rename(&self.path, &aside)
            .with_context(|| format!("cannot write {}", aside.display()))?;
        log::warn!(
            "this run's calls were timed from a barrier, and a run does not mix two methods; \
             they are kept in {}, and the sweep starts anew",
            aside.display()
        );
        *self = Self::open(&self.path)?;
        Ok(true)
    }

    pub fn append(&mut self, rows: Vec<Row>) -> Result<(), Stop> {
        self.write(&timings::encode(&rows, self.has_conditions))?;
        self.rows.extend(rows);
        Ok(())
    }

    fn write(&mut self, bytes: &[u8]) -> Result<(), Stop> {
        self.write_through(bytes).map_err(|cause| {
            // If this fails too, the next `open` cuts the torn row.
            let _ = self.file.set_len(self.length);
            Stop::Failed(format!(
                "cannot write {}\n  cause: {cause}\n  remedy: make room there; the rows so far are intact",
                self.path.display()
            ))
        })?;
        self.length += bytes.len() as u64;
        Ok(())
    }

    fn write_through(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.file.write_all(bytes)?;
        if self.synced.elapsed() > SYNC_EVERY {
            self.file.sync_data()?;
            self.synced = Instant::now();
        }
        Ok(())
    }
}
