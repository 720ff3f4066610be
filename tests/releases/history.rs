//! Shipping, going back, and moving or copying the folder.

use std::fs;

use assert_cmd::prelude::*;
use predicates::str::contains;

use crate::Site;

#[test]
fn rollback_goes_to_the_release_that_was_current_before() {
    let site = Site::new();
    site.ship(1, "run/ship").assert().success();
    let first = site.in_force("run/ship");
    site.ship(2, "run/ship").assert().success();
    assert!(site.serves("run/ship", 2));
    assert_eq!(site.in_force("run/ship/releases/1"), first);

    let back = site.json("rollback run");
    assert_eq!([&back["release"], &back["replaced"]], [1, 2]);
    assert_eq!(site.in_force("run/ship"), first);

    // The release that was taken back does not return.
    site.ship(3, "run/ship").assert().success();
    assert_eq!(site.json("rollback run/ship")["release"], 1);
    let mut again = site.colltune("rollback run");
    again.assert().code(2).stderr(contains("no release before"));
    assert_eq!(site.in_force("run/ship"), first);
    assert!(site.serves("run/ship/releases/2", 2));
}

#[test]
fn a_release_is_never_written_into_nor_rolled_back_to_when_incomplete() {
    let site = Site::new();
    site.ship(1, "ship").assert().success();
    site.ship(2, "ship").assert().success();
    for folder in ["ship/current", "ship/releases/1"] {
        let mut into = site.ship(3, folder);
        into.assert().code(2).stderr(contains("never changes"));
    }
    fs::remove_file(site.path("ship/releases/1/rules.conf")).unwrap();
    let mut back = site.colltune("rollback ship");
    back.assert()
        .code(2)
        .stderr(contains("releases/1/rules.conf"));
    assert!(site.serves("ship", 2));
}

#[test]
fn a_moved_or_copied_folder_stands_alone_with_its_history() {
    for copy in [
        "mv ship copy",
        "cp -r ship copy",
        "cp -a ship copy",
        "cp -rL ship copy",
        "mkdir copy; tar -C ship -c . | tar -C copy -x",
        "mkdir copy; tar -C ship -ch . | tar -C copy -x",
    ] {
        let site = Site::new();
        site.ship(1, "ship").assert().success();
        site.ship(2, "ship").assert().success();
        site.shell(&format!("{copy}\nrm -rf ship"));
        assert!(site.serves("copy", 2), "{copy}");
        site.ship(3, "copy").assert().success();
        assert!(site.serves("copy", 3), "{copy}");
        for table in [2, 1] {
            assert_eq!(site.json("rollback copy")["release"], table, "{copy}");
            assert!(site.serves("copy", table), "{copy}");
        }
    }
}

#[test]
fn a_folder_of_version_1_becomes_the_first_release() {
    let site = Site::new();
    site.shell("cp -r $FIXTURES/ship-v1 ship");
    let old = site.in_force("ship");
    site.colltune("lint ship/rules.conf").assert().success();
    let mut back = site.colltune("rollback ship");
    back.assert().code(2).stderr(contains("no release before"));
    site.shell("diff -r $FIXTURES/ship-v1 ship");

    site.ship(2, "ship").assert().success();
    assert!(site.serves("ship", 2));
    site.shell("diff -r -x release.yaml $FIXTURES/ship-v1 ship/releases/1");
    assert_eq!(site.json("rollback ship")["release"], 1);
    assert_eq!(site.in_force("ship"), old);
    let loaded = site.shell(". ship/env.sh; cat $OMPI_MCA_coll_tuned_dynamic_rules_filename");
    assert_eq!(loaded, old["rules.conf"]);
}

#[test]
fn a_file_that_an_editor_put_in_place_of_a_link_is_kept_as_a_release() {
    let site = Site::new();
    site.ship(1, "ship").assert().success();
    site.shell("sed -i '1i # by hand' ship/rules.conf");
    let edited = site.in_force("ship");
    site.ship(2, "ship").assert().success();
    assert!(site.serves("ship", 2));
    site.json("rollback ship");
    assert_eq!(site.in_force("ship"), edited);
    site.json("rollback ship");
    assert!(!site.text("ship/rules.conf").contains("by hand"));
}

#[test]
fn every_user_can_read_a_release_that_was_shipped_under_a_strict_umask() {
    let site = Site::new();
    let closed = site.shell(
        r"umask 077
          colltune ship 1.yaml --to openmpi4 --out new/ship >&2
          colltune ship 2.yaml --to openmpi4 --out new/ship >&2
          colltune sweep --runtime builtin --procs 2 --sizes 8 --algorithms default --out run >&2
          find new \( -type d ! -perm -055 -o -type f ! -perm -044 \)
          find new/ship/releases -type f -perm /222
          find run -maxdepth 0 ! -perm -011",
    );
    assert_eq!(closed, "");
}

#[test]
fn each_module_is_named_for_its_library_and_partition() {
    let site = Site::new();
    let ship = |table: u32, library: &str, flags: &str| {
        let name = format!("{table}.yaml");
        let text = format!("source: {{library: {library}}}\n{}", site.text(&name));
        fs::write(site.path(&name), text).unwrap();
        site.json(&format!("ship {name} --to openmpi --out ship {flags}"))["module"].clone()
    };
    let (cpu, gpu) = (
        "colltune-openmpi-4.1.4-cpu",
        "colltune-openmpi-5.0.7-big_gpu",
    );
    assert_eq!(ship(1, "Open MPI 4.1.4", "--partition cpu"), cpu);
    assert_eq!(ship(2, "Open MPI 4.1.4", ""), cpu);
    assert_eq!(ship(3, "Open MPI 5.0.7", "--partition big/gpu"), gpu);
    let release_of = |module: &str| {
        let file = site.path(&format!("ship/modulefiles/{module}"));
        let file = file.canonicalize().ok()?;
        Some(
            file.ancestors()
                .nth(2)?
                .file_name()?
                .to_str()?
                .parse::<u32>()
                .unwrap(),
        )
    };
    let modules = [cpu, gpu, &format!("{gpu}.lua"), "colltune-table"];
    assert_eq!(
        modules.map(release_of),
        [Some(2), Some(3), Some(3), Some(3)]
    );
    site.json("rollback ship");
    assert_eq!(modules.map(release_of), [Some(2), None, None, Some(2)]);
    assert_eq!(site.shell("find ship -xtype l"), "");
}
