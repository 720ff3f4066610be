//! Lost ranks, ranks that disagree, and strangers.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpStream};
use std::time::Duration;
use std::{fs, panic, process, thread};

use colltune_algorithms::{Communicator, Custom, Options, Sum};
use nix::sys::socket::{SockaddrIn, getsockname};

use crate::cases::{DISAGREEMENTS, disagree, expect_the_lost_rank_named, lose_a_rank};
use crate::job::{Job, own_rank};

#[test]
fn a_lost_rank_is_named_on_shared_memory() {
    expect_the_lost_rank_named(&Job::of(lose_a_rank).over("shm"));
}

#[test]
fn a_lost_rank_is_named_on_tcp() {
    expect_the_lost_rank_named(&Job::of(lose_a_rank).over("tcp"));
}

#[test]
fn a_message_of_another_call_is_refused() {
    let job = Job::of(disagree);
    for case in DISAGREEMENTS {
        job.over("shm").case(case).run(3);
        job.over("tcp").case(case).run(3);
    }
}

#[test]
fn an_idle_rank_outlasts_the_deadline_but_not_its_peer() {
    let job = Job::of(|_| {
        let mut world = Communicator::join().unwrap();
        world.barrier().unwrap();
        if world.rank() == 0 {
            thread::sleep(Duration::from_millis(300));
            world.send(1, &[9]).unwrap();
            process::exit(0);
        }
        world.set_deadline(Duration::from_millis(10));
        world.recv_idle(0, &mut [0]).unwrap();
        assert_eq!(
            world.recv_idle(0, &mut [0]).unwrap_err().lost_rank(),
            Some(0)
        );
    });
    job.over("shm").run(2);
    job.over("tcp").run(2);
}

#[test]
fn a_rank_that_skips_a_call_is_named_as_late() {
    let job = Job::of(|_| {
        let mut world = Communicator::join().unwrap();
        if world.rank() == 1 {
            thread::sleep(Duration::from_secs(600));
        }
        world.set_deadline(Duration::from_secs(4));
        let error = world.barrier().unwrap_err().to_string();
        assert!(error.starts_with("lost rank 1: it is running"), "{error}");
    });
    job.start(2, &[]).remove(0).succeed();
}

#[test]
fn a_rank_that_never_joins_is_named() {
    let job = Job::of(|_| {
        if own_rank() == 0 {
            let error = Options::new()
                .deadline(Duration::from_millis(200))
                .join()
                .unwrap_err();
            assert!(
                error
                    .to_string()
                    .starts_with("lost rank 1: it did not join"),
                "{error}"
            );
        }
    });
    job.run(2);
}

#[test]
fn bad_arguments_leave_the_communicator_usable() {
    let job = Job::of(|_| {
        let mut world = Communicator::join().unwrap();
        if world.rank() == 0 {
            let error = world.broadcast(&mut [0], 2).unwrap_err();
            assert_eq!(error.to_string(), "there is no rank 2 among these 2");
            let error = world.allreduce(&[1, 2], &mut [0], Sum).unwrap_err();
            assert!(
                error
                    .to_string()
                    .contains("room for 1 elements, but the operand has 2")
            );
        }
        world.barrier().unwrap();
    });
    job.run(2);
}

#[test]
fn a_panic_in_an_operation_ends_the_communicator() {
    let job = Job::of(|_| {
        let mut world = Communicator::join().unwrap();
        let operation = Custom::commutative(|_: u8, _: u8| -> u8 { panic!("on purpose") });
        let call = panic::AssertUnwindSafe(|| world.reduce(&[1], &mut [0], operation, 0));
        let panicked = panic::catch_unwind(call).is_err();
        let error = world.barrier().unwrap_err();
        assert_eq!(panicked, world.rank() == 0);
        assert!(
            error
                .to_string()
                .contains(if panicked { "panicked" } else { "lost rank 0" }),
            "{error}"
        );
    });
    job.run(2);
}

/// The addresses of this process's TCP sockets.
fn own_tcp_addresses() -> Vec<SocketAddr> {
    let descriptors = fs::read_dir("/proc/self/fd").unwrap();
    let numbers =
        descriptors.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse::<i32>().ok());
    let address = |fd: i32| getsockname::<SockaddrIn>(fd).ok();
    numbers.filter_map(address).map(SocketAddr::from).collect()
}

#[test]
fn a_single_node_job_listens_on_loopback_and_drops_strangers() {
    let job = Job::of(|_| {
        let mut world = Communicator::join().unwrap();
        let addresses = own_tcp_addresses();
        assert!(!addresses.is_empty());
        assert!(
            addresses
                .iter()
                .all(|address| address.ip() == Ipv4Addr::LOCALHOST)
        );

        // The listener is this rank's oldest socket.
        let call = || TcpStream::connect(addresses[0]).unwrap();
        let _silent: Vec<_> = (0..300).map(|_| call()).collect();
        let mut forger = call();
        let request = format!("{{\"Link\":{}}}", 1 - world.rank());
        forger.write_all(&[0; 16]).unwrap();
        // The listener's nonce and proof.
        forger.read_exact(&mut [0; 48]).unwrap();
        let len = (request.len() as u32).to_le_bytes();
        let forged = [&[0; 32][..], &len, request.as_bytes()];
        forger.write_all(&forged.concat()).unwrap();
        assert_eq!(
            forger.read(&mut [0]).unwrap_or(0),
            0,
            "the forger got an answer"
        );

        let mut sum = [0];
        world.allreduce(&[21], &mut sum, Sum).unwrap();
        assert_eq!(sum, [42]);
        world.barrier().unwrap();
    });
    job.over("tcp").run(2);
}

#[test]
fn an_impossible_transport_stops_every_rank_with_the_cause() {
    let job = Job::of(|case| {
        let host = if case == "apart" { own_rank() } else { 0 };
        println!(
            "{}",
            Options::new()
                .pretend_host(format!("node{host}"))
                .join()
                .unwrap_err()
        );
    });
    let no_verbs = if cfg!(feature = "verbs") {
        "no RDMA device called none"
    } else {
        "built without them"
    };
    for (job, words) in [
        (
            job.over("shm").case("apart"),
            "shared memory cannot join node0 to node1",
        ),
        (
            job.over("verbs").with("COLLTUNE_VERBS_DEVICE", "none"),
            no_verbs,
        ),
        (
            job.over("udp"),
            "COLLTUNE_TRANSPORT is `udp`, which is not one of shm, tcp and verbs",
        ),
    ] {
        for log in job.run(2) {
            assert!(log.contains(words), "{log}");
        }
    }
}
