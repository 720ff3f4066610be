//! Small file systems that only one test sees.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::process::Command;

use assert_cmd::prelude::*;
use nix::sched::{CloneFlags, unshare};

/// Runs `test` on a thread with mounts of its own, which its threads and children share.
pub fn with_private_mounts(test: impl FnOnce() + Send) {
    std::thread::scope(|scope| {
        scope.spawn(|| {
            unshare(CloneFlags::CLONE_NEWNS).unwrap();
            let mut private = Command::new("mount");
            private.args(["--make-rprivate", "/"]).assert().success();
            test();
        });
    });
}

pub struct Mounted(PathBuf);

impl Drop for Mounted {
    fn drop(&mut self) {
        let _ = Command::new("umount").arg("-l").arg(&self.0).status();
    }
}

pub fn mount_tmpfs(folder: &Path) -> Mounted {
    fs::create_dir_all(folder).unwrap();
    let mut mount = Command::new("mount");
    mount.args(["-t", "tmpfs", "-o", "size=64m", "none"]);
    mount.arg(folder).assert().success();
    Mounted(folder.into())
}

/// Fills a mounted folder with the file that it returns.
pub fn fill(folder: &Path) -> PathBuf {
    let path = folder.join("filler");
    let mut file = File::options()
        .create(true)
        .append(true)
        .open(&path)
        .unwrap();
    let full = io::copy(&mut io::repeat(1), &mut file).unwrap_err();
    assert_eq!(full.kind(), ErrorKind::StorageFull);
    path
}
