//! The settings that say what to run ranks on.

use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use colltune_algorithms::Transport;
use colltune_libraries::TargetName;
use serde::Serialize;

/// Stores a setting as the text that its flag takes.
macro_rules! serialize_as {
    ($type:ty, $text:expr) => {
        impl serde::Serialize for $type {
            fn serialize<S: serde::Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
                let text: fn(&Self) -> String = $text;
                to.serialize_str(&text(self))
            }
        }
    };
}
pub(crate) use serialize_as;

/// Which runtime to start, how and where.
#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct RuntimeSettings {
    pub runtime: Option<RuntimeName>,
    pub via: Option<Via>,
    pub launcher: Option<String>,
    pub library: Option<PathBuf>,
    pub transport: Option<Transport>,
    pub hostfile: Option<PathBuf>,
    pub timeout: Option<TimeSpan>,
}

/// The value of `--via`: whose algorithms an MPI library runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Via {
    #[default]
    Native,
    Preload,
}

impl FromStr for Via {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let named = |via: &Self| via.to_string().eq_ignore_ascii_case(text.trim());
        [Self::Native, Self::Preload]
            .into_iter()
            .find(named)
            .ok_or("it is native or preload")
    }
}

/// The value of `--runtime`.
#[derive(Clone, Debug, Default, PartialEq, derive_more::Display)]
pub enum RuntimeName {
    #[default]
    #[display("auto")]
    Auto,
    Target(TargetName),
    #[display("replay:{}", _0.display())]
    Replay(PathBuf),
    #[display("simgrid:{}", _0.display())]
    SimGrid(PathBuf),
}

impl RuntimeName {
    pub fn has_ranks(&self) -> bool {
        !matches!(self, Self::Replay(_) | Self::SimGrid(_))
    }
}

impl FromStr for RuntimeName {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (name, path) = text.split_once(':').unwrap_or((text, ""));
        Ok(match (name.to_lowercase().as_str(), path.is_empty()) {
            ("replay", false) => Self::Replay(path.into()),
            ("simgrid", false) => Self::SimGrid(path.into()),
            ("auto", true) => Self::Auto,
            _ => Self::Target(text.parse().map_err(|_| {
                format!(
                    "the runtimes are auto, {}, replay:CSV and simgrid:PLATFORM.xml",
                    TargetName::list()
                )
            })?),
        })
    }
}

serialize_as!(RuntimeName, Self::to_string);

/// A length of time such as `90s` or `1h 30m`, above zero and up to a year. A bare number is seconds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct TimeSpan(pub Duration);

impl FromStr for TimeSpan {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const YEAR: Duration = Duration::from_secs(365 * 24 * 3600);
        let time = match text.trim().parse() {
            Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
            Err(_) => humantime::parse_duration(text).ok(),
        };
        time.filter(|time| !time.is_zero() && *time <= YEAR)
            .map(Self)
            .ok_or("a time is such as 30 (seconds), 30s or 10m, and lies between zero and a year")
    }
}

serialize_as!(TimeSpan, |it| humantime::format_duration(it.0).to_string());
