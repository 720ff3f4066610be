//! How the runtime is built and set up.

use std::collections::BTreeMap;
use std::env;

use colltune_algorithms::Transport;
use colltune_decision_tables::Collective;
use itertools::Itertools;

use super::route::TransportAdvice;
use crate::cluster::{Cluster, Runtime};
use crate::workflow::doctor::finding::Finding;
use colltune_libraries::Installation;

/// Variables of UCX and libfabric that choose a transport.
const TRANSPORT_VARIABLES: [&str; 3] = ["UCX_TLS", "UCX_NET_DEVICES", "FI_PROVIDER"];

pub fn check(runtime: &Runtime, spans_nodes: bool, has_rdma: bool) -> Vec<Finding> {
    let own_build = cfg!(debug_assertions).then(|| "it has debug assertions".to_owned());
    let mut findings = vec![
        Finding::ok("build", "colltune is a debug build")
            .because(own_build)
            .warning("build it with --release"),
    ];
    if let Runtime::Mpi(library) = runtime {
        findings.extend([
            Finding::ok("build", format!("{library} is a debug build"))
                .because(library.library().debug_build(library))
                .fault("tune the optimised build that jobs use"),
            Finding::ok("settings", format!("UCX, {}'s way to RDMA, is turned off", library.library()))
                .because(library.library().rdma_turned_off(library).into_iter().filter(|_| has_rdma))
                .warning(format!("remove that setting, or {}", library.library().description().transport.to_use_rdma)),
            Finding::ok("tuning", "Tuning is already in force")
                .because(library.site_warnings())
                .warning("find out why it was set before you replace it"),
            Finding::ok("components", "Other components come before a table")
                .because(outranking(library, spans_nodes))
                .warning("none is needed where a release can take just its rules' calls from the component; tune says where it cannot, and asks for --switch-off"),
        ]);
    }
    findings
        .into_iter()
        .filter_map(Finding::if_evident)
        .collect()
}

fn outranking(library: &Installation, spans_nodes: bool) -> Vec<String> {
    let takers = Collective::SWEPT.iter().flat_map(|collective| {
        let components = library.outranking(collective, spans_nodes);
        components.into_iter().map(move |it| (it, collective))
    });
    let line = |(component, taken): (String, Vec<_>)| match taken.len() == Collective::SWEPT.len() {
        true => format!("`{component}` takes every collective first"),
        false => format!("`{component}` takes {} first", taken.iter().join(", ")),
    };
    let taken = BTreeMap::from_iter(takers.into_group_map());
    taken.into_iter().map(line).collect()
}

/// How this runtime's transport is chosen.
pub fn advice(cluster: &Cluster) -> TransportAdvice {
    let wants_tcp = cluster.transport == Some(Transport::Tcp);
    let library = match &cluster.runtime {
        Runtime::Mpi(library) => library,
        Runtime::Builtin { transport } => {
            return TransportAdvice {
                wants_tcp,
                forced: transport.is_some(),
                settings: Vec::new(),
                to_use_rdma: if cfg!(feature = "verbs") {
                    "run with --transport verbs to learn why RDMA is not used, or with --transport tcp to tune TCP"
                } else {
                    "build colltune with `--features verbs`, or pass --transport tcp to tune TCP"
                },
                to_use_memory: "unset COLLTUNE_TRANSPORT, and check that /dev/shm is writable",
            };
        }
    };
    let own = &library.library().description().transport;
    let controls = own.controls.iter().filter_map(|it| library.assignment(it));
    let inherited = |name| {
        Some(format!(
            "{name}={} in the environment",
            env::var(name).ok()?
        ))
    };
    let variables = TRANSPORT_VARIABLES.iter().chain(own.variables);
    let settings = controls.map(|setting| setting.to_string());
    TransportAdvice {
        settings: settings.chain(variables.filter_map(inherited)).collect(),
        to_use_rdma: own.to_use_rdma,
        to_use_memory: own.to_use_memory,
        wants_tcp,
        forced: false,
    }
}
