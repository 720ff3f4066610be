//! What a site promises about its programs.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::ParseError;

/// A site's promise about its programs, which admits more algorithms.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Assumption {
    /// Every reduction uses a commutative operation.
    Commutative,
    /// All ranks of a call pass the same datatype and count.
    SameDatatypes,
}

impl Assumption {
    pub const ALL: [Self; 2] = [Self::Commutative, Self::SameDatatypes];

    pub fn name(self) -> &'static str {
        match self {
            Self::Commutative => "commutative",
            Self::SameDatatypes => "same-datatypes",
        }
    }
}

impl FromStr for Assumption {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let named = |promise: &Self| promise.name().eq_ignore_ascii_case(text.trim());
        let found = Self::ALL.into_iter().find(named);
        found.ok_or_else(|| ParseError::new(text, "commutative or same-datatypes"))
    }
}

impl fmt::Display for Assumption {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
