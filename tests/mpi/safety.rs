//! `safety.c` under shipped tables, and under the algorithms that the catalogue bars.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;
use std::fs;
use std::iter::once;

use colltune_decision_tables::{Assumption, Choice, Collective};
use colltune_libraries::catalogue::{Abilities, Refusal};
use colltune_libraries::intel::INTEL;

use crate::checker::{Checker, breaking, names};
use crate::common;
use crate::faults::verify_but_for_speed;
use crate::rig::{Rig, expect, outcome, succeed};

type Promises = BTreeSet<Assumption>;

/// A collective's candidates, each with the promises that admit it, or with `None` if none do.
fn candidates(rig: &Rig, collective: &Collective) -> Vec<(Choice, Option<Promises>)> {
    let catalogue = rig.catalogue();
    let mut all: BTreeSet<_> = catalogue.candidates(collective).into_iter().collect();
    let entries = catalogue.entries(collective).iter();
    all.extend(entries.map(|entry| Choice::named(&entry.name)));
    let judged = |choice: Choice| {
        let needs = match catalogue.admit(collective, &choice, &Promises::new()) {
            Ok(()) => Some(Promises::new()),
            Err(Refusal::Unsafe { needs }) => Some(needs),
            Err(_) => None,
        };
        (choice, needs)
    };
    all.into_iter().map(judged).collect()
}

/// Writes `table.yaml` with one rule for each collective, at 2 to 5 ranks and up to 4 MiB.
pub fn write_table(rig: &Rig, rules: &[(Collective, Choice)], assume: &Promises) {
    let assume = Vec::from_iter(assume.iter().map(|promise| promise.name())).join(", ");
    let target = rig.target;
    let mut table =
        format!("version: 1\nsource:\n  runtime: {target}\n  assume: [{assume}]\ncollectives:\n");
    for (collective, choice) in rules {
        let (name, parameters) = (&choice.algorithm, &choice.parameters);
        let swept = "{procs: 2 to 5, bytes: 0 B to 4 MiB}";
        let rule = match parameters.iter().next() {
            Some(_) => format!("{{use: {name}, with: '{parameters}'}}"),
            None => format!("{{use: {name}}}"),
        };
        writeln!(table, "  {collective}: {{swept: {swept}, rules: [{rule}]}}").unwrap();
    }
    fs::write(rig.path("table.yaml"), table).unwrap();
}

pub fn ship(rig: &Rig, rules: &[(Collective, Choice)], assume: &Promises) {
    write_table(rig, rules, assume);
    rig.ship_file("table.yaml");
}

/// A checker for the whole matrix, or without `COLLTUNE_TEST_FULL` for a sample of it.
fn sampling(rig: &Rig) -> Checker<'_> {
    let mut checker = Checker::new(rig);
    checker.one_in = if common::full() { 1 } else { 8 };
    checker
}

pub fn assert_safe(rig: &Rig, ship: &str, collectives: &str) {
    // Intel MPI's values are for one job size, and govern that job's smaller communicators too.
    sampling(rig).assert_right(ship, collectives, &Promises::new());
}

on_each!(every_exportable_algorithm_is_right: openmpi4 openmpi5 mpich4 mpich5 mvapich intel);
/// Each round ships another algorithm for each collective, under the promises that those need.
fn every_exportable_algorithm_is_right(rig: Rig) {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut rounds = BTreeMap::<(Promises, usize), Vec<_>>::new();
    for collective in Collective::SWEPT {
        let mut candidates = candidates(&rig, &collective);
        rng.shuffle(&mut candidates);
        let mut turns = BTreeMap::<Promises, usize>::new();
        for (choice, needs) in candidates {
            let Some(needs) = needs else { continue };
            let turn = turns.entry(needs.clone()).or_default();
            let round = rounds.entry((needs, *turn)).or_default();
            round.push((collective.clone(), choice));
            *turn += 1;
        }
    }
    let mut rounds = Vec::from_iter(rounds);
    if !common::full() {
        let promised = rounds.iter().position(|((needs, _), _)| !needs.is_empty());
        let other = promised.map(|first| rounds.swap_remove(rng.usize(first..rounds.len())));
        rounds.truncate(1);
        rounds.extend(other);
    }
    let (mut checker, mut on_two_nodes) = (sampling(&rig), sampling(&rig));
    on_two_nodes.environment = vec![("MPIR_CVAR_NUM_CLIQUES".into(), "2".into())];
    checker.wait_for_slow_cases();
    let mut over_libfabric = Checker::over_libfabric(&rig).filter(|_| common::full());
    let mut faults = Vec::new();
    for ((assume, _), rules) in rounds {
        ship(&rig, &rules, &assume);
        // A fault ends the round for its own collective alone.
        let mut check =
            |checker: &mut Checker, wanted: &dyn Fn(&Collective, &Choice) -> bool, more| {
                let mut left = Vec::from_iter(rules.iter().filter(|rule| wanted(&rule.0, &rule.1)));
                while !left.is_empty() {
                    let words = names(left.iter().map(|rule| &rule.0)) + more;
                    let Some(fault) = checker.first_fault("ship", &words, &assume) else {
                        break;
                    };
                    let table = rules.iter().map(|(of, choice)| format!("{of} {choice}"));
                    let table = Vec::from_iter(table).join(", ");
                    faults.push(format!("{}: {}, under {table}", fault.case, fault.symptom));
                    eprintln!("{}", faults[faults.len() - 1]);
                    left.retain(|(of, _)| !fault.case.starts_with(&format!("collective={of} ")));
                }
            };
        check(&mut checker, &|_, choice| choice.algorithm != "smp", "");
        check(
            &mut on_two_nodes,
            &|_, choice| choice.algorithm == "smp",
            "",
        );
        if let Some(checker) = &mut over_libfabric {
            check(checker, &|_, _| true, "");
        }
        let reaches_every_size = |collective: &Collective, _: &Choice| {
            let Abilities {
                sizes,
                default_ranges,
                ..
            } = rig.target.abilities(collective);
            *collective != Collective::Barrier && !(sizes && default_ranges)
        };
        if common::full() && !assume.contains(&Assumption::Under2GiB) {
            // A library may not survive one such call after another.
            for (one, _) in &rules {
                let wanted =
                    |of: &Collective, choice: &Choice| of == one && reaches_every_size(of, choice);
                for checker in once(&mut checker).chain(&mut over_libfabric) {
                    check(checker, &wanted, " count=huge");
                }
            }
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
    assert!(checker.cases > 1000, "{}", checker.cases);
}

/// Whether a promise is asked for a fault that not every run shows. See docs/libraries.md.
fn is_precaution(rig: &Rig, collective: &Collective, algorithm: &str, promise: Assumption) -> bool {
    let mut presets = match (rig.target, collective, promise) {
        (INTEL, Collective::Reduce, Assumption::BasicDatatypes) => 14..=19,
        (INTEL, Collective::Allreduce, Assumption::BasicDatatypes) => 25..=31,
        (INTEL, Collective::Allreduce, Assumption::Under2GiB) => 31..=31,
        _ => return false,
    };
    presets.any(|id| algorithm == format!("preset{id}"))
}

on_each!(every_promise_is_really_needed: openmpi4 openmpi5 mpich4 mpich5 mvapich intel);
/// The algorithm is shipped under its promises, and a program breaks one of them. The catalogue
/// bars whole algorithms, so a fault under one radix or segment size is cause enough.
fn every_promise_is_really_needed(rig: Rig) {
    let mut barred = BTreeMap::<_, Vec<_>>::new();
    for collective in Collective::SWEPT {
        for (choice, needs) in candidates(&rig, &collective) {
            let needs = needs.unwrap_or_default();
            for &broken in &needs {
                let bar = (collective.clone(), choice.algorithm.clone(), broken);
                barred
                    .entry(bar)
                    .or_default()
                    .push((choice.clone(), needs.clone()));
            }
        }
    }
    barred.retain(|(of, algorithm, broken), _| !is_precaution(&rig, of, algorithm, *broken));
    let mut barred = Vec::from_iter(barred);
    fastrand::Rng::with_seed(1).shuffle(&mut barred);
    if !common::full() {
        barred.retain(|((.., broken), _)| *broken != Assumption::Under2GiB);
        barred.truncate(2);
    }
    assert!(!barred.is_empty());
    let mut checkers =
        Vec::from_iter(once(Checker::new(&rig)).chain(Checker::over_libfabric(&rig)));
    let mut innocent = Vec::new();
    for ((collective, algorithm, broken), choices) in barred {
        let words = format!("{collective} {}", breaking(broken));
        let fails = |(choice, mut promises): (Choice, Promises)| {
            ship(&rig, &[(collective.clone(), choice)], &promises);
            promises.remove(&broken);
            let mut faults = checkers
                .iter_mut()
                .map(|it| it.first_fault("ship", &words, &promises));
            faults.any(|fault| fault.is_some())
        };
        if !choices.into_iter().any(fails) {
            innocent.push(format!("{collective} {algorithm} needs no `{broken}`"));
        }
    }
    assert!(innocent.is_empty(), "{}", innocent.join("\n"));
}

on_each!(what_no_promise_admits_really_fails: openmpi5 mvapich);
fn what_no_promise_admits_really_fails(rig: Rig) {
    let mut tried = 0;
    for collective in Collective::SWEPT {
        let broken = candidates(&rig, &collective).into_iter();
        for (choice, _) in broken.filter(|(_, needs)| needs.is_none()) {
            let mut job = rig.job(None, 4, "safety");
            job.arg(collective.name()).args([
                "types=basic",
                "ignored=real",
                "ignored=null",
                "count=9000",
            ]);
            succeed(&mut job);
            let (status, _) = outcome(job.envs(rig.pin(&collective, &choice.algorithm)));
            assert_ne!(status, Some(0), "{collective} {choice} is right");
            tried += 1;
        }
    }
    assert!(tried > 0);
}

on_each!(timings_in_which_unsafe_algorithms_win_give_a_safe_table: openmpi4);
fn timings_in_which_unsafe_algorithms_win_give_a_safe_table(rig: Rig) {
    let mut timings = String::from("collective,algorithm,parameters,procs,bytes,time_us\n");
    for collective in &Collective::SWEPT[..3] {
        let (safe, barred): (Vec<_>, Vec<_>) = candidates(&rig, collective)
            .into_iter()
            .partition(|(_, needs)| needs.as_ref().is_some_and(Promises::is_empty));
        for (procs, power) in (2..=5).flat_map(|procs| (2..=20).map(move |power| (procs, power))) {
            let mut row = |choice: &Choice, time: f64| {
                let Choice {
                    algorithm,
                    parameters,
                    ..
                } = choice;
                writeln!(
                    timings,
                    "{collective},{algorithm},{parameters},{procs},{},{time}",
                    1 << power
                )
                .unwrap();
            };
            row(&Choice::default(), 100.0);
            for (choices, best) in [(&barred, 1.0), (&safe, 10.0)] {
                let winner = power % choices.len();
                for (index, (choice, _)) in choices.iter().enumerate() {
                    row(choice, if index == winner { best } else { 3.0 * best });
                }
            }
        }
    }
    fs::write(rig.path("timings.csv"), timings).unwrap();
    let fit = "fit timings.csv --for openmpi4 --min-gain 0% --max-leaves 19 --out";
    succeed(&mut rig.plain(&format!("{fit} table.yaml")));
    rig.ship_file("table.yaml");
    assert_safe(
        &rig,
        "ship",
        "bcast reduce allreduce reduce_scatter reduce_scatter_block",
    );

    succeed(&mut rig.plain(&format!("{fit} promised.yaml --assume commutative")));
    rig.ship_file("promised.yaml");
    let mut job = rig.job(Some("ship"), 3, "safety");
    expect(job.args(["reduce", "types=basic"]), 1, "op=non_commutative");
}

on_each!(a_failure_without_the_table_is_the_librarys: mpich4 mvapich);
fn a_failure_without_the_table_is_the_librarys(rig: Rig) {
    let (broken, call) = match rig.release {
        "MPICH 4" => (Collective::Reduce, "op=sum place=in_place count=9000"),
        _ => (Collective::Allreduce, "op=non_commutative count=0"),
    };
    let words = format!("{broken} {call} types=basic ranks=2");
    assert!(!Checker::new(&rig).failures_without_table(&words).is_empty());
    let rules = [
        (broken, Choice::default()),
        (Collective::Gather, Choice::named("binomial")),
    ];
    ship(
        &rig,
        &rules,
        &[Assumption::BasicDatatypes, Assumption::Under2GiB].into(),
    );
    let text = verify_but_for_speed(&rig);
    assert!(text.contains("that is the library's fault"), "{text}");
}
