//! How to make a library run one algorithm.
//!
//! Whatever can be is set through MPI_T inside the launch and put back afterwards. So all
//! candidates share one environment, and so does `default` unless that would change what it runs.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use colltune_decision_tables::formats::components::{DEVICE, switch_off};
use colltune_decision_tables::target::Target;
use colltune_decision_tables::{Choice, Collective};

use super::site::{MPICH_DEVICE, OPEN_MPI_FILE, OPEN_MPI_SWITCH};
use super::{Family, Library};
use crate::protocol::{Environment, Forcing, Switch};

/// Control variables with their values.
type Values = BTreeMap<String, String>;

impl Library {
    /// `default` is what the site runs today: with its pins, its files and all its components.
    pub fn forcing(
        &self,
        collective: &Collective,
        choice: &Choice,
        spans_nodes: bool,
    ) -> Result<Forcing> {
        let mut at_start = self.shared_by_all();
        if choice.is_default() {
            return Ok(self.assemble(at_start, Values::new()));
        }
        let name = self.catalogue.canonical(collective, choice).algorithm;
        let algorithms = self.algorithms(collective)?;
        let (number, _) = algorithms
            .iter()
            .find(|(_, known)| **known == name)
            .with_context(|| {
                let known = Vec::from_iter(algorithms.values().map(String::as_str)).join(", ");
                format!("{self} has no {collective} algorithm `{name}`; it has {known}")
            })?;
        let selection = (self.selector(collective), number.to_string());
        if self.family == Family::Intel {
            return Ok(self.assemble([selection].into(), Values::new()));
        }

        let mut live = Values::from([selection]);
        let entry = self.catalogue.entry(collective, &name);
        for (parameter, value) in entry.iter().flat_map(|entry| entry.settings(choice)) {
            // MPICH turns its words into numbers once, at the start.
            let values = if parameter.range.is_some() {
                &mut live
            } else {
                &mut at_start
            };
            if self.value(&parameter.variable) != Some(value) {
                values.insert(parameter.variable.clone(), value.into());
            }
        }
        // In Open MPI 4 a rule outranks a forced algorithm.
        if self.target() == Target::OpenMpi4 && self.has_rules_file() {
            at_start.insert(OPEN_MPI_FILE.into(), String::new());
        }
        // `smp` calls the same collective on its inner communicators, where it must fall back.
        if self.family == Family::Mpich && name != "smp" {
            const ERROR: &str = "0";
            live.insert("MPIR_CVAR_COLLECTIVE_FALLBACK".into(), ERROR.into());
        }
        for component in self.outranking(collective, spans_nodes) {
            let Some((exported, value)) = switch_off(self.target(), collective, &component) else {
                continue;
            };
            // These two are consulted at each call, the others when the job starts.
            let values = if matches!(&*component, "han" | DEVICE) {
                &mut live
            } else {
                &mut at_start
            };
            values.insert(exported.trim_start_matches("OMPI_MCA_").into(), value);
            if component == DEVICE {
                const PER_COLLECTIVE: &str = "2";
                live.insert(MPICH_DEVICE.into(), PER_COLLECTIVE.into());
            }
        }
        Ok(self.assemble(at_start, live))
    }

    /// The environment variable that pins an algorithm.
    pub fn pin_variable(&self, collective: &Collective) -> String {
        self.exported(&self.selector(collective))
    }

    /// Open MPI heeds a forced algorithm only with its dynamic rules on. That alone changes
    /// nothing, provided that it wakes none of the site's dormant settings.
    fn shared_by_all(&self) -> Values {
        if self.family != Family::OpenMpi || self.dynamic_rules() {
            return Values::new();
        }
        let selectors = self.variables.iter().filter(|(name, variable)| {
            name.starts_with("coll_tuned_") && name.ends_with("_algorithm") && variable.value != "0"
        });
        let mut values: Values = selectors
            .map(|(name, _)| (name.clone(), "0".into()))
            .collect();
        if self.has_rules_file() {
            values.insert(OPEN_MPI_FILE.into(), String::new());
        }
        values.insert(OPEN_MPI_SWITCH.into(), "1".into());
        values
    }

    fn has_rules_file(&self) -> bool {
        self.value(OPEN_MPI_FILE)
            .is_some_and(|path| !path.is_empty())
    }

    fn assemble(&self, at_start: Values, live: Values) -> Forcing {
        let exported = |(name, value): (String, String)| (self.exported(&name), Some(value));
        Forcing {
            environment: at_start.into_iter().map(exported).collect::<Environment>(),
            switch: match live.is_empty() {
                true => Switch::Untouched,
                false => Switch::Variables(live.into_iter().collect()),
            },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The launch environments of `default` and of a candidate.
    fn environments(version: &str, settings: &[(&str, &str)]) -> [Environment; 2] {
        let library = Library::open_mpi(version, settings);
        let forcing = |name| {
            library
                .forcing(&Collective::Bcast, &Choice::named(name), true)
                .unwrap()
        };
        [Choice::DEFAULT, "basic_linear"].map(|name| forcing(name).environment)
    }

    #[test]
    fn the_default_shares_the_launch_unless_that_would_change_it() {
        let shares =
            |version, settings: &[_]| matches!(environments(version, settings), [a, b] if a == b);
        let file = [(OPEN_MPI_SWITCH, "1"), (OPEN_MPI_FILE, "/site.conf")];
        assert!(shares("5.0.11", &[]));
        assert!(shares("5.0.11", &file));
        assert!(!shares("4.1.4", &file));
        assert!(!shares("5.0.11", &[("coll_hcoll_priority", "90")]));
    }

    #[test]
    fn a_dormant_pin_does_not_wake_under_the_default() {
        let [default, _] = environments("4.1.4", &[("coll_tuned_bcast_algorithm", "1")]);
        assert_eq!(
            default["OMPI_MCA_coll_tuned_bcast_algorithm"].as_deref(),
            Some("0")
        );
    }
}
