//! What rows must have in common to be compared, and what to do where they differ.

use std::collections::{BTreeSet, HashMap};
use std::str::FromStr;
use std::sync::Arc;

use colltune_decision_tables::ParseError;

use super::sheet::{column_name, same_name};
use super::source::excerpt;
use super::{Origin, Row};

pub const RUNTIME: &str = "runtime";
pub const LIBRARY: &str = "library";
pub const FABRIC: &str = "fabric";
/// Where the buffers lay. A row that does not say had them in [`HOST`] memory.
pub const BUFFERS: &str = "buffers";
pub const HOST: &str = "host";
pub const DATATYPE: &str = "datatype";
/// Which ranks' time a row holds: `slowest` or `mean`.
pub const STATISTIC: &str = "statistic";

/// How the ranks started a call. A row with `hosts` that does not say is from a barrier.
pub const START: &str = "start";
pub const AGREED_INSTANT: &str = "instant";

impl Origin {
    /// Records a condition, as one word.
    pub fn set_condition(&mut self, name: &str, value: &str) {
        self.conditions.insert(name.into(), one_word(value));
    }

    /// Each condition that is known, the runtime and the library among them.
    pub fn stated(&self) -> impl Iterator<Item = (&str, &str)> {
        let on_host = (!self.conditions.contains_key(BUFFERS)).then_some((BUFFERS, HOST));
        let from_barrier = self.hosts.is_some() && !self.conditions.contains_key(START);
        let columns = [(RUNTIME, &self.runtime), (LIBRARY, &self.library)].into_iter();
        let conditions = self.conditions.iter();
        (columns.filter_map(|(name, value)| Some((name, value.as_deref()?))))
            .chain(on_host)
            .chain(from_barrier.then_some((START, "barrier")))
            .chain(conditions.map(|(name, value)| (&**name, &**value)))
    }
}

fn one_word(value: &str) -> String {
    let words = value.split(|c: char| c.is_whitespace() || matches!(c, ',' | ';'));
    Vec::from_iter(words.filter(|word| !word.is_empty())).join("_")
}

/// `Open MPI 4.1` is `openmpi_4.1`, and `8K` is `8192`.
fn same_value(a: &str, b: &str) -> bool {
    let plain = |text: &str| match text.parse() {
        Ok(colltune_decision_tables::Bytes(size)) => size.to_string(),
        Err(_) => one_word(text).to_lowercase().replace('_', ""),
    };
    a == b || plain(a) == plain(b)
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum ConditionError {
    #[error(
        "the timings differ in `{name}`: some have `{first}` and some `{other}`\n  \
         cause: timings taken under different conditions are neither repeats nor rivals\n  \
         remedy: keep one kind with --select {name}={}, or count them alike with --merge {name}{}",
        one_word(first),
        if name == STATISTIC { "; `import --mean` takes the mean from every file" } else { "" }
    )]
    Mixed {
        name: String,
        first: String,
        other: String,
    },
    #[error("no timing has {wanted}\n  remedy: give --select one of {known}")]
    Unmatched { wanted: String, known: String },
}

/// Checks that `rows` can be compared, in all conditions but those in `except`. A condition that
/// only some rows state is no difference.
pub fn check(rows: &[Row], except: &[&str]) -> Result<(), ConditionError> {
    let alike = |a: &Row, b: &Row| {
        Arc::ptr_eq(&a.origin, &b.origin)
            && a.collective == b.collective
            && a.origin.conditions.is_empty()
    };
    let mut seen = HashMap::new();
    for row in rows.chunk_by(alike).map(|run| &run[0]) {
        for (name, value) in row.origin.stated().filter(|it| !except.contains(&it.0)) {
            let (collective, repeats_of) = match name {
                RUNTIME | LIBRARY | FABRIC | START => (None, None),
                BUFFERS | DATATYPE | STATISTIC => (Some(&row.collective), None),
                // Another tool's column may well follow the algorithm or the cell.
                _ => (Some(&row.collective), Some((&row.choice, row.cell))),
            };
            let first = *seen.entry((name, collective, repeats_of)).or_insert(value);
            if !same_value(first, value) {
                let [name, first, other] = [name, first, value].map(excerpt);
                return Err(ConditionError::Mixed { name, first, other });
            }
        }
    }
    Ok(())
}

/// `NAME=VALUE`: the rows to keep.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ConditionFilter {
    name: String,
    value: String,
}

impl FromStr for ConditionFilter {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let (name, value) = (text.split_once('='))
            .ok_or_else(|| ParseError::new(text, "NAME=VALUE, such as mapping=core"))?;
        Ok(Self {
            name: column_name(name),
            value: value.into(),
        })
    }
}

/// What the user wants done with timings that differ in a condition.
#[derive(Clone, Debug, Default)]
pub struct MergePolicy {
    pub select: Vec<ConditionFilter>,
    /// The conditions to forget.
    pub merge: Vec<String>,
}

impl MergePolicy {
    pub fn merges(&self, name: &str) -> bool {
        self.merge.iter().any(|merged| same_name(merged, name))
    }

    pub fn selects(&self, name: &str) -> bool {
        self.select.iter().any(|it| same_name(&it.name, name))
    }

    pub fn apply(&self, rows: &mut Vec<Row>) -> Result<(), ConditionError> {
        for ConditionFilter { name, value } in &self.select {
            let matches = |row: &Row| {
                let stated = row.origin.stated().find(|it| same_name(it.0, name));
                stated.map(|(_, stated)| same_value(stated, value))
            };
            if !rows.iter().any(|row| matches(row) == Some(true)) {
                let known: BTreeSet<_> = rows.iter().flat_map(|row| row.origin.stated()).collect();
                let (named, others): (Vec<_>, Vec<_>) =
                    known.into_iter().partition(|it| same_name(it.0, name));
                let shown =
                    |(name, value): (&str, &str)| excerpt(&format!("{name}={}", one_word(value)));
                let known = if named.is_empty() { others } else { named };
                return Err(ConditionError::Unmatched {
                    wanted: shown((name, value)),
                    known: Vec::from_iter(known.into_iter().take(20).map(shown)).join(", "),
                });
            }
            rows.retain(|row| matches(row) != Some(false));
        }
        if !self.merge.is_empty() {
            edit_origins(rows, |origin| {
                origin.runtime.take_if(|_| self.merges(RUNTIME));
                origin.library.take_if(|_| self.merges(LIBRARY));
                origin.conditions.retain(|name, _| !self.merges(name));
            });
        }
        Ok(())
    }
}

/// Changes each distinct origin once, so that rows still share them.
pub fn edit_origins(rows: &mut [Row], edit: impl Fn(&mut Origin)) {
    let mut edited = HashMap::new();
    for run in rows.chunk_by_mut(|a, b| Arc::ptr_eq(&a.origin, &b.origin)) {
        let mut origin = run[0].origin.clone();
        let origin = edited.entry(origin.clone()).or_insert_with(|| {
            edit(Arc::make_mut(&mut origin));
            origin
        });
        run.iter_mut().for_each(|row| row.origin = origin.clone());
    }
}
