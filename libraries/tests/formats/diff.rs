//! `diff`, judged by lookups and by the number of its lines.

use std::path::Path;

use colltune_decision_tables::table::Source;
use colltune_decision_tables::{Assumption, Bytes, Choice, Collective, Nodes, Table};
use colltune_libraries::catalogue::Catalogue;
use colltune_libraries::formats::diff::{ChoiceDifference, diff};
use colltune_libraries::formats::{SizeUnit, Tuning};
use colltune_libraries::intel::INTEL;
use colltune_libraries::mpich::MPICH;
use colltune_libraries::openmpi::OPENMPI4;
use fastrand::Rng;

use crate::export::{one, read_back, try_export};
use crate::lint::with_reduce;
use crate::random;

fn file(text: &str) -> Tuning {
    Tuning::parse(text, Path::new("file"), None).unwrap()
}

fn table(collective: &str, body: &str) -> Tuning {
    Tuning::Table(one(collective, body).into())
}

fn lines(left: &Tuning, right: &Tuning) -> Vec<String> {
    let line = |it: &ChoiceDifference| format!("{}: {} -> {}", it.calls(), it.left, it.right);
    diff(left, right).differences.iter().map(line).collect()
}

#[test]
fn a_call_lies_in_one_difference_exactly_if_its_lookups_differ() {
    let (mut rng, mut differing) = (Rng::with_seed(7), 0);
    for round in 0..60 {
        let target = [OPENMPI4, MPICH, INTEL][round % 3];
        let collective = [
            Collective::Reduce,
            Collective::Allgather,
            Collective::Bcast,
            Collective::Alltoall,
        ][round / 3 % 4]
            .clone();
        let (catalogue, assume) = (Catalogue::new(target, None), Assumption::ALL.into());
        let mut choices = catalogue.candidates(&collective);
        choices.retain(|choice| catalogue.admit(&collective, choice, &assume).is_ok());
        choices.truncate(4);
        choices.push(Choice::default());
        let [left, right] = [(); 2].map(|()| {
            let (leaves, by_layout) = (rng.usize(1..7), rng.bool());
            let tree = random::tree(&mut rng, leaves, &choices, by_layout);
            let source = Source {
                assume: assume.clone(),
                ..Source::default()
            };
            let table = Table::new(source, [(collective.clone(), tree)].into());
            let exported = try_export(&table, target, None).unwrap();
            match rng.bool() && exported.text.contains("count=any") == (target == MPICH) {
                true => read_back(&exported),
                false => Tuning::Table(table.into()),
            }
        });
        let mut found = diff(&left, &right).differences;
        found.retain(|it| it.collective == collective && it.conditions.is_empty());
        for mut call in (0..300)
            .map(|_| random::call(&mut rng))
            .filter(|call| call.procs.0 <= 1024)
        {
            let nodes = Nodes(call.nodes.map_or(1, |nodes| nodes.0.min(call.procs.0)));
            call.nodes = Some(nodes);
            let total = Bytes(call.bytes.0.saturating_mul(call.procs.0.into()));
            let holds = |it: &&ChoiceDifference| {
                it.region.holds_layout(call.procs, nodes)
                    && it.sizes(SizeUnit::Message).contains(&call.bytes)
                    && it.sizes(SizeUnit::Total).contains(&total)
            };
            let listed = Vec::from_iter(found.iter().filter(holds).map(|it| [&it.left, &it.right]));
            let picked = [&left, &right].map(|side| side.lookup(&collective, call).choice);
            let expected = Vec::from_iter((picked[0] != picked[1]).then_some(picked));
            assert_eq!(listed, expected, "round {round}: {call:?}");
            differing += expected.len();
        }
    }
    assert!(differing > 2000, "{differing}");
}

#[test]
fn a_table_and_its_own_file_have_no_difference() {
    for (target, collective, [small, large]) in [
        (OPENMPI4, "alltoall", ["linear", "pairwise"]),
        (MPICH, "allgather", ["brucks", "ring"]),
        (INTEL, "reduce_scatter_block", ["1", "3"]),
    ] {
        let mut table = one(
            collective,
            &format!("rules: [{{if: bytes < 1000, use: {small}}}, use: {large}]"),
        );
        table.source_mut().assume = Assumption::ALL.into();
        let exported = read_back(&try_export(&table, target, None).unwrap());
        let mut found = lines(&Tuning::Table(table.into()), &exported);
        // MPICH's tree holds no total of 2 GiB, which two million ranks reach.
        found.retain(|line| !line.ends_with("-> default"));
        assert_eq!(found, [""; 0], "{target}");
    }
}

#[test]
fn one_changed_rule_is_one_line() {
    let tests = |test: &str| table("bcast", &format!("rules: [{{if: {test}, use: a}}, use: b]"));
    for (test, line) in [
        ("procs is a power of two", "a power of two, any size"),
        (
            "procs is not a power of two",
            "3 or more procs, not a power of two, any size",
        ),
        (
            "ranks_per_node > 4",
            "5 or more procs, 5 or more ranks a node, any size",
        ),
    ] {
        let found = lines(&tests(test), &table("bcast", "rules: [use: b]"));
        assert_eq!(found, [format!("{line}: a -> b")]);
    }
    let exported = |limit| {
        let rules = format!(
            "swept: {{procs: 2:4000, bytes: 0:1M}}, rules: [{{if: bytes < {limit}, use: linear}}, use: pairwise]"
        );
        let mut table = one("alltoall", &rules);
        table.source_mut().assume = Assumption::ALL.into();
        read_back(&try_export(&table, OPENMPI4, None).unwrap())
    };
    let found = lines(&exported("1K"), &exported("4K"));
    assert_eq!(
        found,
        ["2 to 4000 procs, 1 KiB to under 4 KiB: pairwise -> linear"]
    );
}

#[test]
fn trees_are_compared_for_every_call_that_they_tell_apart() {
    let other = r#"{"algorithm=MPIR_Reduce_allcomm_nb": {}}"#;
    let plain = file(&with_reduce(r#""comm_size=any": LEAF"#));
    for (test, calls) in [
        (
            "is_commutative=no",
            "any size, for an operation that is not commutative",
        ),
        ("is_multi_threaded=yes", "any size, with threads"),
        ("comm_avg_ppn<=1", "1 rank a node, any size"),
    ] {
        let tree = file(&with_reduce(&format!(
            r#""{test}": {other}, "comm_size=any": LEAF"#
        )));
        assert_eq!(lines(&plain, &tree), [format!("{calls}: binomial -> nb")]);
    }
}

#[test]
fn every_parameter_is_compared() {
    let tree = r#"{"collective=bcast": {"algorithm=MPIR_Bcast_intra_tree": {"k=2": {}, "is_non_blocking=VALUE": {}}}}"#;
    let script = "export I_MPI_ADJUST_BCAST=9 I_MPI_ADJUST_BCAST_KN_RADIX=VALUE";
    let han = "1 bcast 1 inter_node 1 1 1 0 VALUE";
    for (text, line) in [
        (tree, "any size: tree -> tree (is_non_blocking=3)"),
        (
            script,
            "any size: preset9 (kn_radix=1) -> preset9 (kn_radix=3)",
        ),
        (han, "any size, in HAN's step between nodes: basic -> tuned"),
    ] {
        let [left, right] = ["1", "3"].map(|value| file(&text.replace("VALUE", value)));
        assert_eq!(lines(&left, &right), [line]);
    }
}
