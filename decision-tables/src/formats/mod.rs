//! The MPI libraries' own tuning files: reading, writing, checking and comparing them.

pub mod components;
mod counts;
pub mod diff;
pub mod export;
pub mod intel;
pub mod lint;
pub mod mpich;
pub mod openmpi;
mod plan;

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::LazyLock;

use crate::files::{self, ReadError};
use crate::table::UNTUNED;
use crate::target::Target;
use crate::{Cell, Choice, Collective, Decision, Table};

/// Anything that a command takes as `TABLE`: our YAML, or a library's own file.
#[derive(Clone, Debug)]
pub enum Tuning {
    Table(Box<Table>),
    OpenMpi(openmpi::Rules),
    Mpich(mpich::Selection),
    Intel(intel::Settings),
}

impl Tuning {
    /// Reads a file as its library does, and fails if the library would drop it. The format is
    /// told from the content; `target` settles what that leaves open.
    pub fn load(path: &Path, target: Option<Target>) -> Result<Self, ReadError> {
        Self::parse(&files::read_text(path)?, path, target)
    }

    pub fn parse(text: &str, origin: &Path, target: Option<Target>) -> Result<Self, ReadError> {
        let parsed = match format_of(text, origin, target) {
            Target::Builtin => return Ok(Self::Table(Table::from_yaml(text, origin)?.into())),
            Target::Mpich => mpich::Selection::parse(text).map(Self::Mpich),
            Target::Intel => intel::Settings::parse(text).map(Self::Intel),
            target => openmpi::Rules::parse(text, target).map(Self::OpenMpi),
        };
        parsed.map_err(|fatal| fatal.in_file(origin))
    }

    /// What one call gets. A library's rules are named by their line.
    pub fn lookup(&self, collective: &Collective, cell: Cell) -> Decision<'_> {
        static DEFAULT: LazyLock<Choice> = LazyLock::new(Choice::default);
        let found = match self {
            Self::Table(table) => return table.lookup(collective, cell),
            Self::OpenMpi(rules) => rules.lookup(collective, cell),
            Self::Mpich(selection) => selection.lookup(collective, cell),
            Self::Intel(settings) => settings.lookup(collective, cell),
        };
        found.map_or(
            Decision {
                choice: &DEFAULT,
                rule: UNTUNED,
            },
            |outcome| Decision {
                choice: &outcome.choice,
                rule: &outcome.rule,
            },
        )
    }

    /// The collectives that the file speaks of.
    pub fn collectives(&self) -> BTreeSet<Collective> {
        match self {
            Self::Table(table) => table.trees().keys().cloned().collect(),
            Self::OpenMpi(rules) => rules.collectives().collect(),
            Self::Mpich(selection) => selection.collectives().collect(),
            Self::Intel(settings) => settings.collectives().collect(),
        }
    }
}

/// A rule of a library's file, in colltune's terms.
#[derive(Clone, Debug, PartialEq)]
struct Outcome {
    choice: Choice,
    rule: String,
}

impl Outcome {
    fn new(choice: Choice, line: usize) -> Self {
        Self {
            choice,
            rule: format!("line {line}"),
        }
    }
}

/// The target whose format the text has. [`Target::Builtin`] stands for our YAML.
fn format_of(text: &str, origin: &Path, given: Option<Target>) -> Target {
    let code = || {
        text.lines()
            .map(str::trim_start)
            .filter(|line| !line.starts_with('#'))
    };
    let yaml_key = |line: &str| {
        let key = line
            .trim_start_matches(['{', '"', ' '])
            .split(['"', ':'])
            .next();
        line.contains(':') && matches!(key, Some("version" | "source" | "collectives"))
    };
    let json = code()
        .find(|line| !line.is_empty())
        .is_some_and(|line| line.starts_with(['{', '[']));
    let named_yaml = origin
        .extension()
        .is_some_and(|ext| ext == "yaml" || ext == "yml");
    match given {
        _ if named_yaml || (!json && code().any(yaml_key)) => Target::Builtin,
        Some(target) => target,
        None if json && !text.contains("\"collectives\"") => Target::Mpich,
        None if text.contains(intel::PREFIX) || text.contains(intel::FUNCTION) => Target::Intel,
        None => openmpi::likely_target(text),
    }
}
