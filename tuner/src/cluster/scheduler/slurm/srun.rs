//! The arguments that make `srun` start a placement of a given MPI library.

use std::ffi::OsStr;
use std::process::Command;
use std::sync::LazyLock;
use std::{env, iter};

use colltune_libraries::Library;

use crate::cluster::scheduler::{Host, JobStep, SchedulerLauncher};

/// The job's own shape, which `srun` would take for the step's.
const JOB_SHAPE: [&str; 6] = [
    "SLURM_NNODES",
    "SLURM_NTASKS",
    "SLURM_NPROCS",
    "SLURM_NTASKS_PER_NODE",
    "SLURM_DISTRIBUTION",
    "SLURM_HOSTFILE",
];

/// What `srun --mpi=list` prints, on one stream or the other by version.
static PLUGINS: LazyLock<String> =
    LazyLock::new(|| super::ask("sh", &["-c", "srun --mpi=list 2>&1"]).unwrap_or_default());

#[derive(Debug)]
pub struct Srun;

impl SchedulerLauncher for Srun {
    fn program(&self) -> &'static str {
        "srun"
    }

    fn on_each(&self, hosts: &[Host]) -> Command {
        let mut command = Command::new("srun");
        command.arg("--mpi=none").args(shape(hosts, true));
        prepare_step(&mut command);
        command
    }

    fn arrange(&self, command: &mut Command, step: &JobStep) {
        let mut wanted = vec![
            "--kill-on-bad-exit=1".to_owned(),
            "--input=0".into(),
            "--unbuffered".into(),
        ];
        if env::var_os("SLURM_MPI_TYPE").is_none() {
            wanted.extend(plugin(step.library, &PLUGINS).map(|name| format!("--mpi={name}")));
        }
        if step.oversubscribed {
            wanted.push("--overcommit".into());
        }
        wanted.retain(|option| !is_given(option, command.get_args()));
        command
            .args(wanted)
            .args(shape(step.placement, step.names_hosts));
        prepare_step(command);
    }
}

/// Frees a step from the job's shape, and from waiting for a step that is stuck on a dead node.
fn prepare_step(command: &mut Command) {
    for variable in JOB_SHAPE {
        command.env_remove(variable);
    }
    // Slurm before 20.11 rejects `--overlap`, but overlaps anyway and ignores the variable.
    command.env("SLURM_OVERLAP", "1");
}

/// Without `named`, Slurm chooses the hosts.
fn shape(placement: &[Host], named: bool) -> Vec<String> {
    let ranks: u32 = placement.iter().map(|host| host.slots).sum();
    let most = placement.iter().map(|host| host.slots).max().unwrap_or(1);
    let mut arguments = vec![format!("--ntasks={ranks}")];
    let names: Vec<&str> = if named && placement.iter().any(|host| host.slots != most) {
        // Only a list with one name a rank fixes an uneven layout.
        arguments.push("--distribution=arbitrary".into());
        let each_rank = placement
            .iter()
            .map(|h| iter::repeat_n(&*h.name, h.slots as usize));
        each_rank.flatten().collect()
    } else {
        arguments.push(format!("--nodes={}", placement.len()));
        arguments.push(format!("--ntasks-per-node={most}"));
        placement.iter().map(|host| &*host.name).collect()
    };
    arguments.extend(named.then(|| format!("--nodelist={}", names.join(","))));
    arguments
}

/// The first process manager that suits the library and that this Slurm offers.
fn plugin(library: Option<&dyn Library>, offered: &str) -> Option<&'static str> {
    let suitable = library?.description().srun_plugins;
    // Slurm 22.05 and later list Cray's plugin everywhere.
    let is_cray = env::var_os("CRAYPE_VERSION").is_some();
    let usable = |name: &&str| {
        offered.split_whitespace().any(|word| word == *name) && (is_cray || *name != "cray_shasta")
    };
    suitable.iter().copied().find(usable)
}

fn is_given<'a>(option: &str, given: impl Iterator<Item = &'a OsStr>) -> bool {
    let name = option.split('=').next();
    given
        .filter_map(OsStr::to_str)
        .any(|word| word.split('=').next() == name)
}

#[cfg(test)]
mod tests {
    use colltune_libraries::mpich::MPICH;
    use colltune_libraries::openmpi::OPENMPI4;

    use super::*;
    use crate::cluster::hosts::pool_of;

    #[test]
    fn even_and_uneven_layouts_are_spelt_out() {
        assert_eq!(
            shape(pool_of(&[2, 2]).hosts(), true).join(" "),
            "--ntasks=4 --nodes=2 --ntasks-per-node=2 --nodelist=n0,n1"
        );
        assert_eq!(
            shape(pool_of(&[2, 1]).hosts(), true).join(" "),
            "--ntasks=3 --distribution=arbitrary --nodelist=n0,n0,n1"
        );
    }

    #[test]
    fn the_plugin_suits_the_library_unless_the_user_chose_one() {
        let offered = "MPI plugin types are...\n\tnone\n\tpmix\n\tpmi2\n";
        assert_eq!(plugin(OPENMPI4.library(), offered), Some("pmix"));
        assert_eq!(plugin(OPENMPI4.library(), "srun: pmi2"), Some("pmi2"));
        assert_eq!(plugin(MPICH.library(), offered), Some("pmi2"));
        assert!(is_given("--mpi=pmix", [OsStr::new("--mpi")].into_iter()));
        assert!(!is_given(
            "--mpi=pmix",
            [OsStr::new("--mem=1G")].into_iter()
        ));
    }
}
