//! Whatever happens to a shipment, one whole release is in force.

use std::fs;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, Stdio};

use assert_cmd::prelude::*;

use crate::Site;
use crate::common::gain::fault_library;
use crate::common::mounts::{fill, mount_tmpfs, with_private_mounts};

/// Kills `command` before each of its changes in turn, each time in a new `ship` that `prepare` makes.
fn kill_at_each_step(prepare: &str, command: impl Fn(&Site) -> Command, table: u32) {
    let site = Site::new();
    site.shell(&format!("{prepare}\nmv ship before"));
    let before = site.in_force("before");
    let killer = fault_library("kill_at", site.0.path());
    for step in 1.. {
        site.shell("rm -rf ship; cp -a before ship");
        let mut command = command(&site);
        command
            .env("LD_PRELOAD", &killer)
            .env("KILL_AT", step.to_string());
        let status = command.output().unwrap().status;
        if status.success() {
            return assert!(step > 2 && site.serves("ship", table));
        }
        assert_eq!(status.signal(), Some(9));
        let in_force = site.in_force("ship");
        assert!(
            in_force == before || site.serves("ship", table),
            "step {step}"
        );

        site.ship(8, "ship").assert().success();
        assert!(site.serves("ship", 8), "step {step}");
        site.json("rollback ship");
        assert_eq!(site.in_force("ship"), in_force, "step {step}");
        assert_eq!(
            site.shell("find ship -xtype l -o -name .unfinished"),
            "",
            "step {step}"
        );
    }
}

const TWO_RELEASES: &str = "for t in 1 2; do colltune ship $t.yaml --to openmpi4 --out ship; done";

#[test]
fn a_kill_at_any_step_of_a_shipment_or_rollback_leaves_one_whole_release() {
    kill_at_each_step(TWO_RELEASES, |site| site.ship(3, "ship"), 3);
    kill_at_each_step(TWO_RELEASES, |site| site.colltune("rollback ship"), 1);
}

#[test]
fn no_name_is_missing_at_any_step_of_a_migration() {
    kill_at_each_step(
        "cp -r $FIXTURES/ship-v1 ship",
        |site| site.ship(3, "ship"),
        3,
    );
}

#[test]
fn no_name_is_missing_at_any_step_of_shipping_into_a_copy_without_links() {
    let copy = format!("{TWO_RELEASES}; cp -rL ship copy; rm -rf ship; mv copy ship");
    kill_at_each_step(&copy, |site| site.ship(3, "ship"), 3);
}

#[test]
fn shipments_at_once_each_become_a_release() {
    let site = Site::new();
    let start = |table| {
        site.ship(table, "ship")
            .stdout(Stdio::null())
            .spawn()
            .unwrap()
    };
    for mut shipment in Vec::from_iter((1..=8).map(start)) {
        assert!(shipment.wait().unwrap().success());
    }
    let mut served = Vec::new();
    for release in (1..=8).rev() {
        served.extend((1..=8).filter(|&table| site.serves("ship", table)));
        let back = site.colltune("rollback ship").output().unwrap();
        assert_eq!(back.status.success(), release > 1);
    }
    served.sort();
    assert_eq!(served, Vec::from_iter(1..=8));
}

#[test]
#[ignore = "needs root, to mount a small file system"]
fn a_disk_that_fills_at_any_step_leaves_the_last_release() {
    with_private_mounts(|| {
        let site = Site::new();
        for prepare in [
            "cp -r $FIXTURES/ship-v1 disk/ship",
            "colltune ship 1.yaml --to openmpi4 --out disk/ship",
        ] {
            let _disk = mount_tmpfs(&site.path("disk"));
            site.shell(prepare);
            let before = site.in_force("disk/ship");
            let filler = fill(&site.path("disk"));
            let mut failures = 0;
            while let Err(refusal) = site.ship(2, "disk/ship").ok() {
                assert!(refusal.to_string().contains("No space left"), "{refusal}");
                assert_eq!(site.in_force("disk/ship"), before);
                failures += 1;
                // A page at a time at first, and then faster, for the large files.
                let freed = 4096 * (1 + (failures / 16u64).pow(4));
                let filler = fs::File::options().write(true).open(&filler).unwrap();
                filler
                    .set_len(filler.metadata().unwrap().len() - freed)
                    .unwrap();
            }
            assert!(failures > 5 && site.serves("disk/ship", 2));
            // Going back needs no room.
            fill(&site.path("disk"));
            site.json("rollback disk/ship");
            assert_eq!(site.in_force("disk/ship"), before);
        }
    });
}
