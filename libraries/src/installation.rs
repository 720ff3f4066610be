//! An installed MPI library, and what it says about itself.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use colltune_decision_tables::{Choice, Collective};
use colltune_mpi::{Loaded, Variable};
use serde::{Deserialize, Serialize};

use crate::catalogue::Catalogue;
use crate::{LIBRARIES, Library, LibraryVersion, Target};

/// Variables with their values.
pub type Values = BTreeMap<String, String>;

/// Changes to a launch's environment. `None` removes a variable.
pub type Environment = BTreeMap<String, Option<String>>;

/// What a library tells a process that loads it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Inspection {
    pub version_text: String,
    /// With the values that the environment and the configuration files give them.
    pub controls: BTreeMap<String, Variable>,
    /// What a release's guard decided, if the process was told to start the library through it.
    pub guard_decision: Option<String>,
}

impl Inspection {
    /// Loads the library into this process. That installs its signal handlers, fixes its
    /// settings for good, and may crash, so only a child process should do it.
    pub fn of(path: &Path) -> Result<Self> {
        let loaded = Loaded::open(path)?;
        let mut inspection = Self {
            version_text: loaded.version()?,
            ..Self::default()
        };
        if let Some(LibraryVersion { library, .. }) = LibraryVersion::parse(inspection.title()) {
            inspection.controls = loaded.tools()?.variables(|name| library.inspects(name));
            library.complete(&mut inspection);
            inspection.guard_decision = colltune_mpi::ask_preload(colltune_preload::DECISION);
        }
        Ok(inspection)
    }

    fn title(&self) -> &str {
        self.version_text.lines().next().unwrap_or_default()
    }
}

/// An installed MPI library, as a job of this site would find it.
#[derive(Clone, Debug, derive_more::Display)]
#[display("{version}")]
pub struct Installation {
    pub path: PathBuf,
    pub version: LibraryVersion,
    pub catalogue: Catalogue,
    pub inspection: Inspection,
    /// What the launcher's own flags set.
    pub launcher_settings: Values,
}

impl Installation {
    pub fn new(path: &Path, inspection: Inspection, launcher_settings: Values) -> Result<Self> {
        let title = inspection.title();
        let version = LibraryVersion::parse(title).with_context(|| {
            let products = LIBRARIES
                .iter()
                .flat_map(|library| library.description().products);
            let titles = Vec::from_iter(products.map(|product| product.title));
            format!("`{title}` is none of {}", titles.join(", "))
        })?;
        let target = version.nearest_delivery().target();
        Ok(Self {
            path: path.into(),
            version,
            catalogue: Catalogue::new(target, Some(version)),
            inspection,
            launcher_settings,
        })
    }

    /// This library with colltune's algorithms inside it, in place of its own.
    pub fn via_preload(self) -> Self {
        Self {
            catalogue: Catalogue::new(Target::PRELOAD, Some(self.version)),
            ..self
        }
    }

    pub fn is_via_preload(&self) -> bool {
        self.target() == Target::PRELOAD
    }

    /// Why its own algorithms cannot be tuned at all.
    pub fn untunable(&self) -> Option<&'static str> {
        let has_no_file = (!self.version.product.reads_tuning_file)
            .then_some("reads no tuning file that colltune can write");
        has_no_file.or(self.library().untunable(&self.inspection))
    }

    pub fn library(&self) -> &'static dyn Library {
        self.version.library
    }

    /// The name of this library's runtime in timings and tables.
    pub fn target(&self) -> Target {
        self.catalogue.target()
    }

    /// A control's value, or `None` if the library lacks it.
    pub fn value(&self, control: &str) -> Option<&str> {
        Some(&self.inspection.controls.get(control)?.value)
    }

    pub(crate) fn number(&self, control: &str) -> Option<i32> {
        self.value(control)?.parse().ok()
    }

    /// The environment variable that sets a control.
    pub(crate) fn exported(&self, control: &str) -> String {
        self.library()
            .environment_names(self, control)
            .swap_remove(0)
    }

    /// The environment variable that pins an algorithm.
    pub fn pin_variable(&self, collective: &Collective) -> String {
        self.exported(&self.library().selector(collective))
    }

    /// The algorithms' names, by the number that forces each.
    pub fn algorithms(&self, collective: &Collective) -> Result<BTreeMap<i32, String>> {
        let selector = self.library().selector(collective);
        let Some(variable) = self.inspection.controls.get(&selector) else {
            bail!(
                "{self} cannot be told which {collective} to run\n  \
                 cause: it has no variable {selector}\n  \
                 remedy: leave that collective out of --collectives"
            );
        };
        self.library().algorithms(self, collective, variable)
    }

    /// What a sweep measures besides `default`: the catalogue's candidates that this library has,
    /// then each of its algorithms that the catalogue lacks.
    pub fn candidates(&self, collective: &Collective) -> Result<Vec<Choice>> {
        let offered = self.algorithms(collective)?;
        let mut choices = self.catalogue.candidates(collective);
        choices.retain(|choice| offered.values().any(|name| *name == choice.algorithm));
        let unknown = |name: &String| self.catalogue.entry(collective, name).is_none();
        choices.extend(offered.into_values().filter(unknown).map(Choice::named));
        Ok(choices)
    }
}
