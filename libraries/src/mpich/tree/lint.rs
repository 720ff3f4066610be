//! What goes wrong under a selection tree.

use std::collections::BTreeSet;

use colltune_decision_tables::Collective;

use super::key::{Flag, Key, Measure, is_slip};
use super::known::Known;
use super::{Branch, Installed, Selection};
use crate::formats::lint::{Findings, LintContext, LintFinding};

pub(super) fn lint(
    text: &str,
    context: &LintContext,
    installed: Option<&Installed>,
) -> Vec<LintFinding> {
    let mut selection = match Selection::parse(text) {
        Ok(selection) => selection,
        Err(fatal) => return vec![fatal],
    };
    let mut found = Findings(repeats(&selection.branches));
    let missing = selection.missing();
    // The device layer passes on the collectives that its tree lacks.
    if !missing.is_empty() && !selection.is_device {
        let shown = missing[..missing.len().min(4)].join(", ");
        let cause = format!(
            "the file replaces MPICH's whole tree but lacks {} of its collectives ({shown}), whose first call crashes",
            missing.len()
        );
        found.fault(
            1,
            cause,
            "start from the library's own tree, as `export` does",
        );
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
                is_device: selection.is_device,
                found: &mut found,
            }
            .under(branch, Known::default()),
            None => found.fault(
                branch.line,
                format!("`{:.60}` names no collective, so MPICH aborts", branch.text),
                "put only `collective=NAME` at the top",
            ),
        }
    }
    found.0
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

pub(super) struct BranchLinter<'a> {
    pub collective: &'a Collective,
    pub context: &'a LintContext<'a>,
    pub installed: Option<&'a Installed>,
    /// The file names algorithms that only MVAPICH has.
    pub from_mvapich: bool,
    pub is_device: bool,
    found: &'a mut Findings,
}

impl BranchLinter<'_> {
    pub fn fault(&mut self, branch: &Branch, cause: &str, remedy: &str) {
        let cause = format!("`{:.80}` {cause}", branch.text);
        self.found.fault(branch.line, cause, remedy);
    }

    pub fn warn(&mut self, branch: &Branch, cause: &str, remedy: &str) {
        let cause = format!("`{:.80}` {cause}", branch.text);
        self.found.warn(branch.line, cause, remedy);
    }

    pub fn unclear(&mut self, branch: &Branch, what: &str, remedy: &str) {
        let question = format!(
            "whether `{:.80}` is {what} of your MPICH, since colltune does not know it",
            branch.text
        );
        self.found
            .0
            .push(LintFinding::unclear(branch.line, question, remedy));
    }

    fn recent_test(&mut self, branch: &Branch) {
        let (cause, remedy) = (
            "is read by MPICH 5.0, but makes 4.0 and 4.1 abort",
            "end with `comm_size=any`, and write `<=`",
        );
        let library = self.context.catalogue.version();
        match library.map(|it| (it.product.name, it.version)) {
            Some(("mpich", version)) if version < [4, 2, 0] => self.fault(branch, cause, remedy),
            Some(("mpich", version)) if version >= [5, 0, 0] => {}
            _ => self.warn(branch, cause, remedy),
        }
    }

    fn under(&mut self, parent: &Branch, mut rest: Known) {
        let Some(last) = parent.branches.last() else {
            let remedy = "put an algorithm under it";
            return self.fault(parent, "is empty, so MPICH aborts", remedy);
        };
        self.found.0.extend(repeats(&parent.branches));
        for (at, branch) in parent.branches.iter().enumerate() {
            let inside = rest.given(&branch.key, true);
            let followed = at + 1 < parent.branches.len();
            if branch.key.is_recent(&branch.text) {
                self.recent_test(branch);
            }
            match branch.key {
                Key::Unknown if !is_slip(&branch.text) => {
                    self.unclear(branch, "a test", "check its spelling")
                }
                Key::Unknown | Key::Collective(_) => {
                    let remedy = "check its spelling; a limit is a plain number below 2147483648";
                    self.fault(branch, "is no test that MPICH reads as written", remedy);
                }
                Key::Leaf if at > 0 || followed => {
                    let cause = "makes MPICH ignore the keys beside it";
                    self.fault(branch, cause, "put it under a test of its own");
                }
                Key::Any if followed => self.fault(
                    branch,
                    "is not the last of its object, so MPICH aborts",
                    "move it to the end",
                ),
                _ if !branch.key.is_defined_for(self.collective) => {
                    let cause = format!("is not defined for {}", self.collective);
                    self.fault(branch, &cause, "use another test");
                }
                _ if rest.library_default => {}
                _ if inside.impossible && !rest.impossible && at > 0 => {
                    let cause = "is unreachable: the tests before it take all its calls";
                    self.fault(branch, cause, "sort the tests by rising limit");
                }
                Key::Below(Measure::Procs, _) if branch.key != Key::parse(&branch.text) => {
                    let cause = "acts as `<=` below a test of the call";
                    self.warn(branch, cause, "write `<=`");
                }
                _ => {}
            }
            match (&branch.key, &branch.outcome) {
                (Key::Leaf, Some(outcome)) => self.leaf(branch, &outcome.choice, &inside),
                (_, Some(_)) => self.under(branch, inside.in_library_default()),
                _ => self.under(branch, inside),
            }
            rest = rest.given(&branch.key, false);
        }
        let needs_sibling = matches!(
            last.key,
            Key::Below(..) | Key::FewElements | Key::Is(Flag::PowerOfTwo | Flag::OneNode, _)
        );
        // The library's own tree has no branch for collectives that MPI does not define between groups.
        let falls_through = !rest.impossible
            && !self.is_device
            && !matches!(last.key, Key::Unknown | Key::Is(Flag::Intra, true));
        if needs_sibling || falls_through {
            self.fault(
                last,
                "is the last of its object, so MPICH aborts when it does not hold",
                "add the opposite test, or one ending in `=any`",
            );
        }
    }
}
