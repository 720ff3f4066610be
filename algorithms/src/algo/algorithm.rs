//! A choice, checked against the catalogue and ready to run.

use std::hash::{Hash, Hasher};
use std::ops::RangeInclusive;

use colltune_decision_tables::{Cell, Choice, Collective};

use super::catalogue::{Entry, Kind, Need, ParamValues};
use super::family::{in_order_binary, recursive_doubling};
use crate::steps::{Call, Step, StepError, Steps};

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

/// A built-in algorithm with its parameters. It gives the right result for any root, rank
/// count, placement and length.
#[derive(Clone, Copy, Debug)]
pub struct Algorithm {
    entry: &'static Entry,
    settings: ParamValues,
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

    /// `entry` with each parameter at its first swept value.
    pub(super) fn of(entry: &'static Entry) -> Self {
        let mut settings = ParamValues::default();
        for &param in entry.params {
            *settings.slot(param) = param.swept()[0];
        }
        Self { entry, settings }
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

    pub fn entry(self) -> &'static Entry {
        self.entry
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

    /// What to run for an operation that does not commute: this, if it keeps rank order.
    pub fn keeping_order(self) -> Self {
        match self.entry.kind {
            _ if self.entry.keeps_order => self,
            Kind::Reduce => Self::of(&in_order_binary::REDUCE),
            _ => Self::of(&recursive_doubling::ALLREDUCE),
        }
    }

    /// Whether a timing in `cell`, with elements of `element` bytes, speaks for this algorithm.
    pub fn runs_as_named(self, cell: Cell, element: usize) -> bool {
        let (procs, count) = (cell.procs.0, cell.bytes.0 / element.max(1) as u64);
        self.entry.needs.iter().all(|&need| match need {
            Need::Procs(least) => procs >= least,
            Need::Elements(least) => count >= least,
            Need::ElementPerRank => count >= u64::from(procs),
            Need::Hierarchy => cell
                .nodes
                .is_some_and(|nodes| (2..procs).contains(&nodes.0)),
        })
    }

    /// The elements of scratch that [`Algorithm::run`] needs.
    #[inline]
    pub fn scratch(self, call: &Call) -> usize {
        if self.entry.scratch && call.placement.procs() > 2 {
            call.count
        } else {
            0
        }
    }

    /// Makes one rank's steps, without allocating. No span is empty, no rank sends to itself,
    /// and nothing is in flight at the end. The root of a broadcast only reads its data.
    #[inline]
    pub fn run(self, steps: &mut impl Steps, call: &Call) -> Result<(), StepError> {
        let mut steps = SkipEmpty {
            steps,
            started: false,
        };
        (self.entry.run)(&mut steps, call, self.settings)
    }
}

impl PartialEq for Algorithm {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self.entry, other.entry) && self.settings == other.settings
    }
}

impl Eq for Algorithm {}

impl Hash for Algorithm {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.entry.name, self.settings).hash(state);
    }
}

/// Drops steps of no elements, so that no algorithm has a special case for short vectors.
struct SkipEmpty<'a, S> {
    steps: &'a mut S,
    started: bool,
}

impl<S: Steps> Steps for SkipEmpty<'_, S> {
    #[inline(always)]
    fn step(&mut self, step: Step) -> Result<(), StepError> {
        let needed = match step {
            Step::Send { data, .. }
            | Step::Recv { data, .. }
            | Step::RecvReduce { into: data, .. } => {
                self.started |= data.len > 0;
                data.len > 0
            }
            Step::Wait => std::mem::take(&mut self.started),
            Step::Copy { from, into } => into.len > 0 && from != into,
        };
        if needed {
            self.steps.step(step)
        } else {
            Ok(())
        }
    }
}
