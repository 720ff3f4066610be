//! The names at the top of a ship folder, each a relative link to a release's file.
//!
//! Only files are linked, never `modulefiles/` itself: a link can replace a file in one step on
//! every file system, but not a folder.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::{fs, io};

use super::{CURRENT, RELEASES, disk};

/// Makes `name` lead into `release`, which is `current` or a release's path.
pub fn point(ship: &Path, name: &Path, release: &Path) -> io::Result<()> {
    let up = PathBuf::from_iter(name.iter().skip(1).map(|_| ".."));
    disk::set_link(&ship.join(name), &up.join(release).join(name))
}

/// Whether `name` is a link that [`point`] made.
pub fn is_ours(ship: &Path, name: &Path) -> bool {
    fs::read_link(ship.join(name)).is_ok_and(|target| {
        let first = target.iter().find(|&part| part != "..");
        target.ends_with(name) && first.is_some_and(|part| part == CURRENT || part == RELEASES)
    })
}

/// Makes `release` current. `wanted` says where each name leads afterwards, and the other `known`
/// names go. Until the one step, every name that exists keeps its content.
pub fn switch(
    ship: &Path,
    release: &Path,
    wanted: &BTreeMap<PathBuf, PathBuf>,
    known: &BTreeSet<PathBuf>,
) -> io::Result<()> {
    let mut added = Vec::new();
    let mut prepare_and_switch = || {
        for (name, source) in wanted {
            let is_new = !ship.join(name).exists();
            if is_new || source != Path::new(CURRENT) && is_ours(ship, name) {
                point(ship, name, source)?;
                added.extend(is_new.then(|| ship.join(name)));
            }
        }
        disk::set_link(&ship.join(CURRENT), release)
    };
    prepare_and_switch().inspect_err(|_| added.iter().for_each(|link| drop(disk::remove(link))))?;
    // The release is in force now, so nothing may fail. The next switch mends what is left.
    for name in known.iter().filter(|name| is_ours(ship, name)) {
        drop(match wanted.get(name) {
            Some(source) => point(ship, name, source),
            None => disk::remove(&ship.join(name)),
        });
    }
    Ok(())
}
