//! What a table is made for, and what a site promises about its programs.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::ParseError;

/// A runtime together with its tuning format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Target {
    Builtin,
    OpenMpi4,
    OpenMpi5,
    /// MPICH and MVAPICH.
    Mpich,
    Intel,
}

impl Target {
    pub const ALL: [Self; 5] = [
        Self::Builtin,
        Self::OpenMpi4,
        Self::OpenMpi5,
        Self::Mpich,
        Self::Intel,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Builtin => "builtin",
            Self::OpenMpi4 => "openmpi4",
            Self::OpenMpi5 => "openmpi5",
            Self::Mpich => "mpich",
            Self::Intel => "intel",
        }
    }
}

impl FromStr for Target {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let named = |target: &Self| target.name().eq_ignore_ascii_case(text.trim());
        let found = Self::ALL.into_iter().find(named);
        found.ok_or_else(|| {
            ParseError::new(text, "one of builtin, openmpi4, openmpi5, mpich and intel")
        })
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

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
