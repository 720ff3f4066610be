//! What the guard does for MPICH and MVAPICH.

use colltune_preload::plan::PinEffect::Stops;
use colltune_preload::plan::PinSource::{Control, Environment};
use colltune_preload::plan::{Pin, Plan};

use super::{DEVICE_COLLECTIVES, DEVICE_FILE, PREFIX, PRODUCT, TREE_FILE, control};
use crate::LibraryVersion;
use crate::formats::export::Exported;
use crate::ship::guard::{Guard, UNPINNED, pin};

pub fn guard(exported: &Exported, version: Option<LibraryVersion>) -> Guard {
    Guard::of(Plan {
        banner: version.map_or(&PRODUCT, |it| it.product).banner.into(),
        unpinned: UNPINNED.into(),
        pins: pins(exported),
        ..Plan::default()
    })
}

/// MPI_T cannot tell a value that was given from the same one by default, but the library copies
/// `/etc/mpich.conf` into the environment.
fn given(control: &str, harmless: &[&str]) -> [Pin; 4] {
    let short = control.trim_start_matches(PREFIX);
    [PREFIX, "MPIR_PARAM_", "MPICH_", "MVP_"]
        .map(|prefix| pin(Environment, &format!("{prefix}{short}"), harmless, Stops))
}

fn pins(exported: &Exported) -> Vec<Pin> {
    let files = [
        TREE_FILE,
        DEVICE_FILE,
        "MPIR_CVAR_CH4_POSIX_COLL_SELECTION_TUNING_JSON_FILE",
    ];
    // Before a job has started, MPI_T gives a string's default.
    let mut pins = Vec::from_iter(files.into_iter().flat_map(|name| given(name, &[])));
    for collective in &exported.tuned {
        // The library puts a forced algorithm before the tree. But the device layer now takes some
        // of its calls, and the table would hand those to it too.
        let selector = control(collective, "INTRA_ALGORITHM");
        // The environment comes first, since it has the algorithm's name and MPI_T its number.
        pins.extend(given(&selector, &["auto"]));
        pins.push(pin(Control, &selector, &["0"], Stops));
        let composition = control(collective, "COMPOSITION");
        pins.push(pin(Control, &composition, &["0"], Stops));
        let in_shared_memory = control(collective, "POSIX_INTRA_ALGORITHM");
        pins.extend(given(&in_shared_memory, &["auto"]));
        let device = control(collective, "DEVICE_COLLECTIVE");
        pins.extend(given(&device, &["0", "false", "no", "off"]));
    }
    if !exported.tuned.is_empty() {
        pins.extend(given(DEVICE_COLLECTIVES, &["percoll", "none"]));
    }
    pins
}
