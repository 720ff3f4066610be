//! The tuning that a site already has, and the components that come before a table.

use std::collections::BTreeSet;
use std::path::PathBuf;

use colltune_decision_tables::Collective;
use derive_more::Display;
use serde::Serialize;

use crate::{Environment, Installation};

const LAUNCHER_FLAGS: &str = "the launcher's flags";
const ONCE_A_TABLE_LOADS: &str = " once a table switches dynamic rules on";

/// A variable's value, and where it was given.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Display)]
#[display("{variable}={value} in {source}")]
pub struct Assignment {
    pub variable: String,
    pub value: String,
    /// `the launcher's flags`, `the environment`, or a configuration file.
    pub source: String,
}

impl Assignment {
    fn new(variable: &str, value: &str, source: &str) -> Self {
        Self {
            variable: variable.into(),
            value: value.into(),
            source: source.into(),
        }
    }
}

/// Tuning that is in place before colltune's.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Display)]
#[display("{assignment} {effect}{}", if *dormant { ONCE_A_TABLE_LOADS } else { "" })]
pub struct Setting {
    pub assignment: Assignment,
    pub effect: Effect,
    /// The library ignores it until a table is loaded.
    pub dormant: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Display)]
#[serde(rename_all = "kebab-case")]
pub enum Effect {
    #[display("pins {collective} to {algorithm}")]
    Pins {
        collective: Collective,
        algorithm: String,
    },
    #[display("loads a tuning file")]
    LoadsFile,
}

impl Setting {
    pub fn pins(&self, wanted: &Collective) -> bool {
        matches!(&self.effect, Effect::Pins { collective, .. } if collective == wanted)
    }
}

impl Installation {
    /// The algorithms that are pinned and the files that are loaded.
    pub fn site_tuning(&self) -> Vec<Setting> {
        let library = self.library();
        let pins = Collective::SWEPT.into_iter().filter_map(|collective| {
            let selector = library.selector(&collective);
            let algorithm = library.pinned(self, &collective, self.value(&selector)?)?;
            let effect = Effect::Pins {
                collective,
                algorithm,
            };
            self.setting(&selector, effect)
        });
        let files = library.description().file_controls.iter();
        let files = files.filter_map(|name| self.setting(name, Effect::LoadsFile));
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
        self.library().pin_outranks_table(self.version)
    }

    fn setting(&self, variable: &str, effect: Effect) -> Option<Setting> {
        Some(Setting {
            assignment: self.assignment(variable)?,
            effect,
            dormant: self.library().is_dormant(self, variable),
        })
    }

    /// Where a control variable that is not empty got its value, such as Open MPI's `pml`.
    pub fn assignment(&self, variable: &str) -> Option<Assignment> {
        let value = self.value(variable).filter(|value| !value.is_empty())?;
        let names = self.library().environment_names(self, variable);
        let first = |source, value: &dyn Fn(&str) -> Option<String>| {
            names
                .iter()
                .find_map(|name| Some(Assignment::new(name, &value(name)?, source)))
        };
        let flagged = first(LAUNCHER_FLAGS, &|it| {
            self.launcher_settings.get(it).cloned()
        });
        let inherited = first("the environment", &|it| std::env::var(it).ok());
        Some(flagged.or(inherited).unwrap_or_else(|| {
            let file = self.file_that_sets(variable);
            Assignment::new(variable, value, file.unwrap_or("a configuration file"))
        }))
    }

    fn file_that_sets(&self, variable: &str) -> Option<&str> {
        let sets = |line: &str| {
            line.split_once('=')
                .is_some_and(|(name, _)| name.trim() == variable)
        };
        let mut files = self.library().configuration_files(self).into_iter();
        files.find(|file| std::fs::read_to_string(file).is_ok_and(|text| text.lines().any(sets)))
    }

    /// The components that take `collective` before a table is asked.
    pub fn outranking(&self, collective: &Collective, spans_nodes: bool) -> BTreeSet<String> {
        match self.is_via_preload() {
            true => BTreeSet::new(),
            false => self.library().outranking(self, collective, spans_nodes),
        }
    }

    /// The launcher's flags that set one of these variables to something else.
    pub fn overridden(&self, environment: &Environment) -> Vec<Assignment> {
        let differs = |(name, value): &(&String, &String)| {
            environment
                .get(*name)
                .is_some_and(|wanted| wanted.as_ref() != Some(value))
        };
        let flags = self.launcher_settings.iter().filter(differs);
        Vec::from_iter(flags.map(|(name, value)| Assignment::new(name, value, LAUNCHER_FLAGS)))
    }

    /// The file that jobs load today where a table's would go.
    pub fn site_file(&self) -> Option<PathBuf> {
        let variable = self.target().file_variable()?;
        let mut controls = self.library().description().file_controls.iter();
        let control = controls.find(|control| self.exported(control) == variable)?;
        let setting = self.setting(control, Effect::LoadsFile)?;
        (!setting.dormant).then(|| setting.assignment.value.into())
    }
}
