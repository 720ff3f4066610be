//! `doctor` on the built-in runtime beside a live RDMA port.

use assert_cmd::Command;
use predicates::str::contains;

use crate::runtime::in_guest;

#[test]
#[ignore = "needs the Soft-RoCE guest"]
fn doctor_proves_which_transport_carried_the_data() {
    in_guest(|| {
        for (transport, carrier) in [("verbs", "rdma"), ("tcp", "tcp")] {
            Command::new(env!("CARGO_BIN_EXE_colltune"))
                .args([
                    "doctor",
                    "--json",
                    "--timeout",
                    "5m",
                    "--transport",
                    transport,
                ])
                .assert()
                .success()
                .stdout(contains(format!(r#""carried_by": "{carrier}""#)));
        }
    });
}
