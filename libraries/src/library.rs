//! What colltune needs to know about an MPI library to find it, start it and sweep it.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::process::Command;

use anyhow::Result;
use colltune_decision_tables::Collective;
use colltune_mpi::Variable;

use crate::catalogue::Parameter;
use crate::launcher::{LaunchRequest, SettingFlag};
use crate::proof::{ForcingCheck, ProofMethod};
use crate::{Controls, Delivery, Inspection, Installation, LibraryVersion, Product, Target};

/// A library's fixed names.
pub struct Description {
    /// As in messages, such as `Open MPI`.
    pub title: &'static str,
    /// The products that share the library's launcher and tuning interface.
    pub products: &'static [Product],
    /// The ways to deliver a table to it, the oldest version's first.
    pub deliveries: &'static [&'static dyn Delivery],
    /// The names of its shared object, the most telling first.
    pub file_names: &'static [&'static str],
    /// The environment variables in which its modules name the installation.
    pub module_roots: &'static [&'static str],
    /// The names of its launcher, the most telling first.
    pub launchers: &'static [&'static str],
    /// One of these is in what the launcher prints for `--version`.
    pub launcher_banners: &'static [&'static str],
    /// Libraries that have the same one can use each other's launchers.
    pub process_manager: &'static str,
    pub setting_flags: &'static [SettingFlag],
    /// The values of `srun --mpi` that suit it, the best first.
    pub srun_plugins: &'static [&'static str],
    /// The control variables that name a tuning file.
    pub file_controls: &'static [&'static str],
    pub transport: TransportSettings,
    /// Whether it sets itself up for the whole job's shape and algorithms, so that neither a
    /// sub-communicator nor a control can stand in for a launch.
    pub is_fixed_at_launch: bool,
    /// The calls on a communicator after which its own choice of algorithm no longer changes.
    pub calls_to_settle: usize,
}

/// How a runtime is told which fabric to use.
pub struct TransportSettings {
    /// The control variables that choose a transport.
    pub controls: &'static [&'static str],
    /// The environment variables that do.
    pub variables: &'static [&'static str],
    pub to_use_rdma: &'static str,
    pub to_use_memory: &'static str,
}

/// One MPI library. A "control" is one of its MPI_T control variables.
pub trait Library: Sync {
    fn description(&self) -> &'static Description;

    /// The target that writes tables for this version, or why there is none.
    fn target_for(&self, version: [u32; 3]) -> Result<Target, &'static str>;

    /// Adds the hosts, and whatever else its launcher needs besides `-n`.
    fn arrange_launch(&self, command: &mut Command, request: &LaunchRequest);

    /// Whether an [`Inspection`] keeps this control.
    fn inspects(&self, control: &str) -> bool;

    /// Corrects the values that the library gives before a job has started.
    fn complete(&self, _inspection: &mut Inspection) {}

    /// Why this build's own algorithms cannot be tuned at all.
    fn untunable(&self, _inspection: &Inspection) -> Option<&'static str> {
        None
    }

    /// What shows that it was built for debugging, and so is slower than the one that jobs use.
    fn debug_build(&self, installed: &Installation) -> Option<String>;

    /// The settings that keep it off RDMA, if there are any.
    fn rdma_turned_off(&self, _installed: &Installation) -> Vec<String> {
        Vec::new()
    }

    /// The environment variables that set a control, the usual one first.
    fn environment_names(&self, installed: &Installation, control: &str) -> Vec<String>;

    /// The configuration files that it reads.
    fn configuration_files<'a>(&self, _installed: &'a Installation) -> Vec<&'a str> {
        Vec::new()
    }

    /// The control that forces an algorithm.
    fn selector(&self, collective: &Collective) -> String;

    /// The algorithms' names, by the value of `selector` that forces each.
    fn algorithms(
        &self,
        installed: &Installation,
        collective: &Collective,
        selector: &Variable,
    ) -> Result<BTreeMap<i32, String>>;

    /// The algorithm that a selector with this value pins.
    fn pinned(
        &self,
        installed: &Installation,
        collective: &Collective,
        value: &str,
    ) -> Option<String> {
        installed
            .algorithms(collective)
            .ok()?
            .remove(&value.parse().ok()?)
    }

    /// Whether it follows a pinned algorithm rather than a table's rule.
    fn pin_outranks_table(&self, version: LibraryVersion) -> bool;

    /// Whether it ignores this control until a table is loaded.
    fn is_dormant(&self, _installed: &Installation, _control: &str) -> bool {
        false
    }

    /// The components that take `collective` before a table is asked.
    fn outranking(
        &self,
        _installed: &Installation,
        _collective: &Collective,
        _spans_nodes: bool,
    ) -> BTreeSet<String> {
        BTreeSet::new()
    }

    /// What lets `default` share a launch with the candidates, without changing what it runs.
    fn baseline(&self, _installed: &Installation) -> Controls {
        Controls::default()
    }

    /// Completes `controls`, which select `algorithm` on top of the baseline.
    fn force(&self, installed: &Installation, call: &Forced, controls: &mut Controls);

    /// How to show that forcing reaches the library, on `procs` ranks.
    fn forcing_check(
        &self,
        installed: &Installation,
        collectives: &[Collective],
        procs: u32,
    ) -> ForcingCheck;

    /// How to show that it obeys a table.
    fn proof_method(&self, installed: &Installation) -> ProofMethod;

    /// Whether this line of a job's output says that the library ignores a setting.
    fn is_complaint(&self, _line: &str) -> bool {
        false
    }
}

/// An algorithm that a sweep is about to force.
pub struct Forced<'a> {
    pub collective: &'a Collective,
    pub algorithm: &'a str,
    /// The parameters that differ from the values in force.
    pub parameters: Vec<(&'a Parameter, &'a str)>,
    pub spans_nodes: bool,
}

impl dyn Library {
    /// The oldest version's first.
    pub(crate) fn targets(&self) -> impl Iterator<Item = Target> + use<> {
        self.description().deliveries.iter().map(|it| it.target())
    }
}

impl PartialEq for dyn Library {
    fn eq(&self, other: &Self) -> bool {
        self.description().title == other.description().title
    }
}

impl fmt::Display for dyn Library {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.description().title)
    }
}

impl fmt::Debug for dyn Library {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
