//! Times `Table::lookup` in 32-leaf tables, beside a plain walk of the same tree, and counts
//! its allocations. Exits 1 if a lookup allocates or takes 10 ns.
#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::hint::black_box;
use std::process::ExitCode;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Instant;

use colltune_decision_tables::table::{Source, Swept, Tree};
use colltune_decision_tables::tree::{Node, Test};
use colltune_decision_tables::{Bytes, Cell, Choice, Collective, Nodes, Procs, Table};

const LIMIT_NS: f64 = 10.0;

static ALLOCATIONS: AtomicUsize = AtomicUsize::new(0);

struct Counting;

// SAFETY: both methods pass their arguments on to the system's allocator, unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.fetch_add(1, Relaxed);
        // SAFETY: the caller's duties are those of `System::alloc`.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: `pointer` came from `alloc` above, so from `System`, with this layout.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

/// A balanced tree with one level for each of `tests`, which map a node's place in its level to a test.
fn tree(tests: &[fn(u32) -> Test], place: u32) -> Node {
    match tests {
        [] => Node::Leaf(Choice::named(format!("algorithm{place}"))),
        [test, rest @ ..] => Node::split(
            test(place),
            tree(rest, 2 * place),
            tree(rest, 2 * place + 1),
        ),
    }
}

/// The median of 301 rounds over `calls`, in nanoseconds a call.
fn time<T>(calls: &[Cell], each: impl Fn(Cell) -> T) -> f64 {
    let mut rounds = [(); 301].map(|()| {
        let start = Instant::now();
        for &call in calls {
            black_box(each(call));
        }
        start.elapsed().as_secs_f64() * 1e9 / calls.len() as f64
    });
    rounds.sort_unstable_by(f64::total_cmp);
    rounds[rounds.len() / 2]
}

fn main() -> ExitCode {
    let procs = |place| Test::ProcsBelow(Procs(24 + 40 * place));
    let coarse = |place| Test::BytesBelow(Bytes(1000 + 100 * u64::from(place)));
    let fine = |place: u32| Test::BytesBelow(Bytes(u64::from(10 + place) << (place % 2 * 13)));
    let nodes = |place| Test::NodesBelow(Nodes(2 + place));
    let per_node = |place| Test::RanksPerNodeBelow(2 + place);
    let leaf = |number: u64| Node::Leaf(Choice::named(format!("algorithm{number}")));
    let row = (1..32).rev().fold(leaf(0), |rest, n| {
        Node::split(Test::BytesBelow(Bytes(n * n * n * n)), leaf(n), rest)
    });
    let shapes = [
        (
            "procs and bytes",
            tree(&[procs, procs, |_| Test::ProcsPowerOfTwo, coarse, fine], 0),
        ),
        ("31 size thresholds", row),
        (
            "all five tests",
            tree(
                &[procs, nodes, per_node, |_| Test::ProcsPowerOfTwo, fine],
                0,
            ),
        ),
    ];

    // Too many to remember, so that the branch predictor does not help.
    let mut rng = fastrand::Rng::with_seed(1);
    let call = |_| {
        let procs = rng.u32(2..=128);
        Cell {
            procs: Procs(procs),
            nodes: Some(Nodes(rng.u32(1..=procs.min(8)))),
            bytes: Bytes(1 << rng.u32(2..=22)),
        }
    };
    let calls: Vec<_> = (0..100_000).map(call).collect();

    let mut met = true;
    println!(
        "{:20} {:>9} {:>9} {:>6} {:>12}",
        "32 leaves", "lookup", "tree walk", "ratio", "allocations"
    );
    for (name, root) in shapes {
        assert_eq!(root.leaf_count(), 32);
        let swept = Swept {
            procs: Procs(2)..=Procs(128),
            bytes: Bytes(4)..=Bytes(4 << 20),
            layouts: Vec::new(),
        };
        let tree = Tree {
            root: root.clone(),
            swept: Some(swept),
            score: None,
        };
        let table = Table::new(Source::default(), [(Collective::Bcast, tree)].into());
        let before = ALLOCATIONS.load(Relaxed);
        let lookup = time(&calls, |call| {
            black_box(&table).lookup(black_box(&Collective::Bcast), call)
        });
        let allocations = ALLOCATIONS.load(Relaxed) - before;
        let walk = time(&calls, |call| {
            black_box(&root).choose(call.procs, call.nodes.unwrap_or(Nodes(1)), call.bytes)
        });
        println!(
            "{name:20} {lookup:>6.1} ns {walk:>6.1} ns {:>5.1}x {allocations:>12}",
            walk / lookup
        );
        met &= lookup < LIMIT_NS && allocations == 0;
    }
    ExitCode::from(u8::from(!met))
}
