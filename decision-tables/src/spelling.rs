//! How conditions, ranges and layouts are spelled in a table's file.

use std::fmt;
use std::ops::RangeInclusive;
use std::str::FromStr;

use crate::tree::Test;
use crate::{Bytes, Nodes, ParseError, Procs};

/// A test and the answer that a rule waits for: `bytes < 4 KiB`, `procs >= 8`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Condition {
    pub test: Test,
    pub answer: bool,
}

impl FromStr for Condition {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let mut squeezed = text.to_lowercase();
        squeezed.retain(|c| !c.is_whitespace() && c != '_');
        let parsed = match &*squeezed {
            "procsisapoweroftwo" => Some((Test::ProcsPowerOfTwo, true)),
            "procsisnotapoweroftwo" => Some((Test::ProcsPowerOfTwo, false)),
            _ => comparison(&squeezed),
        };
        let expected = "one comparison of bytes, procs, nodes or ranks_per_node by <, <=, > or \
                        >=, nor `procs is a power of two` (nest `rules` to combine tests)";
        let (test, answer) = parsed.ok_or_else(|| ParseError::new(text, expected))?;
        Ok(Self { test, answer })
    }
}

fn comparison(text: &str) -> Option<(Test, bool)> {
    let (axis, rest) = text.split_at(text.find(['<', '>'])?);
    let below = rest.starts_with('<');
    let number = rest[1..].strip_prefix('=');
    let Bytes(limit) = number.unwrap_or(&rest[1..]).parse().ok()?;
    // `<= n` is `< n + 1`, and `> n` is its opposite.
    let limit = limit.checked_add(u64::from(below == number.is_some()))?;
    let count = u32::try_from(limit).ok();
    let test = match axis {
        "bytes" => Test::BytesBelow(Bytes(limit)),
        "procs" => Test::ProcsBelow(Procs(count?)),
        "nodes" => Test::NodesBelow(Nodes(count?)),
        "rankspernode" => Test::RanksPerNodeBelow(count?),
        _ => return None,
    };
    Some((test, below))
}

impl fmt::Display for Condition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (sign, is) = if self.answer {
            ("<", "is")
        } else {
            (">=", "is not")
        };
        f.pad(&match self.test {
            Test::BytesBelow(Bytes(n)) if n == 0 || !n.is_multiple_of(1024) => {
                format!("bytes {sign} {n}")
            }
            Test::BytesBelow(size) => format!("bytes {sign} {size}"),
            Test::ProcsBelow(count) => format!("procs {sign} {count}"),
            Test::NodesBelow(count) => format!("nodes {sign} {count}"),
            Test::RanksPerNodeBelow(count) => format!("ranks_per_node {sign} {count}"),
            Test::ProcsPowerOfTwo => format!("procs {is} a power of two"),
        })
    }
}

/// Both ends included: `2 to 64`. Also reads `2:64`, `2..64`, `2-64` and `2`.
#[derive(derive_more::Display)]
#[display("{} to {}", _0.start(), _0.end())]
#[display(bound(T: fmt::Display))]
pub struct Span<T>(pub RangeInclusive<T>);

impl<T: FromStr<Err = ParseError> + Ord> FromStr for Span<T> {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let ends = [" to ", ":", "..", "-"]
            .iter()
            .find_map(|gap| text.split_once(gap));
        let (first, last) = ends.unwrap_or((text, text));
        let range = first.parse()?..=last.parse()?;
        match range.is_empty() {
            true => Err(ParseError::new(text, "a rising range such as `2 to 64`")),
            false => Ok(Self(range)),
        }
    }
}

/// Process counts on node counts: `4 on 1, 4 on 2`.
#[derive(Default, PartialEq)]
pub struct Layouts(pub Vec<(Procs, Nodes)>);

impl FromStr for Layouts {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let layout = |text: &str| match text.split_once("on") {
            Some((procs, nodes)) => Ok((procs.parse()?, nodes.parse()?)),
            None => Err(ParseError::new(
                text.trim(),
                "procs on nodes, such as `8 on 2`",
            )),
        };
        let sorted: Result<std::collections::BTreeSet<_>, _> =
            text.split(',').map(layout).collect();
        Ok(Self(sorted?.into_iter().collect()))
    }
}

impl fmt::Display for Layouts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let layouts: Vec<_> = self.0.iter().map(|(p, n)| format!("{p} on {n}")).collect();
        f.write_str(&layouts.join(", "))
    }
}
