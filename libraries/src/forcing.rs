//! How to make a library run one algorithm.
//!
//! Whatever can be is set through MPI_T inside the launch and put back afterwards. So all
//! candidates share one environment, and so does `default` unless that would change what it runs.

use anyhow::{Context, Result};
use colltune_decision_tables::{Choice, Collective};
use itertools::Itertools;

use crate::library::Forced;
use crate::{Environment, Installation, Values};

/// Values for a library's controls.
#[derive(Debug, Default)]
pub struct Controls {
    /// Those that it reads only when a job starts.
    pub at_start: Values,
    /// Those that can be set inside a launch.
    pub live: Values,
}

impl Installation {
    /// The launch's environment, and the controls to set inside it. `default` is what the site
    /// runs today: with its pins, its files and all its components.
    pub fn forcing(
        &self,
        collective: &Collective,
        choice: &Choice,
        spans_nodes: bool,
    ) -> Result<(Environment, Values)> {
        let library = self.library();
        let mut controls = library.baseline(self);
        if !choice.is_default() {
            let algorithm = &self.catalogue.canonical(collective, choice).algorithm;
            let algorithms = self.algorithms(collective)?;
            let (number, _) = algorithms
                .iter()
                .find(|(_, known)| *known == algorithm)
                .with_context(|| {
                    let known = algorithms.values().join(", ");
                    format!("{self} has no {collective} algorithm `{algorithm}`; it has {known}")
                })?;
            controls
                .live
                .insert(library.selector(collective), number.to_string());
            let entry = self.catalogue.entry(collective, algorithm);
            let parameters = entry.iter().flat_map(|entry| entry.settings(choice));
            let changed = parameters
                .filter(|(parameter, value)| self.value(&parameter.variable) != Some(value));
            let forced = Forced {
                collective,
                algorithm,
                parameters: changed.collect(),
                spans_nodes,
            };
            library.force(self, &forced, &mut controls);
        }
        let exported = |(name, value): (String, String)| (self.exported(&name), Some(value));
        Ok((
            controls.at_start.into_iter().map(exported).collect(),
            controls.live,
        ))
    }
}
