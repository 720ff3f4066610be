//! What a site promises about its programs.

use std::str::FromStr;

use serde::{Deserialize, Serialize};
use strum::{Display, IntoStaticStr};

use crate::ParseError;

/// A site's promise about its programs, which admits more algorithms.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[derive(Display, IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum Assumption {
    /// Every reduction uses a commutative operation.
    Commutative,
    /// All ranks of a call pass the same datatype and count.
    SameDatatypes,
    /// Collectives get only predefined datatypes, and none of the pairs such as `MPI_DOUBLE_INT`.
    /// All ranks then pass the same one, so this includes [`Self::SameDatatypes`].
    BasicDatatypes,
    /// Where MPI ignores a count and a datatype, all those ranks pass the same count, and a real
    /// datatype or `MPI_DATATYPE_NULL`.
    ValidIgnoredArguments,
    /// No call moves 2 GiB or more, counted over the blocks of all ranks.
    #[serde(rename = "under-2gib")]
    #[strum(serialize = "under-2gib")]
    Under2GiB,
}

impl Assumption {
    pub const ALL: [Self; 5] = [
        Self::Commutative,
        Self::SameDatatypes,
        Self::BasicDatatypes,
        Self::ValidIgnoredArguments,
        Self::Under2GiB,
    ];

    pub fn name(self) -> &'static str {
        self.into()
    }
}

impl FromStr for Assumption {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let named = |promise: &Self| promise.name().eq_ignore_ascii_case(text.trim());
        let found = Self::ALL.into_iter().find(named);
        found.ok_or_else(|| ParseError::new(text, "commutative, same-datatypes, basic-datatypes, valid-ignored-arguments or under-2gib"))
    }
}
