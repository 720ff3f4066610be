//! Open MPI, whose `tuned` component runs its algorithms and reads a rules file.

mod catalogue;
mod components;
mod delivery;
mod files;
mod guard;
mod han;
mod rules;

use std::collections::{BTreeMap, BTreeSet};
use std::process::Command;

use anyhow::{Result, ensure};
use colltune_decision_tables::{Bytes, Choice, Collective};
use colltune_mpi::Variable;

use self::delivery::RulesFile;
use crate::launcher::{LaunchRequest, SettingFlag};
use crate::library::Forced;
use crate::proof::{ForcedCall, ForcingCheck, ProofMethod, Sign};
use crate::{
    Controls, Description, Installation, Library, LibraryVersion, Product, Target,
    TransportSettings,
};

pub const OPENMPI4: Target = Target("openmpi4");
pub const OPENMPI5: Target = Target("openmpi5");

const PREFIX: &str = "OMPI_MCA_";
const DYNAMIC_RULES: &str = "coll_tuned_use_dynamic_rules";
const RULES_FILE: &str = "coll_tuned_dynamic_rules_filename";
const CONFIGURATION: &str = "mca_base_param_files";
/// A control that exists only after `--enable-debug`.
const DEBUG_ONLY: &str = "opal_progress_debug";

static DESCRIPTION: Description = Description {
    title: "Open MPI",
    products: &[Product {
        name: "openmpi",
        title: "Open MPI",
        aliases: &["ompi"],
        banner: "Open MPI v",
        reads_tuning_file: true,
    }],
    deliveries: &[&RulesFile(OPENMPI4), &RulesFile(OPENMPI5)],
    file_names: &["libmpi.so.40", "libmpi.so.80", "libmpi.so"],
    module_roots: &["OPENMPI_ROOT", "EBROOTOPENMPI"],
    launchers: &["mpirun.openmpi", "mpirun"],
    launcher_banners: &["(Open MPI)", "(OpenRTE)"],
    process_manager: "PMIx",
    setting_flags: &[
        SettingFlag {
            names: &["mca", "gmca", "omca", "gomca"],
            prefix: PREFIX,
            two_words: true,
        },
        SettingFlag {
            names: &["x"],
            prefix: "",
            two_words: false,
        },
    ],
    srun_plugins: &["pmix", "pmi2"],
    file_controls: &[RULES_FILE, "coll_han_dynamic_rules_filename"],
    transport: TransportSettings {
        controls: &["pml", "btl", "mtl"],
        variables: &[],
        to_use_rdma: "launch with `--mca pml ucx`, drop any `--mca btl tcp`, and check that `ucx_info -d` lists the RDMA device",
        to_use_memory: "let `--mca btl` include vader (sm in Open MPI 5), and UCX_TLS include sm",
    },
    is_fixed_at_launch: false,
    calls_to_settle: 1,
};

pub struct OpenMpi;

fn has_dynamic_rules(installed: &Installation) -> bool {
    installed.number(DYNAMIC_RULES).is_some_and(|on| on != 0)
}

fn clear_rules_file(installed: &Installation, controls: &mut Controls) {
    if installed
        .value(RULES_FILE)
        .is_some_and(|path| !path.is_empty())
    {
        controls.at_start.insert(RULES_FILE.into(), String::new());
    }
}

impl Library for OpenMpi {
    fn description(&self) -> &'static Description {
        &DESCRIPTION
    }

    fn target_for(&self, [major, ..]: [u32; 3]) -> Result<Target, &'static str> {
        match major {
            ..=4 => Ok(OPENMPI4),
            5 => Ok(OPENMPI5),
            6.. => Err(
                "Open MPI 6 shifts the blocks of a classic rules file, so that each rule would serve the wrong process counts",
            ),
        }
    }

    fn arrange_launch(&self, command: &mut Command, request: &LaunchRequest) {
        // The ranks are colltune itself, which the user has already chosen to run as root.
        command.envs([
            ("OMPI_ALLOW_RUN_AS_ROOT", "1"),
            ("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1"),
        ]);
        if request.oversubscribed && !request.mentions("oversubscribe") {
            command.arg("--oversubscribe");
        }
        command.args(request.hosts.iter().flat_map(|hosts| ["--host", hosts]));
        // Only Open MPI's own variables reach other hosts unasked.
        let set = request
            .environment
            .iter()
            .filter(|(name, value)| value.is_some() && !name.starts_with("OMPI_"));
        // A release has its own way to forward these, which `verify` must put to the test.
        let set = set.filter(|(name, _)| !name.starts_with("LD_"));
        command.args(set.flat_map(|(name, _)| ["-x", name]));
    }

    fn inspects(&self, control: &str) -> bool {
        control.starts_with("coll")
            || DESCRIPTION.transport.controls.contains(&control)
            || [CONFIGURATION, DEBUG_ONLY].contains(&control)
    }

    fn debug_build(&self, installed: &Installation) -> Option<String> {
        installed
            .value(DEBUG_ONLY)
            .map(|_| "it was configured with --enable-debug".into())
    }

    fn rdma_turned_off(&self, installed: &Installation) -> Vec<String> {
        let Some(pml) = installed.assignment("pml") else {
            return Vec::new();
        };
        let names_ucx = pml.value.split(['^', ',']).any(|name| name.trim() == "ucx");
        if names_ucx != pml.value.starts_with('^') {
            return Vec::new();
        }
        let is_stock = pml.value == "^ucx" && pml.source == "/etc/openmpi/openmpi-mca-params.conf";
        let note = is_stock.then(|| "Debian's and Ubuntu's stock settings turn UCX off".to_owned());
        [pml.to_string()].into_iter().chain(note).collect()
    }

    fn environment_names(&self, _: &Installation, control: &str) -> Vec<String> {
        vec![format!("{PREFIX}{control}")]
    }

    fn configuration_files<'a>(&self, installed: &'a Installation) -> Vec<&'a str> {
        installed
            .value(CONFIGURATION)
            .unwrap_or_default()
            .split([',', ':'])
            .collect()
    }

    fn selector(&self, collective: &Collective) -> String {
        format!("coll_tuned_{collective}_algorithm")
    }

    fn algorithms(
        &self,
        installed: &Installation,
        _: &Collective,
        selector: &Variable,
    ) -> Result<BTreeMap<i32, String>> {
        ensure!(
            components::is_allowed(installed, "tuned"),
            "the setting `coll` leaves out the component `tuned`, which runs {installed}'s algorithms and reads its tables\n  \
             remedy: allow `tuned` in OMPI_MCA_coll, --mca coll and mca-params.conf"
        );
        // 0 is the library's own decision.
        Ok(selector.names.clone().split_off(&1))
    }

    fn pin_outranks_table(&self, version: LibraryVersion) -> bool {
        version.version[0] >= 5
    }

    fn is_dormant(&self, installed: &Installation, control: &str) -> bool {
        control.starts_with("coll_tuned_") && !has_dynamic_rules(installed)
    }

    fn outranking(
        &self,
        installed: &Installation,
        collective: &Collective,
        spans_nodes: bool,
    ) -> BTreeSet<String> {
        components::outranking(installed, collective, spans_nodes)
    }

    /// A forced algorithm is heeded only with the dynamic rules on. That alone changes nothing,
    /// provided that it wakes none of the site's dormant settings.
    fn baseline(&self, installed: &Installation) -> Controls {
        let mut controls = Controls::default();
        if !has_dynamic_rules(installed) {
            for (name, variable) in &installed.inspection.controls {
                let selects = name.starts_with("coll_tuned_") && name.ends_with("_algorithm");
                if selects && variable.value != "0" {
                    controls.at_start.insert(name.clone(), "0".into());
                }
            }
            controls.at_start.insert(DYNAMIC_RULES.into(), "1".into());
            clear_rules_file(installed, &mut controls);
        }
        controls
    }

    fn force(&self, installed: &Installation, call: &Forced, controls: &mut Controls) {
        let parameters = call.parameters.iter();
        controls.live.extend(
            parameters.map(|(parameter, value)| (parameter.variable.clone(), value.to_string())),
        );
        if !self.pin_outranks_table(installed.version) {
            clear_rules_file(installed, controls);
        }
        for component in components::outranking(installed, call.collective, call.spans_nodes) {
            // HAN's switch is consulted at each call, the others when the job starts.
            let values = if component == components::HAN {
                &mut controls.live
            } else {
                &mut controls.at_start
            };
            values.extend([components::switch_off(call.collective, &component)]);
        }
    }

    /// A pipeline hands the user's operation one segment at a time.
    fn forcing_check(&self, _: &Installation, _: &[Collective], _: u32) -> ForcingCheck {
        const SEGMENT_WORDS: usize = 7;
        ForcingCheck::Calls(vec![ForcedCall {
            collective: Collective::Reduce,
            choice: Choice::named("pipeline").with("segment", 4 * SEGMENT_WORDS),
            bytes: Bytes(4 * 3 * SEGMENT_WORDS as u64),
            sign: Sign::Operands,
            operands: vec![SEGMENT_WORDS; 3],
        }])
    }

    /// A rule that names an unknown algorithm fails its call with `MPI_ERR_ARG`.
    fn proof_method(&self, _: &Installation) -> ProofMethod {
        ProofMethod::Canary {
            sign: Some(|_| Sign::Refusal(13)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Environment, Inspection};

    /// An Open MPI with one bcast algorithm, and `settings` over its stock values.
    pub fn installed(version: &str, settings: &[(&str, &str)]) -> Installation {
        let stock = [
            ("coll_tuned_priority", "30"),
            ("coll_tuned_bcast_algorithm", "0"),
            (DYNAMIC_RULES, "0"),
            ("coll_han_priority", "35"),
            ("coll_han_bcast_dynamic_global_communicator_module", "6"),
        ];
        let control = |&(name, value): &(&str, &str)| {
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
        let inspection = Inspection {
            version_text: format!("Open MPI {version}"),
            controls: stock.iter().chain(settings).map(control).collect(),
            guard_decision: None,
        };
        Installation::new("".as_ref(), inspection, Default::default()).unwrap()
    }

    /// The launch environments of `default` and of a candidate.
    fn environments(version: &str, settings: &[(&str, &str)]) -> [Environment; 2] {
        let library = installed(version, settings);
        let forcing = |name| library.forcing(&Collective::Bcast, &Choice::named(name), true);
        [Choice::DEFAULT, "basic_linear"].map(|name| forcing(name).unwrap().0)
    }

    #[test]
    fn the_default_shares_the_launch_unless_that_would_change_it() {
        let shares =
            |version, settings: &[_]| matches!(environments(version, settings), [a, b] if a == b);
        let file = [(DYNAMIC_RULES, "1"), (RULES_FILE, "/site.conf")];
        assert!(shares("5.0.11", &[]));
        assert!(shares("5.0.11", &file));
        assert!(!shares("4.1.4", &file));
        assert!(!shares("5.0.11", &[("coll_hcoll_priority", "90")]));
    }

    #[test]
    fn a_dormant_pin_does_not_wake_under_the_default() {
        let [default, _] = environments("4.1.4", &[("coll_tuned_bcast_algorithm", "1")]);
        assert_eq!(
            default["OMPI_MCA_coll_tuned_bcast_algorithm"].as_deref(),
            Some("0")
        );
    }
}
