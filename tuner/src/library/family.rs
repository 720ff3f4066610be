//! Which MPI a launcher belongs to, and the settings that its own flags pass to the ranks.

use std::fmt;
use std::path::Path;
use std::process::Command;

use serde::{Deserialize, Serialize};

use super::Settings;
use super::inspect::capture;

/// Libraries that share a launcher and a tuning interface.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Family {
    OpenMpi,
    /// MPICH and MVAPICH.
    Mpich,
    Intel,
}

impl Family {
    /// `None` for a launcher that serves any MPI, such as `srun`, or that does not answer.
    pub fn of_launcher(words: &[String]) -> Option<Self> {
        let (output, errors) = capture(Command::new(words.first()?).arg("--version")).ok()?;
        Self::of_banner(&(output + &errors))
    }

    fn of_banner(banner: &str) -> Option<Self> {
        let marks = [
            ("Intel(R) MPI", Self::Intel),
            ("HYDRA", Self::Mpich),
            ("(Open MPI)", Self::OpenMpi),
            ("(OpenRTE)", Self::OpenMpi),
        ];
        let mut found = marks.into_iter().filter(|(mark, _)| banner.contains(mark));
        found.next().map(|(_, family)| family)
    }

    /// Whether this family's launcher can start a job of `library`. Hydra starts Intel MPI and
    /// MPICH alike.
    pub fn launches(self, library: Self) -> bool {
        (self == Self::OpenMpi) == (library == Self::OpenMpi)
    }

    /// The names that the library's file goes by, the most telling first.
    pub(super) fn file_names(self) -> &'static [&'static str] {
        match self {
            Self::OpenMpi => &["libmpi.so.40", "libmpi.so.80", "libmpi.so"],
            Self::Mpich => &["libmpich.so.12", "libmpi.so.12", "libmpi.so.0", "libmpi.so"],
            Self::Intel => &["libmpi.so.12", "libmpi.so"],
        }
    }
}

impl fmt::Display for Family {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::OpenMpi => "Open MPI",
            Self::Mpich => "MPICH",
            Self::Intel => "Intel MPI",
        })
    }
}

/// The variables that a launcher's flags set on the ranks. They outrank the environment.
pub fn settings_in(launcher: &[String]) -> Settings {
    let mut settings = Settings::new();
    let is_srun = launcher
        .first()
        .is_some_and(|program| Path::new(program).ends_with("srun"));
    let mut words = launcher.iter().map(String::as_str);
    while let Some(word) = words.next() {
        let mut set = |name: &str, value: &str| settings.insert(name.into(), value.into());
        let Some(flag) = word
            .strip_prefix('-')
            .map(|flag| flag.trim_start_matches('-'))
        else {
            continue;
        };
        match flag {
            "mca" | "gmca" | "omca" | "gomca" => {
                if let (Some(name), Some(value)) = (words.next(), words.next()) {
                    set(&format!("OMPI_MCA_{name}"), value);
                }
            }
            "x" if !is_srun => {
                if let Some((name, value)) = words.next().and_then(|pair| pair.split_once('=')) {
                    set(name, value);
                }
            }
            "genv" | "env" => {
                let name = words.next().unwrap_or_default();
                let pair = name.split_once('=').or_else(|| Some((name, words.next()?)));
                if let Some((name, value)) = pair {
                    set(name, value);
                }
            }
            _ => {
                let list = flag.strip_prefix("export=").unwrap_or_default();
                for (name, value) in list.split(',').filter_map(|pair| pair.split_once('=')) {
                    set(name, value);
                }
            }
        }
    }
    settings
}

#[cfg(test)]
mod tests {
    use super::*;

    fn settings(launcher: &str) -> Vec<String> {
        let found = settings_in(&shlex::split(launcher).unwrap());
        found.iter().map(|(k, v)| format!("{k}={v}")).collect()
    }

    #[test]
    fn each_launchers_way_to_set_a_variable_is_read() {
        assert_eq!(
            settings("mpirun --mca coll ^han -x A=1 -x B --oversubscribe -mca btl tcp,self"),
            ["A=1", "OMPI_MCA_btl=tcp,self", "OMPI_MCA_coll=^han"]
        );
        assert_eq!(
            settings("mpiexec -genv A 1 -genv B=2 -env C"),
            ["A=1", "B=2"]
        );
        assert_eq!(settings("srun -x node=3 --export=ALL,A=1"), ["A=1"]);
    }

    #[test]
    fn a_banner_names_the_family() {
        let family = Family::of_banner;
        assert_eq!(
            family("mpirun.openmpi (OpenRTE) 4.1.4"),
            Some(Family::OpenMpi)
        );
        assert_eq!(family("HYDRA build details:"), Some(Family::Mpich));
        assert_eq!(
            family("Intel(R) MPI Library for Linux* OS"),
            Some(Family::Intel)
        );
        assert_eq!(family("slurm-wlm 22.05.8"), None);
    }
}
