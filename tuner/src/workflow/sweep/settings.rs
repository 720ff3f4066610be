//! A run's settings: flags, over a `--config` file or an earlier `run.yaml`.
//!
//! A file's keys are turned into flags, so both are read by the same code and cannot drift apart.

use std::path::Path;

use anyhow::{Result, bail};
use clap::Parser;
use clap::error::{ContextKind, ErrorKind};
use colltune_decision_tables::files::{ReadError, read_text};
use colltune_decision_tables::{Collective, yaml};
use colltune_models::run::RECORD_KEYS;
use serde::Serialize;
use serde_json::{Map, Value};

use super::lists::{NumberList, SweepBudget};
use crate::cli::fit::FitFlags;
use crate::cluster::RuntimeFlags;

#[derive(clap::Args, Clone, Debug, Default, Serialize)]
#[command(next_help_heading = "Grid")]
#[serde(rename_all = "kebab-case")]
pub struct GridFlags {
    /// Of bcast, reduce, allreduce, allgather, alltoall, reduce_scatter, reduce_scatter_block,
    /// gather, scatter, barrier and pingpong [default: the first three]
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    pub collectives: Vec<Collective>,
    /// Measure only these, such as default,binomial or bcast:chain [default: all]
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    pub algorithms: Vec<String>,
    /// Never measure or choose these, such as ring or allreduce:ring
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    pub exclude: Vec<String>,
    /// Process counts: a list such as 2,6,8, or a range that doubles, such as 2:64
    /// [default: a spread over the hosts]
    #[arg(long, value_name = "COUNTS", value_parser = NumberList::parse_counts)]
    pub procs: Option<NumberList>,
    /// Node counts, in the same forms
    #[arg(long, value_name = "COUNTS", value_parser = NumberList::parse_counts)]
    pub nodes: Option<NumberList>,
    /// Ranks on each node, in the same forms
    #[arg(long, visible_alias = "ppn", value_name = "COUNTS", value_parser = NumberList::parse_counts)]
    pub ranks_per_node: Option<NumberList>,
    /// Message sizes: a list such as 8,100,4K, or a range that doubles [default: 4:4M]
    #[arg(long, value_name = "SIZES")]
    pub sizes: Option<NumberList>,
    /// Stop measuring after this time (10m), or this share of the grid (25%)
    #[arg(long, value_name = "TIME|SHARE")]
    pub budget: Option<SweepBudget>,
}

#[derive(Parser, Clone, Debug, Default, Serialize)]
#[command(
    no_binary_name = true,
    args_override_self = true,
    disable_help_flag = true
)]
pub struct RunSettings {
    #[command(flatten)]
    #[serde(flatten)]
    pub runtime: RuntimeFlags,
    #[command(flatten)]
    #[serde(flatten)]
    pub grid: GridFlags,
    #[command(flatten)]
    #[serde(flatten)]
    pub fit: FitFlags,
}

impl RunSettings {
    pub fn read(path: &Path) -> Result<Self> {
        let text = read_text(path)?;
        let entries = yaml::parse::<Option<Map<String, Value>>>(&text, path)?.unwrap_or_default();
        let mut flags = Vec::new();
        for (key, value) in entries
            .iter()
            .filter(|(key, _)| !RECORD_KEYS.contains(&key.as_str()))
        {
            let line = text
                .lines()
                .position(|line| line.split(':').next() == Some(key));
            let fault = |cause| {
                ReadError::new(path, line.map(|index| index + 1), format!("{key}: {cause}"))
            };
            let flag = as_flag(key, value).map_err(|error| fault(error.to_string()))?;
            Self::try_parse_from(&flag).map_err(|error| fault(cause_of(&error)))?;
            flags.extend(flag);
        }
        Ok(Self::try_parse_from(flags)?)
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

    /// These settings, with `other`'s wherever these are unset.
    pub fn over(&self, other: &Self) -> Result<Self> {
        let mut entries = other.entries();
        entries.extend(self.entries());
        let flags: Result<Vec<_>> = entries
            .iter()
            .map(|(key, value)| as_flag(key, value))
            .collect();
        Ok(Self::try_parse_from(flags?.into_iter().flatten())?)
    }
}

fn as_flag(key: &str, value: &Value) -> Result<Option<String>> {
    let word = |value: &Value| match value {
        Value::String(text) => Ok(text.clone()),
        Value::Number(_) | Value::Bool(_) => Ok(value.to_string()),
        _ => bail!("expected a value or a list of values"),
    };
    let text = match value {
        Value::Null => return Ok(None),
        Value::Array(list) if list.is_empty() => return Ok(None),
        Value::Array(list) if key == "launcher" => {
            let words = list.iter().map(word).collect::<Result<Vec<_>>>()?;
            shlex::try_join(words.iter().map(String::as_str))?
        }
        Value::Array(list) => list.iter().map(word).collect::<Result<Vec<_>>>()?.join(","),
        _ => word(value)?,
    };
    Ok(Some(format!(
        "--{}={text}",
        key.to_lowercase().replace('_', "-")
    )))
}

fn cause_of(error: &clap::Error) -> String {
    match (error.kind(), error.get(ContextKind::SuggestedArg)) {
        (ErrorKind::UnknownArgument, Some(similar)) => {
            format!("there is no such setting; did you mean `{}`?", similar.to_string().trim_start_matches('-'))
        }
        (ErrorKind::UnknownArgument, None) => "there is no such setting; the keys are the runtime, grid and fit flags of `colltune tune`".into(),
        _ => error.to_string().lines().next().unwrap_or_default().trim_start_matches("error: ").into(),
    }
}
