//! Adds a release to a ship folder, and goes back to an earlier one.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use colltune_decision_tables::yaml::{self, Version};

use super::disk::{self, UNFINISHED};
use super::release::{RECORD, ReleaseNumber, ReleaseRecord};
use super::{CURRENT, MANIFEST, RELEASES, ReleaseFiles, ShipError, Shipment, links};

const LOCK: &str = ".ship.lock";
const LOCK_WAIT: Duration = Duration::from_secs(60);

/// Makes `files` the current release of `folder`: a new folder, or an earlier ship folder.
/// After an error, the release that was current still is.
pub fn ship(files: &ReleaseFiles, folder: &Path) -> Result<Shipment, ShipError> {
    refuse_foreign(folder, &files.names())?;
    let history = History::lock(folder)?;
    let previous = history.take_in_loose_files()?;
    let in_the_way = |name: &&PathBuf| {
        folder.join(name).symlink_metadata().is_ok() && !links::is_ours(folder, name)
    };
    if let Some(name) = files.0.keys().find(in_the_way) {
        return Err(ShipError::Occupied(folder.join(name)));
    }
    let release = history.add(files, previous)?;
    let path = history.folder.join(release.path());
    history
        .activate(release)
        .inspect_err(|_| drop(disk::remove(&path)))
}

/// Makes current the release that was current before this one was shipped.
/// Returns the number of the release that it replaces, and the release now in force.
pub fn roll_back(folder: &Path) -> Result<(ReleaseNumber, Shipment), ShipError> {
    let no_earlier = || ShipError::NoEarlierRelease(folder.into());
    refuse_foreign(folder, &BTreeSet::new())?;
    if !folder.join(RELEASES).is_dir() {
        return Err(no_earlier());
    }
    let history = History::lock(folder)?;
    let current = history.take_in_loose_files()?.ok_or_else(no_earlier)?;
    let previous = history.record(current)?.previous.ok_or_else(no_earlier)?;
    let path = history.folder.join(previous.path());
    let mut files = history.record(previous)?.files.into_iter();
    if let Some(missing) = files.find(|name| !path.join(name).is_file()) {
        return Err(ShipError::Incomplete(path.join(missing)));
    }
    Ok((current, history.activate(previous)?))
}

/// Refuses a release's own folder, and a folder in which `names` are taken by other files.
fn refuse_foreign(folder: &Path, names: &BTreeSet<PathBuf>) -> Result<(), ShipError> {
    let real = folder.canonicalize().unwrap_or_default();
    if let Some(ship) = super::ship_folder_of(&real) {
        return Err(ShipError::Release(folder.into(), ship.into()));
    }
    // A shipment under way makes the lock first, and all other names valid at one instant.
    // So each mark of a ship folder is looked for after the names that it excuses.
    let has = |name: &Path| Some(folder.join(name)).filter(|path| path.exists());
    let releases = has(Path::new(RELEASES)).filter(|_| !folder.join(LOCK).exists());
    let mut others = names.iter().map(PathBuf::as_path);
    let taken = others.find_map(has).or(has(Path::new(CURRENT)));
    match taken.or(releases) {
        Some(path) if !folder.join(MANIFEST).exists() => Err(ShipError::Occupied(path)),
        _ => Ok(()),
    }
}

/// A ship folder that no other process is changing.
struct History {
    folder: PathBuf,
    _lock: File,
}

impl History {
    fn lock(folder: &Path) -> Result<Self, ShipError> {
        let folder = std::path::absolute(folder).map_err(ShipError::writing(folder))?;
        let open = || {
            disk::create_folder(&folder)?;
            let path = folder.join(LOCK);
            let lock = File::options().create(true).append(true).open(&path)?;
            disk::allow(&path, 0o444).map(|()| lock)
        };
        let lock = open().map_err(ShipError::writing(&folder))?;
        let deadline = Instant::now() + LOCK_WAIT;
        // Any other error means a file system without locks, as Lustre can be mounted.
        while let Err(TryLockError::WouldBlock) = lock.try_lock() {
            if Instant::now() > deadline {
                return Err(ShipError::Busy(folder));
            }
            std::thread::sleep(Duration::from_millis(20));
        }
        Ok(Self {
            folder,
            _lock: lock,
        })
    }

    fn record(&self, release: ReleaseNumber) -> Result<ReleaseRecord, ShipError> {
        Ok(ReleaseRecord::read(&self.folder.join(release.path()))?)
    }

    fn numbers(&self) -> impl Iterator<Item = ReleaseNumber> {
        let entries = fs::read_dir(self.folder.join(RELEASES)).into_iter();
        let number = |entry: fs::DirEntry| entry.file_name().to_str()?.parse().ok();
        let numbers = entries.flatten().flatten().filter_map(number);
        numbers.map(ReleaseNumber)
    }

    /// Writes a release, which appears whole or not at all.
    fn add(
        &self,
        files: &ReleaseFiles,
        previous: Option<ReleaseNumber>,
    ) -> Result<ReleaseNumber, ShipError> {
        let last = self.numbers().chain(previous).max();
        let record = ReleaseRecord {
            version: Version,
            release: ReleaseNumber(last.map_or(1, |last| last.0.saturating_add(1))),
            previous,
            files: files.names(),
        };
        let releases = self.folder.join(RELEASES);
        let unfinished = releases.join(UNFINISHED);
        let write = || {
            disk::remove(&unfinished)?;
            for (name, content) in &files.0 {
                disk::create_file(&unfinished.join(name), content)?;
            }
            disk::create_file(
                &unfinished.join(RECORD),
                yaml::to_string(&record).as_bytes(),
            )?;
            fs::rename(&unfinished, self.folder.join(record.release.path()))
        };
        write()
            .inspect_err(|_| drop(disk::remove(&unfinished)))
            .map_err(ShipError::writing(&self.folder))?;
        Ok(record.release)
    }

    /// A name that `release` lacks, such as another library's module, leads to the latest release
    /// before it that has the name, since a site's configuration may still use it.
    fn activate(&self, release: ReleaseNumber) -> Result<Shipment, ShipError> {
        let shipment = Shipment::of_release(&self.folder, &release.path())?;
        let mut wanted = BTreeMap::from([(RECORD.into(), CURRENT.into())]);
        let (mut record, mut source) = (Some(self.record(release)?), PathBuf::from(CURRENT));
        while let Some(ReleaseRecord {
            files, previous, ..
        }) = record
        {
            for name in files {
                wanted.entry(name).or_insert_with(|| source.clone());
            }
            source = previous.map(ReleaseNumber::path).unwrap_or_default();
            // The site may have deleted its oldest releases.
            record = previous.and_then(|previous| self.record(previous).ok());
        }
        let records = self.numbers().filter_map(|number| self.record(number).ok());
        let known = records.flat_map(|record| record.files).collect();
        links::switch(&self.folder, &release.path(), &wanted, &known)
            .map_err(ShipError::writing(&self.folder))?;
        Ok(shipment)
    }

    /// Returns the current release. Where files stand in place of its links, what they hold is
    /// kept as a release first. That is so in a folder of version 0.1, in a copy that followed
    /// links, and after an editor has replaced a link. No name changes its content meanwhile.
    fn take_in_loose_files(&self) -> Result<Option<ReleaseNumber>, ShipError> {
        let (folder, current) = (&self.folder, self.folder.join(CURRENT));
        let home = if current.is_symlink() {
            &current
        } else {
            folder
        };
        if !home.join(MANIFEST).exists() && !folder.join(MANIFEST).exists() {
            return Ok(None);
        }
        let (number, names) = ReleaseRecord::listing(home)?;
        let is_loose = |name: &PathBuf| folder.join(name).exists() && !links::is_ours(folder, name);
        let loose = BTreeSet::from_iter(names.iter().filter(|name| is_loose(name)).cloned());
        let mut in_force = ReleaseFiles::read(home, &names)?;
        in_force.0.extend(ReleaseFiles::read(folder, &loose)?.0);
        let holds_the_same =
            |path: &Path| ReleaseFiles::read(path, &names).is_ok_and(|files| files == in_force);
        let release = match number {
            Some(number) if holds_the_same(&folder.join(number.path())) => number,
            _ => self.add(&in_force, number)?,
        };
        let relink = || {
            if current.is_dir() && !current.is_symlink() {
                disk::remove(&folder.join(UNFINISHED))?;
                fs::rename(&current, folder.join(UNFINISHED))?;
            }
            disk::set_link(&current, &release.path())?;
            let mut names = loose.iter().map(PathBuf::as_path).chain([RECORD.as_ref()]);
            names.try_for_each(|name| links::point(folder, name, CURRENT.as_ref()))
        };
        if current.exists() && !current.is_symlink() && !self.is_copy(&current) {
            return Err(ShipError::Occupied(current));
        }
        relink().map_err(ShipError::writing(folder))?;
        self.relink_copies().map(|()| Some(release))
    }

    /// Whether `path` holds a release's files, unchanged.
    fn is_copy(&self, path: &Path) -> bool {
        ReleaseRecord::read(path).is_ok_and(|record| {
            let read = |folder: &Path| ReleaseFiles::read(folder, &record.files).ok();
            read(path) == read(&self.folder.join(record.release.path()))
        })
    }

    /// Turns back into links the names that led to earlier releases before a copy followed them.
    fn relink_copies(&self) -> Result<(), ShipError> {
        for number in self.numbers() {
            let release = self.folder.join(number.path());
            for name in self.record(number).into_iter().flat_map(|it| it.files) {
                let path = self.folder.join(&name);
                let same = |content| fs::read(release.join(&name)).is_ok_and(|it| it == content);
                if !path.is_symlink() && fs::read(&path).is_ok_and(same) {
                    links::point(&self.folder, &name, &number.path())
                        .map_err(ShipError::writing(&path))?;
                }
            }
        }
        Ok(())
    }
}
