//! One algorithm of one library.

use std::ops::RangeInclusive;

use colltune_decision_tables::{Bytes, Cell, Choice, Parameters};
use itertools::Itertools;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Entry {
    /// The library's own name. Intel's presets are `preset0`, `preset1` and so on.
    pub name: String,
    /// Open MPI's id, or Intel's preset. MPICH's numbers differ between releases.
    pub id: Option<u32>,
    pub parameters: Vec<Parameter>,
    pub hazards: Vec<Hazard>,
    /// What the library checks, before it runs something else or returns an error.
    pub needs: Option<(Needs, Fallback)>,
    /// What MPICH's tree must test before it may name the algorithm.
    pub guards: &'static [Guard],
    /// Settings that MPICH's leaf must spell out, and that a sweep leaves at these values.
    pub fixed: &'static [&'static str],
    /// The parameter sets that a sweep tries.
    pub(crate) sweep: &'static [&'static str],
}

/// A setting of an algorithm.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Parameter {
    /// The name in timings and tables, such as `segment`.
    pub name: &'static str,
    /// The library's control variable. A sweep sets it to `usual` unless the choice has a value.
    pub variable: String,
    /// The value that holds where a choice gives none.
    pub usual: &'static str,
    /// The numbers that a tuning file can hold. `None` for a setting that takes words.
    pub range: Option<RangeInclusive<u64>>,
    /// The words that a tuning file can hold.
    pub words: &'static [&'static str],
}

/// The legal input on which a rule for the algorithm goes wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hazard {
    NonCommutative,
    /// Different datatypes of one signature on different ranks.
    MixedTypes,
    /// The same, but only with a segment size.
    SegmentedMixedTypes,
    /// Some derived datatypes or predefined pairs, even if all ranks pass the same.
    DerivedTypes,
    /// Odd values in a count or datatype that MPI ignores.
    IgnoredArguments,
    /// A call of 2 GiB or more in all, which no rule can be kept from.
    Past2GiB,
    /// No assumption helps. The text follows "it".
    Broken(&'static str),
}

/// A condition on the communicator or the element count.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Needs {
    TwoProcs,
    EvenProcs,
    PowerOfTwoProcs,
    /// Several nodes, and several ranks on some.
    Hierarchy,
    /// Two halves, each of at least one element and one segment.
    Halves,
    ElementPerRank,
    /// As many elements as the largest power of two within the process count.
    ElementPerPowerOfTwo,
    /// A segment size, and a segment for each rank.
    SegmentPerRank,
}

/// What the library does when a forced algorithm does not fit the call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fallback {
    /// It silently runs the named algorithm.
    Runs(&'static str),
    /// It returns an error.
    Refused,
}

/// A test in MPICH's tree.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Guard {
    Commutative,
    BuiltInOperation,
    /// `count<pow2` must fail.
    EnoughElements,
    PowerOfTwo,
    /// The communicator has node and leader communicators of its own.
    Parent,
    InPlace,
    NotInPlace,
    /// All ranks receive the same count.
    RegularBlocks,
}

impl Entry {
    pub(crate) fn new(name: impl Into<String>, id: Option<u32>) -> Self {
        Self {
            name: name.into(),
            id,
            sweep: &[""],
            ..Self::default()
        }
    }

    pub(crate) fn takes(mut self, parameter: Parameter) -> Self {
        self.parameters.push(parameter);
        self
    }

    pub(crate) fn hazard(mut self, hazard: Hazard) -> Self {
        self.hazards.push(hazard);
        self
    }

    pub(crate) fn needs(mut self, needs: Needs, otherwise: Fallback) -> Self {
        self.needs = Some((needs, otherwise));
        self
    }

    pub(crate) fn guards(self, guards: &'static [Guard]) -> Self {
        Self { guards, ..self }
    }

    pub(crate) fn fixed(self, fixed: &'static [&'static str]) -> Self {
        Self { fixed, ..self }
    }

    pub(crate) fn sweep(self, sweep: &'static [&'static str]) -> Self {
        Self { sweep, ..self }
    }

    pub fn parameter(&self, name: &str) -> Option<&Parameter> {
        self.parameters
            .iter()
            .find(|parameter| parameter.name == name)
    }

    /// Each of the algorithm's parameters, with its value under `choice`.
    pub fn settings<'a>(
        &'a self,
        choice: &'a Choice,
    ) -> impl Iterator<Item = (&'a Parameter, &'a str)> {
        let value = |p: &'a Parameter| (p, choice.parameters.get(p.name).unwrap_or(p.usual));
        self.parameters.iter().map(value)
    }

    pub(crate) fn candidates(&self) -> impl Iterator<Item = Choice> {
        let parsed = self.sweep.iter().map(|text| text.parse());
        parsed.map(|it| Choice::new(&self.name, it.expect("the catalogue spells them right")))
    }

    pub(crate) fn check_parameters(&self, given: &Parameters) -> Result<(), String> {
        for (name, value) in given.iter() {
            let Some(parameter) = self.parameter(name) else {
                let names = self.parameters.iter().map(|it| it.name).join(", ");
                let takes = if names.is_empty() { "none" } else { &names };
                return Err(format!("it has no parameter `{name}`; it takes {takes}"));
            };
            let allowed = match &parameter.range {
                Some(range) if value.parse().is_ok_and(|n| range.contains(&n)) => continue,
                None if parameter.words.contains(&value) => continue,
                Some(range) if range.start() == range.end() => range.start().to_string(),
                Some(range) => format!("{} to {}", range.start(), range.end()),
                None => parameter.words.join(", "),
            };
            return Err(format!(
                "`{name}` is {value}, and a tuning file can only hold {allowed}"
            ));
        }
        Ok(())
    }

    pub(crate) fn fallback(&self, cell: Cell, element: Bytes, segment: Bytes) -> Option<Fallback> {
        let (needs, otherwise) = self.needs?;
        let (procs, element) = (u64::from(cell.procs.0.max(1)), element.0.max(1));
        let count = cell.bytes.0 / element;
        let met = match needs {
            Needs::TwoProcs => procs == 2,
            Needs::EvenProcs => procs.is_multiple_of(2),
            Needs::PowerOfTwoProcs => procs.is_power_of_two(),
            Needs::Hierarchy => cell.nodes.is_none_or(|n| 1 < n.0 && n.0 < cell.procs.0),
            Needs::Halves => count / 2 * element >= segment.0.max(1),
            Needs::ElementPerRank => count >= procs,
            Needs::ElementPerPowerOfTwo => count >= 1 << procs.ilog2(),
            Needs::SegmentPerRank => segment.0 >= element && count / procs >= segment.0 / element,
        };
        (!met).then_some(otherwise)
    }
}

impl Parameter {
    /// The largest value of a C `int`.
    pub(crate) const MAX: u64 = i32::MAX as u64;

    pub(crate) fn number(
        name: &'static str,
        variable: String,
        usual: &'static str,
        range: RangeInclusive<u64>,
    ) -> Self {
        Self {
            name,
            variable,
            usual,
            range: Some(range),
            words: &[],
        }
    }
}
