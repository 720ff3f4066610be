//! The table, its lookup and its YAML.

use std::path::Path;

use colltune_decision_tables::table::{Source, Tree};
use colltune_decision_tables::tree::{Node, Test};
use colltune_decision_tables::{Bytes, Cell, Choice, Collective, Nodes, Table};
use fastrand::Rng;

use crate::{cell, parse, random};

const FIXTURE: &str = include_str!("version-1.yaml");
const BCAST: &Collective = &Collective::Bcast;

fn table_of(tree: Tree) -> Table {
    Table::new(Source::default(), [(Collective::Bcast, tree)].into())
}

fn random_table(rng: &mut Rng, leaves: usize) -> Table {
    let names = ["default", "7", "a: b # c", "line\nbreak", "null"].map(Choice::named);
    let choices = [&names[..], &[Choice::named("chain").with("fanout", 2)]].concat();
    table_of(random::tree(rng, leaves, &choices, true))
}

#[test]
fn version_1_keeps_its_meaning_and_its_text() {
    let table = parse(FIXTURE);
    let pick = |procs, nodes: Option<u32>, bytes| {
        let decision = table.lookup(
            BCAST,
            Cell {
                nodes: nodes.map(Nodes),
                ..cell(procs, bytes)
            },
        );
        format!("{} {}", decision.rule, decision.choice)
    };
    assert_eq!(pick(8, None, 4095), "bcast.1 binomial");
    assert_eq!(
        pick(8, None, 4096),
        "bcast.2 chain (fanout=2 segment=32768)"
    );
    assert_eq!(pick(8, Some(4), 4096), "bcast.4 knomial");
    assert_eq!(pick(6, None, 4096), "bcast.3 pipeline");
    assert_eq!(pick(12, None, 4 << 20), "bcast.5 default");
    for (procs, bytes) in [(1, 64), (17, 64), (8, 3), (8, (4 << 20) + 1)] {
        assert_eq!(pick(procs, None, bytes), "unswept default");
    }
    assert_eq!(
        table.lookup(&Collective::Reduce, cell(8, 64)).rule,
        "untuned"
    );
    assert_eq!(table.to_yaml(), FIXTURE);
}

#[test]
fn powers_of_two_are_told_apart_at_any_count() {
    for limit in [5, 4096, 5000, 1 << 20] {
        let table = parse(&format!(
            "version: 1\ncollectives: {{bcast: {{rules: [{{if: procs < {limit}, use: few}}, \
             {{if: procs is a power of two, use: power}}, use: other]}}}}"
        ));
        for procs in (2..32).flat_map(|power| [(1 << power) - 1, 1 << power, (1_u32 << power) + 1])
        {
            let expected = match procs {
                _ if procs < limit => "few",
                _ if procs.is_power_of_two() => "power",
                _ => "other",
            };
            assert_eq!(
                &*table.lookup(BCAST, crate::cell(procs, 8)).choice.algorithm,
                expected
            );
        }
    }
}

#[test]
fn lookup_and_regions_agree_with_walking_the_tree() {
    let mut rng = Rng::with_seed(1);
    // The last table is too large for a grid.
    for leaves in (1..40).chain([2000]) {
        let table = random_table(&mut rng, leaves);
        let tree = &table.trees()[BCAST];
        for call in (0..300).map(|_| random::call(&mut rng)) {
            let (decision, nodes) = (table.lookup(BCAST, call), call.nodes.unwrap());
            let holding = table.leaves(BCAST).iter().filter(|leaf| {
                leaf.region.holds_layout(call.procs, nodes)
                    && leaf.region.bytes.contains(&call.bytes)
            });
            match holding.collect::<Vec<_>>()[..] {
                [] => assert!(decision.rule == "unswept" && decision.choice.is_default()),
                [leaf] => {
                    assert_eq!(decision.rule, leaf.rule);
                    assert_eq!(
                        decision.choice,
                        tree.root.choose(call.procs, nodes, call.bytes)
                    );
                }
                _ => panic!("regions overlap at {call:?}"),
            }
            let steps = table.steps(BCAST, call.procs, call.nodes);
            assert_eq!(
                steps
                    .iter()
                    .rfind(|step| step.from <= call.bytes)
                    .unwrap()
                    .rule,
                decision.rule
            );
        }
    }
}

#[test]
fn any_table_survives_its_yaml() {
    let mut rng = Rng::with_seed(2);
    let leaf = || Node::Leaf(Choice::named("a"));
    let lopsided = (1..300).fold(leaf(), |yes, size| {
        Node::split(Test::BytesBelow(Bytes(size)), yes, leaf())
    });
    let lopsided = table_of(Tree {
        root: lopsided,
        swept: None,
        score: None,
    });
    for table in (1..30)
        .map(|leaves| random_table(&mut rng, leaves))
        .chain([lopsided])
    {
        assert_eq!(parse(&table.to_yaml()), table);
    }
}

#[test]
fn a_person_may_spell_conditions_freely() {
    let table = parse(
        "version: 1\r\ncollectives:\r\n  MPI_Bcast:\r\n    rules:\r\n\
         \x20   - {if: Bytes>1m, use: pipeline, with: Segment=8K, name: large}\r\n\
         \x20   - {if: procs <= 4, use: 7}\r\n    - use: default\r\n",
    );
    let pick = |procs, bytes| table.lookup(BCAST, cell(procs, bytes));
    assert_eq!(pick(4, 1 << 20).choice.algorithm, "7");
    assert!(pick(5, 1 << 20).choice.is_default());
    assert_eq!(
        pick(4, (1 << 20) + 1).choice.to_string(),
        "pipeline (segment=8192)"
    );
    assert_eq!(pick(4, (1 << 20) + 1).rule, "large");
}

#[test]
fn a_typo_is_refused_with_its_line() {
    let typos = [
        (
            "version: 1",
            "version: 2",
            "t.yaml:4: ",
            "needs a newer colltune",
        ),
        (
            "  assume:",
            "  asume:",
            "t.yaml:8: ",
            "unknown field `asume`",
        ),
        ("2 to 16", "16 to 2", "t.yaml:20: ", "a rising range"),
        (
            "bytes < 4 KiB",
            "byte < 4 KiB",
            "t.yaml:30: ",
            "`byte < 4 KiB` is not",
        ),
        (
            "use: binomial",
            "uses: binomial",
            "t.yaml:31: ",
            "unknown field `uses`",
        ),
        (
            "fanout=2",
            "fanout 2",
            "t.yaml:37: ",
            "`fanout` is not a parameter",
        ),
        ("      use: knomial\n", "", "t.yaml:41: ", "needs `use"),
        (
            "    - use: default\n      name: bcast.5\n",
            "",
            "t.yaml:30: ",
            "cut short",
        ),
        (
            "if: ranks_per_node < 3\n      use",
            "use",
            "t.yaml:30: ",
            "rule 3 has no `if`",
        ),
        (
            "bcast.4",
            "bcast.1",
            "t.yaml:",
            "`bcast.1` is already taken",
        ),
        (
            "bcast.5\n",
            "bcast.5\n  bcast: {rules: [use: a]}\n",
            "t.yaml:46: ",
            "appears twice",
        ),
        (
            "bcast.5\n",
            "bcast.5\n  redcue: {rules: [use: a]}\n",
            "t.yaml:46: ",
            "not an MPI collective",
        ),
    ];
    for (right, wrong, place, cause) in typos {
        let error = Table::from_yaml(&FIXTURE.replacen(right, wrong, 1), Path::new("t.yaml"));
        let error = error.unwrap_err().to_string();
        assert!(
            error.starts_with(place) && error.contains(cause),
            "{wrong}: {error}"
        );
    }
}

#[test]
fn oversized_tables_are_refused() {
    let head = "version: 1\ncollectives:\n  bcast:\n    rules:";
    let doubling = |inner: String, level| {
        format!("[{{if: procs<2, rules: &l{level} {inner}}}, {{rules: *l{level}}}]")
    };
    let cases = [
        ("[".repeat(1 << 20), "nested more than 128"),
        (
            format!("{head}\n{}", "    - {if: procs<2, use: a}\n".repeat(2001)),
            "2000 tests",
        ),
        (
            format!("{head} {}", (0..30).fold("[use: a]".into(), doubling)),
            "repetition limit",
        ),
    ];
    for (text, cause) in cases {
        let error = Table::from_yaml(&text, Path::new("t.yaml"))
            .unwrap_err()
            .to_string();
        assert!(error.contains(cause), "{error:.300}");
    }
    assert!(
        Table::load("/dev/zero")
            .unwrap_err()
            .to_string()
            .contains("larger than 16 MiB")
    );
}
