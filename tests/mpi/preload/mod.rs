//! colltune's own algorithms inside programs that know nothing of them.

mod suites;
mod traps;

use std::collections::BTreeSet;
use std::fmt::Write;
use std::fs;

use colltune_algorithms::algo::{Algorithm, Kind};
use colltune_decision_tables::{Assumption, Choice, Collective, Table};

use crate::checker::Checker;
use crate::common::full;
use crate::common::gain::{fault_library, make_default_lose, slow_untuned};
use crate::rig::{Rig, expect, succeed};

/// With four algorithms of each collective in a table, so many tables have them all.
const TABLES: usize = 4;

/// Ships a table that names no library, with another algorithm for 2, 3, 4 and more ranks. Gives
/// how a rank reports that it ran each.
pub fn ship(rig: &Rig, number: usize) -> Vec<String> {
    let (mut table, mut reports) = (String::from("version: 1\ncollectives:\n"), Vec::new());
    for kind in Kind::ALL {
        let (collective, entries) = (kind.collective(), Vec::from_iter(kind.entries()));
        assert!(entries.len() <= 4 * TABLES);
        writeln!(table, "  {collective}:\n    rules:").unwrap();
        for (at, test) in ["if: procs < 3, ", "if: procs < 4, ", "if: procs < 5, ", ""]
            .into_iter()
            .enumerate()
        {
            // Each library gets an algorithm at another count of ranks.
            let entry = entries[(4 * number + (at + rig.number()) % 4) % entries.len()];
            let choice = Algorithm::resolve(&collective, &Choice::named(entry.name))
                .unwrap()
                .choice();
            writeln!(table, "      - {{{test}use: {}}}", entry.name).unwrap();
            reports.push(format!("{collective} ran {choice} in "));
        }
    }
    fs::write(rig.path("table.yaml"), table).unwrap();
    succeed(&mut rig.plain("ship table.yaml --to preload --out ship"));
    reports
}

/// The tables to try: all, or one that differs from library to library.
pub fn tables(rig: &Rig) -> Vec<usize> {
    if full() {
        (0..TABLES).collect()
    } else {
        vec![(rig.number() + 3) % TABLES]
    }
}

/// The variables under which ranks report their calls, and seem to lie on so many nodes.
pub fn environment(rig: &Rig, nodes: u32) -> Vec<(String, String)> {
    let preloads = ["made_up_nodes", "yielding"]
        .map(|name| fault_library(name, &rig.path("")).display().to_string());
    let variables = [
        ("COLLTUNE_VERBOSE", "1".into()),
        ("MADE_UP_NODES", nodes.to_string()),
        ("LD_PRELOAD", preloads.join(":")),
    ];
    variables.map(|(name, value)| (name.into(), value)).into()
}

on_each!(every_algorithm_passes_the_safety_matrix: openmpi4 openmpi5 mpich4 mpich5 mvapich intel);
fn every_algorithm_passes_the_safety_matrix(rig: Rig) {
    let mut checker = Checker::new(&rig);
    checker.one_in = if full() { 1 } else { 8 };
    if !rig.is_open_mpi() {
        // Untuned, these damage the heap, which shows or not by chance. The preload passes them on.
        let shifted = "reduce allreduce layout=member layout=lower_bound layout=negative_bound";
        checker.fail_untuned.insert(shifted.into());
    }
    for table in tables(&rig) {
        let reports = ship(&rig, table);
        // Two nodes have messages through rings and through the library.
        checker.environment = environment(&rig, 2);
        checker.wait_for_slow_cases();
        // These fail nowhere untuned, so the job ends well and its ranks report their counts.
        let plain = [Assumption::Commutative, Assumption::BasicDatatypes];
        checker.assert_right("ship", "bcast reduce allreduce", &plain.into());
        for words in [
            "types=basic op=non_commutative",
            "types=derived types=mixed",
        ] {
            checker.assert_right(
                "ship",
                &format!("bcast reduce allreduce {words}"),
                &BTreeSet::new(),
            );
        }
        let printed = checker.printed.take();
        for report in reports {
            assert!(
                printed.contains(&report),
                "no rank says `{report}`:\n{printed}"
            );
        }
    }
}

on_each!(tune_ships_a_table_for_its_own_library_alone: openmpi4 mpich5);
fn tune_ships_a_table_for_its_own_library_alone(rig: Rig) {
    succeed(&mut rig.colltune("sweep --via preload --out run --procs 2 --sizes 8,64K"));
    make_default_lose(&rig.path("run"), &Collective::Allreduce);
    let mut tune = rig.plain("tune --resume --out run --allow-oversubscribed");
    let summary = expect(
        slow_untuned(&mut tune, &rig.path("")),
        0,
        "release 1, verified",
    );
    for words in [
        "via preload",
        "named the table's algorithm",
        "cases gave the right result",
    ] {
        assert!(summary.contains(words), "{summary}");
    }
    let table = Table::load(rig.path("run/ship/table.yaml")).unwrap();
    assert_eq!(table.source().runtime.as_deref(), Some("preload"));
    expect(&mut rig.plain("lint run/ship --for preload"), 0, "");
    expect(
        &mut rig.plain("tune --resume --out run --via native"),
        2,
        "--via has changed",
    );
    expect(
        &mut rig.colltune(&format!(
            "ship run/table.yaml --to {} --out native",
            rig.target
        )),
        2,
        "timings",
    );

    let job = |rig: &Rig, ship: &str| {
        succeed(
            rig.job(Some(ship), 2, "traps")
                .arg("bits")
                .env("COLLTUNE_VERBOSE", "1"),
        )
    };
    assert!(job(&rig, "run/ship").contains("allreduce ran "));
    let kept = tempfile::tempdir().unwrap();
    fs::rename(rig.path("run/ship"), kept.path().join("ship")).unwrap();
    drop(rig);
    let text = job(&Rig::mpich4(), &kept.path().join("ship").to_string_lossy());
    assert!(
        text.contains("the table is not for MPICH") && !text.contains(" ran "),
        "{text}"
    );
}

on_each!(a_native_tune_says_what_the_preload_would_gain: openmpi4);
fn a_native_tune_says_what_the_preload_would_gain(rig: Rig) {
    let mut tune = rig.colltune(
        "tune --out run --procs 2 --sizes 8,4K --collectives allreduce --algorithms default",
    );
    expect(
        &mut tune,
        0,
        "2 cells suggest that `tune --via preload` would give",
    );
}
