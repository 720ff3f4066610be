//! What goes wrong under a selection tree.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use super::key::{Flag, Key, Measure};
use super::{Branch, Installed, Selection, leaf_prefix, parameter_keys};
use crate::catalogue::{Entry, Guard};
use crate::formats::lint::{LintContext, LintFinding};
use crate::formats::{COLLECTIVES, TuningFile};
use colltune_decision_tables::Assumption;
use colltune_decision_tables::{Choice, Collective};

pub(super) fn lint(
    text: &str,
    context: &LintContext,
    installed: Option<&Installed>,
) -> Vec<LintFinding> {
    let mut selection = match Selection::parse(text) {
        Ok(selection) => selection,
        Err(fatal) => return vec![fatal],
    };
    let mut findings = repeats(&selection.branches);
    let held: BTreeSet<String> = selection
        .collectives()
        .into_iter()
        .map(String::from)
        .collect();
    let all = COLLECTIVES
        .iter()
        .flat_map(|name| [name.to_string(), format!("i{name}")]);
    let missing: Vec<_> = all.filter(|name| !held.contains(name)).collect();
    if !missing.is_empty() {
        let shown = missing[..missing.len().min(4)].join(", ");
        let cause = format!(
            "the file replaces MPICH's whole tree but lacks {} of its collectives ({shown}), whose first call crashes",
            missing.len()
        );
        findings.push(LintFinding::fault(
            1,
            cause,
            "start from the library's own tree, as `export` does",
        ));
    }
    if let Some(installed) = installed {
        selection.forget_defaults(installed);
    }
    let from_mvapich = text.contains("_osu_");
    for branch in &selection.branches {
        match branch.collective() {
            Some(collective) => BranchLinter {
                collective,
                context,
                installed,
                from_mvapich,
                findings: &mut findings,
            }
            .under(branch, Known::default()),
            None => findings.push(LintFinding::fault(
                branch.line,
                format!("`{:.60}` names no collective, so MPICH aborts", branch.text),
                "put only `collective=NAME` at the top",
            )),
        }
    }
    findings
}

fn repeats(branches: &[Branch]) -> Vec<LintFinding> {
    let mut seen = BTreeSet::new();
    let repeated = branches.iter().filter(|branch| !seen.insert(&branch.text));
    let finding = |branch: &Branch| {
        let cause = format!(
            "`{:.60}` appears twice in one object, and MPICH keeps only one",
            branch.text
        );
        LintFinding::fault(branch.line, cause, "merge the two")
    };
    repeated.map(finding).collect()
}

/// What the tests on the way to a branch have established.
#[derive(Clone, Default)]
struct Known {
    flags: BTreeMap<Flag, bool>,
    ranges: BTreeMap<Measure, Range<u64>>,
    enough_elements: bool,
    impossible: bool,
    /// What the library does untuned is not the file's fault.
    library_default: bool,
}

impl Known {
    fn range(&self, measure: Measure) -> Range<u64> {
        self.ranges.get(&measure).cloned().unwrap_or(0..u64::MAX)
    }

    fn given(&self, key: &Key, answer: bool) -> Self {
        let mut known = self.clone();
        match *key {
            Key::Any | Key::Leaf => known.impossible |= !answer,
            Key::FewElements => known.enough_elements |= !answer,
            Key::Is(flag, value) => {
                known.impossible |=
                    known.flags.insert(flag, value == answer) == Some(value != answer);
            }
            Key::Below(measure, limit) => {
                let Range { start, end } = self.range(measure);
                let range = if answer {
                    start..end.min(limit)
                } else {
                    start.max(limit)..end
                };
                known.impossible |= range.is_empty();
                known.ranges.insert(measure, range);
            }
            Key::Collective(_) | Key::Unknown => {}
        }
        known
    }

    fn is(&self, flag: Flag, value: bool) -> bool {
        self.flags.get(&flag) == Some(&value)
    }
}

struct BranchLinter<'a> {
    collective: &'a Collective,
    context: &'a LintContext<'a>,
    installed: Option<&'a Installed>,
    /// The file names algorithms that only MVAPICH has.
    from_mvapich: bool,
    findings: &'a mut Vec<LintFinding>,
}

impl BranchLinter<'_> {
    fn fault(&mut self, branch: &Branch, cause: &str, remedy: &str) {
        self.findings.push(LintFinding::fault(
            branch.line,
            format!("`{:.80}` {cause}", branch.text),
            remedy,
        ));
    }

    fn warn(&mut self, branch: &Branch, cause: &str, remedy: &str) {
        self.findings.push(LintFinding::warning(
            branch.line,
            format!("`{:.80}` {cause}", branch.text),
            remedy,
        ));
    }

    fn under(&mut self, parent: &Branch, mut rest: Known) {
        let Some(last) = parent.branches.last() else {
            return self.fault(
                parent,
                "is empty, so MPICH aborts",
                "put an algorithm under it",
            );
        };
        self.findings.extend(repeats(&parent.branches));
        for (at, branch) in parent.branches.iter().enumerate() {
            let inside = rest.given(&branch.key, true);
            let followed = at + 1 < parent.branches.len();
            match branch.key {
                Key::Unknown | Key::Collective(_) => {
                    let remedy = "check its spelling; a limit is a plain number below 2147483648";
                    self.fault(branch, "is no test that MPICH reads as written", remedy);
                }
                Key::Leaf if at > 0 || followed => {
                    self.fault(
                        branch,
                        "makes MPICH ignore the keys beside it",
                        "put it under a test of its own",
                    );
                }
                Key::Any if followed => self.fault(
                    branch,
                    "is not the last of its object, so MPICH aborts",
                    "move it to the end",
                ),
                _ if !branch.key.is_defined_for(self.collective) => {
                    self.fault(
                        branch,
                        &format!("is not defined for {}", self.collective),
                        "use another test",
                    );
                }
                _ if rest.library_default => {}
                _ if inside.impossible && !rest.impossible && at > 0 => {
                    self.fault(
                        branch,
                        "is unreachable: the tests before it take all its calls",
                        "sort the tests by rising limit",
                    );
                }
                Key::Below(Measure::Procs, _) if branch.key != Key::parse(&branch.text) => {
                    self.warn(
                        branch,
                        "acts as `<=` below a test of the call",
                        "write `<=`",
                    );
                }
                _ => {}
            }
            match (&branch.key, &branch.outcome) {
                (Key::Leaf, Some(outcome)) => self.leaf(branch, &outcome.choice, &inside),
                (_, Some(_)) => self.under(
                    branch,
                    Known {
                        library_default: true,
                        ..inside
                    },
                ),
                _ => self.under(branch, inside),
            }
            rest = rest.given(&branch.key, false);
        }
        let needs_sibling = matches!(
            last.key,
            Key::Below(..) | Key::FewElements | Key::Is(Flag::PowerOfTwo | Flag::OneNode, _)
        );
        // The library's own tree has no branch for collectives that MPI does not define between groups.
        let falls_through =
            !rest.impossible && !matches!(last.key, Key::Unknown | Key::Is(Flag::Intra, true));
        if needs_sibling || falls_through {
            self.fault(
                last,
                "is the last of its object, so MPICH aborts when it does not hold",
                "add the opposite test, or one ending in `=any`",
            );
        }
    }

    fn leaf(&mut self, leaf: &Branch, choice: &Choice, known: &Known) {
        let (collective, text) = (self.collective, leaf.text.replace(' ', ""));
        let kind = text
            .strip_prefix(&leaf_prefix(collective))
            .and_then(|rest| rest.split('_').next());
        let fitting = if known.is(Flag::Intra, false) {
            "inter"
        } else {
            "intra"
        };
        let swept = Collective::SWEPT.contains(collective);
        if kind.is_none_or(|kind| swept && kind != fitting && kind != "allcomm") {
            let cause = format!(
                "is no algorithm for {collective} on {fitting}communicators; a call would abort or move no data"
            );
            return self.fault(leaf, &cause, "name one that is");
        }
        if self
            .installed
            .is_some_and(|installed| !installed.knows(&text))
        {
            return self.fault(
                leaf,
                "is not in this library, so MPICH aborts",
                "name another algorithm",
            );
        }
        if fitting == "inter" || !swept || known.library_default {
            return;
        }
        match self
            .context
            .catalogue
            .entry(collective, &choice.algorithm)
            .filter(|e| e.name == choice.algorithm)
        {
            Some(entry) => self.entry(leaf, entry, known),
            None if self.installed.is_some() || choice.algorithm.starts_with("osu_") => {
                self.warn(
                    leaf,
                    "is not in colltune's catalogue, so its safety is unknown",
                    "run `verify`",
                );
            }
            None => self.fault(
                leaf,
                "is no algorithm of MPICH, which aborts on it",
                "check its spelling, or name the library with --library",
            ),
        }
    }

    fn entry(&mut self, leaf: &Branch, entry: &Entry, known: &Known) {
        let LintContext {
            catalogue, assume, ..
        } = self.context;
        if let Err(why) = catalogue.admit(self.collective, &Choice::named(&entry.name), assume) {
            let cause = format!("is unsafe: {why}");
            self.hazard(leaf, entry, known, None, &cause, "name another algorithm");
        }
        let keys = parameter_keys();
        let fixed = entry
            .fixed
            .iter()
            .filter_map(|setting| Some(setting.split_once('=')?.0));
        for key in entry
            .parameters
            .iter()
            .map(|parameter| keys[parameter.name])
            .chain(fixed)
        {
            if leaf.setting(key).is_none() {
                self.fault(
                    leaf,
                    &format!("lacks `{key}=`, which MPICH then leaves uninitialised"),
                    "give every parameter",
                );
            }
        }
        let procs = known.range(Measure::Procs);
        for guard in entry.guards {
            let (met, test) = match guard {
                Guard::Commutative => (
                    known.is(Flag::Commutative, true)
                        || known.is(Flag::BuiltIn, true)
                        || self.context.assume.contains(&Assumption::Commutative),
                    "`is_commutative=yes`",
                ),
                Guard::BuiltInOperation => (known.is(Flag::BuiltIn, true), "`is_op_built_in=yes`"),
                Guard::EnoughElements => (known.enough_elements, "a test after `count<pow2`"),
                Guard::PowerOfTwo => (
                    known.is(Flag::PowerOfTwo, true)
                        || (procs.start.max(1)..procs.end).all(u64::is_power_of_two),
                    "`comm_size=pow2`",
                ),
                Guard::Parent => (known.is(Flag::Parent, true), "`comm_hierarchy=parent`"),
                Guard::InPlace => (known.is(Flag::InPlace, true), "`is_sendbuf_inplace=yes`"),
                Guard::NotInPlace => (known.is(Flag::InPlace, false), "`is_sendbuf_inplace=no`"),
                Guard::RegularBlocks => (known.is(Flag::Regular, true), "`is_block_regular=yes`"),
            };
            // The libraries' own trees send empty messages to `smp` unguarded.
            if !met && known.range(Measure::Size).end > 1 {
                let cause = format!("is unsafe outside {test}: a leaf gets no fallback");
                self.hazard(
                    leaf,
                    entry,
                    known,
                    Some(*guard),
                    &cause,
                    "put it under that test",
                );
            }
        }
    }

    /// A fault, unless a library's own tree has it too and no library is at hand to tell its
    /// branches from the site's.
    fn hazard(
        &mut self,
        leaf: &Branch,
        entry: &Entry,
        known: &Known,
        lacks: Option<Guard>,
        cause: &str,
        remedy: &str,
    ) {
        let stock = match (self.collective, entry.name.as_str(), lacks) {
            (Collective::ReduceScatter, "pairwise", Some(Guard::RegularBlocks)) => true,
            (Collective::Allreduce, "reduce_scatter_allgather", Some(Guard::EnoughElements))
            | (Collective::Alltoall, "k_brucks", None) => self.from_mvapich,
            (Collective::Allreduce, "ring", Some(Guard::BuiltInOperation)) => {
                self.from_mvapich && known.is(Flag::Commutative, true)
            }
            (Collective::Alltoall, "brucks", None) => true,
            (_, "noncommutative", None) => known.is(Flag::Commutative, false),
            _ => false,
        };
        if stock && self.installed.is_none() {
            let remedy = "name the library with --library, as its own tree does the same";
            self.warn(leaf, cause, remedy);
        } else {
            self.fault(leaf, cause, remedy);
        }
    }
}
