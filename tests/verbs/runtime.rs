//! The built-in runtime over verbs.

use std::path::Path;
use std::process::Command;
use std::{env, fs};

use assert_cmd::assert::OutputAssertExt;
use colltune_algorithms::{Communicator, Transport};
use colltune_decision_tables::Table;
use colltune_models::timings;

use crate::cases::{
    DISAGREEMENTS, check_every_algorithm, disagree, expect_the_lost_rank_named, lose_a_rank,
};
use crate::job::{Job, Process, rig, this_test};

const IN_GUEST: &str = "COLLTUNE_TEST_IN_GUEST";

/// Runs the current test again in the guest, where this runs `body`.
pub fn in_guest(body: impl FnOnce()) {
    if env::var_os(IN_GUEST).is_some() {
        return body();
    }
    let mut guest = rig("softroce-vm");
    let status = guest
        .arg("--pair")
        .args(this_test())
        .env(IN_GUEST, "1")
        .status();
    assert!(status.unwrap().success());
}

/// The packets that the two devices have sent.
pub fn rdma_packets() -> usize {
    let sent = |device| {
        let path = format!("/sys/class/infiniband/{device}/ports/1/hw_counters/sent_pkts");
        fs::read_to_string(path)
            .unwrap()
            .trim()
            .parse::<usize>()
            .unwrap()
    };
    sent("rxe0") + sent("rxe1")
}

#[test]
#[ignore = "needs the Soft-RoCE guest"]
fn every_algorithm_is_right_and_its_bytes_go_over_rdma() {
    let job = Job::of(|longest| {
        let mut world = Communicator::join().unwrap();
        assert_eq!(world.transport_to(0), Transport::Verbs);
        let crossed = check_every_algorithm(&mut world, longest.parse().unwrap());
        println!("crossed={crossed}");
    });
    in_guest(|| {
        // The longest vector at 2 ranks is more than a link's buffers hold.
        for (procs, longest) in [(2, 24_000), (3, 4000), (4, 1000)] {
            let before = rdma_packets();
            let logs = job.over("verbs").case(longest).run(procs);
            let crossed: usize = logs[0]
                .split_once("crossed=")
                .unwrap()
                .1
                .trim()
                .parse()
                .unwrap();
            let packets = rdma_packets() - before;
            println!("{procs} ranks: at least {crossed} bytes, in {packets} RDMA packets");
            // No packet holds more than RoCE's largest MTU.
            assert!(packets * 4096 >= crossed);
        }
    });
}

#[test]
#[ignore = "needs the Soft-RoCE guest"]
fn each_fault_gets_its_own_error() {
    let job = Job::of(|case| match case {
        "SIGKILL" | "SIGSTOP" => lose_a_rank(case),
        "join" => println!("{}", Communicator::join().unwrap_err()),
        _ => disagree(case),
    });
    let job = job.over("verbs");
    let refused = |job: Job, wrapper: &[&str], words: &str| {
        for log in job
            .case("join")
            .start(2, wrapper)
            .into_iter()
            .map(Process::succeed)
        {
            assert!(log.contains(words), "{log}");
        }
    };
    in_guest(|| {
        expect_the_lost_rank_named(&job);
        for case in DISAGREEMENTS {
            job.case(case).run(3);
        }

        // Root may lock any amount until it gives up that right.
        let limited = [
            "prlimit",
            "--memlock=65536",
            "setpriv",
            "--bounding-set=-ipc_lock",
        ];
        refused(
            job.clone(),
            &limited,
            "locked-memory limit of 64 KiB is too low",
        );
        refused(
            job.with("COLLTUNE_VERBS_DEVICE", "mlx5_0"),
            &[],
            "no RDMA device called mlx5_0",
        );
        refused(job.with("COLLTUNE_VERBS_GID", 99), &[], "no usable GID 99");
        let down = Command::new("ip")
            .args(["link", "set", "roce0", "down"])
            .status();
        assert!(down.unwrap().success());
        refused(
            job.with("COLLTUNE_VERBS_DEVICE", "rxe0"),
            &[],
            "port 1 of rxe0 is down",
        );
    });
}

#[test]
#[ignore = "needs the Soft-RoCE guest"]
fn tune_uses_the_transport_that_it_is_given() {
    in_guest(|| {
        let folder = tempfile::tempdir().unwrap();
        for transport in ["verbs", "tcp"] {
            let before = rdma_packets();
            tune(&folder.path().join(transport), transport);
            assert_eq!(rdma_packets() > before, transport == "verbs");
        }
    });
}

/// Tunes a small grid in the guest, into the run folder `out`.
pub fn tune(out: &Path, transport: &str) {
    let grid = "--procs 2 --sizes 8,64K --collectives allreduce --algorithms default,ring";
    Command::new(env!("CARGO_BIN_EXE_colltune"))
        .args(["tune", "--runtime", "builtin", "--transport", transport])
        .args(grid.split(' '))
        .arg("--out")
        .arg(out)
        .assert()
        // Under emulation a run may well be inconclusive.
        .code(predicates::iter::in_iter([0, 3]))
        .stdout(predicates::str::contains("release 1, verified"));
    let rows = timings::read(&[out.join("timings.csv")]).unwrap().rows;
    assert!(!rows.is_empty() && rows.iter().all(|row| row.time.is_ok()));
    Table::load(out.join("table.yaml")).unwrap();
}
