//! Finding an MPI library, and what it says about its algorithms and the site's settings.

mod algorithms;
mod debug;
mod family;
mod forcing;
pub mod inspect;
mod search;
mod shipped;
mod site;

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail};
use colltune_decision_tables::catalogue::{Catalogue, Library as Release, Product};
use colltune_decision_tables::target::Target;

use crate::mpi::Variable;

pub use family::Family;
pub use shipped::{LARGEST_BUFFER, Rule, Shipped, communicator_sizes};

/// Environment variables with their values.
type Settings = BTreeMap<String, String>;

/// An installed MPI library, as a job of this site would find it.
#[derive(Clone, Debug)]
pub struct Library {
    pub path: PathBuf,
    /// The product and version, which is also how the library prints.
    pub release: Release,
    pub family: Family,
    /// What shows that this is a debug build.
    pub debug_build: Option<String>,
    pub catalogue: Catalogue,
    variables: BTreeMap<String, Variable>,
    /// What the launcher's own flags set.
    launcher_settings: Settings,
}

impl Library {
    /// Takes the library at `path`, or else the first of `family` that lies beside the launcher,
    /// where a loaded module points, or on the system's path. `launcher` may be empty.
    pub fn find(family: Option<Family>, launcher: &[String], path: Option<&Path>) -> Result<Self> {
        let settings = family::settings_in(launcher);
        if let Some(path) = path {
            return Self::given(family, path, settings);
        }
        let family = family.or_else(|| Family::of_launcher(launcher));
        let mut rejected = String::new();
        for place in search::places(family, launcher.first().map(String::as_str)) {
            match Self::at(&place, settings.clone()) {
                Ok(found) if family.is_none_or(|family| family == found.family) => {
                    return Ok(found);
                }
                Ok(other) => rejected += &format!("\n    {} is {other}", place.display()),
                Err(error) => rejected += &format!("\n    {error:#}"),
            }
        }
        bail!(
            "cannot find the {} library\n  \
             cause: none is beside the launcher, in a loaded module or on the system's path{rejected}\n  \
             remedy: load the MPI's module, or name its libmpi.so with --library",
            family.map_or("MPI".into(), |family| family.to_string()),
        )
    }

    fn given(family: Option<Family>, path: &Path, settings: Settings) -> Result<Self> {
        let unusable = |cause: String| {
            anyhow!(
                "cannot use the library {}\n  cause: {cause}\n  \
                 remedy: give --library the libmpi.so of the MPI to tune, or leave the flag out",
                path.display()
            )
        };
        std::fs::metadata(path).map_err(|cause| unusable(cause.to_string()))?;
        let library = Self::at(&std::path::absolute(path)?, settings)
            .map_err(|cause| unusable(format!("{cause:#}")))?;
        match family.filter(|&family| family != library.family) {
            Some(family) => Err(unusable(format!(
                "it is {library}, and --runtime asks for {family}"
            ))),
            None => Ok(library),
        }
    }

    fn at(path: &Path, launcher_settings: Settings) -> Result<Self> {
        let inspection = inspect::inspect(path, &launcher_settings)?;
        let title = inspection.version_text.lines().next().unwrap_or_default();
        let release = Release::parse(title).with_context(|| {
            format!("`{title}` is none of Open MPI, MPICH, MVAPICH and Intel MPI")
        })?;
        let family = match release.product {
            Product::OpenMpi => Family::OpenMpi,
            Product::Mpich | Product::Mvapich => Family::Mpich,
            Product::Intel => Family::Intel,
        };
        if family == Family::Mpich && !inspection.variables.contains_key(site::MPICH_FILE) {
            bail!("`{title}` reads no tuning file, which came with MPICH 3.4 and MVAPICH 3");
        }
        // Open MPI 6 has no target, but is swept as 5 is.
        let target = release.target().unwrap_or(Target::OpenMpi5);
        Ok(Self {
            path: path.into(),
            release,
            family,
            debug_build: debug::evidence(family, path, &inspection),
            catalogue: Catalogue::new(target, Some(&release.to_string())),
            variables: inspection.variables,
            launcher_settings,
        })
    }

    /// The name of this library's runtime in timings and tables.
    pub fn target(&self) -> Target {
        self.catalogue.target()
    }

    /// The launcher that was installed with this library, or else the first on `PATH` that fits it.
    pub fn launcher(&self) -> Result<PathBuf> {
        search::launcher(self.family, &self.path).with_context(|| {
            format!(
                "cannot find a launcher for {self}\n  \
                 cause: no mpirun or mpiexec of {} is beside {} or on PATH\n  \
                 remedy: load the MPI's module, or name the launcher with --launcher",
                self.family,
                self.path.display(),
            )
        })
    }

    /// A control variable's value, or `None` if the library lacks it.
    pub fn value(&self, variable: &str) -> Option<&str> {
        Some(&self.variables.get(variable)?.value)
    }

    fn number(&self, variable: &str) -> Option<i32> {
        self.value(variable)?.parse().ok()
    }

    /// The environment variable that sets a control variable.
    fn exported(&self, variable: &str) -> String {
        match self.family {
            Family::OpenMpi => format!("OMPI_MCA_{variable}"),
            Family::Mpich => variable.into(),
            Family::Intel => self
                .variables
                .get(variable)
                .and_then(inspect::alias)
                .unwrap_or(variable)
                .into(),
        }
    }
}

impl fmt::Display for Library {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.release.fmt(f)
    }
}

#[cfg(test)]
impl Library {
    /// An Open MPI with one bcast algorithm, and `settings` over its stock values.
    fn open_mpi(version: &str, settings: &[(&str, &str)]) -> Self {
        let stock = [
            ("coll_tuned_priority", "30"),
            ("coll_tuned_bcast_algorithm", "0"),
            (site::OPEN_MPI_SWITCH, "0"),
            ("coll_han_priority", "35"),
            ("coll_han_bcast_dynamic_global_communicator_module", "6"),
        ];
        let variable = |&(name, value): &(&str, &str)| {
            let names = [(1, "basic_linear".into())].into();
            (
                name.into(),
                Variable {
                    value: value.into(),
                    names,
                    ..Variable::default()
                },
            )
        };
        let release = Release::parse(&format!("Open MPI {version}")).unwrap();
        Self {
            path: PathBuf::new(),
            release,
            family: Family::OpenMpi,
            debug_build: None,
            catalogue: Catalogue::new(release.target().unwrap(), None),
            variables: stock.iter().chain(settings).map(variable).collect(),
            launcher_settings: Settings::new(),
        }
    }
}
