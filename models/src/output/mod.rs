//! Writes a command's files so that nothing is lost.
//!
//! A file replaces only one of its own kind, and one that a user may have edited is copied first.
//! A link is written through, and a terminal or pipe is written to.

mod kinds;

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};

use colltune_decision_tables::files::{WriteError, decode, write_with_mode};
use sha2::{Digest, Sha256};

pub use kinds::*;

/// Only this much of a file is read to tell its kind. A file that users edit is never larger.
const MOST_BYTES: u64 = 16 << 20;
/// As many links in a row as Linux follows.
const MOST_LINKS: usize = 40;
const OWNER_ONLY: u32 = 0o600;

/// One kind of file that commands write.
pub struct OutputKind {
    name: &'static str,
    edits: Edits,
    is_one: fn(&str) -> bool,
}

/// When a file is copied before it is replaced.
#[derive(Clone, Copy, PartialEq)]
enum Edits {
    /// Never: it holds results that colltune can make again.
    NotKept,
    /// Unless its last line is the checksum of the rest.
    Checksummed,
    /// The same, and only its owner may read the copy, since it may hold a launcher's values.
    ChecksummedPrivate,
    /// Always: its format has no place for a checksum.
    Undetectable,
}

#[derive(Debug, thiserror::Error)]
pub enum OutputError {
    #[error(
        "will not replace {}\n  cause: it is {what}\n  remedy: give --out another name, or move that away",
        path.display()
    )]
    Refused { path: PathBuf, what: String },
    #[error(transparent)]
    Write(#[from] WriteError),
}

/// What a path leads to.
enum Occupant {
    Nothing,
    /// A terminal, a pipe or a device such as `/dev/null`.
    Stream,
    File {
        content: Vec<u8>,
        mode: u32,
    },
}

impl OutputKind {
    /// Fails if [`Self::write`] would refuse `path`. Call it before long work.
    pub fn check(&self, path: &Path) -> Result<(), OutputError> {
        self.examine(path).map(drop)
    }

    /// Writes `content` whole or not at all. A file that it replaces passes on its mode.
    pub fn write(&self, path: &Path, content: impl Into<Vec<u8>>) -> Result<(), OutputError> {
        self.replace(path, content.into(), None)
    }

    /// Like [`Self::write`], but only its owner may read the file.
    pub fn write_private(
        &self,
        path: &Path,
        content: impl Into<Vec<u8>>,
    ) -> Result<(), OutputError> {
        self.replace(path, content.into(), Some(OWNER_ONLY))
    }

    /// Removes the file that `path` leads to, if it is of this kind.
    pub fn remove(&self, path: &Path) -> Result<(), OutputError> {
        match self.examine(path)? {
            (file, Occupant::File { .. }) => fs::remove_file(file).map_err(failure(path)),
            (_, Occupant::Nothing | Occupant::Stream) => Ok(()),
        }
    }

    fn replace(
        &self,
        path: &Path,
        mut new: Vec<u8>,
        mut mode: Option<u32>,
    ) -> Result<(), OutputError> {
        let (file, occupant) = self.examine(path)?;
        match occupant {
            Occupant::Stream => return fs::write(path, new).map_err(failure(path)),
            Occupant::Nothing => {}
            Occupant::File {
                content,
                mode: old_mode,
            } => {
                mode.get_or_insert(old_mode);
                let unedited = content.is_empty() || content == new || has_checksum(&content);
                match self.edits {
                    Edits::NotKept => {}
                    _ if unedited => {}
                    Edits::ChecksummedPrivate => keep_copy(&file, &content, OWNER_ONLY)?,
                    Edits::Checksummed | Edits::Undetectable => {
                        keep_copy(&file, &content, old_mode)?
                    }
                }
            }
        }
        if matches!(self.edits, Edits::Checksummed | Edits::ChecksummedPrivate) {
            new.extend(checksum_line(&new).into_bytes());
        }
        Ok(write_with_mode(&file, &new, mode)?)
    }

    /// The file at the end of `path`'s links, and what it holds.
    fn examine(&self, path: &Path) -> Result<(PathBuf, Occupant), OutputError> {
        let refuse = |what: &str| {
            let (path, what) = (path.into(), what.into());
            Err(OutputError::Refused { path, what })
        };
        let (file, is_descriptor) = follow_links(path);
        let metadata = match fs::metadata(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                return Ok((file, Occupant::Nothing));
            }
            metadata => metadata.map_err(failure(path))?,
        };
        let kind = metadata.file_type();
        // Opening a named pipe would wait for a reader without end.
        if kind.is_char_device() || kind.is_fifo() && is_descriptor {
            return Ok((file, Occupant::Stream));
        } else if kind.is_dir() {
            return refuse("a folder");
        } else if !kind.is_file() {
            return refuse("a disk, a socket or a named pipe");
        } else if is_descriptor {
            return refuse("a stream that is redirected to a file");
        }
        let mut content = Vec::new();
        File::open(path)
            .and_then(|file| file.take(MOST_BYTES).read_to_end(&mut content))
            .map_err(failure(path))?;
        let can_keep = metadata.len() <= MOST_BYTES || self.edits == Edits::NotKept;
        let text = decode(&content);
        if !(can_keep && (text.trim().is_empty() || (self.is_one)(&text))) {
            return refuse(&format!("no {}", self.name));
        }
        let mode = metadata.mode() & 0o777;
        Ok((file, Occupant::File { content, mode }))
    }
}

fn failure(path: &Path) -> impl Fn(io::Error) -> OutputError {
    |cause| {
        let path = path.into();
        WriteError { path, cause }.into()
    }
}

/// Where `path` leads, whether or not that exists, and whether the way goes through an open file
/// descriptor, as that of `/dev/stdout` does.
fn follow_links(path: &Path) -> (PathBuf, bool) {
    let (mut path, mut is_descriptor) = (path.to_owned(), false);
    for _ in 0..MOST_LINKS {
        let Ok(target) = fs::read_link(&path) else {
            break;
        };
        path.pop();
        is_descriptor |= path
            .canonicalize()
            .is_ok_and(|it| it.starts_with("/proc") && it.ends_with("fd"));
        path.push(target);
    }
    (path, is_descriptor)
}

fn checksum_line(content: &[u8]) -> String {
    let sum = Sha256::digest(content);
    format!("# Checksum {sum:.16x}, by which colltune tells an edit and keeps a copy.\n")
}

fn has_checksum(content: &[u8]) -> bool {
    let body = content.len().saturating_sub(checksum_line(&[]).len());
    content[body..] == *checksum_line(&content[..body]).as_bytes()
}

/// Stores `content` as `FILE.kept`, `FILE.kept-2` and so on, unless one of them holds it.
fn keep_copy(file: &Path, content: &[u8], mode: u32) -> Result<(), WriteError> {
    for number in 1.. {
        let mut copy = file.as_os_str().to_owned();
        copy.push(".kept");
        if number > 1 {
            copy.push(format!("-{number}"));
        }
        let copy = Path::new(&copy);
        match copy.symlink_metadata() {
            Err(_) => write_with_mode(copy, content, Some(mode))?,
            Ok(it) if it.is_file() && fs::read(copy).is_ok_and(|held| held == content) => {}
            Ok(_) => continue,
        }
        let (file, copy) = (file.display(), copy.display());
        log::warn!("{file} may have been edited by hand, so what it held is kept as {copy}");
        break;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_edit_spoils_the_checksum() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..500 {
            let mut content = Vec::from_iter((0..rng.usize(..200)).map(|_| rng.u8(..)));
            content.extend(checksum_line(&content).into_bytes());
            assert!(has_checksum(&content));
            let at = rng.usize(..content.len());
            match rng.u8(..3) {
                0 => content[at] ^= rng.u8(1..),
                1 => content.insert(at + 1, b'x'),
                _ => drop(content.remove(at)),
            }
            assert!(!has_checksum(&content));
        }
    }
}
