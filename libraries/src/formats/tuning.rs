//! Anything that a command takes as `TABLE`: our YAML, or a library's own file.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::LazyLock;

use colltune_decision_tables::files::{self, ReadError};
use colltune_decision_tables::table::UNTUNED;
use colltune_decision_tables::tree::{Node, Test};
use colltune_decision_tables::{Bytes, Cell, Choice, Collective, Decision, Nodes, Table};

use super::kind::format_of;
use super::{CallKind, SizeThreshold, SizeUnit, TestedValues, TuningFile};
use crate::{Identity, Target};

static DEFAULT: LazyLock<Choice> = LazyLock::new(Choice::default);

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
        let content = files::read_bytes(path)?;
        Self::read(&files::decode(&content), path, target, library_file)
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
        let target = format_of(text, origin, target)?;
        Ok(match target.format(library_file)? {
            Some(format) => Self::File(
                target,
                format.parse(text).map_err(|fatal| fatal.in_file(origin))?,
            ),
            None => Self::Table(Table::from_yaml(text, origin)?.into()),
        })
    }

    pub fn file(&self) -> Option<&dyn TuningFile> {
        match self {
            Self::Table(_) => None,
            Self::File(_, file) => Some(&**file),
        }
    }

    /// Fails where colltune cannot tell what `collective` gets, so that a lookup would be a guess.
    pub fn check_understood(
        &self,
        collective: &Collective,
        origin: &Path,
    ) -> Result<(), ReadError> {
        let unclear = self.file().and_then(|file| file.unclear(collective));
        unclear.map_or(Ok(()), |finding| Err(finding.in_file(origin)))
    }

    /// Fails for the file of a component above the library's algorithms.
    pub fn check_picks_algorithms(&self, origin: &Path) -> Result<(), ReadError> {
        self.component().map_or(Ok(()), |what| {
            let cause = format!(
                "this is {what}, which picks none of the algorithms that tables and timings name"
            );
            Err(ReadError::new(origin, None, cause))
        })
    }

    pub fn component(&self) -> Option<&'static str> {
        self.file()?.component()
    }

    /// What the common call gets. A library's file is asked for one node unless the cell says more.
    pub fn lookup(&self, collective: &Collective, cell: Cell) -> Decision<'_> {
        let file = match self {
            Self::Table(table) => return table.lookup(collective, cell),
            Self::File(_, file) => file,
        };
        let nodes = cell.nodes.unwrap_or(Nodes(1));
        let call = CallKind {
            procs: cell.procs,
            nodes,
            ranks_per_node: cell.procs.0.div_ceil(nodes.0.max(1)),
            conditions: &[],
            reads_copies: false,
        };
        let has_size = *collective != Collective::Barrier;
        let bytes = if has_size { cell.bytes.0 } else { 0 };
        let reached = |(from, _): &(SizeThreshold, _)| from.message(cell.procs) <= bytes;
        let step = file.steps(collective, call).into_iter().rfind(reached);
        match step.and_then(|(_, rule)| rule) {
            Some(rule) => Decision::new(&rule.choice, &rule.name),
            None => Decision::new(&DEFAULT, UNTUNED),
        }
    }

    /// The collectives that the file speaks of.
    pub fn collectives(&self) -> BTreeSet<Collective> {
        match self {
            Self::Table(table) => table.trees().keys().cloned().collect(),
            Self::File(_, file) => file.collectives(),
        }
    }

    pub(super) fn target(&self) -> Option<Target> {
        match self {
            Self::Table(table) => Identity::of(table.source()).target(),
            Self::File(target, _) => Some(*target),
        }
    }

    /// The choices that such a call meets as messages grow. Thresholds never fall.
    pub(super) fn steps(
        &self,
        collective: &Collective,
        call: CallKind,
    ) -> Vec<(SizeThreshold, &Choice)> {
        let mut steps = vec![(SizeThreshold::ZERO, &*DEFAULT)];
        match self {
            Self::Table(table) => steps.extend(table_steps(table, collective, call)),
            Self::File(_, file) => {
                let rules = file.steps(collective, call).into_iter();
                steps.extend(
                    rules.map(|(from, rule)| (from, rule.map_or(&*DEFAULT, |it| &it.choice))),
                );
            }
        }
        steps
    }

    /// Adds what this side tests.
    pub(super) fn add_tested(&self, collective: &Collective, all: &mut TestedValues) {
        match self {
            Self::Table(table) => {
                for region in table.leaves(collective).iter().map(|leaf| &leaf.region) {
                    let ends =
                        |first: u32, last: u32| last.checked_add(1).into_iter().chain([first]);
                    all.procs
                        .extend(ends(region.procs.start().0, region.procs.end().0));
                    all.nodes
                        .extend(ends(region.nodes.start().0, region.nodes.end().0));
                    all.ranks_per_node.extend(ends(
                        *region.ranks_per_node.start(),
                        *region.ranks_per_node.end(),
                    ));
                    all.powers_of_two |= region.power_of_two.is_some();
                    all.units.insert(SizeUnit::Message);
                }
            }
            Self::File(_, file) => file.add_tested(collective, all),
        }
    }
}

/// Visits only the part of the tree that such a call can reach.
fn table_steps<'a>(
    table: &'a Table,
    collective: &Collective,
    call: CallKind,
) -> Vec<(SizeThreshold, &'a Choice)> {
    let tree = table.trees().get(collective);
    let Some(tree) = tree.filter(|tree| tree.region().procs.contains(&call.procs)) else {
        return Vec::new();
    };
    let (first, last) = tree.region().bytes.into_inner();
    let (mut steps, mut pending) = (Vec::new(), vec![(&tree.root, first.0, last.0)]);
    while let Some((node, first, last)) = pending.pop() {
        match node {
            Node::Leaf(choice) => steps.push((SizeThreshold(SizeUnit::Message, first), choice)),
            Node::Split {
                test: Test::BytesBelow(limit),
                yes,
                no,
            } => {
                pending.extend((limit.0 <= last).then_some((&**no, first.max(limit.0), last)));
                pending.extend((first < limit.0).then(|| (&**yes, first, last.min(limit.0 - 1))));
            }
            Node::Split { test, yes, no } => {
                let holds = match *test {
                    Test::RanksPerNodeBelow(limit) => call.ranks_per_node < limit,
                    other => other.holds(call.procs, call.nodes, Bytes(first)),
                };
                pending.push((if holds { yes } else { no }, first, last));
            }
        }
    }
    let past = last.0.checked_add(1);
    steps.extend(past.map(|size| (SizeThreshold(SizeUnit::Message, size), &*DEFAULT)));
    steps
}
