//! What a target lets a fit choose.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::bail;
use colltune_libraries::catalogue::{Abilities, Catalogue, Fallback, Refusal};

use colltune_decision_tables::table::Source;
use colltune_decision_tables::{Assumption, Bytes, Cell, Choice, Collective, Procs};
use colltune_libraries::{Identity, Target, TargetName};
use colltune_models::fit::{self, Limits, Unlimited};
use colltune_models::grid::Grid;
use colltune_models::import::names;
use colltune_models::timings;

/// The target that `--for` or the timings name.
pub fn target(source: &Source, asked: Option<TargetName>) -> anyhow::Result<Option<Target>> {
    let measured = Identity::of(source);
    let named = measured.target();
    match (named, asked.map(|asked| asked.target(named))) {
        (Some(named), Some(asked)) if !measured.suits(asked, None) => bail!(
            "the timings are of {named}, not of {asked}\n  \
             cause: one library's timings say nothing about another's\n  \
             remedy: leave out --for, or sweep {asked}"
        ),
        (named, asked) => Ok(asked.or(named)),
    }
}

/// The target that `asked` stands for with these runs or timings files, all of which must suit it.
pub fn target_for(paths: &[PathBuf], asked: TargetName) -> anyhow::Result<Target> {
    let mut found = None;
    for path in paths {
        let file = if path.is_dir() {
            &path.join("timings.csv")
        } else {
            path
        };
        let source = fit::source(&timings::read(&[file])?.rows)?;
        found = found.or(target(&source, Some(asked))?);
    }
    Ok(asked.target(found))
}

/// What a `fit` may choose from timings of this source: for `target`, or else for their own.
pub fn limits_for(source: &Source, target: Option<Target>) -> Box<dyn Limits> {
    match target.or(Identity::of(source).target()) {
        Some(target) => Box::new(TargetLimits::new(target, source.clone())),
        None => Box::new(Unlimited),
    }
}

#[derive(Clone)]
pub struct TargetLimits {
    catalogue: Catalogue,
    source: Source,
}

/// A measured candidate that no rule may pick.
pub struct Refused {
    pub choice: Choice,
    pub reason: String,
    /// Whether the target has no such algorithm at all.
    pub unknown: bool,
    /// What to say if its name may be misspelled.
    pub advice: Option<String>,
}

impl TargetLimits {
    pub fn new(target: Target, source: Source) -> Self {
        let catalogue = Catalogue::new(target, Identity::of(&source).version);
        Self { catalogue, source }
    }

    /// These limits under more promises.
    pub fn assuming(&self, promises: impl IntoIterator<Item = Assumption>) -> Self {
        let mut lifted = self.clone();
        lifted.source.assume.extend(promises);
        lifted
    }

    pub(super) fn refusal(&self, collective: &Collective, choice: &Choice) -> Option<Refusal> {
        self.catalogue
            .admit_from(&self.source, collective, choice)
            .err()
    }

    /// The candidates of `grid` that are admitted nowhere.
    pub fn refusals(&self, grid: &Grid) -> Vec<Refused> {
        let refused = |choice: &Choice| {
            let refusal = self.refusal(&grid.collective, choice)?;
            Some(Refused {
                choice: choice.clone(),
                reason: refusal.to_string(),
                advice: names::unknown(&self.catalogue, &grid.collective, &choice.algorithm),
                unknown: matches!(refusal, Refusal::Unknown { .. } | Refusal::Parameter(_)),
            })
        };
        grid.choices.iter().filter_map(refused).collect()
    }

    /// The further promises that would admit `choices`.
    pub fn promises_for<'a>(
        &self,
        collective: &Collective,
        choices: impl Iterator<Item = &'a Choice>,
    ) -> BTreeSet<Assumption> {
        let promise = |choice| match self.refusal(collective, choice)? {
            Refusal::Unsafe { needs } => Some(needs),
            _ => None,
        };
        choices.filter_map(promise).flatten().collect()
    }
}

impl Limits for TargetLimits {
    fn admits(&self, collective: &Collective, choice: &Choice, procs: Procs) -> bool {
        // A message this large has elements enough, so only the process count can be refused.
        let cell = Cell::new(procs, None, Bytes(1 << 40));
        self.refusal(collective, choice).is_none()
            && self.catalogue.fallback(collective, choice, cell, Bytes(1))
                != Some(Fallback::Refused)
    }

    fn format(&self, collective: &Collective) -> Abilities {
        self.catalogue.target().abilities(collective)
    }
}
