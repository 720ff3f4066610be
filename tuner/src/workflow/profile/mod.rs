//! Runs a command with the profiler in its ranks, and gathers what they report.

mod collector;
mod merge;
mod summary;

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result};
use colltune_libraries::{preload, ship};
use colltune_models::profile::Profile;
use colltune_preload::report::COLLECTOR;
use colltune_preload::{PROFILER, PROFILER_FILE};
use tempfile::TempDir;

use self::collector::Listener;
pub use self::merge::RankCounts;
pub use self::summary::ProfileSummary;

/// The profiler in a folder of its own, and the collector that its ranks report to.
pub struct Profiler {
    folder: TempDir,
    listener: Listener,
}

impl Profiler {
    /// Ranks load the profiler from the user's cache folder, which nodes most often share, or
    /// without one from `beside`. They write nothing.
    pub fn start(beside: &Path) -> Result<Self> {
        let cache = env::var_os("XDG_CACHE_HOME")
            .map(PathBuf::from)
            .or(env::home_dir().map(|it| it.join(".cache")));
        let make = |place: &Path| {
            fs::create_dir_all(place)?;
            tempfile::Builder::new()
                .prefix(".colltune-profile")
                .tempdir_in(place.canonicalize()?)
        };
        let folder = cache
            .and_then(|it| make(&it).ok())
            .map_or_else(|| make(beside), Ok);
        let (folder, listener) = (
            folder.context("cannot write the profiler into a folder")?,
            Listener::start()?,
        );
        let forwarding = preload::forwarding()
            .files
            .into_iter()
            .map(|(name, text)| (name, text.into_bytes()));
        let own = [
            (PROFILER_FILE, PROFILER.into()),
            (COLLECTOR, listener.collector.to_string().into_bytes()),
        ];
        for (name, content) in own.into_iter().chain(forwarding) {
            let path = folder.path().join(name);
            fs::write(&path, content)
                .with_context(|| format!("cannot write {}", path.display()))?;
        }
        Ok(Self { folder, listener })
    }

    /// Has every rank that `command` starts load the profiler.
    pub fn add_to(&self, command: &mut Command) {
        for item in preload::forwarding().items(PROFILER_FILE, ship::is_plain(self.folder.path())) {
            let set = command.get_envs().find(|(name, _)| *name == item.variable);
            let earlier = set.map_or_else(
                || env::var_os(item.variable),
                |(_, value)| value.map(OsStr::to_owned),
            );
            let mut value = OsString::from(if item.in_release {
                self.folder.path()
            } else {
                Path::new("")
            });
            value.push(&item.text);
            if let Some(earlier) = earlier.filter(|it| !it.is_empty()) {
                value.extend([item.separator.to_string().into(), earlier]);
            }
            command.env(item.variable, value);
        }
    }

    /// Call it once the command has ended.
    pub fn finish(self) -> (Profile, RankCounts) {
        self.listener.finish().into_profile()
    }
}
