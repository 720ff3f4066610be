//! Folders, files and links that every user can read, whatever the umask.

use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

/// The name under which a link or a release is made, before it is renamed into place.
pub const UNFINISHED: &str = ".unfinished";

/// Creates `path` and its missing parents. A folder that exists keeps its mode.
pub fn create_folder(path: &Path) -> io::Result<()> {
    if path.is_dir() || path.as_os_str().is_empty() {
        return Ok(());
    }
    path.parent().map_or(Ok(()), create_folder)?;
    match fs::create_dir(path) {
        Err(_) if path.is_dir() => Ok(()),
        created => created.and_then(|()| allow(path, 0o755)),
    }
}

/// Adds `bits` to the mode of `path`.
pub fn allow(path: &Path, bits: u32) -> io::Result<()> {
    let mode = fs::metadata(path)?.permissions().mode();
    match mode & bits == bits {
        true => Ok(()),
        false => fs::set_permissions(path, Permissions::from_mode(mode | bits)),
    }
}

/// Writes a new read-only file, through to the disk.
pub fn create_file(path: &Path, content: &[u8]) -> io::Result<()> {
    path.parent().map_or(Ok(()), create_folder)?;
    let mut file = File::create_new(path)?;
    file.write_all(content)?;
    file.set_permissions(Permissions::from_mode(0o444))?;
    file.sync_all()
}

/// Makes `path` a link to `target`, in one step. The caller holds the ship folder's lock.
pub fn set_link(path: &Path, target: &Path) -> io::Result<()> {
    if fs::read_link(path).is_ok_and(|present| present == target) {
        return Ok(());
    }
    path.parent().map_or(Ok(()), create_folder)?;
    let unfinished = path.with_file_name(UNFINISHED);
    remove(&unfinished)?;
    symlink(target, &unfinished)?;
    fs::rename(unfinished, path)
}

/// Removes the link or folder at `path`, if there is one.
pub fn remove(path: &Path) -> io::Result<()> {
    match fs::remove_dir_all(path) {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(()),
        removed => removed,
    }
}
