//! Intel MPI, which reads its `I_MPI_ADJUST_*` presets once, when a job starts.

mod adjust;
mod catalogue;
mod delivery;
mod guard;

use std::collections::BTreeMap;
use std::process::Command;

use anyhow::Result;
use colltune_decision_tables::Collective;
use colltune_mpi::Variable;

use crate::launcher::{LaunchRequest, SettingFlag};
use crate::library::Forced;
use crate::proof::{ForcingCheck, ProofMethod};
use crate::{
    Controls, Description, Inspection, Installation, Library, LibraryVersion, Product, Target,
    TransportSettings,
};

pub const INTEL: Target = Target("intel");

static DESCRIPTION: Description = Description {
    title: "Intel MPI",
    products: &[Product {
        name: "intel",
        title: "Intel MPI",
        aliases: &["impi"],
        banner: "Intel(R) MPI Library",
        reads_tuning_file: true,
    }],
    deliveries: &[&delivery::AdjustScript],
    file_names: &["libmpi.so.12", "libmpi.so"],
    module_roots: &["I_MPI_ROOT"],
    launchers: &["mpiexec"],
    launcher_banners: &["Intel(R) MPI"],
    process_manager: "Hydra",
    setting_flags: &[SettingFlag {
        names: &["genv", "env"],
        prefix: "",
        two_words: true,
    }],
    srun_plugins: &["cray_shasta", "pmi2"],
    file_controls: &["MPIR_CVAR_BIN_TUNING", "MPIR_CVAR_USE_TUNING_CH4"],
    transport: TransportSettings {
        controls: &[],
        variables: &["I_MPI_FABRICS", "I_MPI_OFI_PROVIDER"],
        to_use_rdma: "set I_MPI_OFI_PROVIDER to mlx, psm3 or verbs; I_MPI_DEBUG=1 shows the provider in use",
        to_use_memory: "set I_MPI_FABRICS=shm:ofi",
    },
    is_fixed_at_launch: true,
    // It changes to shared memory at the fifth call.
    calls_to_settle: 5,
};

pub struct IntelMpi;

/// A control's `I_MPI_` name.
fn alias(control: &Variable) -> Option<&str> {
    control
        .description
        .split_once("@Alias:#")?
        .1
        .split_whitespace()
        .next()
}

/// The library describes its presets as `range: 0-22`.
fn presets(description: &str) -> BTreeMap<i32, String> {
    let rest = description
        .split_once("range: 0-")
        .map_or("", |(_, rest)| rest);
    let highest = rest
        .split_whitespace()
        .next()
        .and_then(|word| word.parse().ok());
    let all = highest.into_iter().flat_map(|highest| 0..=highest);
    all.map(|number| (number, format!("preset{number}")))
        .collect()
}

impl Library for IntelMpi {
    fn description(&self) -> &'static Description {
        &DESCRIPTION
    }

    fn target_for(&self, _: [u32; 3]) -> Result<Target, &'static str> {
        Ok(INTEL)
    }

    fn arrange_launch(&self, command: &mut Command, request: &LaunchRequest) {
        command.args(request.hosts.iter().flat_map(|hosts| ["-hosts", hosts]));
    }

    fn inspects(&self, control: &str) -> bool {
        control.starts_with("MPIR_CVAR_")
    }

    /// The library reads its own names for the controls only when a job starts.
    fn complete(&self, inspection: &mut Inspection) {
        for control in inspection.controls.values_mut() {
            if let Some(value) = alias(control).and_then(|name| std::env::var(name).ok()) {
                control.value = value;
            }
        }
    }

    fn debug_build(&self, installed: &Installation) -> Option<String> {
        (installed.path.parent()?.ends_with("debug"))
            .then(|| "it lies in Intel MPI's debug folder".into())
    }

    fn environment_names(&self, installed: &Installation, control: &str) -> Vec<String> {
        let known = installed.inspection.controls.get(control);
        vec![known.and_then(alias).unwrap_or(control).into()]
    }

    fn selector(&self, collective: &Collective) -> String {
        format!("MPIR_CVAR_USE_{}", collective.name().to_uppercase())
    }

    fn algorithms(
        &self,
        _: &Installation,
        _: &Collective,
        selector: &Variable,
    ) -> Result<BTreeMap<i32, String>> {
        Ok(presets(&selector.description))
    }

    fn pinned(&self, _: &Installation, _: &Collective, value: &str) -> Option<String> {
        (!matches!(value, "" | "-1")).then(|| format!("the presets `{value}`"))
    }

    fn pin_outranks_table(&self, _: LibraryVersion) -> bool {
        false
    }

    fn force(&self, _: &Installation, _: &Forced, controls: &mut Controls) {
        controls.at_start.append(&mut controls.live);
    }

    fn forcing_check(
        &self,
        installed: &Installation,
        collectives: &[Collective],
        _: u32,
    ) -> ForcingCheck {
        let unknown_preset = |collective| (installed.pin_variable(collective), Some("999".into()));
        ForcingCheck::Complaint(collectives.iter().map(unknown_preset).collect())
    }

    /// It has no canary, since it ignores a preset that it lacks.
    fn proof_method(&self, _: &Installation) -> ProofMethod {
        ProofMethod::Fingerprints
    }

    /// The job still exits with 0 after any of these.
    fn is_complaint(&self, line: &str) -> bool {
        let unknown = line.contains(adjust::PREFIX) && line.contains("is not supported");
        unknown || line.contains("MPI startup(): Incorrect")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_range_of_presets_is_inclusive() {
        let found = presets("Presets.$ range: 0-2 @Alias:# I_MPI_ADJUST_BCAST");
        assert_eq!(
            Vec::from_iter(found.into_values()),
            ["preset0", "preset1", "preset2"]
        );
        assert!(presets("no range").is_empty());
    }
}
