//! How the runtime is built and set up.

use std::collections::BTreeMap;
use std::env;

use colltune_algorithms::Transport;
use colltune_decision_tables::Collective;

use super::route::TransportAdvice;
use crate::cluster::{Cluster, Runtime};
use crate::library::{Family, Library};
use crate::workflow::doctor::finding::Finding;

/// Variables of UCX, libfabric and Intel MPI that choose a transport.
const TRANSPORT_VARIABLES: [&str; 5] = [
    "UCX_TLS",
    "UCX_NET_DEVICES",
    "FI_PROVIDER",
    "I_MPI_FABRICS",
    "I_MPI_OFI_PROVIDER",
];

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
                .because(library.debug_build.clone())
                .fault("tune the optimised build that jobs use"),
            Finding::ok("settings", "UCX, Open MPI's way to RDMA, is turned off")
                .because(ucx_off(library).into_iter().flatten().filter(|_| has_rdma))
                .warning("remove that setting, or override it with `--mca pml ucx`"),
            Finding::ok("tuning", "Tuning is already in force")
                .because(library.site_warnings())
                .warning("find out why it was set before you replace it"),
            Finding::ok("components", "Other components come before a table")
                .because(outranking(library, spans_nodes))
                .warning("none is needed: tune compares with them on, and ship/ switches one off only where that wins"),
        ]);
    }
    findings
        .into_iter()
        .filter_map(Finding::if_evident)
        .collect()
}

fn ucx_off(library: &Library) -> Option<Vec<String>> {
    let pml = library.assignment("pml")?;
    let names_ucx = pml.value.split(['^', ',']).any(|name| name.trim() == "ucx");
    if names_ucx != pml.value.starts_with('^') {
        return None;
    }
    let is_stock = pml.value == "^ucx" && pml.source == "/etc/openmpi/openmpi-mca-params.conf";
    let note = is_stock.then(|| "Debian's and Ubuntu's stock settings turn UCX off".to_owned());
    Some([pml.to_string()].into_iter().chain(note).collect())
}

fn outranking(library: &Library, spans_nodes: bool) -> Vec<String> {
    let mut taken = BTreeMap::<String, Vec<String>>::new();
    for collective in Collective::SWEPT {
        for component in library.outranking(&collective, spans_nodes) {
            taken
                .entry(component)
                .or_default()
                .push(collective.to_string());
        }
    }
    let line =
        |(component, taken): (String, Vec<String>)| match taken.len() == Collective::SWEPT.len() {
            true => format!("`{component}` takes every collective first"),
            false => format!("`{component}` takes {} first", taken.join(", ")),
        };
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
    let components = ["pml", "btl", "mtl"]
        .into_iter()
        .filter_map(|name| library.assignment(name));
    let variables = TRANSPORT_VARIABLES.into_iter().filter_map(|name| {
        Some(format!(
            "{name}={} in the environment",
            env::var(name).ok()?
        ))
    });
    let (to_use_rdma, to_use_memory) = match library.family {
        Family::OpenMpi => (
            "launch with `--mca pml ucx`, drop any `--mca btl tcp`, and check that `ucx_info -d` lists the RDMA device",
            "let `--mca btl` include vader (sm in Open MPI 5), and UCX_TLS include sm",
        ),
        Family::Mpich => (
            "use a build for UCX or libfabric (see mpichversion), and set UCX_TLS=rc,sm,self or FI_PROVIDER=verbs",
            "unset MPIR_CVAR_NOLOCAL, and let UCX_TLS include sm",
        ),
        Family::Intel => (
            "set I_MPI_OFI_PROVIDER to mlx, psm3 or verbs; I_MPI_DEBUG=1 shows the provider in use",
            "set I_MPI_FABRICS=shm:ofi",
        ),
    };
    TransportAdvice {
        settings: components
            .map(|setting| setting.to_string())
            .chain(variables)
            .collect(),
        to_use_rdma,
        to_use_memory,
        wants_tcp,
        forced: false,
    }
}
