//! `safety.c` under shipped tables, and under the algorithms that the catalogue bars.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::fs;

use colltune_decision_tables::tree::Node;
use colltune_decision_tables::{Choice, Collective};
use colltune_libraries::catalogue::Refusal;

use crate::common;
use crate::faults::verify_but_for_speed;
use crate::rig::{Rig, expect, outcome, succeed};

/// Which of a collective's candidates may be exported without `--assume`, and which not.
fn candidates(rig: &Rig, collective: &Collective) -> (Vec<Choice>, Vec<Choice>) {
    let catalogue = rig.catalogue();
    let mut all: BTreeSet<_> = catalogue.candidates(collective).into_iter().collect();
    all.extend(
        catalogue
            .entries(collective)
            .iter()
            .map(|entry| Choice::named(&entry.name)),
    );
    all.into_iter().partition(|choice| {
        catalogue
            .admit(collective, choice, &BTreeSet::new())
            .is_ok()
    })
}

pub fn assert_safe(rig: &Rig, ship: &str, collectives: &str) {
    // Intel MPI's values are for one job size, and govern that job's smaller communicators too.
    let mut job = rig.job(Some(ship), 5, "safety");
    job.args(collectives.split_whitespace())
        .env("SAFETY_STEP_SECONDS", "200");
    if rig.release.starts_with("MVAPICH") {
        // Untuned, it aborts on a count of 0, as a test below shows.
        job.env("SAFETY_MIN_COUNT", "1");
    }
    let (status, text) = outcome(&mut job);
    let table = fs::read_to_string(rig.path("table.yaml")).unwrap_or_default();
    assert!(
        status == Some(0) && text.contains(" cases, 0 wrong"),
        "{text}\n{table}"
    );
}

on_each!(every_exportable_algorithm_is_right: openmpi4 openmpi5 mpich4 mpich5 mvapich intel);
/// Each round ships another algorithm for each collective.
fn every_exportable_algorithm_is_right(rig: Rig) {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut waiting = Collective::SWEPT.map(|collective| {
        let (mut admitted, _) = candidates(&rig, &collective);
        rng.shuffle(&mut admitted);
        (collective, admitted)
    });
    for _ in 0..if common::full() { usize::MAX } else { 1 } {
        let next = |(collective, left): &mut (Collective, Vec<_>)| {
            Some((collective.clone(), Node::Leaf(left.pop()?)))
        };
        let round: Vec<_> = waiting.iter_mut().filter_map(next).collect();
        if round.is_empty() {
            break;
        }
        let names: String = round
            .iter()
            .map(|(collective, _)| format!("{collective} "))
            .collect();
        rig.ship(round);
        assert_safe(&rig, "ship", &names);
    }
}

on_each!(every_barred_algorithm_really_fails: openmpi4 openmpi5 mpich5 mvapich intel);
fn every_barred_algorithm_really_fails(rig: Rig) {
    let catalogue = rig.catalogue();
    let mut barred: Vec<_> = (Collective::SWEPT.iter())
        .flat_map(|collective| {
            candidates(&rig, collective)
                .1
                .into_iter()
                .map(move |choice| (collective, choice))
        })
        .collect();
    assert!(!barred.is_empty());
    fastrand::Rng::with_seed(1).shuffle(&mut barred);
    barred.truncate(if common::full() { usize::MAX } else { 2 });
    let mut innocent = Vec::new();
    for (collective, choice) in barred {
        let mut job = rig.job(None, 5, "safety");
        job.arg(collective.name())
            .envs(rig.pin(collective, &choice.algorithm));
        for (parameter, value) in catalogue
            .entry(collective, &choice.algorithm)
            .unwrap()
            .settings(&choice)
        {
            let prefix = if rig.is_open_mpi() { "OMPI_MCA_" } else { "" };
            job.env(format!("{prefix}{}", parameter.variable), value);
        }
        let sign = match catalogue.admit(collective, &choice, &BTreeSet::new()) {
            Err(Refusal::Unsafe { needs }) if needs.name() == "commutative" => "non-commutative",
            Err(Refusal::Unsafe { .. }) => "mixed datatypes",
            _ => "",
        };
        let (status, text) = outcome(&mut job);
        if status == Some(0) || !text.contains(sign) {
            innocent.push(format!("{collective} {choice}: {text}"));
        }
    }
    assert!(innocent.is_empty(), "{}", innocent.join("\n"));
}

on_each!(timings_in_which_unsafe_algorithms_win_give_a_safe_table: openmpi4);
fn timings_in_which_unsafe_algorithms_win_give_a_safe_table(rig: Rig) {
    let mut timings = String::from("collective,algorithm,parameters,procs,bytes,time_us\n");
    for collective in &Collective::SWEPT[..3] {
        let (safe, barred) = candidates(&rig, collective);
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
                for (index, choice) in choices.iter().enumerate() {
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
    expect(
        rig.job(Some("ship"), 5, "safety").arg("reduce"),
        1,
        "WRONG reduce, non-commutative",
    );
}

on_each!(a_failure_without_the_table_is_the_librarys: mpich4 mvapich);
fn a_failure_without_the_table_is_the_librarys(rig: Rig) {
    let broken = if rig.release == "MPICH 4" {
        Collective::Reduce
    } else {
        Collective::Allreduce
    };
    assert_ne!(
        outcome(rig.job(None, 2, "safety").arg(broken.name())).0,
        Some(0)
    );
    let choices = [(broken, Choice::DEFAULT), (Collective::Gather, "binomial")];
    rig.ship(choices.map(|(collective, name)| (collective, Node::Leaf(Choice::named(name)))));
    let text = verify_but_for_speed(&rig);
    assert!(text.contains("that is the library's fault"), "{text}");
}
