//! Export, judged by reading the file back.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use colltune_decision_tables::Assumption;
use colltune_decision_tables::table::Source;
use colltune_decision_tables::{Bytes, Cell, Choice, Collective, Table};
use colltune_libraries::Target;
use colltune_libraries::catalogue::{Catalogue, Fallback};
use colltune_libraries::formats::Tuning;
use colltune_libraries::formats::diff::diff;
use colltune_libraries::formats::export::{Destination, Exported, export};
use colltune_libraries::intel::INTEL;
use colltune_libraries::mpich::MPICH;
use colltune_libraries::openmpi::{OPENMPI4, OPENMPI5};
use fastrand::Rng;

use crate::lint::faults;
use crate::{cell, mpich, parse, random};

pub fn try_export(
    table: &Table,
    target: Target,
    existing: Option<&str>,
) -> Result<Exported, String> {
    let folder = tempfile::tempdir().unwrap();
    let (library, site) = (mpich::library(folder.path()), folder.path().join("site"));
    fs::write(&site, existing.unwrap_or_default()).unwrap();
    let to = Destination {
        library_file: Some(&library),
        existing: Some(&site),
        ..Destination::of(target)
    };
    export(table, to).map_err(|error| error.to_string())
}

pub fn read_back(exported: &Exported) -> Tuning {
    Tuning::parse(&exported.text, Path::new("exported"), None).unwrap()
}

pub fn one(collective: &str, body: &str) -> Table {
    parse(&format!(
        "version: 1\ncollectives:\n  {collective}: {{{body}}}"
    ))
}

fn pick(tuning: &Tuning, collective: &str, procs: u32, bytes: u64) -> String {
    tuning
        .lookup(&collective.parse().unwrap(), cell(procs, bytes))
        .choice
        .to_string()
}

#[test]
fn an_export_chooses_as_its_table_does_and_has_no_fault() {
    let mut rng = Rng::with_seed(4);
    let (mut exact, mut lossy) = (0, 0);
    for round in 0..400 {
        let target = [OPENMPI4, OPENMPI5, MPICH, INTEL][round % 4];
        let collective = &Collective::SWEPT[round / 4 % 10];
        let catalogue = Catalogue::new(target, None);
        let assume: BTreeSet<_> = Assumption::ALL.into_iter().filter(|_| rng.bool()).collect();
        let mut choices = catalogue.candidates(collective);
        choices.retain(|choice| catalogue.admit(collective, choice, &assume).is_ok());
        choices.push(Choice::default());
        let leaves = rng.usize(1..9);
        let tree = random::tree(&mut rng, leaves, &choices, false);
        let source = Source {
            assume: assume.clone(),
            ..Source::default()
        };
        let table = Table::new(source, [(collective.clone(), tree.clone())].into());

        let exported = try_export(&table, target, None).unwrap();
        assert_eq!(
            faults(&exported.text, Some(target), &assume),
            [""; 0],
            "{}",
            table.to_yaml()
        );
        if exported.tuned.is_empty() && target == MPICH {
            continue;
        }
        let (tuning, abilities) = (read_back(&exported), target.abilities(collective));
        let mut differs = false;
        for mut call in (0..300).map(|_| random::call(&mut rng)) {
            match collective {
                Collective::Barrier => call.bytes = *tree.region().bytes.start(),
                Collective::ReduceScatterBlock => {
                    call.bytes.0 -= call.bytes.0 % u64::from(call.procs.0)
                }
                _ => {}
            }
            let (wanted, got) = (
                table.lookup(collective, call).choice,
                tuning.lookup(collective, call).choice,
            );
            let instead = catalogue.fallback(collective, wanted, call, Bytes(4));
            let guarded = target == MPICH && (instead.is_some() || call.procs.0 == 1);
            let fenced = got.is_default() && (guarded || instead == Some(Fallback::Refused));
            if got == wanted || fenced {
                continue;
            }
            let unswept_size = !tree.region().bytes.contains(&call.bytes);
            let cannot_say = !(abilities.sizes && abilities.default_ranges)
                && (got.is_default() || unswept_size);
            let context = format!(
                "{target} {collective} {call:?}: {got}, not {wanted}\n{}",
                table.to_yaml()
            );
            assert!(cannot_say && !exported.losses.is_empty(), "{context}");
            differs = true;
        }
        *(if differs { &mut lossy } else { &mut exact }) += 1;
    }
    assert!(exact > 250 && lossy > 30, "{exact} exact, {lossy} lossy");
}

#[test]
fn open_mpi_gets_guards_and_its_own_size_key() {
    let mut table = one(
        "allgather",
        "swept: {procs: 4:5, bytes: 0:1K}, rules: [{if: bytes<100, use: bruck}, use: Ring]",
    );
    table.source_mut().assume = Assumption::ALL.into();
    let text = try_export(&table, OPENMPI4, None).unwrap().text;
    let numbers: Vec<_> = text
        .lines()
        .flat_map(|line| line.split('#').next().unwrap().split_whitespace())
        .collect();
    assert_eq!(
        numbers.join(" "),
        "1 0 4 1 1 0 0 0 0 4 3 0 2 0 0 400 4 0 0 4100 0 0 0 5 3 0 2 0 0 500 4 0 0 5125 0 0 0 6 1 0 0 0 0"
    );
    let marked = OPENMPI4
        .format(None)
        .unwrap()
        .unwrap()
        .with_canaries("1 7 1 0 2 0 0 0 0 6 6 6 6 # 6", &BTreeSet::new());
    assert_eq!(marked.unwrap(), "1 7 1 0 2 0 0 0 0 6 99 6 6 # 6");
}

#[test]
fn intel_keys_both_of_these_by_one_ranks_block() {
    for (collective, value) in [
        ("allgather", "ALLGATHER='1:0-399;4'"),
        ("reduce_scatter_block", "BLOCK='1:0-99;4'"),
    ] {
        let table = one(
            collective,
            "swept: {procs: 4, bytes: 4:1M}, rules: [{if: bytes<400, use: 1}, use: 4]",
        );
        assert!(
            try_export(&table, INTEL, None)
                .unwrap()
                .text
                .contains(value)
        );
    }
}

#[test]
fn a_rule_that_depends_on_the_layout_is_lost_and_named() {
    let table = one(
        "bcast",
        "swept: {procs: 4:8, bytes: 0:1M, layouts: '4 on 1, 8 on 1, 8 on 2'}, \
         rules: [{if: bytes<1K, use: binomial}, {if: nodes<2, use: chain}, use: pipeline]",
    );
    let exported = try_export(&table, OPENMPI4, None).unwrap();
    let tuning = read_back(&exported);
    assert_eq!(pick(&tuning, "bcast", 4, 1024), "chain");
    assert_eq!(pick(&tuning, "bcast", 8, 1023), "binomial");
    assert_eq!(pick(&tuning, "bcast", 8, 1024), "default");
    assert!(
        exported.losses[0].starts_with("bcast, 5 to 8 procs: the format cannot tell layouts apart")
    );
    let differences = diff(&Tuning::Table(table.into()), &tuning).differences;
    let last = differences.last().unwrap();
    assert_eq!(
        format!("{}: {}", last.calls(), last.left),
        "5 to 8 procs, 2 or more nodes, 1 KiB to 1 MiB: pipeline"
    );
}

#[test]
fn mpich_keeps_the_meaning_of_its_default_under_a_size_test() {
    let table = one(
        "bcast",
        "rules: [{if: bytes<1K, use: scatter_ring_allgather}, use: default]",
    );
    let exported = try_export(&table, MPICH, None).unwrap();
    assert!(exported.switches.is_empty() && exported.component_file.is_some());
    let tree: serde_json::Value = serde_json::from_str(&exported.text).unwrap();
    assert_eq!(
        tree["collective=reduce"],
        mpich::default_tree()["collective=reduce"]
    );
    let unmarked = Exported {
        text: exported.text.replace("count=any", "comm_hierarchy=any"),
        ..exported
    };
    assert_eq!(pick(&read_back(&unmarked), "bcast", 7, 1024), "nb");
    assert_eq!(pick(&read_back(&unmarked), "bcast", 8, 1024), "binomial");
}

#[test]
fn hans_file_hands_over_the_rules_calls_and_keeps_those_of_an_earlier_export() {
    let folder = tempfile::tempdir().unwrap();
    let rules = folder.path().join("rules.conf");
    let export_han = |collective: &str, algorithm: &str| {
        let table = parse(&format!(
            "version: 1\nsource: {{switch_off: {{{collective}: [han]}}}}\ncollectives:\n  {collective}: \
             {{swept: {{procs: 4, bytes: 1K to 2K}}, rules: [use: {algorithm}]}}"
        ));
        let to = Destination {
            existing: rules.exists().then_some(&*rules),
            ..Destination::of(OPENMPI5)
        };
        let exported = export(&table, to).unwrap();
        let (file, text) = exported.component_file.unwrap();
        fs::write(&rules, exported.text).unwrap();
        fs::write(file.beside(&rules), &text).unwrap();
        let lines = text.lines().filter(|line| !line.starts_with('#'));
        Vec::from_iter(lines.flat_map(str::split_whitespace)).join(" ")
    };
    let section = "1 global_communicator 3 1 1 0 han 4 3 0 han 1024 tuned 2049 han 5 1 0 han";
    assert_eq!(
        export_han("reduce", "linear"),
        format!("1 reduce {section}")
    );
    assert_eq!(
        export_han("bcast", "binomial"),
        format!("2 bcast {section} reduce {section}")
    );
}

#[test]
fn exporting_into_a_file_keeps_its_other_collectives() {
    for (target, bcast, reduce, other) in [
        (OPENMPI4, "binomial", "linear", "knomial"),
        (MPICH, "scatter_ring_allgather", "binomial", "binomial"),
        (INTEL, "preset1", "preset2", "preset3"),
    ] {
        let table = |collective, algorithm| one(collective, &format!("rules: [use: {algorithm}]"));
        let first = try_export(&table("bcast", bcast), target, None).unwrap();
        let second = try_export(&table("reduce", reduce), target, Some(&first.text)).unwrap();
        assert_eq!(pick(&read_back(&second), "bcast", 4, 64), bcast);
        let third = try_export(&table("bcast", other), target, Some(&second.text)).unwrap();
        assert_eq!(pick(&read_back(&third), "bcast", 4, 64), other);
        assert_eq!(pick(&read_back(&third), "reduce", 4, 64), reduce);
        assert!(
            third
                .notes
                .iter()
                .any(|note| note.starts_with("replaced") && note.ends_with("bcast"))
        );
        let again = try_export(&table("bcast", other), target, Some(&third.text)).unwrap();
        assert_eq!(again.text, third.text);
    }
    let site = "# the site's\n1\n# works around a bug\n14 1 0 1 0 2 0 0 # scan\n";
    let merged = try_export(
        &one("bcast", "rules: [use: binomial]"),
        OPENMPI4,
        Some(site),
    )
    .unwrap()
    .text;
    assert!(
        merged.starts_with("# the site's\n")
            && merged.contains("# works around a bug\n14 1 0 1 0 2 0 0 # scan\n")
    );
    let refused = try_export(
        &one("bcast", "rules: [use: binomial]"),
        OPENMPI4,
        Some("2 7 1"),
    );
    assert!(refused.unwrap_err().contains("left as it is"));
}

#[test]
fn export_refuses_what_would_mislead_or_break() {
    let cases = [
        (
            "runtime: builtin",
            "bcast",
            "binomial",
            OPENMPI4,
            "timings of builtin",
        ),
        (
            "runtime: openmpi4",
            "bcast",
            "binomial",
            OPENMPI5,
            "timings of openmpi4",
        ),
        (
            "library: Open MPI 6.0.0",
            "bcast",
            "binomial",
            OPENMPI5,
            "Open MPI 6 shifts",
        ),
        ("", "reduce", "binomial", OPENMPI4, "`--assume commutative`"),
        (
            "",
            "bcast",
            "chain, with: segment=8K",
            OPENMPI4,
            "`--assume same-datatypes`",
        ),
        (
            "",
            "bcast",
            "knomial, with: radix=8",
            OPENMPI4,
            "can only hold 4",
        ),
        (
            "",
            "allgather",
            "sparbit",
            OPENMPI4,
            "no algorithm of that name",
        ),
        (
            "library: MPICH 4.0.2",
            "allreduce",
            "ring",
            MPICH,
            "no algorithm of that name",
        ),
        (
            "library: MVAPICH 4.1",
            "bcast",
            "osu_pipelined",
            MPICH,
            "wrong data",
        ),
        ("", "bcast", "23", INTEL, "no algorithm of that name"),
        (
            "switch_off: {bcast: [$(x)]}",
            "bcast",
            "binomial",
            OPENMPI5,
            "does not have",
        ),
    ];
    for (source, collective, algorithm, target, cause) in cases {
        let yaml = format!(
            "version: 1\nsource: {{{source}}}\ncollectives: {{{collective}: {{rules: [{{use: {algorithm}}}]}}}}"
        );
        let error = try_export(&parse(&yaml), target, None).unwrap_err();
        assert!(error.contains(cause), "{error}");
    }
    let checked = parse(
        "version: 1\nsource: {checked: {bcast: [preset23]}}\ncollectives: {bcast: {rules: [use: preset23]}}",
    );
    assert_eq!(
        pick(
            &read_back(&try_export(&checked, INTEL, None).unwrap()),
            "bcast",
            2,
            8
        ),
        "preset23"
    );
}

#[test]
fn a_forced_algorithm_is_not_credited_where_it_falls_back() {
    let catalogue = Catalogue::new(OPENMPI4, None);
    let instead = |collective: &str, choice: Choice, call: Cell| {
        catalogue.fallback(&collective.parse().unwrap(), &choice, call, Bytes(4))
    };
    let segmented = Choice::named("segmented_ring").with("segment", 1024);
    assert_eq!(
        instead("allreduce", segmented.clone(), cell(4, 4095)),
        Some(Fallback::Runs("ring"))
    );
    assert_eq!(instead("allreduce", segmented, cell(4, 4096)), None);
    assert_eq!(
        instead("reduce", Choice::named("rabenseifner"), cell(5, 12)),
        Some(Fallback::Runs("linear"))
    );
    assert_eq!(
        instead("reduce", Choice::named("rabenseifner"), cell(5, 16)),
        None
    );
    assert_eq!(
        instead("barrier", Choice::named("two_proc"), cell(3, 0)),
        Some(Fallback::Refused)
    );
}
