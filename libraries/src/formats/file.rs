//! A library's tuning file that has been read, in terms that all libraries share.

use std::collections::BTreeSet;
use std::fmt;

use colltune_decision_tables::{Bytes, Choice, Collective, Nodes, Procs};
use derive_more::Display;

use super::lint::LintFinding;

pub trait TuningFile: fmt::Debug {
    fn collectives(&self) -> BTreeSet<Collective>;

    /// The rules that such a call meets as messages grow.
    fn steps(&self, collective: &Collective, call: CallKind) -> FileSteps<'_>;

    fn add_tested(&self, collective: &Collective, tested: &mut TestedValues);

    /// Why colltune cannot tell what this collective gets.
    fn unclear(&self, _collective: &Collective) -> Option<LintFinding> {
        None
    }

    /// What the file is, if it steers a component above the library's algorithms.
    fn component(&self) -> Option<&'static str> {
        None
    }

    /// Whether these rules may be a mere copy of the library's own, which only the library can tell.
    fn may_copy_default(&self, _collective: &Collective) -> bool {
        false
    }

    /// What else decides where the file says `default`.
    fn note(&self) -> Option<String> {
        None
    }
}

/// Each rule holds from its threshold up to the next. Thresholds never fall, and the first is 0.
/// The library decides where there is no rule.
pub type FileSteps<'a> = Vec<(SizeThreshold, Option<&'a FileRule>)>;

/// A rule of a library's file, which is named by its line.
#[derive(Clone, Debug, PartialEq)]
pub struct FileRule {
    pub choice: Choice,
    pub(super) name: String,
}

impl FileRule {
    pub fn new(choice: Choice, line: usize) -> Self {
        Self {
            choice,
            name: format!("line {line}"),
        }
    }
}

/// All that a rule can ask about a call, except its size.
#[derive(Clone, Copy, Debug)]
pub struct CallKind<'a> {
    pub procs: Procs,
    pub nodes: Nodes,
    pub ranks_per_node: u32,
    /// Those of [`TestedValues::conditions`] that hold. None does for the common call.
    pub conditions: &'a [&'static str],
    /// Whether to read a copy of the library's own rules as it stands, rather than as `default`.
    pub reads_copies: bool,
}

/// Where the choice for one collective can change, message sizes aside.
#[derive(Clone, Debug, Default)]
pub struct TestedValues {
    /// In these three, each count may get another choice than the count below it.
    pub procs: BTreeSet<u32>,
    pub nodes: BTreeSet<u32>,
    pub ranks_per_node: BTreeSet<u32>,
    pub powers_of_two: bool,
    /// The ways in which a call can differ from the common one, such as `in place`.
    pub conditions: BTreeSet<&'static str>,
    /// What the thresholds count.
    pub units: BTreeSet<SizeUnit>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Display)]
pub enum SizeUnit {
    /// The message size, as tables count it.
    #[display("")]
    Message,
    /// That size times the process count.
    #[display(" in total")]
    Total,
    /// That size over the process count.
    #[display(" a rank")]
    PerRank,
}

/// The size from which a rule holds, as its file counts it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Display)]
#[display("{}{_0}", Bytes(*_1))]
pub struct SizeThreshold(pub SizeUnit, pub u64);

impl SizeThreshold {
    pub const ZERO: Self = Self(SizeUnit::Message, 0);

    /// The threshold as a total, by which thresholds of all units compare exactly.
    pub fn total(self, procs: Procs) -> u128 {
        let (number, procs) = (u128::from(self.1), u128::from(procs.0.max(1)));
        match self.0 {
            SizeUnit::Total => number,
            SizeUnit::Message => number * procs,
            SizeUnit::PerRank => number * procs * procs,
        }
    }

    /// The least message size that reaches it.
    pub fn message(self, procs: Procs) -> u64 {
        let size = self.total(procs).div_ceil(procs.0.max(1).into());
        size.try_into().unwrap_or(u64::MAX)
    }
}
