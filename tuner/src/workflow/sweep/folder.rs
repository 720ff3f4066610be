//! The run folder, and its `run.yaml`.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use colltune_decision_tables::files::write_atomically;
use colltune_decision_tables::yaml;
use colltune_libraries::ship;
use colltune_models::run::RunRecord;
use colltune_models::timings;
use serde::Serialize;
use serde_json::{Map, Value};

use super::RunSettings;
use crate::cluster::batch::has_script;

const DEFAULT_NAME: &str = "colltune-run";

#[derive(Clone, Debug)]
pub struct RunFolder(pub PathBuf);

impl RunFolder {
    /// The folder of a new run, or with `resume` of an old one. Nothing is written yet.
    pub fn choose(out: Option<&Path>, resume: bool) -> Result<Self> {
        let numbered = |number: u32| match number {
            1 => Self(DEFAULT_NAME.into()),
            _ => Self(format!("{DEFAULT_NAME}-{number}").into()),
        };
        let Some(out) = out else {
            let used = (1..).take_while(|&it| numbered(it).holds_work()).count() as u32;
            return Ok(numbered(if resume { used.max(1) } else { used + 1 }));
        };
        let folder = Self(out.into());
        if !resume && folder.holds_work() {
            bail!(
                "{} already holds a run\n  remedy: continue it with --resume, or choose another --out",
                out.display()
            );
        }
        Ok(folder)
    }

    /// A run that failed before its first measurement leaves nothing to protect.
    fn holds_work(&self) -> bool {
        let others = [self.table(), self.ship(), self.report()];
        self.has_timings() || has_script(&self.0) || others.iter().any(|path| path.exists())
    }

    pub fn has_timings(&self) -> bool {
        let length = fs::metadata(self.timings()).map_or(0, |file| file.len());
        ![0, timings::HEADER.len() as u64].contains(&length)
    }

    /// Other users' jobs must reach `ship/`, whatever the umask.
    pub fn create(&self) -> Result<()> {
        ship::create_folder(&self.0).and_then(|()| tempfile::tempfile_in(&self.0)).map(drop).map_err(|cause| {
            anyhow::anyhow!("cannot write in {}\n  cause: {cause}\n  remedy: give --out a folder that you may write in", self.0.display())
        })
    }

    /// The settings and record of the run that was begun here, if any.
    pub fn read(&self) -> Result<Option<(RunSettings, RunRecord)>> {
        let path = self.0.join("run.yaml");
        if !path.exists() {
            return Ok(None);
        }
        let record = yaml::read(&path)?;
        Ok(Some((RunSettings::read(&path)?, record)))
    }

    pub fn write(&self, settings: &RunSettings, record: &RunRecord) -> Result<()> {
        let recorded: Map<String, Value> = serde_json::from_value(serde_json::to_value(record)?)?;
        // An empty mapping would be written as `{}`, which no key may follow.
        let settings = Some(settings.entries()).filter(|entries| !entries.is_empty());
        let text = format!(
            "# The settings of a colltune run. Usable as --config.\n{}\n# What the run found. --config ignores it.\n{}",
            settings.as_ref().map(yaml::to_string).unwrap_or_default(),
            yaml::to_string(&recorded),
        );
        Ok(write_atomically(&self.0.join("run.yaml"), text)?)
    }

    pub fn write_json(&self, name: &str, value: &impl Serialize) -> Result<()> {
        Ok(write_atomically(
            &self.0.join(name),
            serde_json::to_string_pretty(value)? + "\n",
        )?)
    }

    pub fn timings(&self) -> PathBuf {
        self.0.join("timings.csv")
    }

    pub fn table(&self) -> PathBuf {
        self.0.join("table.yaml")
    }

    pub fn ship(&self) -> PathBuf {
        self.0.join("ship")
    }

    pub fn report(&self) -> PathBuf {
        self.0.join("report.html")
    }
}
