//! Calls that tables of the first release broke. Such a table is now refused, or the call is right.

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;

use colltune_decision_tables::{Assumption, Choice, Collective};

use crate::checker::Checker;
use crate::rig::{Rig, expect, outcome, succeed};
use crate::safety::{ship, write_table};

const ALLREDUCE_OF_A_MEMBER: &str = "allreduce layout=member op=user_sum place=apart ranks=4";

fn rule(collective: &str, algorithm: &str) -> [(Collective, Choice); 1] {
    [(collective.parse().unwrap(), Choice::named(algorithm))]
}

fn assert_refused(rig: &Rig, words: &str) {
    let ship = format!("ship table.yaml --to {} --out refused", rig.target);
    let (status, text) = outcome(&mut rig.colltune(&ship));
    assert!(status != Some(0) && text.contains(words), "{text}");
    assert!(!rig.path("refused/env.sh").exists());
}

/// The rule is refused for want of `promise`, and with reason: shipped under every promise, it
/// breaks one of these calls, which is right untuned.
fn assert_needs(rig: &Rig, algorithm: &str, calls: &str, promise: Assumption) {
    let rule = rule(calls.split(' ').next().unwrap(), algorithm);
    write_table(rig, &rule, &BTreeSet::new());
    assert_refused(rig, promise.name());
    expect(&mut rig.plain("lint table.yaml"), 1, promise.name());

    ship(rig, &rule, &Assumption::ALL.into());
    let mut checker = Checker::new(rig);
    checker.procs = 4;
    let fault = checker.first_fault("ship", calls, &BTreeSet::new());
    assert!(fault.is_some(), "{algorithm} is right on `{calls}`");
}

on_each!(presets_that_miscount_gaps_are_refused: intel);
fn presets_that_miscount_gaps_are_refused(rig: Rig) {
    let maxloc = "allreduce item=double_int op=maxloc count=9000 ranks=4";
    assert_needs(&rig, "preset7", maxloc, Assumption::BasicDatatypes);
    assert_needs(
        &rig,
        "preset19",
        ALLREDUCE_OF_A_MEMBER,
        Assumption::BasicDatatypes,
    );
}

on_each!(a_users_operation_is_kept_from_the_tree_allreduce: mpich5 mvapich);
fn a_users_operation_is_kept_from_the_tree_allreduce(rig: Rig) {
    ship(&rig, &rule("allreduce", "tree"), &BTreeSet::new());
    let mut checker = Checker::new(&rig);
    checker.assert_right("ship", ALLREDUCE_OF_A_MEMBER, &BTreeSet::new());
    assert!(checker.fail_untuned.is_empty());
    checker.environment = rig.pin(&Collective::Allreduce, "tree");
    assert!(
        !checker
            .failures_without_table(ALLREDUCE_OF_A_MEMBER)
            .is_empty()
    );
}

on_each!(allgathers_that_confuse_their_two_types_are_refused: mpich5);
fn allgathers_that_confuse_their_two_types_are_refused(rig: Rig) {
    for (algorithm, calls) in [
        (
            "recexch_doubling",
            "allgather layout=vector by=senders ranks=4",
        ),
        (
            "k_brucks",
            "allgather layout=column by=receivers ranks=3 ranks=4",
        ),
    ] {
        assert_needs(&rig, algorithm, calls, Assumption::BasicDatatypes);
    }
}

on_each!(the_alltoall_that_misreads_columns_is_refused: openmpi4);
fn the_alltoall_that_misreads_columns_is_refused(rig: Rig) {
    let calls = "alltoall layout=column by=senders ranks=3";
    assert_needs(&rig, "modified_bruck", calls, Assumption::BasicDatatypes);
}

on_each!(the_reduce_scatter_that_misplaces_pairs_is_refused: mpich4 mpich5);
fn the_reduce_scatter_that_misplaces_pairs_is_refused(rig: Rig) {
    let calls = "reduce_scatter_block item=double_int op=maxloc place=apart ranks=4 count=5";
    assert_needs(&rig, "noncommutative", calls, Assumption::BasicDatatypes);
}

on_each!(rules_that_read_ignored_arguments_are_refused: openmpi4 openmpi5);
fn rules_that_read_ignored_arguments_are_refused(rig: Rig) {
    for (algorithm, calls) in [
        (
            "basic_linear",
            "scatter ignored=zero_handle ranks=2 count=5",
        ),
        ("ring", "allgather ignored=count_by_rank ranks=4 count=64"),
    ] {
        assert_needs(&rig, algorithm, calls, Assumption::ValidIgnoredArguments);
    }
}

on_each!(the_scatter_that_overflows_is_refused: openmpi4 openmpi5);
fn the_scatter_that_overflows_is_refused(rig: Rig) {
    assert_needs(
        &rig,
        "binomial",
        "scatter count=huge",
        Assumption::Under2GiB,
    );
}

on_each!(a_rule_whose_parameters_the_release_misreads_is_refused: mpich41);
fn a_rule_whose_parameters_the_release_misreads_is_refused(rig: Rig) {
    write_table(&rig, &rule("bcast", "tree"), &Assumption::ALL.into());
    assert_refused(&rig, "misreads");
    let knomial = Choice::named("tree").with("tree", "knomial_1");
    write_table(&rig, &[(Collective::Allreduce, knomial)], &BTreeSet::new());
    assert_refused(&rig, "can only hold kary");

    ship(&rig, &rule("allreduce", "tree"), &BTreeSet::new());
    Checker::new(&rig).assert_right("ship", "allreduce op=sum ranks=3", &BTreeSet::new());
}

on_each!(an_algorithm_that_only_passes_when_forced_is_refused: mpich5);
fn an_algorithm_that_only_passes_when_forced_is_refused(rig: Rig) {
    write_table(&rig, &rule("allreduce", "ccl"), &BTreeSet::new());
    let table = fs::read_to_string(rig.path("table.yaml")).unwrap();
    let checked = table.replace("source:\n", "source:\n  checked: {allreduce: [ccl]}\n");
    fs::write(rig.path("table.yaml"), checked).unwrap();
    assert_refused(&rig, "without end");
}

on_each!(an_unsafe_table_of_the_first_release_is_named: openmpi4);
fn an_unsafe_table_of_the_first_release_is_named(rig: Rig) {
    let fixture = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/ship-v1-unsafe");
    succeed(
        Command::new("cp")
            .args(["-r", fixture])
            .arg(rig.path("ship")),
    );
    for mut command in [
        rig.plain("lint ship/table.yaml"),
        rig.plain("lint ship/rules.conf"),
        rig.colltune("verify ship"),
    ] {
        let text = expect(&mut command, 1, "modified_bruck");
        assert!(
            text.contains("valid-ignored-arguments,under-2gib"),
            "{text}"
        );
    }
}

on_each!(verify_finds_on_the_ranks_what_no_file_shows: mpich5);
/// The rule `nb` runs the nonblocking collective, and a variable chooses that one's algorithm.
fn verify_finds_on_the_ranks_what_no_file_shows(rig: Rig) {
    ship(&rig, &rule("reduce_scatter_block", "nb"), &BTreeSet::new());
    let script = fs::read_to_string(rig.path("ship/env.sh")).unwrap();
    let pin = "export MPIR_CVAR_IREDUCE_SCATTER_BLOCK_INTRA_ALGORITHM=sched_noncommutative\n";
    fs::write(rig.path("ship/env.sh"), script + pin).unwrap();
    let mut verify = rig.colltune("verify ship --budget 1s");
    expect(
        &mut verify,
        1,
        "under the table, reduce_scatter_block of MPI_MAXLOC",
    );
}
