//! Units of time and size, as flags and column headings state them.

use std::str::FromStr;

use colltune_decision_tables::{Bytes, ParseError};

use crate::timings::Micros;
use crate::timings::sheet::column_name;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TimeUnit {
    Nanoseconds,
    Microseconds,
    Milliseconds,
    Seconds,
}

impl TimeUnit {
    /// Moves the decimal point, since a product would turn 0.00481 ms into 4.8100000000000005.
    /// `None` if the result is out of a number's range.
    pub(super) fn micros(self, time: f64) -> Option<Micros> {
        let places = match self {
            Self::Nanoseconds => -3,
            Self::Microseconds => return Some(Micros(time)),
            Self::Milliseconds => 3,
            Self::Seconds => 6,
        };
        let micros: f64 = format!("{time}e{places}").parse().ok()?;
        micros.is_normal().then_some(Micros(micros))
    }
}

impl FromStr for TimeUnit {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        match &*column_name(text) {
            "ns" | "nsec" | "nanoseconds" => Ok(Self::Nanoseconds),
            "us" | "usec" | "microseconds" => Ok(Self::Microseconds),
            "ms" | "msec" | "milliseconds" => Ok(Self::Milliseconds),
            "s" | "sec" | "seconds" => Ok(Self::Seconds),
            _ => Err(ParseError::new(text, "one of ns, us, ms and s")),
        }
    }
}

/// The unit that one word of a heading names: `bytes`, `kb`, `mib`.
pub(super) fn size_unit(word: &str) -> Option<Bytes> {
    match word {
        "b" | "byte" | "bytes" => Some(Bytes(1)),
        "kb" | "kib" | "mb" | "mib" => format!("1{word}").parse().ok(),
        _ => None,
    }
}
