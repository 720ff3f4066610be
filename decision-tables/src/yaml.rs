//! All use of `serde_yaml`, so that it can be replaced in one place.

use std::path::{Path, PathBuf};

use serde::Serialize;
use serde::de::DeserializeOwned;

/// A YAML file that cannot be read.
#[derive(Debug, thiserror::Error)]
#[error("{}: {cause}", path.display())]
pub struct YamlError {
    pub path: PathBuf,
    pub cause: String,
}

/// Reads a YAML file.
pub fn read<T: DeserializeOwned>(path: &Path) -> Result<T, YamlError> {
    let error = |cause: String| YamlError {
        path: path.into(),
        cause,
    };
    let text = std::fs::read_to_string(path).map_err(|cause| error(cause.to_string()))?;
    serde_yaml::from_str(&text).map_err(|cause| error(cause.to_string()))
}

/// Writes plain data as YAML.
pub fn to_string<T: Serialize>(value: &T) -> String {
    serde_yaml::to_string(value).expect("plain data has a YAML form")
}
