//! Every algorithm gives the right result on every transport.

use colltune_algorithms::{
    BitAnd, BitOr, BitXor, Communicator, Max, Min, Operation, Options, Pod, Product, Sum, Transport,
};

use crate::cases::check_every_algorithm;
use crate::job::{Job, own_rank};

#[test]
fn every_algorithm_is_right_on_shared_memory_and_tcp() {
    let job = Job::of(|_| {
        check_every_algorithm(&mut Communicator::join().unwrap(), 40_000);
    });
    for (transport, procs) in [("shm", 1), ("shm", 2), ("shm", 5), ("tcp", 3)] {
        job.over(transport).run(procs);
    }
}

#[test]
fn every_algorithm_is_right_across_nodes() {
    let job = Job::of(|_| {
        let node = |rank: u32| ["a", "b", "a", "c", "b", "a"][rank as usize];
        let mut world = Options::new()
            .pretend_host(node(own_rank()))
            .join()
            .unwrap();
        assert_eq!(world.placement().nodes().len(), 3);
        for peer in 0..6 {
            let near = node(peer) == node(world.rank());
            assert_eq!(
                world.transport_to(peer),
                if near { Transport::Shm } else { Transport::Tcp }
            );
        }
        check_every_algorithm(&mut world, 4000);
    });
    job.run(6);
}

#[test]
fn every_algorithm_is_right_at_64_ranks() {
    let job = Job::of(|_| {
        check_every_algorithm(&mut Communicator::join().unwrap(), 3000);
    });
    job.run(64);
}

#[test]
#[ignore = "needs 5 GB of memory"]
fn a_message_over_2_gib_arrives_whole() {
    let job = Job::of(|_| {
        let mut world = Communicator::join().unwrap();
        let len = (1 << 28) + 12_345;
        let mut data: Vec<u64> = if world.rank() == 0 {
            (0..len).collect()
        } else {
            vec![0; len as usize]
        };
        world.broadcast(&mut data, 0).unwrap();
        assert!(data.iter().copied().eq(0..len));
    });
    job.over("shm").run(2);
    job.over("tcp").run(2);
}

#[test]
fn the_stock_operations_do_what_they_say() {
    fn all<T: Pod>(world: &mut Communicator, operands: [T; 3], operation: impl Operation<T>) -> T {
        // Long enough for the vector loop and its tail.
        let own = [operands[world.rank() as usize]; 131];
        let mut result = own;
        world.allreduce(&own, &mut result, operation).unwrap();
        assert_eq!(
            bytemuck::bytes_of(&result[0]),
            bytemuck::bytes_of(&result[130])
        );
        result[0]
    }
    let job = Job::of(|_| {
        let world = &mut Communicator::join().unwrap();
        assert_eq!(all(world, [200u8, 100, 1], Sum), 45);
        assert_eq!(all(world, [0.5f32, 0.25, 2.0], Sum), 2.75);
        assert_eq!(all(world, [-2i64, 3, 7], Product), -42);
        assert_eq!(all(world, [4.0, f64::NAN, -1.5], Min), -1.5);
        assert_eq!(all(world, [-4i16, -9, -2], Max), -2);
        assert_eq!(all(world, [0b0111u32, 0b1110, 0b0110], BitAnd), 0b0110);
        assert_eq!(all(world, [1u128 << 100, 2, 2], BitOr), (1 << 100) + 2);
        assert_eq!(all(world, [1usize, 3, 6], BitXor), 4);
    });
    job.run(3);
}

#[test]
fn a_group_works_while_the_other_ranks_idle() {
    let job = Job::of(|_| {
        let mut world = Communicator::join().unwrap();
        let mut sum = [0u8];
        if world.rank() == 1 {
            world.recv_idle(3, &mut sum).unwrap();
        } else {
            world.set_group(&[3, 0, 2]).unwrap();
            world.barrier().unwrap();
            world
                .reduce(&[10 + world.rank() as u8], &mut sum, Sum, 0)
                .unwrap();
        }
        if world.rank() == 3 {
            world.send(1, &sum).unwrap();
        }
        assert_eq!(sum, [[0, 35, 0, 35][world.rank() as usize]]);
    });
    job.run(4);
}

#[test]
fn a_root_may_run_far_ahead_and_end_at_once() {
    let job = Job::of(|_| {
        let mut world = Communicator::join().unwrap();
        let mut random = fastrand::Rng::with_seed(3);
        for call in 0..5000u32 {
            let expected = vec![call; 1 << random.u32(..13)];
            let mut data = if world.rank() == 0 {
                expected.clone()
            } else {
                vec![0; expected.len()]
            };
            world.broadcast(&mut data, 0).unwrap();
            assert!(data == expected);
        }
        std::process::exit(0);
    });
    job.over("shm").run(3);
    job.over("tcp").run(3);
}
