//! Writes the library's whole tree, with the table's rules put in.

use std::ops::Range;

use serde::{Serialize, Serializer};

use super::key::{Flag, Key, Measure};
use super::{Branch, DEFAULT_MARK, Selection, leaf_name, parameter_keys};
use crate::catalogue::{Catalogue, Guard};
use crate::formats::export::{NewRules, Written};
use crate::formats::lint::LintFinding;
use crate::formats::plan::Block;
use colltune_decision_tables::{Choice, Collective};

const INTRA: Key = Key::Is(Flag::Intra, true);

/// Makes the leaf that a rule's calls end in.
type MakeLeaf = fn(&Catalogue, &Collective, &Choice) -> Branch;

/// Writes the tree `default` with the new rules put in.
pub(super) fn write(
    rules: NewRules,
    default: &Selection,
    leaf: MakeLeaf,
) -> Result<Written, LintFinding> {
    let existing = rules.existing.map(Selection::parse).transpose()?;
    let mut written = Written::default();
    let mut tree = default.branches.clone();
    for branch in &mut tree {
        let Some(collective) = branch.collective().cloned() else {
            continue;
        };
        let theirs = existing.as_ref().map(|existing| existing.of(&collective));
        let theirs = theirs.filter(|theirs| !theirs.is_empty() && **theirs != *branch.branches);
        let Some(blocks) = rules.plans.get(&collective) else {
            if let Some(theirs) = theirs {
                branch.branches = theirs.to_vec();
                written.kept.insert(collective);
            }
            continue;
        };
        if !blocks.iter().all(Block::is_default) {
            let with_rules = |default: &[Branch]| {
                BranchWriter {
                    collective: &collective,
                    catalogue: rules.catalogue,
                    leaf,
                    default,
                }
                .blocks(blocks)
            };
            match branch
                .branches
                .iter_mut()
                .find(|branch| branch.key == INTRA)
            {
                Some(intra) => intra.branches = with_rules(&intra.branches),
                None => {
                    let inter = Branch::new("comm_type=inter", branch.branches.clone());
                    branch.branches = vec![
                        Branch::new("comm_type=intra", with_rules(&branch.branches)),
                        inter,
                    ];
                }
            }
        }
        written.replaced.extend(theirs.map(|_| collective));
    }
    written.text =
        serde_json::to_string_pretty(&Json(&tree)).expect("text keys have a JSON form") + "\n";
    // MPICH maps the file and reads up to a zero byte, which a full last page lacks.
    if written.text.len().is_multiple_of(4096) {
        written.text.push('\n');
    }
    Ok(written)
}

/// The algorithm's own leaf, with every parameter.
pub(super) fn generic_leaf(
    catalogue: &Catalogue,
    collective: &Collective,
    choice: &Choice,
) -> Branch {
    let entry = catalogue.entry(collective, &choice.algorithm);
    let keys = parameter_keys();
    let settings = entry.into_iter().flat_map(|entry| {
        let given = entry
            .settings(choice)
            .map(|(p, value)| format!("{}={value}", keys[p.name]));
        given.chain(entry.fixed.iter().map(|&setting| setting.to_owned()))
    });
    let settings = settings
        .map(|setting| Branch::new(setting, Vec::new()))
        .collect();
    Branch::new(leaf_name(collective, &choice.algorithm), settings)
}

struct Json<'a>(&'a [Branch]);

impl Serialize for Json<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|it| (&it.text, Json(&it.branches))))
    }
}

struct BranchWriter<'a> {
    collective: &'a Collective,
    catalogue: &'a Catalogue,
    leaf: MakeLeaf,
    /// The library's own branches for communicators of one group.
    default: &'a [Branch],
}

/// Tests in a row, each for the values from its start to the next one's.
fn rising_tests<T>(
    name: &str,
    ranges: &[T],
    start: impl Fn(&T) -> u64,
    inner: impl Fn(&T, Range<u64>) -> Vec<Branch>,
) -> Vec<Branch> {
    if let [only] = ranges {
        return inner(only, start(only)..u64::MAX);
    }
    let range = |(at, range): (usize, &T)| match ranges.get(at + 1).map(&start) {
        Some(next) => Branch::new(
            format!("{name}<={}", next - 1),
            inner(range, start(range)..next),
        ),
        None => Branch::new(format!("{name}=any"), inner(range, start(range)..u64::MAX)),
    };
    ranges.iter().enumerate().map(range).collect()
}

impl BranchWriter<'_> {
    fn blocks(&self, blocks: &[Block]) -> Vec<Branch> {
        let size = match Key::Below(Measure::Size, 0).is_defined_for(self.collective) {
            true => "avg_msg_size",
            false => "total_msg_size",
        };
        let by_size = |block: &Block, procs| {
            let default = vec![Branch::new(DEFAULT_MARK, narrowed(self.default, &procs))];
            let leaf = |step: &(u64, Choice), _| self.guarded(&step.1, &default);
            rising_tests(size, &block.steps, |step| step.0, leaf)
        };
        rising_tests("comm_size", blocks, |block| block.from.0.into(), by_size)
    }

    /// A leaf gets no fallback, so the tree itself sends the calls that do not fit to `default`.
    fn guarded(&self, choice: &Choice, default: &[Branch]) -> Vec<Branch> {
        if choice.is_default() {
            return default.to_vec();
        }
        let entry = self.catalogue.entry(self.collective, &choice.algorithm);
        let leaf = (self.leaf)(self.catalogue, self.collective, choice);
        let guards = entry.map_or(self.usual_guards(), |entry| entry.guards);
        guards.iter().rev().fold(vec![leaf], |inner, guard| {
            let (fits, otherwise) = match guard {
                Guard::Commutative => ("is_commutative=yes", "is_commutative=no"),
                Guard::BuiltInOperation => ("is_op_built_in=yes", "is_op_built_in=no"),
                Guard::PowerOfTwo => ("comm_size=pow2", "comm_size=any"),
                Guard::Parent => ("comm_hierarchy=parent", "comm_hierarchy=any"),
                Guard::InPlace => ("is_sendbuf_inplace=yes", "is_sendbuf_inplace=no"),
                Guard::NotInPlace => ("is_sendbuf_inplace=no", "is_sendbuf_inplace=yes"),
                Guard::RegularBlocks => ("is_block_regular=yes", "is_block_regular=no"),
                Guard::EnoughElements => {
                    return vec![
                        Branch::new("count<pow2", default.to_vec()),
                        Branch::new("count=any", inner),
                    ];
                }
            };
            vec![
                Branch::new(fits, inner),
                Branch::new(otherwise, default.to_vec()),
            ]
        })
    }

    /// For an algorithm outside the catalogue. It was checked while forced, when the library
    /// itself turned away the calls that do not fit.
    fn usual_guards(&self) -> &'static [Guard] {
        match self.collective {
            Collective::Reduce | Collective::Allreduce => {
                &[Guard::BuiltInOperation, Guard::EnoughElements]
            }
            Collective::ReduceScatter | Collective::ReduceScatterBlock => &[Guard::Commutative],
            Collective::Alltoall => &[Guard::NotInPlace],
            _ => &[],
        }
    }
}

/// The branches that `procs` can reach. Tests of the process count become `<=`, the only form
/// that means the same wherever it stands.
fn narrowed(branches: &[Branch], procs: &Range<u64>) -> Vec<Branch> {
    let (mut kept, mut procs) = (Vec::new(), procs.clone());
    for branch in branches {
        let (key, inside) = match branch.key {
            Key::Below(Measure::Procs, limit) if limit <= procs.start => continue,
            Key::Below(Measure::Procs, limit) if limit < procs.end => {
                let inside = std::mem::replace(&mut procs.start, limit)..limit;
                (format!("comm_size<={}", limit - 1), inside)
            }
            Key::Below(Measure::Procs, _) => ("comm_size=any".to_owned(), procs.clone()),
            _ => (branch.text.clone(), procs.clone()),
        };
        let next = Branch::new(key, narrowed(&branch.branches, &inside));
        match next.key {
            Key::Any if kept.is_empty() => return next.branches,
            Key::Any => return [kept, vec![next]].concat(),
            _ => kept.push(next),
        }
    }
    kept
}
