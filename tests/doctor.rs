//! `doctor` on the built-in runtime, with made-up hardware.

use std::fs;
use std::path::Path;

use assert_cmd::Command;
use predicates::prelude::*;
use predicates::str::contains;

fn doctor(root: &Path) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_colltune"));
    command
        .args(["doctor", "--runtime", "builtin", "--root"])
        .arg(root);
    command
}

fn infiniband(state: &str) -> anyhow::Result<tempfile::TempDir> {
    let root = tempfile::tempdir()?;
    let port = root.path().join("sys/class/infiniband/mlx5_0/ports/1");
    fs::create_dir_all(port.join("counters"))?;
    for (file, text) in [
        ("state", state),
        ("rate", "100 Gb/sec (4X EDR)"),
        ("link_layer", "InfiniBand"),
        ("counters/port_xmit_data", "7"),
        ("counters/port_rcv_data", "7"),
    ] {
        fs::write(port.join(file), text)?;
    }
    Ok(root)
}

#[test]
fn a_machine_without_rdma_says_so_and_passes() -> anyhow::Result<()> {
    let root = tempfile::tempdir()?;
    doctor(root.path())
        .assert()
        .success()
        .stdout(contains("There is no RDMA device").and(contains("went over shared memory")));
    Ok(())
}

#[test]
fn tcp_beside_a_live_port_is_a_fault_unless_the_flag_asked_for_it() -> anyhow::Result<()> {
    let root = infiniband("4: ACTIVE")?;
    doctor(root.path())
        .env("COLLTUNE_TRANSPORT", "tcp")
        .assert()
        .code(1)
        .stdout(contains("over TCP although an RDMA port is up"));
    doctor(root.path())
        .args(["--transport", "tcp", "--json"])
        .assert()
        .success()
        .stdout(contains(r#""carried_by": "tcp""#));
    Ok(())
}

#[test]
fn a_port_that_is_down_is_a_warning() -> anyhow::Result<()> {
    doctor(infiniband("1: DOWN")?.path())
        .assert()
        .success()
        .stdout(contains("warning  An RDMA port is down").and(contains("mlx5_0:1 is DOWN")));
    Ok(())
}

#[test]
fn watch_prints_a_line_for_each_sample_of_a_port() -> anyhow::Result<()> {
    doctor(infiniband("4: ACTIVE")?.path())
        .args(["--watch", "--interval", "10ms", "--count", "3"])
        .assert()
        .success()
        .stdout(contains("mlx5_0:1").count(3));
    Ok(())
}
