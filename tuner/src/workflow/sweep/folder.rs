//! The run folder, and its `run.yaml`.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use colltune_decision_tables::files::read_text;
use colltune_decision_tables::yaml;
use colltune_libraries::ship;
use colltune_models::output::{self, OutputKind};
use colltune_models::run::RunRecord;
use colltune_models::timings;
use serde::Serialize;
use serde_json::{Map, Value};

use super::settings::PRIVATE_LAUNCHER;
use super::{Purpose, RunSettings};
use crate::cluster::batch::has_script;
use crate::cluster::secrets;

const PROGRESS: &str = "progress.json";
const DEFAULT_NAME: &str = "colltune-run";
/// What `tune` writes besides a sweep's files, the report and `ship/`.
const TUNE_FILES: [(&str, &OutputKind); 4] = [
    (PROGRESS, &output::PROGRESS),
    ("doctor.json", &output::DIAGNOSIS),
    ("table.yaml", &output::TABLE),
    ("verify.json", &output::VERIFICATION),
];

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
        let empty = ["", timings::HEADER, timings::HEADER_WITH_CONDITIONS];
        empty.iter().all(|header| header.len() as u64 != length)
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
        let shown = settings.to_show();
        if let Some(whole) = &settings.runtime.launcher
            && shown.runtime.launcher != settings.runtime.launcher
        {
            let text = format!("{}{whole}\n", output::LAUNCHER_HEADER);
            output::LAUNCHER.write_private(&self.0.join(PRIVATE_LAUNCHER), text)?;
        }
        self.hide_values_in_results()?;
        let recorded: Map<String, Value> = serde_json::from_str(&secrets::to_json(record)?)?;
        // An empty mapping would be written as `{}`, which no key may follow.
        let settings = Some(shown.entries()).filter(|entries| !entries.is_empty());
        let text = format!(
            "# The settings of a colltune run. Usable as --config.\n{}\n# What the run found. --config ignores it.\n{}",
            settings.as_ref().map(yaml::to_string).unwrap_or_default(),
            yaml::to_string(&recorded),
        );
        Ok(output::RUN_SETTINGS.write(&self.0.join("run.yaml"), text)?)
    }

    /// A folder of the first release has the launcher's values in its results. That must end
    /// before `run.yaml` stops saying which they are.
    fn hide_values_in_results(&self) -> Result<()> {
        for name in ["doctor.json", "verify.json"] {
            let text = read_text(&self.0.join(name)).unwrap_or_default();
            let Ok(stored) = serde_json::from_str::<Value>(&text) else {
                continue;
            };
            let mut hidden = stored.clone();
            secrets::seen().hide_in(&mut hidden);
            if hidden != stored {
                self.write_json(name, &hidden)?;
            }
        }
        Ok(())
    }

    /// Writes `doctor.json` or `verify.json`.
    pub fn write_json(&self, name: &str, value: &impl Serialize) -> Result<()> {
        let (_, kind) = TUNE_FILES
            .iter()
            .find(|it| it.0 == name)
            .expect("the file is listed");
        Ok(kind.write(&self.0.join(name), secrets::to_json(value)?)?)
    }

    /// Fails if a file that the command will write is taken by one of another kind.
    pub fn check_files(&self, purpose: Purpose) -> Result<()> {
        let tunes = TUNE_FILES
            .into_iter()
            .chain(output::REPORT_FILES)
            .filter(|_| purpose == Purpose::Tune);
        let mut files = tunes.chain([("run.yaml", &output::RUN_SETTINGS)]);
        Ok(files.try_for_each(|(name, kind)| kind.check(&self.0.join(name)))?)
    }

    pub fn timings(&self) -> PathBuf {
        self.0.join("timings.csv")
    }

    /// What an unfinished `tune` has verified so far.
    pub fn progress(&self) -> PathBuf {
        self.0.join(PROGRESS)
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
