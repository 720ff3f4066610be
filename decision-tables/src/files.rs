//! Writing a file so that a reader sees the old content or the new, never a part.

use std::fs::Permissions;
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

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
    let write = || {
        let folder = path
            .parent()
            .filter(|folder| !folder.as_os_str().is_empty());
        let mut file = tempfile::Builder::new()
            .permissions(Permissions::from_mode(0o666))
            .tempfile_in(folder.unwrap_or(Path::new(".")))?;
        file.write_all(content.as_ref())?;
        file.as_file().sync_all()?;
        file.persist(path)?;
        Ok(())
    };
    write().map_err(|cause| WriteError {
        path: path.into(),
        cause,
    })
}
