//! Which algorithm a call runs.

use std::path::Path;

use colltune_decision_tables::table::Source;
use colltune_decision_tables::{Choice, Collective, Nodes, Procs, Table};

use super::error::{Cause, Error};
use super::message::digest;
use crate::algo::{Algorithm, ChoiceError, Kind};
use crate::steps::{Call, Placement};

/// A choice, ready to run.
#[derive(Clone, Copy, Debug)]
pub struct Forced {
    pub(super) kind: Kind,
    /// `None` leaves it to the built-in rules.
    algorithm: Option<Algorithm>,
    /// Tells this choice's messages from any other's.
    pub(super) tag: u32,
}

impl Forced {
    pub(super) fn resolve(collective: &Collective, choice: &Choice) -> Result<Self, ChoiceError> {
        let unknown = || ChoiceError::Collective(collective.clone());
        Ok(Self {
            kind: Kind::of(collective).ok_or_else(unknown)?,
            algorithm: match choice.is_default() {
                true => None,
                false => Some(Algorithm::resolve(collective, choice)?),
            },
            tag: digest(format!("{collective} {choice}").bytes()) as u32,
        })
    }

    #[inline]
    pub(super) fn algorithm(&self, call: &Call) -> Algorithm {
        (self.algorithm).unwrap_or_else(|| Algorithm::default_for(self.kind, call))
    }
}

/// What a table was tuned for, unless that is the built-in runtime or the table does not say.
/// Another library's binomial tree says nothing about this one's, so an unknown name is foreign.
fn foreign_runtime(source: &Source) -> Option<&str> {
    let [runtime, library] = [&source.runtime, &source.library]
        .map(|name| name.as_deref().map(str::trim).filter(|it| !it.is_empty()));
    let is_builtin = |name: &str| {
        let name = name.to_ascii_lowercase();
        // The simulator runs only the built-in algorithms. A replay may hold anyone's timings.
        name == "builtin" || name == "built-in" || name.starts_with("simgrid:")
    };
    runtime.filter(|name| !is_builtin(name)).or(library)
}

/// A table whose every rule the runtime can run.
pub(super) struct RuntimeTable {
    table: Table,
    pub name: String,
}

impl RuntimeTable {
    pub fn load(path: Option<&Path>) -> Result<Self, Error> {
        let Some(path) = path else {
            let (table, name) = (Table::default(), "the built-in rules".into());
            return Ok(Self { table, name });
        };
        let table = Table::load(path).map_err(Cause::Unreadable)?;
        let name = path.display().to_string();
        if let Some(runtime) = foreign_runtime(table.source()) {
            let runtime = runtime.into();
            return Err(Cause::ForeignTable { name, runtime }.into());
        }
        for (collective, leaf) in table.rules() {
            if let Err(cause) = Forced::resolve(collective, &leaf.choice) {
                let rule = leaf.rule.to_string();
                return Err(Cause::Rule { name, rule, cause }.into());
            }
        }
        Ok(Self { table, name })
    }

    /// Equal for tables that choose alike, whatever their scores and origins.
    pub fn digest(&self) -> u64 {
        let trees = self.table.trees().iter();
        let rules: Vec<_> = trees
            .map(|(c, tree)| (c, &tree.root, &tree.swept))
            .collect();
        digest(format!("{rules:?}").bytes())
    }

    pub fn for_layout(&self, placement: &Placement) -> SizeRules {
        let procs = Procs(placement.procs());
        let nodes = Nodes(placement.nodes().len() as u32);
        SizeRules(Kind::ALL.map(|kind| {
            let collective = kind.collective();
            let resolve = |choice| Forced::resolve(&collective, choice).expect("checked by `load`");
            let steps = self.table.steps(&collective, procs, Some(nodes));
            let steps = steps.iter().map(|step| (step.from.0, resolve(step.choice)));
            steps.collect()
        }))
    }
}

/// For each collective, the choices that one layout meets as messages grow from 0 bytes.
pub(super) struct SizeRules([Vec<(u64, Forced)>; Kind::ALL.len()]);

impl SizeRules {
    #[inline]
    pub fn pick(&self, kind: Kind, bytes: u64) -> &Forced {
        let steps = &self.0[kind as usize];
        &steps[steps.partition_point(|&(from, _)| from <= bytes) - 1].1
    }
}
