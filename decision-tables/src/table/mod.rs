//! A decision table: a tree for each collective, and where they came from.

mod classes;
mod index;
mod region;
mod source;
mod stored;

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::path::Path;

use serde::{Deserialize, Serialize};

use self::index::Index;
pub use self::region::Region;
pub use self::source::{Caveat, Source};
use crate::files::{self, ReadError};
use crate::tree::Node;
use crate::{Bytes, Cell, Choice, Collective, Nodes, Procs, yaml};

/// The name of the rule that decides outside the swept range.
pub const UNSWEPT: &str = "unswept";
/// The name of the rule that decides for a collective that a table does not hold.
pub const UNTUNED: &str = "untuned";

/// Picks an algorithm for each call of a collective.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Table {
    source: Source,
    trees: BTreeMap<Collective, Tree>,
    index: Index,
}

/// What a table picks for one call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Decision<'a> {
    pub choice: &'a Choice,
    /// The deciding rule, such as `bcast.3`. It is `unswept` outside the measured range, and
    /// `untuned` for a collective that the table does not hold.
    pub rule: &'a str,
}

impl<'a> Decision<'a> {
    #[doc(hidden)]
    pub fn new(choice: &'a Choice, rule: &'a str) -> Self {
        Self { choice, rule }
    }
}

/// A leaf of a tree, with the calls that reach it.
#[derive(Clone, Debug, PartialEq)]
pub struct Leaf {
    pub rule: String,
    pub choice: Choice,
    /// Cut to the swept range.
    pub region: Region,
}

/// What a table picks from one size up to the next step.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Step<'a> {
    pub from: Bytes,
    pub choice: &'a Choice,
    pub rule: &'a str,
}

/// Rule names for each collective, in the order of its leaves. `None` asks for a number.
type Names = BTreeMap<Collective, Vec<Option<String>>>;

impl Table {
    /// Reads a table's YAML file.
    ///
    /// # Errors
    /// If the file cannot be read, or is not a table of a version that this release knows.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, ReadError> {
        let path = path.as_ref();
        Self::from_yaml(&files::read_text(path)?, path)
    }

    /// The choice for one call. It does not allocate.
    ///
    /// Where `cell.nodes` is `None`, the densest layout that was swept is assumed.
    #[inline]
    pub fn lookup(&self, collective: &Collective, cell: Cell) -> Decision<'_> {
        self.index.lookup(collective, cell)
    }

    /// A table whose rules are numbered from the first leaf: `bcast.1`, `bcast.2`.
    #[doc(hidden)]
    pub fn new(source: Source, trees: BTreeMap<Collective, Tree>) -> Self {
        Self::with_names(source, trees, Names::new())
    }

    fn with_names(source: Source, trees: BTreeMap<Collective, Tree>, names: Names) -> Self {
        let index = Index::new(&trees, names);
        Self {
            source,
            trees,
            index,
        }
    }

    /// Parses a table. `origin` names the text in errors.
    #[doc(hidden)]
    pub fn from_yaml(text: &str, origin: &Path) -> Result<Self, ReadError> {
        yaml::parse::<stored::File>(text, origin).map(Self::from)
    }

    #[doc(hidden)]
    pub fn to_yaml(&self) -> String {
        stored::HEADER.to_owned() + &yaml::to_string(&stored::File::from(self))
    }

    #[doc(hidden)]
    pub fn source(&self) -> &Source {
        &self.source
    }

    #[doc(hidden)]
    pub fn source_mut(&mut self) -> &mut Source {
        &mut self.source
    }

    #[doc(hidden)]
    pub fn trees(&self) -> &BTreeMap<Collective, Tree> {
        &self.trees
    }

    #[doc(hidden)]
    pub fn into_parts(self) -> (Source, BTreeMap<Collective, Tree>) {
        (self.source, self.trees)
    }

    /// A collective's leaves, depth first with `yes` before `no`.
    #[doc(hidden)]
    pub fn leaves(&self, collective: &Collective) -> &[Leaf] {
        self.index.leaves(collective)
    }

    /// The leaves that replace the default somewhere.
    #[doc(hidden)]
    pub fn rules(&self) -> impl Iterator<Item = (&Collective, &Leaf)> {
        let leaves = |collective| self.leaves(collective).iter().map(move |l| (collective, l));
        let all = self.trees.keys().flat_map(leaves);
        all.filter(|(_, leaf)| !leaf.choice.is_default() && !leaf.region.is_empty())
    }

    /// The sizes at which the deciding rule can change, rising from 0.
    #[doc(hidden)]
    pub fn size_cuts(&self, collective: &Collective) -> impl Iterator<Item = Bytes> {
        self.index.size_cuts(collective)
    }

    /// The rules that a communicator meets as messages grow. The first starts at 0 bytes.
    #[doc(hidden)]
    pub fn steps(
        &self,
        collective: &Collective,
        procs: Procs,
        nodes: Option<Nodes>,
    ) -> Vec<Step<'_>> {
        let mut steps: Vec<Step> = Vec::new();
        for from in self.size_cuts(collective) {
            let cell = Cell::new(procs, nodes, from);
            let Decision { choice, rule } = self.lookup(collective, cell);
            if steps.last().is_none_or(|last| last.rule != rule) {
                steps.push(Step { from, choice, rule });
            }
        }
        steps
    }

    /// This table, and the collectives that only `older` has.
    #[doc(hidden)]
    pub fn over(&self, older: &Self) -> Self {
        let mut trees = older.trees.clone();
        trees.extend(self.trees.clone());
        Self::new(self.source.clone(), trees)
    }
}

/// One collective's part of a table.
#[derive(Clone, Debug, PartialEq)]
pub struct Tree {
    pub root: Node,
    /// Outside this range the library decides. `None` sets no bound.
    pub swept: Option<Swept>,
    pub score: Option<Score>,
}

impl Tree {
    /// The calls for which the tree decides.
    pub fn region(&self) -> Region {
        self.swept.as_ref().map_or(Region::ALL, |swept| Region {
            procs: swept.procs.clone(),
            bytes: swept.bytes.clone(),
            ..Region::ALL
        })
    }

    /// Each leaf's choice and region, depth first with `yes` before `no`.
    fn regions(&self) -> Vec<(&Choice, Region)> {
        let (mut found, mut pending) = (Vec::new(), vec![(&self.root, self.region())]);
        while let Some((node, region)) = pending.pop() {
            match node {
                Node::Leaf(choice) => found.push((choice, region)),
                Node::Split { test, yes, no } => {
                    pending.push((no, region.given(*test, false)));
                    pending.push((yes, region.given(*test, true)));
                }
            }
        }
        found
    }
}

/// The part of the grid that was measured.
#[derive(Clone, Debug, PartialEq)]
pub struct Swept {
    pub procs: RangeInclusive<Procs>,
    pub bytes: RangeInclusive<Bytes>,
    /// The measured placements, sorted. Empty where the timings gave no node counts.
    pub layouts: Vec<(Procs, Nodes)>,
}

/// How a tree did on its timings. Slowdowns are against the best measured algorithm.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Score {
    /// `optimal`, `cart` or `quadtree`.
    pub model: String,
    pub leaves: usize,
    pub slowdown: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub held_out_slowdown: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub default_slowdown: Option<f64>,
}
