//! The runtime under test: the built-in one, or an MPI library.

use std::fmt;

use anyhow::{Result, bail};
use colltune_algorithms::Transport;
use colltune_algorithms::algo::{self, Algorithm, Kind};
use colltune_decision_tables::{Bytes, Cell, Choice, Collective};
use colltune_libraries::{Installation, Target};

use crate::protocol::{Element, Forcing, Layout, Switch};

#[derive(Clone, Debug)]
pub enum Runtime {
    Builtin { transport: Option<Transport> },
    Mpi(Box<Installation>),
}

impl Runtime {
    pub fn library(&self) -> Option<&Installation> {
        match self {
            Self::Builtin { .. } => None,
            Self::Mpi(library) => Some(library),
        }
    }

    /// The library, if it runs its own algorithms.
    pub fn native(&self) -> Option<&Installation> {
        self.library().filter(|it| !it.is_via_preload())
    }

    pub fn target(&self) -> Target {
        self.library().map_or(Target::BUILTIN, Installation::target)
    }

    /// Whether it sets itself up for the whole job's shape, so that each layout needs a launch.
    pub fn is_fixed_at_launch(&self) -> bool {
        self.library()
            .is_none_or(|it| it.library().description().is_fixed_at_launch)
    }

    /// What a sweep measures besides `default`.
    pub fn candidates(&self, collective: &Collective) -> Result<Vec<Choice>> {
        if !Collective::SWEPT.contains(collective) {
            let known = Collective::SWEPT.map(String::from).join(", ");
            bail!("colltune cannot sweep `{collective}`; the collectives are {known}");
        }
        match self.native() {
            Some(library) => library.candidates(collective),
            None if Kind::of(collective).is_some() => Ok(algo::candidates(collective)),
            None if self.library().is_some() => {
                bail!("--via preload has bcast, reduce and allreduce, but no {collective}")
            }
            None => {
                bail!("the built-in runtime has bcast, reduce and allreduce, but no {collective}")
            }
        }
    }

    /// Whether forcing `choice` in `cell` runs it, rather than a substitute or an error.
    pub fn runs_as_named(&self, collective: &Collective, choice: &Choice, cell: Cell) -> bool {
        let element = Element::of(collective, cell.bytes).size();
        match self.native() {
            _ if choice.is_default() => true,
            Some(library) => library
                .catalogue
                .fallback(collective, choice, cell, Bytes(element as u64))
                .is_none(),
            None => Algorithm::resolve(collective, choice)
                .is_ok_and(|algorithm| algorithm.runs_as_named(cell, element)),
        }
    }

    /// Whether `choice` sends just as one of `others` does, since the message fits one segment of both.
    pub fn has_twin(
        &self,
        collective: &Collective,
        choice: &Choice,
        others: &[Choice],
        bytes: Bytes,
    ) -> bool {
        const SEGMENT: &str = "segment";
        let is_whole = |choice: &Choice| {
            let usual = || {
                let catalogue = &self.library()?.catalogue;
                let entry = catalogue.entry(collective, &choice.algorithm)?;
                entry.parameter(SEGMENT)?.usual.parse().ok()
            };
            let segment = choice.parameters.number(SEGMENT).or_else(usual);
            segment.is_some_and(|segment| segment == 0 || segment >= bytes.0)
        };
        let rest = |choice: &Choice| choice.clone().without(|name, _| name == SEGMENT);
        let is_twin = |it: &Choice| is_whole(it) && rest(it) == rest(choice);
        is_whole(choice) && others.iter().any(is_twin)
    }

    pub fn calls_to_settle(&self) -> usize {
        self.library()
            .map_or(1, |it| it.library().description().calls_to_settle)
    }

    /// How to run `choice` in a sweep of the collectives `swept`.
    pub fn forcing(
        &self,
        collective: &Collective,
        choice: &Choice,
        swept: &[Collective],
        layout: Layout,
    ) -> Result<Forcing> {
        let Some(library) = self.native() else {
            return Ok(Forcing {
                switch: Switch::Builtin(choice.clone()),
                ..Forcing::default()
            });
        };
        let spans_nodes = layout.spans_nodes();
        let mut forcing = Forcing::from(library.forcing(collective, choice, spans_nodes)?);
        if library.library().description().is_fixed_at_launch {
            // An algorithm costs a launch, so that launch takes it for every collective that has it.
            for other in swept {
                let theirs = library.forcing(other, choice, spans_nodes);
                forcing.environment.extend(theirs.unwrap_or_default().0);
            }
        }
        Ok(forcing)
    }
}

impl fmt::Display for Runtime {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Builtin { transport: None } => f.write_str("the built-in runtime"),
            Self::Builtin {
                transport: Some(transport),
            } => write!(f, "the built-in runtime over {transport}"),
            Self::Mpi(library) if library.is_via_preload() => write!(f, "{library} via preload"),
            Self::Mpi(library) => library.fmt(f),
        }
    }
}
