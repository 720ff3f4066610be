//! The tuning that a site already has, and the components that come before a table.

use std::collections::BTreeSet;
use std::fmt;
use std::path::PathBuf;

use anyhow::Result;
use colltune_decision_tables::Collective;
use colltune_decision_tables::formats::components::DEVICE;
use serde::Serialize;

use super::{Family, Library, Settings, inspect};
use crate::protocol::Environment;

pub const OPEN_MPI_SWITCH: &str = "coll_tuned_use_dynamic_rules";
pub const OPEN_MPI_FILE: &str = "coll_tuned_dynamic_rules_filename";
pub const OPEN_MPI_CONFIGURATION: &str = "mca_base_param_files";
pub const MPICH_FILE: &str = "MPIR_CVAR_COLL_SELECTION_TUNING_JSON_FILE";
pub const MPICH_DEVICE: &str = "MPIR_CVAR_DEVICE_COLLECTIVES";

const LAUNCHER_FLAGS: &str = "the launcher's flags";

/// Variables that name a tuning file.
const FILES: [&str; 6] = [
    OPEN_MPI_FILE,
    "coll_han_dynamic_rules_filename",
    MPICH_FILE,
    "MPIR_CVAR_CH4_COLL_SELECTION_TUNING_JSON_FILE",
    "MPIR_CVAR_BIN_TUNING",
    "MPIR_CVAR_USE_TUNING_CH4",
];

/// A variable's value, and where it was given.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Assignment {
    pub variable: String,
    pub value: String,
    /// `the launcher's flags`, `the environment`, or a configuration file.
    pub source: String,
}

impl fmt::Display for Assignment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}={} in {}", self.variable, self.value, self.source)
    }
}

/// Tuning that is in place before colltune's.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Setting {
    pub assignment: Assignment,
    pub effect: Effect,
    /// Open MPI ignores it until its dynamic rules are switched on, as loading a table does.
    pub dormant: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Effect {
    Pins {
        collective: Collective,
        algorithm: String,
    },
    LoadsFile,
}

impl Setting {
    pub fn pins(&self, wanted: &Collective) -> bool {
        matches!(&self.effect, Effect::Pins { collective, .. } if collective == wanted)
    }
}

impl fmt::Display for Setting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ", self.assignment)?;
        match &self.effect {
            Effect::Pins {
                collective,
                algorithm,
            } => write!(f, "pins {collective} to {algorithm}")?,
            Effect::LoadsFile => f.write_str("loads a tuning file")?,
        }
        f.write_str(if self.dormant {
            " once a table switches dynamic rules on"
        } else {
            ""
        })
    }
}

impl Library {
    /// The algorithms that are pinned and the files that are loaded.
    pub fn site_tuning(&self) -> Vec<Setting> {
        let pins = Collective::SWEPT.into_iter().filter_map(|collective| {
            let selector = self.selector(&collective);
            let value = self.value(&selector)?;
            let algorithm = match self.family {
                Family::Intel if matches!(value, "" | "-1") => return None,
                Family::Intel => format!("the presets `{value}`"),
                _ => self
                    .algorithms(&collective)
                    .ok()?
                    .remove(&value.parse().ok()?)?,
            };
            self.setting(
                &selector,
                Effect::Pins {
                    collective,
                    algorithm,
                },
            )
        });
        let files = FILES
            .into_iter()
            .filter_map(|name| self.setting(name, Effect::LoadsFile));
        pins.chain(files).collect()
    }

    /// A warning for each of [`Self::site_tuning`], saying what a table would do to it.
    pub fn site_warnings(&self) -> Vec<String> {
        let outcome = |setting: &Setting| match (&setting.effect, self.pin_outranks_table()) {
            (Effect::Pins { .. }, true) => {
                "It may work around a bug, and it outranks any table: remove it to tune that collective"
            }
            (Effect::Pins { .. }, false) => {
                "It may work around a bug, and a table's rules for that collective would replace it"
            }
            (Effect::LoadsFile, _) => {
                "`default` is measured with it, and a new table can displace it"
            }
        };
        let settings = self.site_tuning();
        settings
            .iter()
            .map(|setting| format!("{setting}. {}", outcome(setting)))
            .collect()
    }

    /// Whether the library follows a pinned algorithm rather than a table's rule.
    pub fn pin_outranks_table(&self) -> bool {
        match self.family {
            Family::OpenMpi => self.release.version[0] >= 5,
            Family::Mpich => true,
            Family::Intel => false,
        }
    }

    fn setting(&self, variable: &str, effect: Effect) -> Option<Setting> {
        Some(Setting {
            assignment: self.assignment(variable)?,
            effect,
            dormant: variable.starts_with("coll_tuned_") && !self.dynamic_rules(),
        })
    }

    /// Where a control variable that is not empty got its value, such as Open MPI's `pml`.
    pub fn assignment(&self, variable: &str) -> Option<Assignment> {
        let value = self.value(variable).filter(|value| !value.is_empty())?;
        let assigned = |variable: &str, value: &str, source: &str| Assignment {
            variable: variable.into(),
            value: value.into(),
            source: source.into(),
        };
        let short = variable.trim_start_matches("MPIR_CVAR_");
        let names = [
            self.exported(variable),
            format!("MVP_{short}"),
            format!("MPICH_{short}"),
        ];
        let flagged = |name: &String| {
            Some(assigned(
                name,
                self.launcher_settings.get(name)?,
                LAUNCHER_FLAGS,
            ))
        };
        let inherited = |name: &String| {
            Some(assigned(
                name,
                &std::env::var(name).ok()?,
                "the environment",
            ))
        };
        let found = names
            .iter()
            .find_map(flagged)
            .or_else(|| names.iter().find_map(inherited));
        found.or_else(|| {
            Some(assigned(
                variable,
                value,
                self.file_that_sets(variable)
                    .unwrap_or("a configuration file"),
            ))
        })
    }

    fn file_that_sets(&self, variable: &str) -> Option<&str> {
        let sets = |line: &str| {
            line.split_once('=')
                .is_some_and(|(name, _)| name.trim() == variable)
        };
        let mut files = self.value(OPEN_MPI_CONFIGURATION)?.split([',', ':']);
        files.find(|file| std::fs::read_to_string(file).is_ok_and(|text| text.lines().any(sets)))
    }

    pub(super) fn dynamic_rules(&self) -> bool {
        self.number(OPEN_MPI_SWITCH).is_some_and(|on| on != 0)
    }

    /// The components that take `collective` before a table is asked.
    pub fn outranking(&self, collective: &Collective, spans_nodes: bool) -> BTreeSet<String> {
        match self.family {
            Family::OpenMpi => (self.above_tuned())
                .filter(|component| self.takes(component, collective, spans_nodes))
                .map(str::to_owned)
                .collect(),
            Family::Mpich => {
                const NONE: i32 = 1;
                const PER_COLLECTIVE: i32 = 2;
                let own = format!(
                    "MPIR_CVAR_{}_DEVICE_COLLECTIVE",
                    collective.name().to_uppercase()
                );
                let off = match self.number(MPICH_DEVICE) {
                    Some(NONE) => true,
                    Some(PER_COLLECTIVE) => self.number(&own) == Some(0),
                    _ => false,
                };
                (!off).then(|| DEVICE.to_owned()).into_iter().collect()
            }
            Family::Intel => BTreeSet::new(),
        }
    }

    /// Whether Open MPI's setting `coll` allows a component. MPI_T lists the others' variables too.
    pub(super) fn allows(&self, component: &str) -> bool {
        let listed = |list: &str| list.split(',').any(|name| name.trim() == component);
        match self.value("coll").unwrap_or_default() {
            "" => true,
            list if list.starts_with('^') => !listed(list.trim_start_matches('^')),
            list => listed(list),
        }
    }

    /// Open MPI's components with a higher priority than `tuned`.
    fn above_tuned(&self) -> impl Iterator<Item = &str> {
        let priority = |component: &str| self.number(&format!("coll_{component}_priority"));
        let components = (self.variables.keys())
            .filter_map(|name| name.strip_prefix("coll_")?.strip_suffix("_priority"));
        components.filter(move |component| {
            self.allows(component) && priority(component) > priority("tuned")
        })
    }

    fn takes(&self, component: &str, collective: &Collective, spans_nodes: bool) -> bool {
        use Collective::{Allreduce, Barrier, Bcast, Reduce};
        const HAN_TO_TUNED: i32 = 3;
        let enabled = || self.number(&format!("coll_{component}_enable")) != Some(0);
        match component {
            "han" => {
                let module = format!("coll_han_{collective}_dynamic_global_communicator_module");
                spans_nodes
                    && self
                        .number(&module)
                        .is_some_and(|module| module != HAN_TO_TUNED)
            }
            "hcoll" | "ucc" => enabled(),
            "sm" => !spans_nodes && matches!(collective, Allreduce | Barrier | Bcast | Reduce),
            "adapt" => matches!(collective, Bcast | Reduce),
            "basic" | "xhc" | "acoll" => true,
            // The others serve other communicators or calls, or pass each call on.
            _ => false,
        }
    }

    /// The launcher's flags that set one of these variables to something else.
    pub fn overridden(&self, environment: &Environment) -> Vec<Assignment> {
        let differs = |(name, value): &(&String, &String)| {
            environment
                .get(*name)
                .is_some_and(|wanted| wanted.as_ref() != Some(value))
        };
        let assignment = |(name, value): (&String, &String)| Assignment {
            variable: name.clone(),
            value: value.clone(),
            source: LAUNCHER_FLAGS.into(),
        };
        self.launcher_settings
            .iter()
            .filter(differs)
            .map(assignment)
            .collect()
    }

    /// The environment variable that names a table's file in Open MPI or MPICH.
    pub fn file_variable(&self) -> String {
        self.exported(self.file_control())
    }

    /// The file that jobs load today where a table's would go.
    pub fn site_file(&self) -> Option<PathBuf> {
        let setting = self.setting(self.file_control(), Effect::LoadsFile)?;
        (!setting.dormant).then(|| setting.assignment.value.into())
    }

    fn file_control(&self) -> &'static str {
        if self.family == Family::OpenMpi {
            OPEN_MPI_FILE
        } else {
            MPICH_FILE
        }
    }

    /// The library as a job finds it after these changes to the environment.
    pub fn under(&self, changes: &Environment) -> Result<Self> {
        let set = changes
            .iter()
            .filter_map(|(name, value)| Some((name.clone(), value.clone()?)));
        let settings: Settings = set.chain(self.launcher_settings.clone()).collect();
        Ok(Self {
            variables: inspect::inspect(&self.path, &settings)?.variables,
            ..self.clone()
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn outranking(
        settings: &[(&str, &str)],
        collective: Collective,
        spans_nodes: bool,
    ) -> Vec<String> {
        let library = Library::open_mpi("5.0.11", settings);
        Vec::from_iter(library.outranking(&collective, spans_nodes))
    }

    #[test]
    fn han_outranks_only_its_collectives_across_nodes_and_while_allowed() {
        assert_eq!(outranking(&[], Collective::Bcast, true), ["han"]);
        assert!(outranking(&[], Collective::Bcast, false).is_empty());
        assert!(outranking(&[], Collective::Alltoall, true).is_empty());
        for setting in [
            ("coll", "^sm,han"),
            ("coll", "tuned,basic"),
            ("coll_tuned_priority", "40"),
        ] {
            assert!(outranking(&[setting], Collective::Bcast, true).is_empty());
        }
    }

    #[test]
    fn hcoll_outranks_unless_disabled() {
        let built = ("coll_hcoll_priority", "90");
        assert_eq!(
            outranking(
                &[built, ("coll_hcoll_enable", "1")],
                Collective::Alltoall,
                false
            ),
            ["hcoll"]
        );
        assert!(
            outranking(
                &[built, ("coll_hcoll_enable", "0")],
                Collective::Alltoall,
                false
            )
            .is_empty()
        );
    }
}
