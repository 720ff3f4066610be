//! The JSON selection tree of MPICH and MVAPICH.

mod device;
mod installed;
mod key;
mod lint;
mod read;
mod write;

use std::collections::{BTreeMap, BTreeSet};

pub use self::installed::Installed;
use self::key::{Flag, Key, Measure};
use crate::catalogue::{Catalogue, key_factor};
use crate::formats::export::{Plans, Written};
use crate::formats::lint::{LintContext, LintFinding};
use crate::formats::{FileRule, Format, TuningFile};
use colltune_decision_tables::table::Source;
use colltune_decision_tables::{Bytes, Cell, Collective, Procs};

/// A file replaces the whole tree, so it can leave a call to the library only by copying the
/// library's branch. Export puts each copy under this test alone, which always holds.
const DEFAULT_MARK: &str = "count=any";
/// The element size that a lookup assumes, where the tree counts elements.
const ELEMENT: u64 = 4;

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

    fn write(
        &self,
        plans: &Plans,
        catalogue: &Catalogue,
        _: &Source,
        existing: Option<&str>,
    ) -> Result<Written, LintFinding> {
        let installed = self
            .0
            .as_ref()
            .expect("export insists on the library's file");
        write::write(
            plans,
            catalogue,
            &installed.default,
            write::generic_leaf,
            existing,
        )
    }

    fn write_component_file(
        &self,
        plans: &Plans,
        catalogue: &Catalogue,
        _: &Source,
        existing: Option<&str>,
    ) -> Result<Option<String>, LintFinding> {
        let default = self.0.as_ref().and_then(|it| it.device.as_ref());
        default.map_or(Ok(None), |default| {
            device::write(plans, catalogue, default, existing)
        })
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
        Some(
            algorithms
                .iter()
                .fold(text.into(), |text, (collective, algorithm)| {
                    text.replace(&key(collective, algorithm), &key(collective, "nb"))
                }),
        )
    }
}

/// A selection tree.
#[derive(Clone, Debug)]
pub struct Selection {
    branches: Vec<Branch>,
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
        self.branches
            .retain(|branch| !installed.default.branches.contains(branch));
    }

    fn of(&self, collective: &Collective) -> &[Branch] {
        let found = self
            .branches
            .iter()
            .rfind(|branch| branch.collective() == Some(collective));
        found.map_or(&[], |branch| &branch.branches)
    }
}

impl TuningFile for Selection {
    fn collectives(&self) -> BTreeSet<Collective> {
        self.branches
            .iter()
            .filter_map(Branch::collective)
            .cloned()
            .collect()
    }

    fn scales_with_procs(&self, collective: &Collective) -> bool {
        self.size_cuts(collective, Procs(2)) != self.size_cuts(collective, Procs(4))
    }

    /// For the common call: a built-in operation on 4-byte elements, not in place, with equal
    /// blocks, on one node unless the cell says otherwise.
    fn lookup(&self, collective: &Collective, cell: Cell) -> Option<&FileRule> {
        let mut branches = self.of(collective);
        loop {
            let branch = branches
                .iter()
                .find(|branch| holds(&branch.key, collective, cell))?;
            if branch.outcome.is_some() {
                return branch.outcome.as_ref();
            }
            branches = &branch.branches;
        }
    }

    fn count_cuts(&self, collective: &Collective) -> Vec<u32> {
        let mut cuts = Vec::new();
        visit(self.of(collective), None, &mut |key| {
            if let Key::Below(Measure::Procs | Measure::RanksPerNode, limit) = *key {
                cuts.extend(u32::try_from(limit));
            }
        });
        cuts
    }

    fn size_cuts(&self, collective: &Collective, procs: Procs) -> Vec<u64> {
        let mut cuts = Vec::new();
        visit(self.of(collective), Some(procs), &mut |key| {
            cuts.extend(match *key {
                Key::Below(Measure::Size, limit) => Some(limit),
                Key::Below(Measure::Count, limit) => Some(limit * ELEMENT),
                Key::Below(Measure::TotalSize, limit) => {
                    let (times, per) = total_size(collective, procs);
                    Some(limit.div_ceil(times) * per)
                }
                Key::FewElements => Some(ELEMENT << procs.0.max(1).ilog2()),
                _ => None,
            });
        });
        cuts
    }
}

/// Calls `each` for the tests that a communicator of `procs` can meet.
fn visit(branches: &[Branch], procs: Option<Procs>, each: &mut impl FnMut(&Key)) {
    for branch in branches.iter().filter(|branch| branch.outcome.is_none()) {
        let settled = match (&branch.key, procs) {
            (Key::Below(Measure::Procs, limit), Some(procs)) => Some(u64::from(procs.0) < *limit),
            _ => None,
        };
        each(&branch.key);
        if settled != Some(false) {
            visit(&branch.branches, procs, each);
        }
        if settled == Some(true) {
            break;
        }
    }
}

/// `total_msg_size` is the first number times the bytes over the second.
fn total_size(collective: &Collective, procs: Procs) -> (u64, u64) {
    match collective {
        Collective::Gather | Collective::Scatter => (key_factor(collective, procs), ELEMENT),
        Collective::ReduceScatter | Collective::ReduceScatterBlock => (1, 1),
        _ => (procs.0.max(1).into(), 1),
    }
}

fn holds(key: &Key, collective: &Collective, cell: Cell) -> bool {
    let (procs, bytes) = (u64::from(cell.procs.0.max(1)), cell.bytes.0);
    let nodes = cell.nodes.map_or(1, |nodes| u64::from(nodes.0.max(1)));
    match *key {
        Key::Any | Key::Leaf => true,
        Key::Collective(_) | Key::Unknown => false,
        Key::FewElements => bytes / ELEMENT < 1 << procs.ilog2(),
        Key::Below(measure, limit) => {
            let (times, per) = total_size(collective, cell.procs);
            limit
                > match measure {
                    Measure::Procs => procs,
                    Measure::RanksPerNode => procs.div_ceil(nodes),
                    Measure::Size => bytes,
                    Measure::TotalSize => (bytes / per).saturating_mul(times),
                    Measure::Count => bytes / ELEMENT,
                }
        }
        Key::Is(flag, wanted) => {
            wanted
                == match flag {
                    Flag::PowerOfTwo => procs.is_power_of_two(),
                    Flag::OneNode => nodes == 1,
                    Flag::Parent => nodes < procs,
                    Flag::InPlace | Flag::Threaded => false,
                    Flag::Intra
                    | Flag::Commutative
                    | Flag::BuiltIn
                    | Flag::Regular
                    | Flag::Consecutive => true,
                }
        }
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
