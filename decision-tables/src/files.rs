//! Reading tables and settings, and writing files whole or not at all.

use std::borrow::Cow;
use std::fmt::Display;
use std::fs::{File, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use crate::Bytes;

const MAX_TEXT: Bytes = Bytes(16 << 20);

/// A file that cannot be read, or does not hold what it should.
#[derive(Debug, thiserror::Error)]
#[error("{}{}: {cause}", path.display(), line.map(|n| format!(":{n}")).unwrap_or_default())]
#[non_exhaustive]
pub struct ReadError {
    pub path: PathBuf,
    /// Counted from 1.
    pub line: Option<usize>,
    pub cause: String,
}

impl ReadError {
    #[doc(hidden)]
    pub fn new(path: &Path, line: Option<usize>, cause: impl Display) -> Self {
        Self {
            path: path.into(),
            line,
            cause: cause.to_string(),
        }
    }
}

/// Reads a file of at most 16 MiB.
pub fn read_bytes(path: &Path) -> Result<Vec<u8>, ReadError> {
    let mut content = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_TEXT.0 + 1).read_to_end(&mut content))
        .map_err(|cause| ReadError::new(path, None, cause))?;
    if content.len() as u64 > MAX_TEXT.0 {
        let cause =
            format!("the file is larger than {MAX_TEXT}, the limit for tables and settings");
        return Err(ReadError::new(path, None, cause));
    }
    Ok(content)
}

/// A user's bytes as text: UTF-8, or what a byte-order mark names. Invalid bytes become U+FFFD.
#[doc(hidden)]
pub fn decode(content: &[u8]) -> Cow<'_, str> {
    encoding_rs::UTF_8.decode(content).0
}

/// Reads a text file of at most 16 MiB, and refuses one with invalid bytes.
pub fn read_text(path: &Path) -> Result<String, ReadError> {
    Some(decode(&read_bytes(path)?).into_owned())
        .filter(|text| !text.contains(char::REPLACEMENT_CHARACTER))
        .ok_or_else(|| ReadError::new(path, None, "the file is not UTF-8 text; save it as UTF-8"))
}

/// A file that could not be written.
#[derive(Debug, thiserror::Error)]
#[error(
    "cannot write {}\n  cause: {cause}\n  remedy: choose a folder that exists, is writable and has room",
    path.display()
)]
pub struct WriteError {
    pub path: PathBuf,
    pub cause: io::Error,
}

/// Replaces `path` with `content`. The umask decides who may read it, since other users' jobs load tables.
pub fn write_atomically(path: &Path, content: impl AsRef<[u8]>) -> Result<(), WriteError> {
    write_with_mode(path, content.as_ref(), None)
}

/// Like [`write_atomically`]. A `mode` holds from the first byte on, whatever the umask.
#[doc(hidden)]
pub fn write_with_mode(path: &Path, content: &[u8], mode: Option<u32>) -> Result<(), WriteError> {
    let write = || {
        let folder = path
            .parent()
            .filter(|folder| !folder.as_os_str().is_empty());
        let mut file = tempfile::Builder::new()
            .permissions(Permissions::from_mode(mode.unwrap_or(0o666)))
            .tempfile_in(folder.unwrap_or(Path::new(".")))?;
        if let Some(mode) = mode {
            // A file system without modes may refuse this, and the file is then no more open than asked.
            let _ = file.as_file().set_permissions(Permissions::from_mode(mode));
        }
        file.write_all(content)?;
        file.as_file().sync_all()?;
        file.persist(path)?;
        Ok(())
    };
    write().map_err(|cause| WriteError {
        path: path.into(),
        cause,
    })
}
