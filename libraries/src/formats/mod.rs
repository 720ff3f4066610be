//! The MPI libraries' own tuning files: reading, writing, checking and comparing them.

mod counts;
pub mod diff;
pub mod export;
pub mod lint;
pub(crate) mod plan;

use std::collections::BTreeSet;
use std::fmt;
use std::path::Path;
use std::sync::LazyLock;

use crate::Target;
use colltune_decision_tables::files::{self, ReadError};
use colltune_decision_tables::table::UNTUNED;
use colltune_decision_tables::{Bytes, Cell, Choice, Collective, Decision, Procs, Table};

use self::export::{Plans, Written};
use self::lint::{LintContext, LintFinding};
use crate::catalogue::{Catalogue, key_factor};
use colltune_decision_tables::table::Source;

/// The reader and writer of one library's tuning file.
pub trait Format {
    /// Reads a file as the library does, and fails if the library would drop it.
    fn parse(&self, text: &str) -> Result<Box<dyn TuningFile>, LintFinding>;

    fn lint(&self, text: &str, context: &LintContext) -> Vec<LintFinding>;

    /// Whether the library skips a byte-order mark that stands before this text.
    fn skips_mark_before(&self, _text: &str) -> bool {
        false
    }

    /// Writes `plans`, and keeps the other collectives of an `existing` file.
    fn write(
        &self,
        plans: &Plans,
        catalogue: &Catalogue,
        source: &Source,
        existing: Option<&str>,
    ) -> Result<Written, LintFinding>;

    /// Writes the target's [`crate::ComponentFile`] in the same way. `None` if none is needed.
    fn write_component_file(
        &self,
        _plans: &Plans,
        _catalogue: &Catalogue,
        _source: &Source,
        _existing: Option<&str>,
    ) -> Result<Option<String>, LintFinding> {
        Ok(None)
    }

    /// Whether a rule can pick this algorithm. A library may have some that can only be forced.
    fn can_name(&self, catalogue: &Catalogue, collective: &Collective, algorithm: &str) -> bool {
        catalogue.id(collective, algorithm).is_some()
    }

    /// The least key of the library that a message of `bytes` or more can have.
    fn key(&self, collective: &Collective, bytes: Bytes, procs: Procs) -> u64 {
        bytes.0.saturating_mul(key_factor(collective, procs))
    }

    /// The largest key at which a rule can start.
    fn largest_key(&self) -> u64;

    /// Whether the library would read a row of this many thresholds to its end.
    fn fits(&self, _steps: &[(u64, Choice)]) -> bool {
        true
    }

    /// A copy of a file in which the rules that pick `algorithms` give a sign when they are reached.
    fn with_canaries(
        &self,
        _text: &str,
        _algorithms: &BTreeSet<(Collective, String)>,
    ) -> Option<String> {
        None
    }
}

/// A library's tuning file that has been read.
pub trait TuningFile: fmt::Debug {
    fn collectives(&self) -> BTreeSet<Collective>;

    fn lookup(&self, collective: &Collective, cell: Cell) -> Option<&FileRule>;

    /// The process counts at which a choice can change, powers of two aside.
    fn count_cuts(&self, collective: &Collective) -> Vec<u32>;

    /// The message sizes at which a choice can change.
    fn size_cuts(&self, collective: &Collective, procs: Procs) -> Vec<u64>;

    /// Whether those sizes move with every process count.
    fn scales_with_procs(&self, collective: &Collective) -> bool;
}

/// MPI's blocking collectives, in alphabetical order with the neighbourhood ones last.
pub(crate) const COLLECTIVES: [&str; 22] = [
    "allgather",
    "allgatherv",
    "allreduce",
    "alltoall",
    "alltoallv",
    "alltoallw",
    "barrier",
    "bcast",
    "exscan",
    "gather",
    "gatherv",
    "reduce",
    "reduce_scatter",
    "reduce_scatter_block",
    "scan",
    "scatter",
    "scatterv",
    "neighbor_allgather",
    "neighbor_allgatherv",
    "neighbor_alltoall",
    "neighbor_alltoallv",
    "neighbor_alltoallw",
];

/// Anything that a command takes as `TABLE`: our YAML, or a library's own file.
#[derive(Debug)]
pub enum Tuning {
    Table(Box<Table>),
    File(Target, Box<dyn TuningFile>),
}

impl Tuning {
    /// Reads a file as its library does, and fails if the library would drop it. The format is
    /// told from the content; `target` settles what that leaves open. Given the library's file,
    /// what a tuning file only copies from the library reads as `default`.
    pub fn load(
        path: &Path,
        target: Option<Target>,
        library_file: Option<&Path>,
    ) -> Result<Self, ReadError> {
        Self::read(&files::read_text(path)?, path, target, library_file)
    }

    pub fn parse(text: &str, origin: &Path, target: Option<Target>) -> Result<Self, ReadError> {
        Self::read(text, origin, target, None)
    }

    fn read(
        text: &str,
        origin: &Path,
        target: Option<Target>,
        library_file: Option<&Path>,
    ) -> Result<Self, ReadError> {
        let target = format_of(text, origin, target);
        Ok(match target.format(library_file)? {
            Some(format) => Self::File(
                target,
                format.parse(text).map_err(|fatal| fatal.in_file(origin))?,
            ),
            None => Self::Table(Table::from_yaml(text, origin)?.into()),
        })
    }

    /// What one call gets. A library's rules are named by their line.
    pub fn lookup(&self, collective: &Collective, cell: Cell) -> Decision<'_> {
        static DEFAULT: LazyLock<Choice> = LazyLock::new(Choice::default);
        let found = match self {
            Self::Table(table) => return table.lookup(collective, cell),
            Self::File(_, file) => file.lookup(collective, cell),
        };
        found.map_or(Decision::new(&DEFAULT, UNTUNED), |outcome| {
            Decision::new(&outcome.choice, &outcome.rule)
        })
    }

    /// The collectives that the file speaks of.
    pub fn collectives(&self) -> BTreeSet<Collective> {
        match self {
            Self::Table(table) => table.trees().keys().cloned().collect(),
            Self::File(_, file) => file.collectives(),
        }
    }
}

/// A rule of a library's file, in colltune's terms.
#[derive(Clone, Debug, PartialEq)]
pub struct FileRule {
    pub choice: Choice,
    rule: String,
}

impl FileRule {
    pub fn new(choice: Choice, line: usize) -> Self {
        Self {
            choice,
            rule: format!("line {line}"),
        }
    }
}

fn without_comments(text: &str) -> impl Iterator<Item = &str> {
    text.lines()
        .map(str::trim_start)
        .filter(|line| !line.starts_with('#'))
}

pub(crate) fn is_json(text: &str) -> bool {
    let first = without_comments(text).find(|line| !line.is_empty());
    first.is_some_and(|line| line.starts_with(['{', '[']))
}

/// The target whose format the text has. [`Target::BUILTIN`] stands for our YAML.
fn format_of(text: &str, origin: &Path, given: Option<Target>) -> Target {
    let yaml_key = |line: &str| {
        let key = line
            .trim_start_matches(['{', '"', ' '])
            .split(['"', ':'])
            .next();
        line.contains(':') && matches!(key, Some("version" | "source" | "collectives"))
    };
    let named_yaml = origin
        .extension()
        .is_some_and(|ext| ext == "yaml" || ext == "yml");
    let is_table = named_yaml || (!is_json(text) && without_comments(text).any(yaml_key));
    let likeliest = || Target::all().max_by_key(|target| target.likeness(text));
    given
        .or_else(likeliest)
        .filter(|_| !is_table)
        .unwrap_or(Target::BUILTIN)
}
