//! Export and lint on the default trees of real MPICH libraries.

use std::path::PathBuf;

use crate::common::{folder_from, json, run};
use crate::{folder_with, printed};

const TABLE: &str = "\
version: 1
collectives:
  allreduce:
    swept: {procs: 3 to 40, bytes: 1K to 1M}
    rules: [{if: bytes < 4K, use: recursive_doubling}, use: reduce_scatter_allgather]
  allgather:
    swept: {procs: 3 to 40, bytes: 4 to 1M}
    rules: [{if: bytes < 4K, use: brucks}, use: ring]
  alltoall:
    rules: [{if: procs < 9, use: pairwise}, use: default]
";

/// It leaves nearly all of the library's own tree in the file.
const UNTUNED: &str = "version: 1\ncollectives: {barrier: {rules: [use: nb]}}";

#[test]
#[ignore = "needs Debian's MPICH, and MPICH 5 and MVAPICH under COLLTUNE_TEST_MPIS"]
fn a_tree_built_on_a_real_default_equals_its_table_and_has_no_fault() {
    let mpis = folder_from("COLLTUNE_TEST_MPIS");
    let launchers = [
        PathBuf::from("mpiexec.mpich"),
        mpis.join("mpich5/bin/mpiexec"),
        mpis.join("mvapich/bin/mpiexec"),
    ];
    for launcher in launchers {
        let folder = folder_with(&[("t.yaml", TABLE)]);
        let with_library = |arguments: &str| {
            run(
                folder.path(),
                &format!("{arguments} --launcher '{}'", launcher.display()),
            )
        };
        printed(&mut with_library("ship t.yaml --to mpich --out ship"), 0);
        printed(&mut with_library("lint ship/tree.json"), 0);
        printed(&mut run(folder.path(), "lint ship/tree.json"), 0);
        std::fs::write(folder.path().join("none.yaml"), UNTUNED).unwrap();
        printed(&mut with_library("ship none.yaml --to mpich --out own"), 0);
        printed(&mut run(folder.path(), "lint own/tree.json"), 0);
        let found = json(&mut with_library("diff t.yaml ship/tree.json"));
        assert_eq!(
            found["differences"],
            serde_json::json!([]),
            "{}",
            launcher.display()
        );
    }
}
