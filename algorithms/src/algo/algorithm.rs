//! An algorithm with its parameters, ready to run.

use core::hash::{Hash, Hasher};

use super::catalogue::{Entry, Kind, ParamValues};
use super::family::{in_order_binary, recursive_doubling};
use crate::steps::{Call, Step, StepError, Steps};

/// A built-in algorithm with its parameters. It gives the right result for any root, rank
/// count, placement and length.
#[derive(Clone, Copy, Debug)]
pub struct Algorithm {
    pub(super) entry: &'static Entry,
    pub(super) settings: ParamValues,
}

impl Algorithm {
    /// `entry` with each parameter at its first swept value.
    pub(super) fn of(entry: &'static Entry) -> Self {
        let mut settings = ParamValues::default();
        for &param in entry.params {
            *settings.slot(param) = param.swept()[0];
        }
        Self { entry, settings }
    }

    /// The algorithm with this name and these [`Self::values`], if they are allowed.
    pub fn with_values(kind: Kind, name: &str, [segment, fanout, radix]: [u32; 3]) -> Option<Self> {
        let entry = kind.entries().find(|entry| entry.name == name)?;
        let mut settings = ParamValues {
            segment,
            fanout,
            radix,
        };
        let allowed =
            (entry.params.iter()).all(|&param| param.allowed().contains(settings.slot(param)));
        allowed.then_some(Self { entry, settings })
    }

    /// The segment, the fanout and the radix. Those that it does not take are 0.
    pub fn values(self) -> [u32; 3] {
        [
            self.settings.segment,
            self.settings.fanout,
            self.settings.radix,
        ]
    }

    pub fn entry(self) -> &'static Entry {
        self.entry
    }

    /// What to run for an operation that does not commute: this, if it keeps rank order.
    pub fn keeping_order(self) -> Self {
        match self.entry.kind {
            _ if self.entry.keeps_order => self,
            Kind::Reduce => Self::of(&in_order_binary::REDUCE),
            _ => Self::of(&recursive_doubling::ALLREDUCE),
        }
    }

    /// The elements of scratch that [`Algorithm::run`] needs.
    #[inline]
    pub fn scratch(self, call: &Call) -> usize {
        (self.entry.scratch)(call, self.settings)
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
        core::ptr::eq(self.entry, other.entry) && self.settings == other.settings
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
            Step::Wait => core::mem::take(&mut self.started),
            Step::WaitAllBut(_) => self.started,
            Step::Copy { from, into } | Step::Reduce { from, into, .. } => {
                into.len > 0 && from != into
            }
        };
        if needed {
            self.steps.step(step)
        } else {
            Ok(())
        }
    }
}
