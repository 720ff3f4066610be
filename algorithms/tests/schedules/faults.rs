//! The checker rejects schedules with a planted fault.

use colltune_algorithms::algo::check::{CheckError, Misuse, WrongResult, check};
use colltune_algorithms::steps::{Buffer, Order, Span, Step};

use super::*;

/// The verdict on eight elements and `procs` ranks, once `plant` has changed their steps.
fn verdict(name: &str, procs: u32, plant: impl FnOnce(&mut [Vec<Step>])) -> CheckError {
    let algorithm = algorithm(name);
    let in_order = algorithm.entry().keeps_order;
    let mut schedule = record(algorithm, &one_node(procs), 0, 8);
    assert_eq!(check(&schedule, in_order), Ok(()));
    let mut steps: Vec<_> = schedule
        .programs
        .iter()
        .map(|it| it.steps.clone())
        .collect();
    plant(&mut steps);
    for (program, steps) in schedule.programs.iter_mut().zip(steps) {
        program.steps = steps;
    }
    check(&schedule, in_order).unwrap_err()
}

fn result(rank: u32, elements: std::ops::Range<usize>, flaw: WrongResult) -> CheckError {
    let rank = Rank(rank);
    CheckError::Result {
        rank,
        elements,
        flaw,
    }
}

fn span(buffer: Buffer, start: usize, len: usize) -> Span {
    Span { buffer, start, len }
}

fn swap_operands(steps: &mut [Step]) {
    for step in steps {
        if let Step::RecvReduce { order, .. } = step {
            *order = match order {
                Order::OwnFirst => Order::MessageFirst,
                Order::MessageFirst => Order::OwnFirst,
            };
        }
    }
}

#[test]
fn a_dropped_block_is_found() {
    let fault = verdict("bcast pipeline segment=16K", 3, |steps| {
        let is_second = |step: &Step| matches!(step, Step::Send { data, .. } if data.start == 2);
        steps[1].retain(|step| !is_second(step));
        steps[2].remove(2);
    });
    assert_eq!(fault, result(2, 2..4, WrongResult::Garbage));
}

#[test]
fn a_dropped_operand_is_found() {
    let fault = verdict("reduce linear", 3, |steps| {
        steps[0].truncate(2);
        steps[2].clear();
    });
    assert_eq!(fault, result(0, 0..8, WrongResult::Missing(Rank(2))));
}

#[test]
fn a_block_reduced_twice_is_found() {
    let fault = verdict("allreduce ring", 4, |steps| {
        let (own, into) = (span(Buffer::Input, 4, 2), span(Buffer::Output, 4, 2));
        let (from, to, order) = (Rank(2), Rank(3), Order::OwnFirst);
        steps[2].extend([Step::Send { to, data: into }, Step::Wait]);
        steps[3].extend([
            Step::RecvReduce {
                from,
                own,
                into,
                order,
            },
            Step::Wait,
        ]);
    });
    assert_eq!(fault, result(3, 4..6, WrongResult::Twice(Rank(3))));
    assert_eq!(
        fault.to_string(),
        "elements 4..6 of rank 3 hold the operand of rank 3 twice"
    );
}

#[test]
fn a_block_in_the_wrong_place_is_found() {
    let fault = verdict("bcast linear", 2, |steps| {
        let (from, into) = (span(Buffer::Output, 0, 3), span(Buffer::Output, 5, 3));
        steps[1].push(Step::Copy { from, into });
    });
    assert_eq!(fault, result(1, 5..8, WrongResult::Garbage));
}

#[test]
fn a_cycle_of_waits_is_found() {
    let fault = verdict("allreduce ring", 3, |steps| {
        steps.iter_mut().for_each(|it| it.insert(1, Step::Wait));
    });
    let chain = [0, 1, 2, 0].map(Rank).to_vec();
    assert_eq!(fault, CheckError::Deadlock { chain });
}

#[test]
fn a_message_that_nobody_receives_is_found() {
    let fault = verdict("bcast linear", 3, |steps| steps[2].clear());
    let chain = vec![Rank(0), Rank(2)];
    assert_eq!(fault, CheckError::Deadlock { chain });
}

#[test]
fn swapped_operands_are_found() {
    let fault = verdict("reduce in_order_binary", 5, |it| swap_operands(&mut it[3]));
    assert_eq!(fault, result(0, 0..8, WrongResult::OutOfOrder));
}

#[test]
fn ranks_that_would_round_differently_are_found() {
    let mut schedule = record(
        algorithm("allreduce recursive_doubling"),
        &one_node(2),
        0,
        8,
    );
    swap_operands(&mut schedule.programs[1].steps);
    assert_eq!(
        check(&schedule, false),
        Err(result(1, 0..8, WrongResult::Unlike))
    );
}

#[test]
fn ends_that_disagree_on_a_length_are_found() {
    let fault = verdict("bcast linear", 2, |steps| {
        let (from, data) = (Rank(0), span(Buffer::Output, 0, 7));
        steps[1][0] = Step::Recv { from, data };
    });
    let message = "rank 0 sends 8 elements where rank 1 expects 7";
    assert_eq!(fault.to_string(), message);
}

#[test]
fn each_misuse_of_memory_is_found() {
    let output = |start, len| span(Buffer::Output, start, len);
    let send = |to, data| Step::Send { to: Rank(to), data };
    let recv = |data| Step::Recv {
        from: Rank(1),
        data,
    };
    let copy = |from, into| Step::Copy { from, into };
    let cases = [
        (vec![send(0, output(0, 8))], Misuse::Peer),
        (vec![send(2, output(0, 8))], Misuse::Peer),
        (vec![send(1, output(1, 8))], Misuse::Bounds),
        (vec![send(1, output(1, 0))], Misuse::Bounds),
        (vec![recv(span(Buffer::Scratch, 0, 1))], Misuse::Bounds),
        (vec![recv(span(Buffer::Input, 0, 1))], Misuse::ReadOnly),
        (vec![copy(output(0, 2), output(4, 3))], Misuse::Lengths),
        (vec![copy(output(0, 4), output(3, 4))], Misuse::Overlap),
        (
            vec![send(1, output(0, 4)), recv(output(3, 4))],
            Misuse::Overlap,
        ),
        (
            vec![recv(output(3, 4)), send(1, output(0, 4))],
            Misuse::Overlap,
        ),
        (
            vec![recv(output(3, 4)), recv(output(0, 4))],
            Misuse::Overlap,
        ),
        (
            vec![recv(output(0, 1)), copy(output(0, 2), output(4, 2))],
            Misuse::Overlap,
        ),
        (vec![send(1, output(0, 8))], Misuse::Unfinished),
    ];
    for (planted, misuse) in cases {
        let (rank, step) = (Rank(0), planted.len() - 1);
        let fault = verdict("reduce linear", 2, |steps| steps[0] = planted);
        assert_eq!(fault, CheckError::Misuse { rank, step, misuse });
    }
    let fault = verdict("bcast linear", 2, |it| it[0][0] = recv(output(0, 8)));
    assert!(fault.to_string().contains("passed as read-only"), "{fault}");
}

#[test]
fn a_wait_that_leaves_a_needed_message_in_flight_is_found() {
    let fault = verdict("bcast direct_scatter segment=1", 3, |steps| {
        let wait = steps[1]
            .iter_mut()
            .find(|it| matches!(it, Step::WaitAllBut(_)));
        *wait.unwrap() = Step::WaitAllBut(4);
    });
    assert!(
        matches!(
            fault,
            CheckError::Misuse {
                misuse: Misuse::Overlap,
                ..
            }
        ),
        "{fault}"
    );
}

#[test]
fn no_message_of_any_algorithm_can_be_lost_unnoticed() {
    let placement = Placement::new([0, 0, 1, 1, 1, 2]);
    for algorithm in candidates() {
        let schedule = record(algorithm, &placement, 0, 7);
        for (rank, program) in schedule.programs.iter().enumerate() {
            for index in (0..program.steps.len())
                .filter(|&it| !matches!(program.steps[it], Step::Wait | Step::WaitAllBut(_)))
            {
                let mut broken = schedule.clone();
                broken.programs[rank].steps.remove(index);
                assert!(check(&broken, false).is_err(), "{algorithm:?}");
            }
        }
    }
}
