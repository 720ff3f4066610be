//! The JSON selection tree of MPICH and MVAPICH.

mod device;
mod installed;
mod key;
mod known;
mod leaves;
mod lint;
mod read;
mod steps;
mod write;

use std::collections::{BTreeMap, BTreeSet};

pub use self::installed::Installed;
use self::key::Key;
use crate::catalogue::{Catalogue, key_factor};
use crate::formats::export::{NewRules, Written};
use crate::formats::lint::{LintContext, LintFinding};
use crate::formats::{COLLECTIVES, FileRule, Format, TuningFile};
use colltune_decision_tables::{Bytes, Collective, Procs};

/// A file replaces the whole tree, so it can leave a call to the library only by copying the
/// library's branch. Export puts each copy under this test alone, which always holds.
const DEFAULT_MARK: &str = "count=any";
const DEVICE_TITLE: &str = "a selection file of MPICH's device layer (ch4)";

/// The format, with the installed library's own tree where it is at hand.
pub struct TreeFormat(pub Option<Installed>);

impl Format for TreeFormat {
    fn parse(&self, text: &str) -> Result<Box<dyn TuningFile>, LintFinding> {
        let mut selection = Selection::parse(text)?;
        self.0.iter().for_each(|it| selection.forget_defaults(it));
        Ok(Box::new(selection))
    }

    fn lint(&self, text: &str, context: &LintContext) -> Vec<LintFinding> {
        lint::lint(text, context, self.0.as_ref())
    }

    fn component(&self, text: &str) -> Option<&'static str> {
        is_device(text).then_some(DEVICE_TITLE)
    }

    fn write(&self, rules: NewRules) -> Result<Written, LintFinding> {
        let installed = self.0.as_ref().expect("export insists on the library");
        write::write(rules, &installed.default, write::generic_leaf)
    }

    fn write_component_file(&self, rules: NewRules) -> Result<Option<String>, LintFinding> {
        let default = self.0.as_ref().and_then(|it| it.device.as_ref());
        default.map_or(Ok(None), |default| device::write(rules, default))
    }

    fn can_name(&self, _: &Catalogue, collective: &Collective, algorithm: &str) -> bool {
        self.0
            .iter()
            .all(|it| it.knows(&leaf_name(collective, algorithm)))
    }

    fn key(&self, collective: &Collective, bytes: Bytes, procs: Procs) -> u64 {
        match collective {
            Collective::Alltoall => bytes.0,
            _ => bytes.0.saturating_mul(key_factor(collective, procs)),
        }
    }

    /// The library reads an `int`, which names the size before the step.
    fn largest_key(&self) -> u64 {
        1 << 31
    }

    /// Each of those leaves comes to name the non-blocking algorithm.
    fn with_canaries(
        &self,
        text: &str,
        algorithms: &BTreeSet<(Collective, String)>,
    ) -> Option<String> {
        let key = |collective, algorithm| format!("\"{}\"", leaf_name(collective, algorithm));
        let mut text = text.to_owned();
        for (collective, algorithm) in algorithms {
            text = text.replace(&key(collective, algorithm), &key(collective, "nb"));
        }
        Some(text)
    }
}

fn is_device(text: &str) -> bool {
    text.replace(' ', "").contains("\"composition=")
}

/// A selection tree.
#[derive(Clone, Debug)]
pub struct Selection {
    branches: Vec<Branch>,
    /// Whether it is the device layer's, whose leaves are compositions.
    is_device: bool,
    /// Whether it seems built on a library's whole tree, whose branches are not known.
    may_hold_defaults: bool,
}

/// A test and what lies under it, or a leaf and its parameters.
#[derive(Clone, Debug)]
struct Branch {
    text: String,
    key: Key,
    line: usize,
    branches: Vec<Branch>,
    /// Set for a leaf, and for a copy of the library's own branch.
    outcome: Option<FileRule>,
    /// No communicator of this size or more passes this test or an earlier one beside it.
    procs_taken: u64,
}

/// Equal in what MPICH reads.
impl PartialEq for Branch {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text && self.branches == other.branches
    }
}

impl Branch {
    fn new(text: impl Into<String>, branches: Vec<Self>) -> Self {
        let text = text.into();
        Self {
            key: Key::parse(&text),
            text,
            line: 0,
            branches,
            outcome: None,
            procs_taken: u64::MAX,
        }
    }

    fn collective(&self) -> Option<&Collective> {
        match &self.key {
            Key::Collective(collective) => Some(collective),
            _ => None,
        }
    }
}

impl Selection {
    /// Forgets the collectives that are as the library has them, so that they read as `default`.
    pub fn forget_defaults(&mut self, installed: &Installed) {
        let own = if self.is_device {
            installed.device.as_ref()
        } else {
            Some(&installed.default)
        };
        self.branches
            .retain(|branch| own.is_none_or(|own| !own.branches.contains(branch)));
        self.may_hold_defaults = false;
    }

    /// The collectives of MPI that the tree has no branch for.
    fn missing(&self) -> Vec<String> {
        let held = BTreeSet::from_iter(self.collectives().into_iter().map(String::from));
        let all = COLLECTIVES
            .iter()
            .flat_map(|name| [name.to_string(), format!("i{name}")]);
        all.filter(|name| !held.contains(name)).collect()
    }

    fn of(&self, collective: &Collective) -> &[Branch] {
        let found = self
            .branches
            .iter()
            .rfind(|branch| branch.collective() == Some(collective));
        found.map_or(&[], |branch| &branch.branches)
    }
}

/// The key of an algorithm's leaf, such as `algorithm=MPIR_Bcast_intra_tree`.
pub fn leaf_name(collective: &Collective, algorithm: &str) -> String {
    let kind = if algorithm == "nb" {
        "allcomm"
    } else {
        "intra"
    };
    format!("{}{kind}_{algorithm}", leaf_prefix(collective))
}

fn leaf_prefix(collective: &Collective) -> String {
    let mut name = collective.name().to_owned();
    name.get_mut(..1)
        .into_iter()
        .for_each(str::make_ascii_uppercase);
    format!("algorithm=MPIR_{name}_")
}

/// The keys of a leaf's parameters, by colltune's name for them.
fn parameter_keys() -> BTreeMap<&'static str, &'static str> {
    BTreeMap::from([
        ("radix", "k"),
        ("segment", "chunk_size"),
        ("tree", "tree_type"),
    ])
}
