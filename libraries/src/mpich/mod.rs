//! MPICH and MVAPICH, which choose their generic algorithms by a JSON tree.

mod catalogue;
mod delivery;
mod files;
mod guard;
mod tree;

use std::collections::{BTreeMap, BTreeSet};
use std::process::Command;

use anyhow::Result;
use colltune_decision_tables::{Bytes, Choice, Collective};
use colltune_mpi::Variable;

use crate::launcher::{LaunchRequest, SettingFlag};
use crate::library::Forced;
use crate::proof::{ForcedCall, ForcingCheck, ProofMethod, Sign};
use crate::{
    Controls, Description, Inspection, Installation, Library, LibraryVersion, Product, Target,
    TransportSettings,
};

pub const MPICH: Target = Target("mpich");

const PRODUCT: Product = Product {
    name: "mpich",
    title: "MPICH",
    aliases: &[],
    banner: "MPICH Version:",
    reads_tuning_file: true,
};
const MVAPICH: Product = Product {
    name: "mvapich",
    title: "MVAPICH",
    banner: "MVAPICH Version:",
    ..PRODUCT
};
const CRAY: Product = Product {
    name: "craympich",
    title: "Cray MPICH",
    banner: "MPI VERSION    : CRAY MPICH version",
    reads_tuning_file: false,
    ..PRODUCT
};
const PREFIX: &str = "MPIR_CVAR_";
const TREE_FILE: &str = "MPIR_CVAR_COLL_SELECTION_TUNING_JSON_FILE";
const DEVICE_FILE: &str = "MPIR_CVAR_CH4_COLL_SELECTION_TUNING_JSON_FILE";
/// The device layer, as a table's `switch_off` names it.
const DEVICE: &str = "device";
const DEVICE_COLLECTIVES: &str = "MPIR_CVAR_DEVICE_COLLECTIVES";
/// Values of [`DEVICE_COLLECTIVES`].
const NONE: i32 = 1;
const PER_COLLECTIVE: i32 = 2;
const SCHEDULE_DUMP: &str = "MPIR_CVAR_COLL_SCHED_DUMP";

static DESCRIPTION: Description = Description {
    title: "MPICH",
    products: &[PRODUCT, MVAPICH, CRAY],
    deliveries: &[&delivery::TreeFile],
    file_names: &[
        "libmpich.so.12",
        "libmpi.so.12",
        "libmpi.so.0",
        "libmpi.so",
        "libmpi_gnu.so.12",
        "libmpi_cray.so.12",
    ],
    module_roots: &["MPICH_ROOT", "EBROOTMPICH", "CRAY_MPICH_DIR"],
    launchers: &["mpiexec.mpich", "mpiexec"],
    launcher_banners: &["HYDRA"],
    process_manager: "Hydra",
    setting_flags: &[SettingFlag {
        names: &["genv", "env"],
        prefix: "",
        two_words: true,
    }],
    srun_plugins: &["cray_shasta", "pmi2"],
    file_controls: &[TREE_FILE, DEVICE_FILE],
    transport: TransportSettings {
        controls: &[],
        variables: &[],
        to_use_rdma: "use a build for UCX or libfabric (see mpichversion), and set UCX_TLS=rc,sm,self or FI_PROVIDER=verbs",
        to_use_memory: "unset MPIR_CVAR_NOLOCAL, and let UCX_TLS include sm",
    },
    is_fixed_at_launch: false,
    // It changes to shared memory at the fifth call.
    calls_to_settle: 5,
};

pub struct Mpich;

/// A collective's own control, such as `MPIR_CVAR_BCAST_DEVICE_COLLECTIVE`.
fn control(collective: &Collective, suffix: &str) -> String {
    format!("{PREFIX}{}_{suffix}", collective.name().to_uppercase())
}

/// Under these controls the algorithm `nb` prints its schedule, and no blocking one does.
fn schedule(collective: &Collective) -> Sign {
    let nonblocking = control(collective, "DEVICE_COLLECTIVE").replace(PREFIX, "MPIR_CVAR_I");
    Sign::Prints(vec![
        (SCHEDULE_DUMP.into(), "1".into()),
        (nonblocking, "0".into()),
    ])
}

impl Library for Mpich {
    fn description(&self) -> &'static Description {
        &DESCRIPTION
    }

    fn target_for(&self, _: [u32; 3]) -> Result<Target, &'static str> {
        Ok(MPICH)
    }

    fn arrange_launch(&self, command: &mut Command, request: &LaunchRequest) {
        command.args(request.hosts.iter().flat_map(|hosts| ["-hosts", hosts]));
        if !request.oversubscribed && !request.mentions("bind") {
            command.args(["-bind-to", "core"]);
        }
    }

    fn inspects(&self, control: &str) -> bool {
        control.starts_with(PREFIX)
    }

    fn untunable(&self, inspection: &Inspection) -> Option<&'static str> {
        let cause = "reads no tuning file, which came with MPICH 3.4 and MVAPICH 3";
        (!inspection.controls.contains_key(TREE_FILE)).then_some(cause)
    }

    fn debug_build(&self, installed: &Installation) -> Option<String> {
        debug_flag(&installed.inspection.version_text)
            .map(|flag| format!("it was configured with {flag}"))
    }

    fn environment_names(&self, _: &Installation, control: &str) -> Vec<String> {
        let short = control.trim_start_matches(PREFIX);
        [PREFIX, "MVP_", "MPICH_"]
            .map(|prefix| format!("{prefix}{short}"))
            .into()
    }

    fn selector(&self, collective: &Collective) -> String {
        control(collective, "INTRA_ALGORITHM")
    }

    fn algorithms(
        &self,
        installed: &Installation,
        collective: &Collective,
        selector: &Variable,
    ) -> Result<BTreeMap<i32, String>> {
        let known = installed
            .catalogue
            .entries(collective)
            .iter()
            .map(|entry| &*entry.name);
        // 0 is the library's own decision.
        Ok(listed(&selector.description, &Vec::from_iter(known)).split_off(&1))
    }

    fn pin_outranks_table(&self, _: LibraryVersion) -> bool {
        true
    }

    fn outranking(
        &self,
        installed: &Installation,
        collective: &Collective,
        _: bool,
    ) -> BTreeSet<String> {
        let off = match installed.number(DEVICE_COLLECTIVES) {
            Some(NONE) => true,
            Some(PER_COLLECTIVE) => {
                installed.number(&control(collective, "DEVICE_COLLECTIVE")) == Some(0)
            }
            _ => false,
        };
        BTreeSet::from_iter((!off).then(|| DEVICE.to_owned()))
    }

    fn force(&self, installed: &Installation, call: &Forced, controls: &mut Controls) {
        let Controls { at_start, live } = controls;
        for &(parameter, value) in &call.parameters {
            // MPICH turns its words into numbers once, at the start.
            let values = if parameter.range.is_some() {
                &mut *live
            } else {
                &mut *at_start
            };
            values.insert(parameter.variable.clone(), value.into());
        }
        // `smp` calls the same collective on its inner communicators, where it must fall back.
        if call.algorithm != "smp" {
            const ERROR: &str = "0";
            live.insert("MPIR_CVAR_COLLECTIVE_FALLBACK".into(), ERROR.into());
        }
        if !self
            .outranking(installed, call.collective, call.spans_nodes)
            .is_empty()
        {
            live.insert(control(call.collective, "DEVICE_COLLECTIVE"), "0".into());
            live.insert(DEVICE_COLLECTIVES.into(), PER_COLLECTIVE.to_string());
        }
    }

    fn forcing_check(
        &self,
        installed: &Installation,
        collectives: &[Collective],
        procs: u32,
    ) -> ForcingCheck {
        let call = |collective: &Collective| ForcedCall {
            collective: collective.clone(),
            choice: Choice::named("nb"),
            bytes: Bytes(4 * u64::from(procs)),
            sign: schedule(collective),
            operands: Vec::new(),
        };
        let prints = installed.value(SCHEDULE_DUMP).is_some();
        ForcingCheck::Calls(collectives.iter().filter(|_| prints).map(call).collect())
    }

    fn proof_method(&self, installed: &Installation) -> ProofMethod {
        let sign = installed
            .value(SCHEDULE_DUMP)
            .map(|_| schedule as fn(&Collective) -> Sign);
        ProofMethod::Canary { sign }
    }
}

/// A selector's description lists `name - text` for each value in turn. Release 4.0 puts nothing
/// between one text and the next name, which only the `known` names can then tell apart.
fn listed(description: &str, known: &[&str]) -> BTreeMap<i32, String> {
    let name_ending = |text: &str| {
        let text = text.trim_end();
        let name = match text.rsplit_once('\n') {
            Some((_, name)) => name,
            None => {
                let endings = known.iter().copied().filter(|name| text.ends_with(name));
                let last_word = text.rsplit(' ').next().unwrap_or(text);
                endings.max_by_key(|name| name.len()).unwrap_or(last_word)
            }
        };
        name.trim().to_owned()
    };
    let before_each_dash = description
        .split(" - ")
        .take(description.matches(" - ").count());
    (0..).zip(before_each_dash.map(name_ending)).collect()
}

/// The flag of `configure` that makes a build slow. `--enable-g=dbg` only adds symbols.
fn debug_flag(version_text: &str) -> Option<&str> {
    let slows = |flag: &&str| {
        let (name, values) = flag.split_once('=').unwrap_or((flag, ""));
        let any_of = |slow: &[&str]| values.split(',').any(|value| slow.contains(&value));
        match name {
            "--disable-fast" => true,
            "--enable-fast" => any_of(&["O0", "none"]),
            "--enable-g" => any_of(&["", "yes", "all", "most", "log", "mem", "memarena", "mutex"]),
            _ => false,
        }
    };
    version_text
        .split_whitespace()
        .map(|word| word.trim_matches('\''))
        .find(slows)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_read_with_and_without_line_breaks() {
        let lines =
            "Selects\nauto - By the tree\nk_brucks  - High radix\nbrucks - Plain\nnew - Unheard of";
        let names = |text: &str| listed(text, &["brucks", "k_brucks"]).split_off(&1);
        let expected = |last: &str| {
            (1..)
                .zip(["k_brucks", "brucks", last].map(String::from))
                .collect()
        };
        assert_eq!(names(lines), expected("new"));
        assert_eq!(names(&lines.replace('\n', "")), expected("Plainnew"));
    }

    #[test]
    fn symbols_alone_make_no_debug_build() {
        let found = |flags| {
            debug_flag(&format!(
                "MPICH configure: --prefix=/usr {flags}\nMPICH CC: gcc -g"
            ))
            .is_some()
        };
        assert!(!found("--enable-g=dbg --enable-fast=O2"));
        assert!(found("--enable-g=dbg,log"));
        assert!(found("--enable-fast=O0"));
    }
}
