//! Seeded trees and calls.

use colltune_decision_tables::table::{Swept, Tree};
use colltune_decision_tables::tree::{Node, Test};
use colltune_decision_tables::{Bytes, Cell, Choice, Nodes, Procs};
use fastrand::Rng;

/// Often a power of two or next to one, where thresholds lie.
fn size(rng: &mut Rng) -> Bytes {
    Bytes((1 << rng.u32(..22)) + rng.u64(..3) - 1)
}

pub fn node(rng: &mut Rng, leaves: usize, choices: &[Choice], layouts: bool) -> Node {
    if leaves == 1 {
        return Node::Leaf(choices[rng.usize(..choices.len())].clone());
    }
    let test = match rng.u8(..if layouts { 8 } else { 6 }) {
        0..3 => Test::BytesBelow(size(rng)),
        3..5 => Test::ProcsBelow(Procs(rng.u32(1..40))),
        5 => Test::ProcsPowerOfTwo,
        6 => Test::NodesBelow(Nodes(rng.u32(1..20))),
        _ => Test::RanksPerNodeBelow(rng.u32(1..20)),
    };
    let first = rng.usize(1..leaves);
    Node::split(
        test,
        node(rng, first, choices, layouts),
        node(rng, leaves - first, choices, layouts),
    )
}

pub fn tree(rng: &mut Rng, leaves: usize, choices: &[Choice], layouts: bool) -> Tree {
    let swept = Swept {
        procs: Procs(rng.u32(2..5))..=Procs(rng.u32(5..36)),
        bytes: Bytes(1 << rng.u32(..5))..=Bytes(1 << rng.u32(10..21)),
        layouts: Vec::new(),
    };
    Tree {
        root: node(rng, leaves, choices, layouts),
        swept: (rng.u8(..4) > 0).then_some(swept),
        score: None,
    }
}

pub fn call(rng: &mut Rng) -> Cell {
    let procs = rng.u32(1..42);
    Cell {
        procs: Procs(procs),
        nodes: Some(Nodes(rng.u32(1..=procs))),
        bytes: size(rng),
    }
}
