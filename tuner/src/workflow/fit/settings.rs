//! The settings that `fit` and `tune` share.

use crate::cluster::serialize_as;
use std::num::NonZeroUsize;
use std::str::FromStr;

use colltune_decision_tables::{Assumption, ParseError};
use colltune_libraries::TargetName;
use colltune_models::fit::{FitOptions, Limits, Model};
use colltune_models::profile::Profile;
use serde::Serialize;

/// How a table is fitted.
#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct FitSettings {
    pub model: Option<Model>,
    pub max_leaves: Option<NonZeroUsize>,
    pub max_depth: Option<usize>,
    pub min_gain: Option<Percent>,
    #[serde(rename = "for")]
    pub target: Option<TargetName>,
    pub assume: Vec<Assumption>,
    pub switch_off: Vec<String>,
    pub seed: Option<u64>,
}

impl FitSettings {
    pub(super) fn options<'a>(
        &self,
        limits: &'a dyn Limits,
        workload: Option<&'a Profile>,
    ) -> FitOptions<'a> {
        FitOptions {
            model: self.model,
            max_leaves: self.max_leaves.map(NonZeroUsize::get),
            max_depth: self.max_depth,
            min_gain: self.min_gain.map(|Percent(percent)| percent / 100.0),
            seed: self.seed.unwrap_or(0),
            limits,
            workload,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Percent(f64);

impl FromStr for Percent {
    type Err = ParseError;

    /// Only 0 may go without its sign, since 0.5 could mean a half or half a percent.
    fn from_str(text: &str) -> Result<Self, ParseError> {
        let signed = text.trim().strip_suffix('%');
        let number = signed.unwrap_or(text).trim().parse::<f64>().ok();
        number
            .filter(|&n| n == 0.0 || (signed.is_some() && n > 0.0 && n.is_finite()))
            .map(Self)
            .ok_or_else(|| ParseError::new(text, "a percentage such as 5%"))
    }
}

serialize_as!(Percent, |it| format!("{}%", it.0));
