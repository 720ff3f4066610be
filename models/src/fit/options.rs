//! What a fit is asked for.

use colltune_decision_tables::{Choice, Collective, ParseError, Procs};
use colltune_libraries::catalogue::Abilities;
use serde::{Deserialize, Serialize};

use crate::profile::Profile;

/// A kind of tree.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[derive(strum::Display, strum::EnumString, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
#[strum(parse_err_ty = ParseError, parse_err_fn = unknown_model)]
pub enum Model {
    /// The least time lost for its number of leaves.
    Optimal,
    /// Greedy splits by the Gini impurity of the winners.
    Cart,
    /// Halves both axes at once.
    Quadtree,
}

impl Model {
    pub const ALL: [Self; 3] = [Self::Optimal, Self::Cart, Self::Quadtree];

    pub fn name(self) -> &'static str {
        self.into()
    }
}

fn unknown_model(text: &str) -> ParseError {
    ParseError::new(text, "optimal, cart or quadtree")
}

/// What a runtime can run safely, and what its tuning format can say.
pub trait Limits: Sync {
    /// Whether a rule may pick `choice` for this many processes. Never asked about the default.
    fn admits(&self, collective: &Collective, choice: &Choice, procs: Procs) -> bool;

    fn format(&self, collective: &Collective) -> Abilities;
}

/// Admits every choice and every test.
pub struct Unlimited;

impl Limits for Unlimited {
    fn admits(&self, _: &Collective, _: &Choice, _: Procs) -> bool {
        true
    }

    fn format(&self, _: &Collective) -> Abilities {
        Abilities::ANYTHING
    }
}

/// Cross-validation settles whatever is `None`.
#[derive(Clone, Copy)]
pub struct FitOptions<'a> {
    pub model: Option<Model>,
    pub max_leaves: Option<usize>,
    pub max_depth: Option<usize>,
    /// The least gain for which a rule replaces the default: 0.05 is 5%. `None` follows the noise.
    pub min_gain: Option<f64>,
    pub seed: u64,
    pub limits: &'a dyn Limits,
    /// With a profile, the tree is fitted for the time of its calls.
    pub workload: Option<&'a Profile>,
}

impl Default for FitOptions<'_> {
    fn default() -> Self {
        Self {
            model: None,
            max_leaves: None,
            max_depth: None,
            min_gain: None,
            seed: 0,
            limits: &Unlimited,
            workload: None,
        }
    }
}
