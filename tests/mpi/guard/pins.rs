//! A table neither overrides a pin nor brings one into effect, wherever and whenever it is set.

use colltune_decision_tables::Collective;
use colltune_libraries::openmpi::OPENMPI5;

use super::{SOURCE, job, run, script, ship, untuned_and_tuned};
use crate::common::full;
use crate::obeyed::ship_threshold;
use crate::rig::{Rig, expect, succeed};

/// A pin: what a job script does after it has put the table in force, the launcher's flags and the
/// program, and the name that the guard must print.
type Case<'a> = (&'a str, &'a str, &'a str);

/// Each job must run as it does with its pin and no table.
fn check(rig: &Rig, activate: &str, cases: &[Case]) {
    for (pin, line, name) in cases {
        let job = run(rig, &format!("{activate}\n{pin}"), line);
        let said = job.text.lines().filter(|line| line.starts_with("colltune"));
        let said: Vec<_> = said.collect();
        assert!(
            matches!(said[..], [line] if line.contains(name)),
            "{pin} {line}:\n{}",
            job.text
        );
        let untuned = run(rig, pin, line);
        assert_eq!(job.fingerprints, untuned.fingerprints, "{pin} {line}");
    }
}

/// Every second case, or all of them.
fn sample<'a>(cases: &[Case<'a>], second: bool) -> Vec<Case<'a>> {
    let cases = cases.iter().copied().enumerate();
    let taken = cases.filter(|(at, _)| full() || at % 2 == usize::from(second));
    taken.map(|(_, case)| case).collect()
}

on_each!(a_sleeping_pin_stays_asleep: openmpi4 openmpi5);
/// This reduce is wrong for the program's operation that does not commute.
fn a_sleeping_pin_stays_asleep(rig: Rig) {
    ship_threshold(&rig, Collective::Bcast, ["binomial", "basic_linear"]);
    let pin = "export OMPI_MCA_coll_tuned_reduce_algorithm=3";
    let awake = format!("{pin} OMPI_MCA_coll_tuned_use_dynamic_rules=1");
    expect(&mut job(&rig, &awake, "./ordinary"), 1, "wrong reduce");

    let name = "would bring coll_tuned_reduce_algorithm=3 into effect";
    let flag = "--mca coll_tuned_reduce_algorithm 3 ./ordinary";
    check(&rig, SOURCE, &[(pin, "./ordinary", name)]);
    check(&rig, ". ship/site-wide.txt", &[("", flag, name)]);
    let unpinned = format!("COLLTUNE_UNPIN=1 {SOURCE}\n{pin} COLLTUNE_VERBOSE=1");
    let text = run(&rig, &unpinned, "./ordinary").text;
    assert!(text.contains("the table is in force"), "{text}");
}

on_each!(open_mpis_pins_are_found_wherever_they_are: openmpi4 openmpi5);
fn open_mpis_pins_are_found_wherever_they_are(rig: Rig) {
    ship(&rig);
    let settings = "printf 'coll_tuned_use_dynamic_rules=1\\ncoll_tuned_reduce_algorithm=6\\n'";
    let named =
        format!("{settings} > named.conf; export OMPI_MCA_mca_base_param_files=$PWD/named.conf");
    let moved = format!(
        "mkdir -p etc; {settings} > etc/openmpi-mca-params.conf; export OPAL_SYSCONFDIR=$PWD/etc"
    );
    let off_in_file = "echo 'coll_tuned_use_dynamic_rules = 0' > off.conf
        export OMPI_MCA_mca_base_param_files=$PWD/off.conf";
    let file = "echo 1 11 1 0 1 0 6 0 0 > theirs.conf
        export OMPI_MCA_coll_tuned_use_dynamic_rules=1
        export OMPI_MCA_coll_tuned_dynamic_rules_filename=$PWD/theirs.conf";
    let (program, algorithm, off) = ("./ordinary", "reduce_algorithm=6", "use_dynamic_rules=0");
    let cases = [
        (&*named, program, algorithm),
        (&*moved, program, algorithm),
        (off_in_file, program, off),
        ("", "--mca coll_tuned_use_dynamic_rules 0 ./ordinary", off),
        (file, program, "theirs.conf"),
    ];
    check(&rig, SOURCE, &sample(&cases, rig.target == OPENMPI5));

    // Neither a pin for another collective that is in effect anyway, nor the default, stops it.
    let [_, tuned] = untuned_and_tuned(&rig, "", program);
    let harmless =
        "export OMPI_MCA_coll_tuned_{use_dynamic_rules=1,bcast_algorithm=1,reduce_algorithm=0}";
    let job = run(&rig, &format!("{SOURCE}\n{harmless}"), program);
    assert_eq!(job.fingerprints, tuned);
    let job = run(&rig, &format!("COLLTUNE_UNPIN=1 {SOURCE}\n{file}"), program);
    assert_eq!(job.fingerprints, tuned);
}

on_each!(a_han_setting_is_a_pin: openmpi5);
fn a_han_setting_is_a_pin(rig: Rig) {
    let table = "version: 1\nsource: {switch_off: {reduce: [han]}}\ncollectives:\n  reduce:\n    \
                 swept: {procs: 2 to 5, bytes: 4 to 1M}\n    rules: [use: linear]\n";
    std::fs::write(rig.path("han.yaml"), table).unwrap();
    rig.ship_file("han.yaml");
    let name = "coll_han_reduce_dynamic_global_communicator_module";
    // The value is HAN's own number, and the default.
    let pin = format!("export OMPI_MCA_{name}=6");
    check(&rig, SOURCE, &[(&pin, "./ordinary", name)]);
}

on_each!(mpichs_pins_are_found_under_every_name: mpich4 mpich5 mvapich);
fn mpichs_pins_are_found_under_every_name(rig: Rig) {
    ship(&rig);
    let program = "./ordinary";
    let mut cases = vec![
        (
            "export MPIR_CVAR_REDUCE_DEVICE_COLLECTIVE=1",
            program,
            "DEVICE_COLLECTIVE=1",
        ),
        (
            "export MPIR_PARAM_REDUCE_INTRA_ALGORITHM=binomial",
            program,
            "=binomial",
        ),
        (
            "",
            "-env MPICH_DEVICE_COLLECTIVES all ./ordinary",
            "COLLECTIVES=all",
        ),
        (
            "sed s/$/' '/ ship/tree.json > theirs.json
            export MPIR_PARAM_COLL_SELECTION_TUNING_JSON_FILE=$PWD/theirs.json",
            program,
            "theirs.json",
        ),
    ];
    // The library's own file for the device layer, which is a string inside it.
    let ch4 = r#"library=$(ldd ordinary | grep -o '/[^ ]*libmpi\(ch\)\?\.so[^ ]*')
        grep -zao '{ *"collective=.*composition=MPIDI.*' $library | head -z -n 1 | tr -d '\0' > ch4.json
        export MPIR_CVAR_CH4_COLL_SELECTION_TUNING_JSON_FILE=$PWD/ch4.json"#;
    cases.push((ch4, program, "ch4.json"));
    let configured = script(
        &rig,
        "configured",
        r#"mkdir -p etc.$PMI_RANK && cp /etc/hosts /etc/passwd /etc/ld.so.cache etc.$PMI_RANK
        echo MPIR_CVAR_REDUCE_DEVICE_COLLECTIVE=1 > etc.$PMI_RANK/mpich.conf
        exec unshare -m sh -c 'mount --bind etc.$PMI_RANK /etc && exec ./ordinary'"#,
    );
    if !rig.release.starts_with("MPICH 4") {
        cases.push(("", &configured, "DEVICE_COLLECTIVE=1"));
    }
    if rig.release.starts_with("MVAPICH") {
        cases.push((
            "export MVP_REDUCE_INTRA_ALGORITHM=binomial",
            program,
            "MVP_",
        ));
    }
    check(
        &rig,
        SOURCE,
        &sample(&cases, rig.release.starts_with("MPICH 5")),
    );
}

on_each!(intels_pins_stay: intel);
fn intels_pins_stay(rig: Rig) {
    ship(&rig);
    let dump = "export I_MPI_ADJUST_REDUCE=3 I_MPI_TUNING_BIN_DUMP=$PWD/theirs.dat";
    succeed(&mut job(&rig, dump, "./ordinary"));
    let cases = [
        (
            "export I_MPI_TUNING_BIN=$PWD/theirs.dat",
            "./ordinary",
            "theirs.dat",
        ),
        (
            "",
            "-env I_MPI_ADJUST_REDUCE 3 ./ordinary",
            "I_MPI_ADJUST_REDUCE=3",
        ),
    ];
    check(&rig, SOURCE, &cases);
}
