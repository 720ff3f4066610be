//! The algorithms by the names that tables and timings give them.

use std::ops::RangeInclusive;

use colltune_decision_tables::{Cell, Choice, Collective};

use super::Algorithm;
use super::catalogue::{Entry, Kind, Need};

/// A choice that the built-in runtime cannot run.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ChoiceError {
    #[error("the built-in runtime has no {0}; it has bcast, reduce and allreduce")]
    Collective(Collective),
    #[error(
        "the built-in runtime has no {collective} algorithm `{name}`; it has {}",
        known.join(", ")
    )]
    Algorithm {
        collective: Collective,
        name: String,
        known: Vec<&'static str>,
    },
    #[error(
        "`{algorithm}` has no parameter `{name}`; it takes {}",
        if known.is_empty() { "none".into() } else { known.join(" and ") }
    )]
    Parameter {
        algorithm: &'static str,
        name: String,
        known: Vec<&'static str>,
    },
    #[error(
        "`{algorithm}` cannot run with {name}={value}; give a number from {} to {}",
        allowed.start(),
        allowed.end()
    )]
    Value {
        algorithm: &'static str,
        name: &'static str,
        value: String,
        allowed: RangeInclusive<u32>,
    },
}

impl Algorithm {
    /// Looks `choice` up. `default` is not in the catalogue: see [`Algorithm::default_for`].
    pub fn resolve(collective: &Collective, choice: &Choice) -> Result<Self, ChoiceError> {
        let kind =
            Kind::of(collective).ok_or_else(|| ChoiceError::Collective(collective.clone()))?;
        let named = |entry: &&Entry| entry.name.eq_ignore_ascii_case(&choice.algorithm);
        let entry = kind.entries().find(named);
        let entry = entry.ok_or_else(|| ChoiceError::Algorithm {
            collective: collective.clone(),
            name: choice.algorithm.clone(),
            known: kind.entries().map(|entry| entry.name).collect(),
        })?;
        let mut algorithm = Self::of(entry);
        for (name, value) in choice.parameters.iter() {
            algorithm.set(name, value)?;
        }
        Ok(algorithm)
    }

    fn set(&mut self, name: &str, value: &str) -> Result<(), ChoiceError> {
        let (algorithm, params) = (self.entry.name, self.entry.params);
        let param = params.iter().find(|param| param.name() == name);
        let &param = param.ok_or_else(|| ChoiceError::Parameter {
            algorithm,
            name: name.into(),
            known: params.iter().map(|param| param.name()).collect(),
        })?;
        let number = value.parse().ok().filter(|it| param.allowed().contains(it));
        *self.settings.slot(param) = number.ok_or_else(|| ChoiceError::Value {
            algorithm,
            name: param.name(),
            value: value.into(),
            allowed: param.allowed(),
        })?;
        Ok(())
    }

    /// The choice that resolves to this algorithm.
    pub fn choice(mut self) -> Choice {
        let mut choice = Choice::named(self.entry.name);
        for &param in self.entry.params {
            let value = *self.settings.slot(param);
            if value != 0 || param.swept()[0] != 0 {
                choice = choice.with(param.name(), value);
            }
        }
        choice
    }

    /// Whether a timing in `cell`, with elements of `element` bytes, speaks for this algorithm.
    pub fn runs_as_named(self, cell: Cell, element: usize) -> bool {
        let (procs, count) = (cell.procs.0, cell.bytes.0 / element.max(1) as u64);
        self.entry.needs.iter().all(|&need| match need {
            Need::Procs(least) => procs >= least,
            Need::AtMostProcs(most) => procs <= most,
            Need::AtMostNodes(most) => cell.nodes.is_none_or(|nodes| nodes.0 <= most),
            Need::Elements(least) => count >= least,
            Need::ElementPerRank => count >= u64::from(procs),
            Need::Hierarchy => cell
                .nodes
                .is_some_and(|nodes| (2..procs).contains(&nodes.0)),
        })
    }
}

impl Kind {
    pub fn of(collective: &Collective) -> Option<Self> {
        Self::ALL
            .into_iter()
            .find(|kind| kind.collective() == *collective)
    }

    pub fn collective(self) -> Collective {
        match self {
            Self::Bcast => Collective::Bcast,
            Self::Reduce => Collective::Reduce,
            Self::Allreduce => Collective::Allreduce,
        }
    }
}

impl Entry {
    /// Every combination of the parameters' swept values.
    pub fn candidates(&self) -> Vec<Choice> {
        let mut choices = vec![Choice::named(self.name)];
        for &param in self.params {
            let set = |choice: Choice| {
                param.swept().iter().map(move |&value| match value {
                    0 => choice.clone(),
                    _ => choice.clone().with(param.name(), value),
                })
            };
            choices = choices.into_iter().flat_map(set).collect();
        }
        choices
    }
}

/// What a sweep of `collective` measures besides `default`.
pub fn candidates(collective: &Collective) -> Vec<Choice> {
    let entries = Kind::of(collective).into_iter().flat_map(Kind::entries);
    entries.flat_map(Entry::candidates).collect()
}
