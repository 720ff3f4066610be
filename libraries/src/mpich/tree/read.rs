//! Reads the tree's JSON, keeping order, repeats and lines.

use std::cell::Cell;
use std::fmt;
use std::io::{self, Read};

use serde::de::{DeserializeSeed, Deserializer, Error, MapAccess, Visitor};

use super::key::{Key, Measure};
use super::{Branch, DEFAULT_MARK, Selection, is_device, leaf_prefix, parameter_keys};
use crate::LibraryVersion;
use crate::catalogue::Catalogue;
use crate::formats::FileRule;
use crate::formats::lint::LintFinding;
use crate::mpich::MPICH;
use colltune_decision_tables::{Choice, Collective};

/// The limit of MPICH's JSON parser.
const MAX_NESTING: usize = 32;

impl Selection {
    pub(super) fn parse(text: &str) -> Result<Self, LintFinding> {
        let line = Cell::new(1);
        let mut json = serde_json::Deserializer::from_reader(LineCounter {
            rest: text.as_bytes(),
            line: &line,
        });
        let parsed = BranchList {
            line: &line,
            nesting: 1,
        }
        .deserialize(&mut json);
        let mut branches = parsed
            .and_then(|branches| json.end().map(|()| branches))
            .map_err(|error| unreadable(text, &error))?;
        if branches.iter().all(|branch| branch.collective().is_none()) {
            let cause = "this is no selection tree: it has no `collective=` at the top";
            let remedy = "start from the library's own tree, as `export` does";
            return Err(LintFinding::fault(1, cause, remedy));
        }
        // MVAPICH has the newest algorithms of MPICH, and its own.
        let catalogue = Catalogue::new(MPICH, LibraryVersion::parse("MVAPICH 4.1"));
        for branch in &mut branches {
            if let Some(collective) = branch.collective().cloned() {
                interpret(&mut branch.branches, &collective, &catalogue, true);
            }
        }
        let mut selection = Self {
            branches,
            is_device: is_device(text),
            may_hold_defaults: false,
        };
        selection.may_hold_defaults = selection.missing().is_empty();
        Ok(selection)
    }
}

/// MPICH's parser forgives more than JSON allows.
fn unreadable(text: &str, error: &serde_json::Error) -> LintFinding {
    let place = text
        .lines()
        .nth(error.line().saturating_sub(1))
        .and_then(|line| line.get(error.column().saturating_sub(1)..));
    let is_lenient = error.to_string().starts_with("trailing")
        || place.is_some_and(|it| it.starts_with(['/', '\'']));
    if error.is_syntax() && is_lenient {
        let question =
            format!("how MPICH reads this selection tree, which is not strict JSON: {error}");
        let remedy = "remove comments, stray commas and single quotes";
        return LintFinding::unclear(error.line(), question, remedy);
    }
    let cause = format!("this is no selection tree, so MPICH would crash on it: {error}");
    let remedy = "mend the JSON, in which every value is an object";
    LintFinding::fault(error.line(), cause, remedy)
}

/// Gives leaves their choices, and each `comm_size<N` its real meaning: once a test of the call
/// has been met, MPICH takes it for `<=`.
fn interpret(
    branches: &mut [Branch],
    collective: &Collective,
    catalogue: &Catalogue,
    mut settled: bool,
) {
    let (alone, mut procs_taken) = (branches.len() == 1, 0);
    for branch in branches {
        settled &= branch.key.is_of_communicator();
        match &mut branch.key {
            Key::Leaf => {
                let choice = choice_of(branch, collective, catalogue);
                branch.outcome = Some(FileRule::new(choice, branch.line));
                procs_taken = u64::MAX;
                continue;
            }
            Key::Below(Measure::Procs, limit) if !settled && !branch.text.contains('=') => {
                *limit += 1
            }
            _ if alone && branch.text == DEFAULT_MARK => {
                branch.outcome = Some(FileRule::new(Choice::default(), branch.line));
            }
            _ => {}
        }
        procs_taken = match branch.key {
            Key::Below(Measure::Procs, limit) => procs_taken.max(limit),
            _ => u64::MAX,
        };
        branch.procs_taken = procs_taken;
        interpret(&mut branch.branches, collective, catalogue, settled);
    }
}

/// The leaf's algorithm or composition, with each parameter that has not its usual value.
fn choice_of(leaf: &Branch, collective: &Collective, catalogue: &Catalogue) -> Choice {
    let text = leaf
        .text
        .replace(' ', "")
        .replace("composition=MPIDI_", "algorithm=MPIR_");
    let own = text
        .strip_prefix(&leaf_prefix(collective))
        .and_then(|rest| rest.split_once('_'));
    let name = own.map_or(text.trim_start_matches("algorithm="), |(_, name)| name);
    let entry = catalogue
        .entry(collective, name)
        .filter(|entry| entry.name == name);
    let (fixed, names) = (entry.map_or(&[][..], |entry| entry.fixed), parameter_keys());
    let settings = leaf.branches.iter().map(|it| it.text.replace(' ', ""));
    let mut choice = Choice::named(name);
    for setting in settings.filter(|it| !fixed.contains(&it.as_str())) {
        let (key, value) = setting.split_once('=').unwrap_or((&setting, ""));
        let ours = names.iter().find(|it| *it.1 == key).map_or(key, |it| it.0);
        choice = choice.with(ours, value);
    }
    match entry {
        Some(_) => catalogue.canonical(collective, &choice),
        None => choice,
    }
}

impl Branch {
    /// The value of a leaf's parameter.
    pub(super) fn setting(&self, key: &str) -> Option<&str> {
        let mut pairs = self
            .branches
            .iter()
            .filter_map(|branch| branch.text.split_once('='));
        pairs
            .rfind(|pair| pair.0.trim() == key)
            .map(|pair| pair.1.trim())
    }
}

/// Counts the lines that the parser, which reads byte by byte, has passed.
struct LineCounter<'a> {
    rest: &'a [u8],
    line: &'a Cell<usize>,
}

impl Read for LineCounter<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.rest.read(buffer)?;
        let ends = buffer[..count]
            .iter()
            .filter(|&&byte| byte == b'\n')
            .count();
        self.line.set(self.line.get() + ends);
        Ok(count)
    }
}

#[derive(Clone, Copy)]
struct BranchList<'a> {
    line: &'a Cell<usize>,
    nesting: usize,
}

impl<'de> DeserializeSeed<'de> for BranchList<'_> {
    type Value = Vec<Branch>;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Vec<Branch>, D::Error> {
        deserializer.deserialize_map(self)
    }
}

impl<'de> Visitor<'de> for BranchList<'_> {
    type Value = Vec<Branch>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Vec<Branch>, A::Error> {
        if self.nesting > MAX_NESTING {
            return Err(A::Error::custom(format!(
                "objects are nested more than {MAX_NESTING} deep"
            )));
        }
        let mut branches = Vec::new();
        while let Some(text) = entries.next_key::<String>()? {
            let line = self.line.get();
            let inner = entries.next_value_seed(Self {
                nesting: self.nesting + 1,
                ..self
            })?;
            branches.push(Branch {
                line,
                ..Branch::new(text, inner)
            });
        }
        Ok(branches)
    }
}
