//! Sweeps on SimGrid.

mod common;

use std::path::Path;
use std::process::Command;

use assert_cmd::prelude::*;
use common::run;
use predicates::str::contains;

/// A folder with the two platforms.
fn platforms() -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    for name in ["fattree-100g.xml", "ethernet-10g.xml"] {
        let source = Path::new(env!("CARGO_MANIFEST_DIR"))
            .join("tests/rigs")
            .join(name);
        std::fs::copy(source, folder.path().join(name)).unwrap();
    }
    folder
}

fn sweep(folder: &Path, platform: &str, flags: &str) -> Command {
    run(
        folder,
        &format!("sweep --runtime simgrid:{platform} {flags}"),
    )
}

fn read(folder: &Path, file: &str) -> String {
    std::fs::read_to_string(folder.join(file)).unwrap()
}

#[test]
fn without_simgrid_or_a_platform_the_remedy_is_named() {
    let folder = platforms();
    sweep(folder.path(), "ethernet-10g.xml", "--out run")
        .env("COLLTUNE_SIMGRID", "./absent.so")
        .assert()
        .code(2)
        .stderr(contains("install SimGrid"));
    std::fs::write(folder.path().join("cut.xml"), "<platform>\n<cluster id=").unwrap();
    for name in ["absent.xml", "cut.xml"] {
        sweep(folder.path(), name, "--out run")
            .assert()
            .code(2)
            .stderr(contains(name));
    }
}

#[test]
#[ignore = "needs SimGrid"]
fn a_broadcast_takes_as_long_as_under_smpi() {
    let folder = platforms();
    let flags = "--collectives bcast --algorithms binomial --procs 64 --sizes 1M --out run";
    sweep(folder.path(), "fattree-100g.xml", flags)
        .assert()
        .success();
    // SMPI's own binomial tree takes 509.7 us. It charges long messages no overhead, which on
    // this platform is 0.4 us for each of the six hops.
    let timings = read(folder.path(), "run/timings.csv");
    assert!(
        timings.contains("bcast,binomial,64,64,1048576,512.1"),
        "{timings}"
    );
    assert!(timings.contains("simulated"));
}

#[test]
#[ignore = "needs SimGrid"]
fn the_two_platforms_give_different_tables_that_say_simulated() {
    let folder = platforms();
    let choices = ["fattree-100g", "ethernet-10g"].map(|name| {
        let flags = format!("--procs 4,12,32 --sizes 8,1K,16K,64K,1M --out {name}");
        sweep(folder.path(), &format!("{name}.xml"), &flags)
            .assert()
            .success();
        run(
            folder.path(),
            &format!("fit {name}/timings.csv --out {name}.yaml"),
        )
        .assert()
        .success();
        assert!(read(folder.path(), &format!("{name}.yaml")).contains("simulated"));
        let lookup = format!("lookup {name}.yaml --batch {name}/timings.csv");
        let rows = run(folder.path(), &lookup)
            .assert()
            .success()
            .get_output()
            .stdout
            .clone();
        let algorithm = |row: &str| row.split(',').nth(4).unwrap().to_owned();
        Vec::from_iter(String::from_utf8(rows).unwrap().lines().map(algorithm))
    });
    assert_ne!(choices[0], choices[1]);
}

#[test]
#[ignore = "needs SimGrid"]
fn a_platform_that_simgrid_aborts_on_is_an_error_with_its_cause() {
    let folder = platforms();
    let ethernet = read(folder.path(), "ethernet-10g.xml");
    let unrouted = r#"<?xml version="1.0"?><!DOCTYPE platform SYSTEM "https://simgrid.org/simgrid.dtd">
        <platform version="4.1"><zone id="z" routing="Full">
        <host id="a" speed="1Gf"/><host id="b" speed="1Gf"/></zone></platform>"#;
    for (platform, cause) in [
        (&*ethernet.replace("10Gbps", "10furlongs"), "furlongs"),
        (unrouted, "route"),
    ] {
        std::fs::write(folder.path().join("bad.xml"), platform).unwrap();
        sweep(folder.path(), "bad.xml", "--procs 2 --sizes 8 --out run")
            .assert()
            .code(2)
            .stderr(contains("SimGrid cannot simulate"))
            .stderr(contains(cause));
    }
}
