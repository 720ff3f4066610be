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
        printed(&mut run(folder.path(), "lint ship"), 0);
        let unaided = json(&mut run(folder.path(), "diff t.yaml ship"));
        assert_eq!(unaided["differences"], serde_json::json!([]));
        assert_eq!(unaided["not_compared"].as_array().unwrap().len(), 41);
        let found = json(&mut with_library("diff t.yaml ship/tree.json"));
        assert_eq!(
            found["differences"],
            serde_json::json!([]),
            "{}",
            launcher.display()
        );
    }
}

#[test]
#[ignore = "needs MPICH 5 and MVAPICH under COLLTUNE_TEST_MPIS"]
fn the_name_mvapich_never_stands_for_mpich() {
    let folder = folder_with(&[("t.yaml", TABLE)]);
    for (product, status) in [("mvapich", 0), ("mpich5", 2)] {
        let library = folder_from("COLLTUNE_TEST_MPIS")
            .join(product)
            .join("lib/libmpi.so");
        for command in [
            "export t.yaml --out tree.json --to",
            "sweep --dry-run --procs 2 --runtime",
        ] {
            let arguments = format!("{command} mvapich --library '{}'", library.display());
            let (_, error) = printed(&mut run(folder.path(), &arguments), status);
            assert_eq!(error.contains("MPICH 5"), status == 2, "{error}");
        }
    }
}
