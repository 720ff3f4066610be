//! The components that take a collective before `tuned` does.

use std::collections::BTreeSet;

use colltune_decision_tables::Collective::{
    self, Allgather, Allreduce, Barrier, Bcast, Gather, Reduce, Scatter,
};

use crate::Installation;

pub const HAN: &str = "han";
/// The number by which HAN's settings name `tuned`.
const TUNED: i32 = 3;

/// Whether HAN handles this collective on communicators that span hosts.
pub fn han_takes(collective: &Collective) -> bool {
    matches!(
        collective,
        Bcast | Reduce | Allreduce | Allgather | Gather | Scatter | Barrier
    )
}

pub fn han_module(collective: &Collective) -> String {
    format!("coll_han_{collective}_dynamic_global_communicator_module")
}

/// The control and value that hand `collective` from `component` to `tuned`. Only HAN can be
/// switched off for one collective alone.
pub fn switch_off(collective: &Collective, component: &str) -> (String, String) {
    match component {
        HAN => (han_module(collective), TUNED.to_string()),
        "hcoll" | "ucc" => (format!("coll_{component}_enable"), "0".into()),
        _ => (format!("coll_{component}_priority"), "0".into()),
    }
}

/// Whether the setting `coll` allows a component. MPI_T lists the others' controls too.
pub fn is_allowed(installed: &Installation, component: &str) -> bool {
    let listed = |list: &str| list.split(',').any(|name| name.trim() == component);
    match installed.value("coll").unwrap_or_default() {
        "" => true,
        list if list.starts_with('^') => !listed(list.trim_start_matches('^')),
        list => listed(list),
    }
}

pub fn outranking(
    installed: &Installation,
    collective: &Collective,
    spans_nodes: bool,
) -> BTreeSet<String> {
    let priority = |component: &str| installed.number(&format!("coll_{component}_priority"));
    let takes = |component: &str| match component {
        HAN => {
            spans_nodes
                && installed
                    .number(&han_module(collective))
                    .is_some_and(|module| module != TUNED)
        }
        "hcoll" | "ucc" => installed.number(&format!("coll_{component}_enable")) != Some(0),
        "sm" => !spans_nodes && matches!(collective, Allreduce | Barrier | Bcast | Reduce),
        "adapt" => matches!(collective, Bcast | Reduce),
        "basic" | "xhc" | "acoll" => true,
        // The others serve other communicators or calls, or pass each call on.
        _ => false,
    };
    (installed.inspection.controls.keys())
        .filter_map(|name| name.strip_prefix("coll_")?.strip_suffix("_priority"))
        .filter(|it| is_allowed(installed, it) && priority(it) > priority("tuned") && takes(it))
        .map(str::to_owned)
        .collect()
}

#[cfg(test)]
mod tests {
    use super::super::tests::installed;
    use super::*;

    fn above(settings: &[(&str, &str)], collective: Collective, spans_nodes: bool) -> Vec<String> {
        Vec::from_iter(outranking(
            &installed("5.0.11", settings),
            &collective,
            spans_nodes,
        ))
    }

    #[test]
    fn han_outranks_only_its_collectives_across_nodes_and_while_allowed() {
        assert_eq!(above(&[], Bcast, true), ["han"]);
        assert!(above(&[], Bcast, false).is_empty());
        assert!(above(&[], Collective::Alltoall, true).is_empty());
        for setting in [
            ("coll", "^sm,han"),
            ("coll", "tuned,basic"),
            ("coll_tuned_priority", "40"),
        ] {
            assert!(above(&[setting], Bcast, true).is_empty());
        }
    }

    #[test]
    fn hcoll_outranks_unless_disabled() {
        let under = |enable| [("coll_hcoll_priority", "90"), ("coll_hcoll_enable", enable)];
        assert_eq!(above(&under("1"), Collective::Alltoall, false), ["hcoll"]);
        assert!(above(&under("0"), Collective::Alltoall, false).is_empty());
    }
}
