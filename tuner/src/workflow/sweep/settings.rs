//! A run's settings: flags, over a `--config` file or an earlier `run.yaml`.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::path::Path;
use std::str::FromStr;

use anyhow::{Result, bail, ensure};
use colltune_algorithms::algo::Kind;
use colltune_decision_tables::files::{ReadError, read_text};
use colltune_decision_tables::{Cell, Collective, yaml};
use colltune_libraries::TargetName;
use colltune_models::output::LAUNCHER_HEADER;
use colltune_models::profile::Profile;
use colltune_models::run::RECORD_KEYS;
use serde::Serialize;
use serde_json::{Map, Value};

use super::lists::{Counts, NumberList, SweepBudget};
use super::{Latency, LinkRate};
use crate::cluster::{RuntimeName, RuntimeSettings, Via, secrets};
use crate::workflow::fit::FitSettings;

/// The file of a run folder that holds the launcher with its values. Only its owner may read it.
pub const PRIVATE_LAUNCHER: &str = "launcher.private";

/// What a sweep measures.
#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct GridSettings {
    pub collectives: Vec<Collective>,
    pub algorithms: Vec<String>,
    pub exclude: Vec<String>,
    pub procs: Option<Counts>,
    pub nodes: Option<Counts>,
    pub ranks_per_node: Option<Counts>,
    pub sizes: Option<NumberList>,
    pub budget: Option<SweepBudget>,
    pub latency: Option<Latency>,
    pub rate: Option<LinkRate>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub allow_oversubscribed: bool,
    /// A workload's cells, which take the place of the counts and the sizes.
    #[serde(skip)]
    pub cells: BTreeSet<(Collective, Cell)>,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct RunSettings {
    #[serde(flatten)]
    pub runtime: RuntimeSettings,
    #[serde(flatten)]
    pub grid: GridSettings,
    #[serde(flatten)]
    pub fit: FitSettings,
}

/// A setting that may be unset: one value, or a list with commas.
trait SettingValue: Sized {
    fn parse(text: &str) -> Result<Self, String>;
    fn is_set(&self) -> bool;
}

impl<T: FromStr<Err: Display>> SettingValue for Option<T> {
    fn parse(text: &str) -> Result<Self, String> {
        text.parse().map(Some).map_err(|cause| format!("{cause}"))
    }

    fn is_set(&self) -> bool {
        self.is_some()
    }
}

impl<T: FromStr<Err: Display>> SettingValue for Vec<T> {
    fn parse(text: &str) -> Result<Self, String> {
        let values = text.split(',').map(str::parse);
        values
            .collect::<Result<_, T::Err>>()
            .map_err(|cause| cause.to_string())
    }

    fn is_set(&self) -> bool {
        !self.is_empty()
    }
}

impl SettingValue for bool {
    fn parse(text: &str) -> Result<Self, String> {
        match text.trim().to_lowercase().as_str() {
            "true" | "yes" => Ok(true),
            "false" | "no" => Ok(false),
            _ => Err("expected true or false".into()),
        }
    }

    fn is_set(&self) -> bool {
        *self
    }
}

/// Lists each setting once: its key in a file, its value's name in messages, and its field.
macro_rules! settings {
    ($($key:literal $value:literal $part:ident.$field:ident,)*) => {
        impl RunSettings {
            pub const KEYS: &[&str] = &[$($key),*];

            /// These settings, with `other`'s wherever these are unset.
            pub fn over(mut self, other: &Self) -> Self {
                $(if !self.$part.$field.is_set() {
                    self.$part.$field.clone_from(&other.$part.$field);
                })*
                self
            }

            pub(super) fn set(&mut self, key: &str, text: &str) -> Result<(), String> {
                match if key == "ppn" { "ranks-per-node" } else { key } {
                    $($key => self.$part.$field = SettingValue::parse(text).map_err(|cause| {
                        format!("invalid value '{text}' for '--{} <{}>': {cause}", $key, $value)
                    })?,)*
                    _ => return Err(unknown(key)),
                }
                Ok(())
            }
        }
    };
}

settings! {
    "runtime" "NAME" runtime.runtime,
    "via" "WAY" runtime.via,
    "launcher" "CMD" runtime.launcher,
    "library" "PATH" runtime.library,
    "transport" "NAME" runtime.transport,
    "hostfile" "FILE" runtime.hostfile,
    "timeout" "TIME" runtime.timeout,
    "collectives" "LIST" grid.collectives,
    "algorithms" "LIST" grid.algorithms,
    "exclude" "LIST" grid.exclude,
    "procs" "COUNTS" grid.procs,
    "nodes" "COUNTS" grid.nodes,
    "ranks-per-node" "COUNTS" grid.ranks_per_node,
    "sizes" "SIZES" grid.sizes,
    "budget" "TIME|SHARE" grid.budget,
    "latency" "TIME" grid.latency,
    "rate" "RATE" grid.rate,
    "allow-oversubscribed" "BOOL" grid.allow_oversubscribed,
    "model" "MODEL" fit.model,
    "max-leaves" "N" fit.max_leaves,
    "max-depth" "N" fit.max_depth,
    "min-gain" "PERCENT" fit.min_gain,
    "for" "TARGET" fit.target,
    "assume" "PROMISES" fit.assume,
    "switch-off" "LIST" fit.switch_off,
    "seed" "N" fit.seed,
}

impl RunSettings {
    pub fn read(path: &Path) -> Result<Self> {
        let text = read_text(path)?;
        let entries = yaml::parse::<Option<Map<String, Value>>>(&text, path)?.unwrap_or_default();
        let mut settings = Self::default();
        let is_setting = |(key, _): &(&String, _)| !RECORD_KEYS.contains(&key.as_str());
        for (key, value) in entries.iter().filter(is_setting) {
            let line = text
                .lines()
                .position(|line| line.split(':').next() == Some(key));
            let fault = |cause| {
                ReadError::new(path, line.map(|index| index + 1), format!("{key}: {cause}"))
            };
            let name = key.to_lowercase().replace('_', "-");
            if let Some(text) = as_text(&name, value).map_err(|error| fault(error.to_string()))? {
                settings.set(&name, &text).map_err(fault)?;
            }
        }
        if let Some(launcher) = &mut settings.runtime.launcher {
            // The values that `run.yaml` hides lie beside it.
            let private = read_text(&path.with_file_name(PRIVATE_LAUNCHER)).unwrap_or_default();
            let whole = private
                .strip_prefix(LAUNCHER_HEADER)
                .and_then(|it| it.strip_suffix('\n'));
            if let Some(whole) = whole.filter(|it| secrets::seen().take_from(it) == *launcher) {
                *launcher = whole.into();
            }
        }
        Ok(settings)
    }

    /// These settings without the values that the launcher gives to variables.
    pub fn to_show(&self) -> Self {
        let mut shown = self.clone();
        if let Some(launcher) = &mut shown.runtime.launcher {
            *launcher = secrets::seen().take_from(launcher);
        }
        shown
    }

    /// Takes the cells that hold the profile's time, of the collectives that this run can tune.
    pub fn take_cells_from(&mut self, profile: &Profile) -> Result<()> {
        let (grid, runtime) = (&mut self.grid, &self.runtime);
        let is_native = runtime.via != Some(Via::Preload)
            && runtime.runtime != Some(RuntimeName::Target(TargetName::BUILTIN));
        let wanted = |it: &Collective| {
            (is_native || Kind::of(it).is_some())
                && (grid.collectives.is_empty() || grid.collectives.contains(it))
        };
        grid.cells = profile.hot_cells(wanted);
        ensure!(
            !grid.cells.is_empty(),
            "the workload has no call that this run can tune\n  cause: {}",
            if is_native {
                "all are nonblocking, vector collectives, empty or on one rank"
            } else {
                "only bcast, reduce and allreduce have algorithms of colltune's own"
            }
        );
        Ok(())
    }

    pub fn seed(&self) -> u64 {
        self.fit.seed.unwrap_or_default()
    }

    /// The settings that are set, by their flags' names.
    pub fn entries(&self) -> Map<String, Value> {
        let Ok(Value::Object(mut entries)) = serde_json::to_value(self) else {
            unreachable!("settings are a struct of plain values")
        };
        entries.retain(|_, value| {
            !value.is_null() && value.as_array().is_none_or(|list| !list.is_empty())
        });
        entries
    }
}

/// A file's value as it would be typed after its flag. `None` if it is empty.
fn as_text(key: &str, value: &Value) -> Result<Option<String>> {
    let word = |value: &Value| match value {
        Value::String(text) => Ok(text.clone()),
        Value::Number(_) | Value::Bool(_) => Ok(value.to_string()),
        _ => bail!("expected a value or a list of values"),
    };
    Ok(Some(match value {
        Value::Null => return Ok(None),
        Value::Array(list) if list.is_empty() => return Ok(None),
        Value::Array(list) if key == "launcher" => {
            let words = list.iter().map(word).collect::<Result<Vec<_>>>()?;
            shlex::try_join(words.iter().map(String::as_str))?
        }
        Value::Array(list) => list.iter().map(word).collect::<Result<Vec<_>>>()?.join(","),
        _ => word(value)?,
    }))
}

fn unknown(key: &str) -> String {
    let scored = RunSettings::KEYS
        .iter()
        .map(|known| (strsim::jaro(key, known), known));
    match scored.max_by(|a, b| a.0.total_cmp(&b.0)) {
        Some((0.7.., similar)) => format!("there is no such setting; did you mean `{similar}`?"),
        _ => "there is no such setting; the keys are the runtime, grid and fit flags of `colltune tune`".into(),
    }
}
