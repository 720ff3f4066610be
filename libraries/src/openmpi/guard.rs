//! What the guard does for Open MPI.

use colltune_preload::plan::PinEffect::{Outranks, SkipsBarrier, Sleeps, Stops};
use colltune_preload::plan::PinSource::{Control, GivenControl};
use colltune_preload::plan::{Pin, Plan, Value};

use super::components::han_module;
use super::{DYNAMIC_RULES, OPENMPI5, PREFIX, RULES_FILE};
use crate::Target;
use crate::formats::export::Exported;
use crate::ship::guard::{Forwarding, Guard, ListItem, UNPINNED, for_every_job, pin};

/// Every collective for which `tuned` can be told an algorithm.
const FORCEABLE: [&str; 14] = [
    "allgather",
    "allgatherv",
    "allreduce",
    "alltoall",
    "alltoallv",
    "barrier",
    "bcast",
    "exscan",
    "gather",
    "reduce",
    "reduce_scatter",
    "reduce_scatter_block",
    "scan",
    "scatter",
];

/// Version 4 forwards this together with `LD_PRELOAD`. A job's own `--tune` takes the place of
/// both, and would leave the guard on the launcher's node alone.
const FORWARDED: &str = "COLLTUNE_FORWARDED";

pub fn guard(target: Target, exported: &Exported) -> Guard {
    let is_5 = target == OPENMPI5;
    let enable = format!("{PREFIX}{DYNAMIC_RULES}");
    Guard {
        plans: vec![Plan {
            banner: super::DESCRIPTION.products[0].banner.into(),
            version: vec![if is_5 { 5 } else { 4 }],
            origin: Some("mca_base_var_get_value".into()),
            // Only variables with this prefix reach other nodes unasked.
            unpinned: format!("OMPI_{UNPINNED}"),
            forwarded: (!is_5).then(|| ("OMPI_COMM_WORLD_SIZE".into(), FORWARDED.into())),
            settings: vec![for_every_job(&enable, Value::Text("1".into()))],
            pins: pins(is_5, exported),
            ..Plan::default()
        }],
        forwarding: if is_5 { forwarding_5() } else { forwarding_4() },
    }
}

fn pins(is_5: bool, exported: &Exported) -> Vec<Pin> {
    let selector = |collective: &str| format!("coll_tuned_{collective}_algorithm");
    let mut pins = vec![
        pin(Control, RULES_FILE, &[], Stops),
        pin(GivenControl, DYNAMIC_RULES, &["1"], Stops),
        pin(Control, "async_mpi_init", &["0"], SkipsBarrier),
    ];
    pins.extend(FORCEABLE.map(selector).map(|name| {
        let effect = Sleeps {
            switch: DYNAMIC_RULES.into(),
            variable: format!("{PREFIX}{name}"),
        };
        pin(Control, &name, &["0"], effect)
    }));

    let files = exported
        .component_file
        .iter()
        .map(|(file, _)| (file.variable, ""));
    let switches = exported
        .switches
        .iter()
        .map(|(name, value)| (&**name, &**value));
    let switched: Vec<_> = (files.chain(switches))
        .map(|(name, value)| (name.trim_start_matches(PREFIX), value))
        .collect();
    pins.extend(
        switched
            .iter()
            .map(|(name, value)| pin(GivenControl, name, &[value], Stops)),
    );
    let switches_han = switched
        .iter()
        .any(|(name, _)| name.starts_with("coll_han_"));
    for collective in &exported.tuned {
        // Version 5 follows the pin, but a switch would hand it calls that it does not get today.
        let effect = match is_5 && switched.is_empty() {
            true => Outranks,
            false => Stops,
        };
        pins.push(pin(Control, &selector(collective.name()), &["0"], effect));
        if switches_han {
            pins.push(pin(GivenControl, &han_module(collective), &[], Stops));
            let algorithm = format!("coll_han_use_{collective}_algorithm");
            pins.push(pin(Control, &algorithm, &["0"], Stops));
        }
    }
    pins
}

fn items(variable: &'static str, separator: char, texts: &[&str]) -> Vec<ListItem> {
    let item = |text: &&str| ListItem {
        variable,
        separator,
        in_release: false,
        text: (*text).into(),
    };
    texts.iter().map(item).collect()
}

/// `mca_base_env_list` is fatal beside a job's own `-x`, and a fork agent could not keep another
/// tool's preload, so this uses a file of `-x` lines. `mpirun` hands that file's path to a remote
/// shell, so other paths use the list into which such files are read.
fn forwarding_4() -> Forwarding {
    const FILE: &str = "forward.conf";
    let mark = format!("{FORWARDED}=1");
    Forwarding {
        plain_path: vec![ListItem {
            variable: "OMPI_MCA_mca_base_envar_file_prefix",
            separator: ',',
            in_release: true,
            text: format!("/{FILE}"),
        }],
        other_path: items(
            "OMPI_MCA_mca_base_env_list_internal",
            ';',
            &[&mark, "LD_LIBRARY_PATH", "LD_PRELOAD"],
        ),
        files: vec![(FILE, format!("-x LD_PRELOAD\n-x {mark}\n"))],
    }
}

/// PMIx forwards the variables that match this list. The first two are its default.
fn forwarding_5() -> Forwarding {
    let patterns = ["OMPI_*", "OPAL_*", "LD_PRELOAD", "LD_LIBRARY_PATH"];
    let list = |patterns| items("PMIX_MCA_pmdl_ompi_include_envars", ',', patterns);
    Forwarding {
        plain_path: list(&patterns[..3]),
        other_path: list(&patterns),
        files: Vec::new(),
    }
}
