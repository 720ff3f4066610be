//! What a rank allocates and maps.
#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::fs;

use colltune_algorithms::algo::{Kind, candidates};
use colltune_algorithms::{Communicator, Sum};
use colltune_decision_tables::{Choice, Collective};

use crate::job::Job;

thread_local!(static ALLOCATIONS: Cell<u64> = const { Cell::new(0) });

struct Counting;

// SAFETY: it passes every request on to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller's duties are the same.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, memory: *mut u8, layout: Layout) {
        // SAFETY: the caller's duties are the same.
        unsafe { System.dealloc(memory, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

#[test]
fn a_warm_call_allocates_nothing() {
    let job = Job::of(|_| {
        let mut world = Communicator::join().unwrap();
        let (own, mut result) = (vec![1.0f32; 100_000], vec![0.0; 100_000]);
        for kind in Kind::ALL {
            for choice in candidates(&kind.collective()) {
                world.force(Some(world.resolve(&kind.collective(), &choice).unwrap()));
                let mut allocations_of_a_call = || {
                    let before = ALLOCATIONS.get();
                    match kind {
                        Kind::Bcast => world.broadcast(&mut result, 1).unwrap(),
                        Kind::Reduce => world.reduce(&own, &mut result, Sum, 1).unwrap(),
                        Kind::Allreduce => world.allreduce(&own, &mut result, Sum).unwrap(),
                    }
                    ALLOCATIONS.get() - before
                };
                allocations_of_a_call();
                assert_eq!(allocations_of_a_call(), 0, "{kind:?} by {choice}");
            }
        }
    });
    job.over("shm").run(3);
    job.over("tcp").run(3);
}

fn status_kib(field: &str) -> u64 {
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let value = status.lines().find_map(|line| line.strip_prefix(field));
    value
        .unwrap()
        .trim_end_matches("kB")
        .trim()
        .parse()
        .unwrap()
}

#[test]
fn memory_grows_only_with_the_peers_that_a_rank_talks_to() {
    let job = Job::of(|_| {
        let mut world = Communicator::join().unwrap();
        let (own, mut sums) = (vec![1u8; 256 << 10], vec![0; 256 << 10]);
        for (algorithm, peers) in [("ring", 2), ("recursive_doubling", 7)] {
            let choice = world.resolve(&Collective::Allreduce, &Choice::named(algorithm));
            world.force(Some(choice.unwrap()));
            world.allreduce(&own, &mut sums, Sum).unwrap();

            let maps = fs::read_to_string("/proc/self/maps").unwrap();
            assert_eq!(maps.matches("/memfd:colltune").count(), peers);
            assert!(!maps.contains("/dev/shm"));
            let (shared, private) = (status_kib("RssShmem:"), status_kib("RssAnon:"));
            assert!(shared <= 532 * peers as u64);
            println!("{peers} peers: {shared} KiB shared, {private} KiB private");
        }
    });
    println!("{}", job.run(64)[0]);
}

#[test]
#[ignore = "needs root, to grant and to withhold the right to read another process"]
fn ranks_on_one_core_copy_once_unless_the_kernel_forbids_it() {
    let job = Job::of(|case| {
        nix::sys::prctl::set_dumpable(false).unwrap();
        let mut world = Communicator::join().unwrap();
        let expected: Vec<u32> = (0..10_000_000).collect();
        let mut data = if world.rank() == 0 {
            expected.clone()
        } else {
            vec![0; expected.len()]
        };
        world.broadcast(&mut data, 0).unwrap();
        assert!(data == expected);
        assert_eq!(status_kib("RssShmem:") >= 256, case == "through the ring");
    });
    let one_core = ["taskset", "1"];
    let unprivileged = ["taskset", "1", "setpriv", "--bounding-set=-sys_ptrace"];
    for (case, wrapper) in [
        ("single copy", &one_core[..]),
        ("through the ring", &unprivileged),
    ] {
        for rank in job.case(case).start(2, wrapper) {
            rank.succeed();
        }
    }
}
