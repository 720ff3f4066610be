//! `timings.csv`: each measurement is appended as it is made, so a killed run loses none.

use std::fs::{File, TryLockError};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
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
        };
        let header = timings::HEADER.as_bytes();
        if !content.starts_with(header) && !header.starts_with(&content) {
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
            journal.write(timings::HEADER.as_bytes())?;
        }
        Ok(journal)
    }

    pub fn rows(&self) -> &[Row] {
        &self.rows
    }

    pub fn append(&mut self, rows: Vec<Row>) -> Result<(), Stop> {
        self.write(&timings::encode(&rows))?;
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
