//! What goes wrong at the leaves of a selection tree.

use colltune_decision_tables::{Assumption, Choice, Collective};

use super::key::{Flag, Measure, is_near};
use super::known::Known;
use super::lint::BranchLinter;
use super::{Branch, leaf_prefix, parameter_keys};
use crate::catalogue::{Entry, Guard};
use crate::formats::lint::LintContext;

impl BranchLinter<'_> {
    pub fn leaf(&mut self, leaf: &Branch, choice: &Choice, known: &Known) {
        let (collective, text) = (self.collective, leaf.text.replace(' ', ""));
        // The device layer passes a call on where its tree has no composition.
        if self.is_device && !text.starts_with("composition=") {
            return;
        }
        let text = text.replace("composition=MPIDI_", "algorithm=MPIR_");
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
        if self.is_device {
            return;
        }
        if self.installed.is_some_and(|it| !it.knows(&text)) {
            let cause = "is not in this library, so MPICH aborts";
            return self.fault(leaf, cause, "name another algorithm");
        }
        if fitting == "inter" || !swept || known.library_default {
            return;
        }
        let (name, entries) = (
            &choice.algorithm,
            self.context.catalogue.entries(collective),
        );
        let is_misspelled = |it: &Entry| is_near(&it.name, name) && it.name.len() > 3;
        if let Some(entry) = entries.iter().find(|it| it.name == *name) {
            self.entry(leaf, entry, known);
        } else if self.installed.is_some() || name.starts_with("osu_") {
            let cause = "is not in colltune's catalogue, so its safety is unknown";
            self.warn(leaf, cause, "run `verify`");
        } else if entries.iter().any(is_misspelled) {
            let cause = "is no algorithm of MPICH, which aborts on it";
            self.fault(leaf, cause, "check its spelling");
        } else {
            let remedy = "check its spelling, or name the library with --library";
            self.unclear(leaf, "an algorithm", remedy);
        }
    }

    fn entry(&mut self, leaf: &Branch, entry: &Entry, known: &Known) {
        let LintContext {
            catalogue, assume, ..
        } = self.context;
        if let Err(why) = catalogue.admit(self.collective, &Choice::named(&entry.name), assume) {
            let cause = format!("is unsafe: {why}");
            self.hazard(leaf, entry, known, None, &cause);
        }
        let keys = parameter_keys();
        let fixed = entry.fixed.iter().flat_map(|it| it.split_once('='));
        let parameters = entry.parameters.iter().map(|it| keys[it.name]);
        for key in parameters.chain(fixed.map(|it| it.0)) {
            if leaf.setting(key).is_none() {
                let cause = format!("lacks `{key}=`, which MPICH then leaves uninitialised");
                self.fault(leaf, &cause, "give every parameter");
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
                Guard::EnoughElements => (known.has_enough_elements(), "a test after `count<pow2`"),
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
                self.hazard(leaf, entry, known, Some(*guard), &cause);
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
    ) {
        let remedy = lacks.map_or("name another algorithm", |_| "put it under that test");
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
