//! A table as the shared object reads it: one rule a line, with tabs between the fields.

use alloc::ffi::CString;
use alloc::vec::Vec;
use core::fmt;
use core::ops::RangeInclusive;

use colltune_algorithms::algo::{Algorithm, Kind};

/// The rules' name in a release.
pub const FILE: &str = "algorithms.txt";

/// An algorithm, and the calls that get it. No two rules share a call.
#[derive(Clone, Debug, PartialEq)]
pub struct Rule {
    pub procs: RangeInclusive<u64>,
    pub nodes: RangeInclusive<u64>,
    pub ranks_per_node: RangeInclusive<u64>,
    /// Holds 1 if a count of ranks may be a power of two, and 0 if it may be none.
    pub power_of_two: RangeInclusive<u64>,
    pub bytes: RangeInclusive<u64>,
    pub algorithm: Algorithm,
    /// The algorithm as the table spells it.
    pub label: CString,
}

impl Rule {
    /// The rule for every call of the algorithm's collective.
    pub fn always(algorithm: Algorithm, label: &str) -> Self {
        let all = || 0..=u64::MAX;
        Self {
            procs: all(),
            nodes: all(),
            ranks_per_node: all(),
            power_of_two: all(),
            bytes: all(),
            algorithm,
            label: CString::new(label).unwrap_or_default(),
        }
    }

    pub fn holds_layout(&self, procs: u64, nodes: u64) -> bool {
        self.procs.contains(&procs)
            && self.nodes.contains(&nodes)
            && self.ranks_per_node.contains(&procs.div_ceil(nodes))
            && self.power_of_two.contains(&procs.is_power_of_two().into())
    }

    /// `None` unless every line is a rule as `Display` writes it.
    pub fn read_all(text: &str) -> Option<Vec<Self>> {
        text.lines().map(Self::read).collect()
    }

    fn read(line: &str) -> Option<Self> {
        let [kind, name, numbers, label] = *Vec::from_iter(line.split('\t')) else {
            return None;
        };
        let kind = Kind::ALL.into_iter().find(|it| it.name() == kind)?;
        let mut numbers = numbers.split(' ').map(|number| number.parse::<u64>().ok());
        let mut value = || u32::try_from(numbers.next()??).ok();
        let algorithm = Algorithm::with_values(kind, name, [value()?, value()?, value()?])?;
        let mut range = || Some(numbers.next()??..=numbers.next()??);
        Some(Self {
            procs: range()?,
            nodes: range()?,
            ranks_per_node: range()?,
            power_of_two: range()?,
            bytes: range()?,
            algorithm,
            label: CString::new(label).ok()?,
        })
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (entry, [segment, fanout, radix]) = (self.algorithm.entry(), self.algorithm.values());
        write!(
            f,
            "{}\t{}\t{segment} {fanout} {radix}",
            entry.kind.name(),
            entry.name
        )?;
        for range in [
            &self.procs,
            &self.nodes,
            &self.ranks_per_node,
            &self.power_of_two,
            &self.bytes,
        ] {
            write!(f, " {} {}", range.start(), range.end())?;
        }
        writeln!(f, "\t{}", self.label.to_string_lossy())
    }
}
