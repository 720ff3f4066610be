//! The quantities that key a table.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// Text that does not spell the value asked for.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("`{text}` is not {expected}")]
pub struct ParseError {
    text: String,
    expected: &'static str,
}

impl ParseError {
    #[doc(hidden)]
    pub fn new(text: &str, expected: &'static str) -> Self {
        let text = text.chars().take(80).collect();
        Self { text, expected }
    }
}

/// A message size as the OSU benchmarks print it: the whole vector of a broadcast or
/// reduction, and one rank's block of a gather, scatter, allgather or alltoall.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Bytes(pub u64);

/// A communicator's size.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Procs(pub u32);

/// The number of nodes that a communicator's ranks occupy.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Nodes(pub u32);

/// One point of a collective's grid.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Cell {
    pub procs: Procs,
    /// `None` where the placement is unknown.
    pub nodes: Option<Nodes>,
    pub bytes: Bytes,
}

impl Cell {
    #[doc(hidden)]
    pub fn new(procs: Procs, nodes: Option<Nodes>, bytes: Bytes) -> Self {
        Self {
            procs,
            nodes,
            bytes,
        }
    }
}

const UNITS: [(&str, u32); 4] = [("T", 40), ("G", 30), ("M", 20), ("K", 10)];

impl FromStr for Bytes {
    type Err = ParseError;

    /// Reads `4096`, `4K`, `4KB` or `4 KiB`, in any letter case. Units are powers of two.
    fn from_str(text: &str) -> Result<Self, ParseError> {
        let upper = text.trim().to_ascii_uppercase();
        let digits = upper.bytes().take_while(u8::is_ascii_digit).count();
        let (number, unit) = (&upper[..digits], upper[digits..].trim_start());
        let shift = match unit {
            "" | "B" => Some(0),
            _ => UNITS.iter().find_map(|&(letter, shift)| {
                matches!(unit.strip_prefix(letter)?, "" | "B" | "IB").then_some(shift)
            }),
        };
        shift
            .and_then(|shift| number.parse::<u64>().ok()?.checked_mul(1 << shift))
            .map(Bytes)
            .ok_or_else(|| ParseError::new(text, "a size such as 4096, 4K or 1MiB"))
    }
}

impl fmt::Display for Bytes {
    /// Writes the size exactly, in the largest unit that divides it: `4 KiB`, `1000 B`.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let divides = |&&(_, shift): &&(&str, u32)| self.0 != 0 && self.0.trailing_zeros() >= shift;
        f.pad(&match UNITS.iter().find(divides) {
            Some((letter, shift)) => format!("{} {letter}iB", self.0 >> shift),
            None => format!("{} B", self.0),
        })
    }
}

macro_rules! count {
    ($type:ident, $expected:literal) => {
        impl FromStr for $type {
            type Err = ParseError;

            fn from_str(text: &str) -> Result<Self, ParseError> {
                let count = text.parse::<Bytes>().ok();
                count
                    .and_then(|count| u32::try_from(count.0).ok())
                    .filter(|&count| count > 0)
                    .map($type)
                    .ok_or_else(|| ParseError::new(text, $expected))
            }
        }

        impl fmt::Display for $type {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }
    };
}
count!(Procs, "a process count of 1 or more");
count!(Nodes, "a node count of 1 or more");

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_take_every_documented_spelling() {
        for text in ["4096", "4K", "4k", "4KiB", "4 kb", " 4096 B"] {
            assert_eq!(text.parse(), Ok(Bytes(4096)), "{text}");
        }
        for text in ["", "K", "-1", "1.5K", "4X", "99999999999T"] {
            assert!(text.parse::<Bytes>().is_err(), "{text}");
        }
        assert!("0".parse::<Procs>().is_err());
    }

    #[test]
    fn a_printed_size_reads_back() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..1000 {
            let size = Bytes(rng.u64(..4096) << rng.u32(..50));
            assert_eq!(size.to_string().parse(), Ok(size));
        }
    }
}
