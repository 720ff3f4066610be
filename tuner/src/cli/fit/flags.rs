//! The flags that `fit` and `tune` share.

use std::num::NonZeroUsize;
use std::str::FromStr;

use colltune_decision_tables::ParseError;
use colltune_decision_tables::target::{Assumption, Target};
use colltune_models::fit::{FitOptions, Limits, Model};
use serde::{Serialize, Serializer};

/// Serialises to the flags' own names and spellings.
#[derive(Clone, Debug, Default, PartialEq, clap::Args, Serialize)]
#[serde(rename_all = "kebab-case")]
#[command(about = None, long_about = None, next_help_heading = "Fitting")]
pub struct FitFlags {
    /// The kind of tree: optimal, cart or quadtree [default: by cross-validation]
    ///
    /// Together with --max-leaves or --max-depth, it fits the timings exactly as they are,
    /// without smoothing.
    #[arg(long)]
    pub model: Option<Model>,
    /// The most leaves for each collective [default: by cross-validation]
    #[arg(long, value_name = "N")]
    pub max_leaves: Option<NonZeroUsize>,
    /// The most tests on the way to a leaf; for a quadtree, the most levels
    #[arg(long, value_name = "N")]
    pub max_depth: Option<usize>,
    /// The least gain for which a rule replaces the default, such as 5%; 0% takes any
    /// [default: follows the noise]
    #[arg(long, value_name = "PERCENT")]
    pub min_gain: Option<Percent>,
    /// Choose only what this target can run safely and its format can say: builtin, openmpi4,
    /// openmpi5, mpich or intel [default: the timings' runtime]
    #[arg(long = "for", value_name = "TARGET")]
    #[serde(rename = "for")]
    pub target: Option<Target>,
    /// The site's promises about its programs, which admit more algorithms: commutative,
    /// same-datatypes
    #[arg(long, value_delimiter = ',', value_name = "PROMISES")]
    pub assume: Vec<Assumption>,
    /// The same timings and seed give the same table [default: 0]
    #[arg(long, value_name = "N")]
    pub seed: Option<u64>,
}

impl FitFlags {
    pub(super) fn options<'a>(&self, limits: &'a dyn Limits) -> FitOptions<'a> {
        FitOptions {
            model: self.model,
            max_leaves: self.max_leaves.map(NonZeroUsize::get),
            max_depth: self.max_depth,
            min_gain: self.min_gain.map(|Percent(percent)| percent / 100.0),
            seed: self.seed.unwrap_or(0),
            limits,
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

impl Serialize for Percent {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&format_args!("{}%", self.0))
    }
}
