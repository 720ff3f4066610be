//! The flags that several commands share. Each group turns into plain settings.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::Result;
use colltune_algorithms::Transport;
use colltune_decision_tables::{Assumption, Collective};
use colltune_libraries::TargetName;
use colltune_models::fit::Model;

use crate::cluster::scheduler::BatchOptions;
use crate::cluster::{RuntimeName, RuntimeSettings, TimeSpan, Via};
use crate::workflow::export::named_library;
use crate::workflow::fit::{FitSettings, Percent};
use crate::workflow::sweep::{
    Counts, GridSettings, Latency, LinkRate, NumberList, RunOptions, SweepBudget,
};
use crate::workflow::tuning_file::TuningReader;

/// Copies each flag to the setting of the same name.
macro_rules! into_settings {
    ($flags:ident => $settings:ident: $($field:ident)*) => {
        impl From<$flags> for $settings {
            fn from(flags: $flags) -> Self {
                let mut settings = Self::default();
$(settings.$field = flags.$field;)*
settings
            }
        }
    };
}

#[derive(clap::Args, Clone)]
#[command(next_help_heading = "Runtime")]
pub struct RuntimeFlags {
    /// auto, builtin, openmpi, openmpi4, openmpi5, mpich, mvapich or intel;
    /// a sweep also takes replay:CSV and
    /// simgrid:PLATFORM.xml [default: auto, the MPI whose launcher is on PATH, else builtin]
    #[arg(long, value_name = "NAME")]
    runtime: Option<RuntimeName>,
    /// Whose algorithms an MPI library runs: native, its own, or preload, colltune's [default: native]
    #[arg(long, value_name = "WAY")]
    via: Option<Via>,
    /// The launcher with any flags of its own, such as "mpirun --mca btl tcp,self" or srun;
    /// colltune adds the rank counts
    #[arg(long, value_name = "CMD")]
    launcher: Option<String>,
    /// The MPI library [default: beside the launcher, where the loaded module points, or on
    /// the system's path]
    #[arg(long, value_name = "PATH")]
    library: Option<PathBuf>,
    /// For builtin: shm, tcp or verbs for every pair of ranks [default: shared memory within a
    /// node, the best fabric between nodes]
    #[arg(long, value_name = "NAME")]
    transport: Option<Transport>,
    /// The hosts to use, one a line, as NAME, NAME:SLOTS or NAME slots=SLOTS [default: the
    /// scheduler's allocation, else this machine]
    #[arg(long, value_name = "FILE")]
    hostfile: Option<PathBuf>,
    /// How long ranks may stay silent before they count as hung, such as 90 (seconds) or 2m
    /// [default: 20s]
    #[arg(long, value_name = "TIME")]
    timeout: Option<TimeSpan>,
}

into_settings!(RuntimeFlags => RuntimeSettings: runtime via launcher library transport hostfile timeout);

/// The flags that name an installed library, for a command that starts no ranks.
#[derive(clap::Args, Clone)]
#[command(about = None, long_about = None, next_help_heading = "Installed library")]
pub struct LibraryFlags {
    /// Look for this library on the system: openmpi, openmpi4, openmpi5, mpich, mvapich or intel
    #[arg(long, value_name = "NAME")]
    runtime: Option<RuntimeName>,
    /// Take the library that lies beside this launcher
    #[arg(long, value_name = "CMD")]
    launcher: Option<String>,
    /// The MPI library's file
    #[arg(long, value_name = "PATH")]
    library: Option<PathBuf>,
}

into_settings!(LibraryFlags => RuntimeSettings: runtime launcher library);

/// The flags that say how to read a library's own tuning file.
#[derive(clap::Args)]
pub struct TuningFileFlags {
    /// Whose file it is: builtin, preload, openmpi, openmpi4, openmpi5, mpich, mvapich or intel [default: told from its content]
    #[arg(long = "for", value_name = "TARGET")]
    target: Option<TargetName>,
    #[command(flatten)]
    library: LibraryFlags,
}

impl TuningFileFlags {
    pub fn reader(self) -> Result<TuningReader> {
        Ok(TuningReader {
            target: self.target,
            library: named_library(&self.library.into(), None)?,
        })
    }
}

#[derive(clap::Args, Clone)]
#[command(next_help_heading = "Grid")]
pub struct GridFlags {
    /// Of bcast, reduce, allreduce, allgather, alltoall, reduce_scatter, reduce_scatter_block,
    /// gather, scatter, barrier and pingpong [default: the first three]
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    collectives: Vec<Collective>,
    /// Measure only these, such as default,binomial or bcast:chain [default: all]
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    algorithms: Vec<String>,
    /// Never measure or choose these, such as ring or allreduce:ring
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    exclude: Vec<String>,
    /// Process counts: a list such as 2,6,8, or a range that doubles, such as 2:64
    /// [default: a spread over the hosts]
    #[arg(long, value_name = "COUNTS")]
    procs: Option<Counts>,
    /// Node counts, in the same forms
    #[arg(long, value_name = "COUNTS")]
    nodes: Option<Counts>,
    /// Ranks on each node, in the same forms
    #[arg(long, visible_alias = "ppn", value_name = "COUNTS")]
    ranks_per_node: Option<Counts>,
    /// Message sizes: a list such as 8,100,4K, or a range that doubles [default: 4:4M]
    #[arg(long, value_name = "SIZES")]
    sizes: Option<NumberList>,
    /// End after this wall time, verification included, such as 600 (seconds) or 10m; or measure
    /// only this share of the grid (25%)
    #[arg(long, value_name = "TIME|SHARE")]
    budget: Option<SweepBudget>,
    /// The fabric's one-way latency, such as 500us, for the estimate of the time [default: 2us]
    #[arg(long, value_name = "TIME")]
    latency: Option<Latency>,
    /// The rate of a node's link, such as 200Mbit or 12GB, for the estimate of the time [default: 5GB]
    #[arg(long, visible_alias = "bandwidth", value_name = "RATE")]
    rate: Option<LinkRate>,
    /// Let tune make rules from timings with more ranks than cores
    #[arg(long)]
    allow_oversubscribed: bool,
}

into_settings!(GridFlags => GridSettings: collectives algorithms exclude procs nodes ranks_per_node sizes budget latency rate allow_oversubscribed);

#[derive(clap::Args, Clone)]
#[command(about = None, long_about = None, next_help_heading = "Fitting")]
pub struct FitFlags {
    /// The kind of tree: optimal, cart or quadtree [default: by cross-validation]
    ///
    /// Together with --max-leaves or --max-depth, it fits the timings exactly as they are,
    /// without smoothing.
    #[arg(long)]
    model: Option<Model>,
    /// The most leaves for each collective [default: by cross-validation]
    #[arg(long, value_name = "N")]
    max_leaves: Option<NonZeroUsize>,
    /// The most tests on the way to a leaf; for a quadtree, the most levels
    #[arg(long, value_name = "N")]
    max_depth: Option<usize>,
    /// The least gain for which a rule replaces the default, such as 5%; 0% takes any
    /// [default: follows the noise]
    #[arg(long, value_name = "PERCENT")]
    min_gain: Option<Percent>,
    /// Choose only what this target can run safely and its format can say: builtin, preload, openmpi,
    /// openmpi4, openmpi5, mpich, mvapich or intel [default: the timings' runtime]
    #[arg(long = "for", value_name = "TARGET")]
    target: Option<TargetName>,
    /// The site's promises about its programs, which admit more algorithms: commutative,
    /// same-datatypes, basic-datatypes, valid-ignored-arguments, under-2gib
    #[arg(long, value_delimiter = ',', value_name = "PROMISES")]
    assume: Vec<Assumption>,
    /// Components that may be switched off for every call of every job, such as hcoll, if that
    /// costs nothing
    #[arg(long, value_delimiter = ',', value_name = "LIST")]
    switch_off: Vec<String>,
    /// The same timings and seed give the same table [default: 0]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
}

into_settings!(FitFlags => FitSettings: model max_leaves max_depth min_gain target assume switch_off seed);

#[derive(clap::Args)]
pub struct RunFlags {
    /// The run folder [default: colltune-run, or the next free number after it]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Continue the run in --out, keeping its settings and measurements
    #[arg(long)]
    resume: bool,
    /// Take settings from a YAML file whose keys are these flags' names; flags win
    #[arg(long, value_name = "YAML")]
    config: Option<PathBuf>,
    /// Measure only the cells that hold the time of these profiles, and fit for that time
    #[arg(long, value_name = "CSV", num_args = 1.., conflicts_with_all = ["procs", "nodes", "ranks_per_node", "sizes"])]
    workload: Vec<PathBuf>,
    /// Print the plan, the launches and the estimated node-hours, and run nothing
    #[arg(long)]
    dry_run: bool,
    /// Go on although the check of the fabric finds a fault
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    batch: BatchFlags,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Slurm")]
struct BatchFlags {
    /// Run as a Slurm batch job, on whole nodes; submit its script again to continue the run
    #[arg(long)]
    submit: bool,
    /// The account to charge
    #[arg(long, requires = "submit", value_name = "NAME")]
    account: Option<String>,
    /// The partition to run in
    #[arg(long, requires = "submit", value_name = "NAME")]
    partition: Option<String>,
    /// The job's time limit in Slurm's forms, such as 30 (minutes) or 2:00:00
    #[arg(long, requires = "submit", value_name = "LIMIT")]
    time: Option<String>,
    /// Any other sbatch options, such as --sbatch=--qos=debug or --sbatch="-N 9 --wait"
    #[arg(
        long,
        requires = "submit",
        value_name = "OPTIONS",
        allow_hyphen_values = true
    )]
    sbatch: Vec<String>,
}

impl From<RunFlags> for RunOptions {
    fn from(flags: RunFlags) -> Self {
        let batch = flags.batch;
        Self {
            out: flags.out,
            resume: flags.resume,
            config: flags.config,
            workload: flags.workload,
            dry_run: flags.dry_run,
            force: flags.force,
            submit: batch.submit.then_some(BatchOptions {
                account: batch.account,
                partition: batch.partition,
                time: batch.time,
                extra: batch.sbatch,
            }),
        }
    }
}

#[cfg(test)]
mod tests {
    use clap::{Args, Command};

    use super::*;
    use crate::workflow::sweep::RunSettings;

    #[test]
    fn a_settings_file_has_a_key_for_each_flag() {
        let groups = [
            RuntimeFlags::augment_args,
            GridFlags::augment_args,
            FitFlags::augment_args,
        ];
        let command = groups.iter().fold(Command::new(""), |all, add| add(all));
        let flags = command.get_arguments().filter_map(|flag| flag.get_long());
        assert_eq!(Vec::from_iter(flags), RunSettings::KEYS);
    }
}
