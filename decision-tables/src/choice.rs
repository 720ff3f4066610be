//! An algorithm with its parameters.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::{Bytes, ParseError};

/// An algorithm's settings, written `fanout=4 segment=8192`.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Parameters(BTreeMap<String, String>);

impl Parameters {
    /// The setting called `name`.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    /// The setting called `name`, if it is a number.
    pub fn number(&self, name: &str) -> Option<u64> {
        self.get(name)?.parse().ok()
    }

    /// Names and values, sorted by name.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(name, value)| (&**name, &**value))
    }

    /// Whether there are no settings.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl FromStr for Parameters {
    type Err = ParseError;

    /// Settings may be apart by spaces, commas or semicolons. `8K` becomes `8192`.
    fn from_str(text: &str) -> Result<Self, ParseError> {
        let settings = text.split([' ', ',', ';']).filter(|part| !part.is_empty());
        let pairs = settings.map(|setting| match setting.split_once('=') {
            Some((name, value)) if !name.is_empty() && !value.is_empty() => {
                let number = value.parse().map(|Bytes(number)| number.to_string());
                Ok((name.to_lowercase(), number.unwrap_or_else(|_| value.into())))
            }
            _ => Err(ParseError::new(setting, "a parameter such as segment=8192")),
        });
        pairs.collect::<Result<_, _>>().map(Self)
    }
}

impl fmt::Display for Parameters {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let settings: Vec<_> = self.iter().map(|(k, v)| format!("{k}={v}")).collect();
        f.pad(&settings.join(" "))
    }
}

/// What a table picks, and what a sweep measures: an algorithm with its parameters.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Choice {
    /// The runtime's own name for the algorithm, or [`Choice::DEFAULT`].
    pub algorithm: String,
    pub parameters: Parameters,
}

impl Choice {
    /// The name that leaves the choice to the library.
    pub const DEFAULT: &str = "default";

    #[doc(hidden)]
    pub fn new(algorithm: impl Into<String>, parameters: Parameters) -> Self {
        let algorithm = algorithm.into();
        Self {
            algorithm,
            parameters,
        }
    }

    /// An algorithm without parameters.
    #[doc(hidden)]
    pub fn named(algorithm: impl Into<String>) -> Self {
        Self::new(algorithm, Parameters::default())
    }

    /// This choice with one more parameter.
    #[doc(hidden)]
    pub fn with(mut self, name: &str, value: impl ToString) -> Self {
        self.parameters.0.insert(name.into(), value.to_string());
        self
    }

    /// This choice without the parameters that `is_dropped` picks by name and value.
    #[doc(hidden)]
    pub fn without(mut self, is_dropped: impl Fn(&str, &str) -> bool) -> Self {
        self.parameters
            .0
            .retain(|name, value| !is_dropped(name, value));
        self
    }

    /// Whether the library is left to choose.
    pub fn is_default(&self) -> bool {
        self.algorithm == Self::DEFAULT
    }
}

impl Default for Choice {
    fn default() -> Self {
        Self::named(Self::DEFAULT)
    }
}

impl fmt::Display for Choice {
    /// Writes `binomial`, or `chain (fanout=4 segment=8192)`.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.parameters.is_empty() {
            f.pad(&self.algorithm)
        } else {
            f.pad(&format!("{} ({})", self.algorithm, self.parameters))
        }
    }
}
