//! Which library a launcher belongs to, and the settings that its own flags pass to the ranks.

use std::path::Path;

use crate::{Environment, LIBRARIES, Library, Values};

/// What a launcher is asked to start.
pub struct LaunchRequest<'a> {
    /// The user's own flags.
    pub flags: &'a [String],
    /// `NAME:RANKS` for each host, with commas between. `None` on this machine.
    pub hosts: Option<String>,
    pub oversubscribed: bool,
    pub environment: &'a Environment,
}

impl LaunchRequest<'_> {
    pub(crate) fn mentions(&self, part: &str) -> bool {
        self.flags
            .iter()
            .any(|word| word.to_lowercase().contains(part))
    }
}

/// A launcher's flag that is followed by `NAME=VALUE`.
pub struct SettingFlag {
    /// Its spellings, without dashes.
    pub names: &'static [&'static str],
    /// What the launcher puts before `NAME` in the ranks' environment.
    pub prefix: &'static str,
    /// Whether `NAME VALUE` does the same.
    pub two_words: bool,
}

/// The library whose launcher prints this for `--version`. `None` for one that serves any MPI.
pub fn library_of(banner: &str) -> Option<&'static dyn Library> {
    let prints = |library: &&dyn Library| {
        library
            .description()
            .launcher_banners
            .iter()
            .any(|mark| banner.contains(mark))
    };
    // A library that is derived from another may repeat the other's mark.
    LIBRARIES.iter().copied().rfind(prints)
}

/// The variables that a launcher's flags set on the ranks. They outrank the environment.
pub fn settings_in(launcher: &[String]) -> Values {
    let is_srun = launcher
        .first()
        .is_some_and(|program| Path::new(program).ends_with("srun"));
    let known = || {
        LIBRARIES
            .iter()
            .flat_map(|library| library.description().setting_flags)
    };
    let (mut settings, mut words) = (Values::new(), launcher.iter().map(String::as_str));
    while let Some(word) = words.next() {
        let flag = word
            .strip_prefix('-')
            .unwrap_or_default()
            .trim_start_matches('-');
        if let Some(list) = flag.strip_prefix("export=") {
            let pairs = list.split(',').filter_map(|pair| pair.split_once('='));
            settings.extend(pairs.map(|(name, value)| (name.into(), value.into())));
        } else if let Some(known) = known().find(|known| !is_srun && known.names.contains(&flag)) {
            let name = words.next().unwrap_or_default();
            let apart = || Some((name, known.two_words.then(|| words.next())??));
            let pair = name.split_once('=').or_else(apart);
            settings.extend(
                pair.map(|(name, value)| (format!("{}{name}", known.prefix), value.into())),
            );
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
    fn a_banner_names_the_library() {
        let library = |banner| library_of(banner).map(|library| library.description().title);
        assert_eq!(library("mpirun.openmpi (OpenRTE) 4.1.4"), Some("Open MPI"));
        assert_eq!(library("HYDRA build details:"), Some("MPICH"));
        assert_eq!(
            library("Intel(R) MPI Library for Linux* OS"),
            Some("Intel MPI")
        );
        assert_eq!(library("slurm-wlm 22.05.8"), None);
    }
}
