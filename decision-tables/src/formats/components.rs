//! The layers that take a collective before a library consults its tuning file.

use std::collections::BTreeSet;

use crate::Collective;
use crate::target::Target;

/// MPICH's device layer, as `Source::switch_off` names it.
pub const DEVICE: &str = "device";

/// Whether Open MPI's HAN handles this collective on communicators that span hosts.
pub fn han_takes(collective: &Collective) -> bool {
    use Collective::{Allgather, Allreduce, Barrier, Bcast, Gather, Reduce, Scatter};
    matches!(
        collective,
        Bcast | Reduce | Allreduce | Allgather | Gather | Scatter | Barrier
    )
}

/// The environment variable and value that hand `collective` from `component` to the tuning
/// file, or `None` if the target has no such component. Only `han` and `device` can be switched
/// off for one collective alone.
pub fn switch_off(
    target: Target,
    collective: &Collective,
    component: &str,
) -> Option<(String, String)> {
    let open_mpi = matches!(target, Target::OpenMpi4 | Target::OpenMpi5);
    let plain = |name: &str| !name.is_empty() && name.bytes().all(|b| b.is_ascii_lowercase());
    let (variable, value) = match component {
        DEVICE if target == Target::Mpich => (
            format!(
                "MPIR_CVAR_{}_DEVICE_COLLECTIVE",
                collective.name().to_uppercase()
            ),
            "0",
        ),
        _ if !open_mpi || matches!(component, DEVICE | "tuned") || !plain(component) => {
            return None;
        }
        // Module 3 is `tuned`.
        "han" => (
            format!("OMPI_MCA_coll_han_{collective}_dynamic_global_communicator_module"),
            "3",
        ),
        "hcoll" | "ucc" => (format!("OMPI_MCA_coll_{component}_enable"), "0"),
        _ => (format!("OMPI_MCA_coll_{component}_priority"), "0"),
    };
    Some((variable, value.to_owned()))
}

/// How far switching off `component` for these collectives reaches, in a sentence.
pub(super) fn reach(component: &str, collectives: &BTreeSet<&Collective>) -> String {
    let names: Vec<_> = collectives
        .iter()
        .map(|collective| collective.name())
        .collect();
    let (names, everywhere) = (names.join(", "), "at every job and message size");
    match component {
        DEVICE => format!("MPICH's device layer is switched off for {names}, {everywhere}"),
        "han" => format!("HAN is switched off for {names}, {everywhere}"),
        _ => format!(
            "{component} is switched off for all collectives, {everywhere}, for the sake of {names}"
        ),
    }
}
