//! Each MPI library's algorithms, with what they need. Sweep, fit, export and lint all read this.

mod entry;

use std::collections::{BTreeMap, BTreeSet};

pub use self::entry::{Entry, Fallback, Guard, Hazard, Needs, Parameter};
use crate::LibraryVersion;
use crate::Target;
use colltune_algorithms::algo::Algorithm;
use colltune_decision_tables::table::Source;
use colltune_decision_tables::{Assumption, Bytes, Cell, Choice, Collective, Parameters, Procs};
use itertools::Itertools;

/// The algorithms of one library.
#[derive(Clone, Debug)]
pub struct Catalogue {
    target: Target,
    version: Option<LibraryVersion>,
    entries: BTreeMap<Collective, Vec<Entry>>,
}

/// Why a choice may not be exported.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("{library} has no algorithm of that name; it has {known}")]
    Unknown { library: String, known: String },
    #[error("{0}")]
    Parameter(String),
    #[error(
        "{}; `--assume {}` admits it",
        needs.iter().map(|&promise| harm(promise)).join(", and "),
        needs.iter().join(",")
    )]
    Unsafe {
        /// The promises that are missing.
        needs: BTreeSet<Assumption>,
    },
    #[error("it {0}")]
    Broken(&'static str),
}

fn harm(needs: Assumption) -> &'static str {
    match needs {
        Assumption::Commutative => {
            "it gives wrong results for an operation that is not commutative"
        }
        Assumption::SameDatatypes => "it hangs or fails when ranks pass different datatypes",
        Assumption::BasicDatatypes => {
            "it gives wrong results or crashes on some derived datatypes or predefined pairs"
        }
        Assumption::ValidIgnoredArguments => {
            "it makes the library read arguments that MPI ignores, and crash or hang on them"
        }
        Assumption::Under2GiB => "it fails on a call of 2 GiB or more in all",
    }
}

/// What a target's format can say about one collective.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Abilities {
    /// Whether a choice may depend on the message size. If not, it holds for every size.
    pub sizes: bool,
    /// Whether a choice may depend on nodes or on ranks per node.
    pub layouts: bool,
    /// Whether some sizes may keep the default while others, at the same process count, do not.
    pub default_ranges: bool,
}

impl Abilities {
    pub const ANYTHING: Self = Self {
        sizes: true,
        layouts: true,
        default_ranges: true,
    };

    /// What most libraries' files can say.
    pub fn of_tuning_file(collective: &Collective) -> Self {
        // Ranks of a gather or scatter can disagree on the key, and would then hang.
        let sizes = !matches!(
            collective,
            Collective::Gather | Collective::Scatter | Collective::Barrier
        );
        Self {
            sizes,
            layouts: false,
            default_ranges: true,
        }
    }
}

impl Catalogue {
    /// Without a version of the target's library, it is the catalogue of the newest one.
    pub fn new(target: Target, version: Option<LibraryVersion>) -> Self {
        let version = version.filter(|version| version.takes(target));
        let entries = Collective::SWEPT.map(|it| (it.clone(), target.entries(&it, version)));
        Self {
            target,
            version,
            entries: entries.into(),
        }
    }

    pub fn target(&self) -> Target {
        self.target
    }

    pub fn version(&self) -> Option<LibraryVersion> {
        self.version
    }

    pub fn entries(&self, collective: &Collective) -> &[Entry] {
        self.entries.get(collective).map_or(&[], Vec::as_slice)
    }

    /// Finds an algorithm by name, in any letter case and with `-` or `_`, or by its number.
    pub fn entry(&self, collective: &Collective, name: &str) -> Option<&Entry> {
        let plain = |name: &str| name.trim().to_lowercase().replace(['-', '_', ' '], "");
        let (wanted, number) = (plain(name), name.trim().parse().ok());
        let matches = |entry: &&Entry| match number {
            Some(_) => entry.id == number,
            None => plain(&entry.name) == wanted,
        };
        self.entries(collective).iter().find(matches)
    }

    /// The number by which Open MPI's or Intel's files name an algorithm. One outside the
    /// catalogue has a number only if that is its name.
    pub fn id(&self, collective: &Collective, name: &str) -> Option<u32> {
        match self.entry(collective, name) {
            Some(entry) => entry.id,
            None => name.trim_start_matches("preset").parse().ok(),
        }
    }

    /// What a sweep measures besides `default`, unsafe choices included. Each is in the form
    /// of [`Self::canonical`].
    pub fn candidates(&self, collective: &Collective) -> Vec<Choice> {
        self.entries(collective)
            .iter()
            .flat_map(Entry::candidates)
            .collect()
    }

    /// The choice under the library's own name, without parameters that have their usual value.
    pub fn canonical(&self, collective: &Collective, choice: &Choice) -> Choice {
        let Some(entry) = self.entry(collective, &choice.algorithm) else {
            return choice.clone();
        };
        let usual =
            |name: &str, value: &str| entry.parameter(name).is_some_and(|p| p.usual == value);
        Choice::new(&entry.name, choice.parameters.clone()).without(usual)
    }

    /// Whether every correct program that keeps the promises in `assume` stays correct under
    /// this choice. Export fences off the process counts that an algorithm refuses, and writes
    /// MPICH's guards, so neither counts against it.
    pub fn admit(
        &self,
        collective: &Collective,
        choice: &Choice,
        assume: &BTreeSet<Assumption>,
    ) -> Result<(), Refusal> {
        if choice.is_default() {
            return Ok(());
        } else if self.target.has_own_algorithms() {
            let resolved = Algorithm::resolve(collective, choice).map(drop);
            return resolved.map_err(|why| Refusal::Parameter(why.to_string()));
        }
        let Some(entry) = self.entry(collective, &choice.algorithm) else {
            let names: Vec<_> = self.entries(collective).iter().map(|e| &*e.name).collect();
            return Err(Refusal::Unknown {
                library: self
                    .version
                    .map_or(self.target.to_string(), |l| l.to_string()),
                known: if names.is_empty() {
                    "none that colltune knows".into()
                } else {
                    names.join(", ")
                },
            });
        };
        entry
            .check_parameters(&choice.parameters)
            .map_err(Refusal::Parameter)?;
        let mut needs = BTreeSet::new();
        for hazard in &entry.hazards {
            needs.insert(match hazard {
                Hazard::Broken(how) => return Err(Refusal::Broken(how)),
                Hazard::NonCommutative => Assumption::Commutative,
                Hazard::SegmentedMixedTypes if segment(&choice.parameters) == 0 => continue,
                Hazard::MixedTypes | Hazard::SegmentedMixedTypes => Assumption::SameDatatypes,
                Hazard::DerivedTypes => Assumption::BasicDatatypes,
                Hazard::IgnoredArguments => Assumption::ValidIgnoredArguments,
                Hazard::Past2GiB => Assumption::Under2GiB,
            });
        }
        if (needs.union(assume)).contains(&Assumption::BasicDatatypes) {
            needs.remove(&Assumption::SameDatatypes);
        }
        match &needs - assume {
            needs if needs.is_empty() => Ok(()),
            needs => Err(Refusal::Unsafe { needs }),
        }
    }

    /// [`Self::admit`] under a table's own assumptions. It also admits an algorithm outside the
    /// catalogue that passed the safety checks.
    pub fn admit_from(
        &self,
        source: &Source,
        collective: &Collective,
        choice: &Choice,
    ) -> Result<(), Refusal> {
        let checked = source.checked.get(collective);
        match self.admit(collective, choice, &source.assume) {
            Err(Refusal::Unknown { .. })
                if checked.is_some_and(|c| c.contains(&choice.algorithm)) =>
            {
                Ok(())
            }
            verdict => verdict,
        }
    }

    /// What happens instead, if forcing `choice` in this cell, with elements of `element`
    /// bytes, would not run it.
    pub fn fallback(
        &self,
        collective: &Collective,
        choice: &Choice,
        cell: Cell,
        element: Bytes,
    ) -> Option<Fallback> {
        let entry = self.entry(collective, &choice.algorithm)?;
        entry.fallback(cell, element, Bytes(segment(&choice.parameters)))
    }
}

fn segment(parameters: &Parameters) -> u64 {
    parameters.number("segment").unwrap_or(0)
}

/// How many times [`Bytes`] fits into the size by which the libraries key this collective.
pub fn key_factor(collective: &Collective, procs: Procs) -> u64 {
    use Collective::{Allgather, Alltoall, Gather, Scatter};
    match collective {
        Allgather | Alltoall | Gather | Scatter => procs.0.max(1).into(),
        _ => 1,
    }
}
