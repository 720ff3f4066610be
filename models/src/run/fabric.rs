//! Which fabric a timings file was measured on. Its run folder says so, and its rows do not.

use std::path::{Path, PathBuf};

use colltune_decision_tables::table::Caveat;
use colltune_decision_tables::yaml;

use super::{Fingerprint, RunRecord};
use crate::timings::Row;

#[derive(Debug, thiserror::Error)]
#[error(
    "{} and {} come from different fabrics\n  \
     cause: the {what} is `{first}` in one and `{other}` in the other\n  \
     remedy: use each on its own, or count them alike with --merge fabric",
    paths[0].display(), paths[1].display()
)]
pub struct MixedFabrics {
    paths: Box<[PathBuf; 2]>,
    what: String,
    first: String,
    other: String,
}

/// The fabrics of the files that were read so far.
#[derive(Default)]
pub struct SeenFabrics(Vec<(PathBuf, Fingerprint)>);

impl SeenFabrics {
    /// Adds the file that holds `rows`. What only one file knows is no difference.
    pub fn add(&mut self, path: &Path, rows: &[Row]) -> Result<(), MixedFabrics> {
        let fabric = fabric(path, rows);
        for (earlier, known) in &self.0 {
            for (what, other) in &fabric {
                if let Some(first) = known.get(what).filter(|first| *first != other) {
                    return Err(MixedFabrics {
                        paths: [earlier.clone(), path.into()].into(),
                        what: what.clone(),
                        first: first.clone(),
                        other: other.clone(),
                    });
                }
            }
        }
        if self.0.iter().all(|(_, known)| *known != fabric) {
            self.0.push((path.into(), fabric));
        }
        Ok(())
    }
}

fn fabric(path: &Path, rows: &[Row]) -> Fingerprint {
    let file = path.canonicalize().ok();
    let file = file.filter(|file| file.ends_with("timings.csv"));
    // Another program's `run.yaml` says nothing.
    let record =
        file.and_then(|file| yaml::read::<RunRecord>(&file.with_file_name("run.yaml")).ok());
    let mut fabric = record.unwrap_or_default().fingerprint;
    fabric.retain(|what, _| what == "fabric" || what.starts_with("route"));
    if !rows.is_empty() {
        let marks = |caveat: &Caveat| rows.iter().any(|row| row.origin.caveats.contains(caveat));
        let unreal = [Caveat::Simulated, Caveat::Emulated]
            .into_iter()
            .find(marks);
        fabric.insert(
            "hardware".into(),
            unreal.map_or("real", Caveat::name).into(),
        );
    }
    fabric
}
