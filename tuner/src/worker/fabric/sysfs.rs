//! Reads `/sys` and `/proc`, or a made-up tree of the same shape.
//!
//! Drivers leave out files and refuse reads, so whatever cannot be read is simply absent.

use std::fs;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use itertools::Itertools;

/// A folder of the kernel's attribute files.
#[derive(Clone, Debug)]
pub struct SysfsDir(PathBuf);

/// One port of an RDMA device.
pub struct PortDir {
    /// As in `mlx5_0:1`.
    pub name: String,
    pub device: SysfsDir,
    pub port: SysfsDir,
}

impl SysfsDir {
    pub fn new(path: &Path) -> Self {
        Self(path.into())
    }

    pub fn text(&self, file: &str) -> Option<String> {
        Some(fs::read_to_string(self.0.join(file)).ok()?.trim().into())
    }

    pub fn number<T: FromStr>(&self, file: &str) -> Option<T> {
        self.text(file)?.parse().ok()
    }

    pub fn has(&self, entry: &str) -> bool {
        self.0.join(entry).exists()
    }

    /// What `folder` holds, sorted by name.
    pub fn entries(&self, folder: &str) -> Vec<(String, SysfsDir)> {
        let entries = fs::read_dir(self.0.join(folder)).into_iter().flatten();
        let named = |it: fs::DirEntry| (it.file_name().to_string_lossy().into(), Self(it.path()));
        let sorted = entries.flatten().sorted_by_key(fs::DirEntry::file_name);
        sorted.map(named).collect()
    }

    /// Every RDMA port under this root.
    pub fn rdma_ports(&self) -> Vec<PortDir> {
        let mut ports = Vec::new();
        for (name, device) in self.entries("sys/class/infiniband") {
            for (number, port) in device.entries("ports") {
                let (name, device) = (format!("{name}:{number}"), device.clone());
                ports.push(PortDir { name, device, port });
            }
        }
        ports
    }
}

/// A made-up root that holds the given files.
#[cfg(test)]
pub fn tree(files: &[(&str, &str)]) -> (tempfile::TempDir, SysfsDir) {
    let root = tempfile::tempdir().unwrap();
    for (file, text) in files {
        let path = root.path().join(file);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, format!("{text}\n")).unwrap();
    }
    let folder = SysfsDir::new(root.path());
    (root, folder)
}
