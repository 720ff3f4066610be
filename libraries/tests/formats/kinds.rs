//! colltune answers only for the files, and the parts of files, that it understands.

use std::collections::BTreeSet;
use std::path::Path;

use colltune_decision_tables::Collective;
use colltune_libraries::formats::Tuning;
use colltune_libraries::formats::lint::LintSeverity;
use colltune_libraries::intel::INTEL;
use colltune_libraries::mpich::MPICH;
use colltune_libraries::openmpi::OPENMPI5;

use crate::cell;
use crate::export::{one, try_export};
use crate::lint::{assert_fault, faults, findings, pick, with_reduce};

/// What a reduce gets, or why there is no answer.
fn answer(text: &str) -> Result<String, String> {
    let (origin, reduce) = (Path::new("file"), &Collective::Reduce);
    let tuning = Tuning::parse(text, origin, None).map_err(|error| error.cause)?;
    tuning
        .check_understood(reduce, origin)
        .map_err(|error| error.cause)?;
    Ok(tuning.lookup(reduce, cell(4, 1024)).choice.to_string())
}

#[track_caller]
fn assert_unanswered(text: &str, cause: &str) {
    let found = answer(text);
    assert!(
        found.as_ref().is_err_and(|it| it.contains(cause)),
        "{text}\n{found:?}"
    );
}

#[test]
fn other_files_are_named_and_not_read() {
    for (text, kind) in [
        ("", "an empty file"),
        ("# nothing\n", "an empty file"),
        ("\x7fELF\0\x001\n7\n", "a binary file"),
        ("#!/bin/sh\nmpirun -n 4 ./app\n", "a script"),
        ("{\"ranks\": 4}", "JSON"),
        ("node1 slots=4\nnode2 slots=4\n", "text"),
        (
            "# OSU MPI Broadcast Latency Test\n1 2.31\n2 2.40\n4 2.44\n8 2.50\n16 2.61\n",
            "no format",
        ),
        ("# Size Time\n4 2.31\n", "no format"),
        (
            "#bytes #repetitions t_min t_max\n0 1000 0.03 0.04\n4 1000 1.1 1.2\n",
            "no format",
        ),
        ("procs,bytes,time\n2,4,8\n4,4,9\n", "text"),
        ("version: '3'\nservices: {}\n", "text"),
        ("export UCC_TL_UCP_TUNE=allreduce:0-4k:@0\n", "text"),
        ("pml = ucx\n", "Open MPI's settings"),
        (
            "mpirun --mca coll_tuned_bcast_algorithm 6 ./app\n",
            "pins bcast to binomial\n",
        ),
        (
            "setenv OMPI_MCA_coll_tuned_reduce_algorithm binomial\n",
            "which is unsafe",
        ),
        ("MVP_BCAST_INTRA_ALGORITHM=smp\n", "pins bcast to smp"),
        (
            "export I_MPI_TUNING_BIN=tuned.dat\n",
            "Intel MPI's settings",
        ),
        (
            r#"{"collectives": {"bcast": [{"rules": [{"alg": 2}]}]}}"#,
            "Open MPI 6",
        ),
        (
            r#"{"collective=bcast": {"algorithm=MPIDI_POSIX_mpi_bcast_release_gather": {}}}"#,
            "shared-memory",
        ),
    ] {
        assert_unanswered(text, kind);
    }
}

#[test]
fn export_leaves_a_components_file_and_a_launch_line_alone() {
    let device = r#"{"collective=bcast": {"composition=MPIDI_Bcast_intra_composition_alpha": {}}}"#;
    for (target, algorithm, existing, cause) in [
        (
            OPENMPI5,
            "binomial",
            "1 bcast 1 global_communicator 1 1 1 0 tuned",
            "HAN",
        ),
        (MPICH, "binomial", device, "device layer"),
        (
            INTEL,
            "1",
            "mpirun -genv I_MPI_ADJUST_BCAST 2 ./app",
            "what else this line does",
        ),
    ] {
        let table = one("bcast", &format!("rules: [use: {algorithm}]"));
        let error = try_export(&table, target, Some(existing)).unwrap_err();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn a_script_is_read_only_where_it_is_plain() {
    let script = |text: &str| text.replace("NAME", "I_MPI_ADJUST_REDUCE");
    for text in [
        "NAME=2",
        "NAME = 2",
        "export A=1 NAME='2' # not NAME=3",
        "NAME=2; export NAME\r\necho \"NAME is $NAME\"\r\nsrun ./app\r\n",
        "export NAME=1\nunset NAME\ndeclare -x NAME=2",
        "if true; then\n  a\nfi\nf() {\n  b\n}\nfor i in {1..3}; do c; done\nexport NAME=2",
        "case $1 in\n  a) b ;;\nesac\ncat <<E\nit's\nE\nexport NAME=2",
        "NAME=2 mpirun ./app",
        "export NAME=1\nmpiexec.hydra -n 4 \\\n  -genv NAME=2 ./app",
        "-genv NAME 2\n-n 4 ./app",
        "if {$a} {\n  b\n}\nsetenv NAME {1:0-8;2}",
        "-- it's NAME\nif a then\n  b()\nend\npushenv( 'NAME', \"1:0-8,9;2\" ) -- why",
    ] {
        assert_eq!(answer(&script(text)).as_deref(), Ok("preset2"), "{text}");
    }
    for (text, cause) in [
        (
            "if a; then export NAME=2; fi",
            "whether this line is reached",
        ),
        (
            "if [ \"${A}\" = 1 ]\nthen\n  export NAME=2\nfi",
            "whether this line is reached",
        ),
        (
            "export NAME=2\n[ -n \"$A\" ] && unset NAME",
            "whether this line is reached",
        ),
        ("f() {\n  export NAME=2\n}", "whether this line is reached"),
        (
            "case $1 in\na)\n  export NAME=2\n;;\nesac",
            "whether this line is reached",
        ),
        (
            "cat > job <<'E'\nexport NAME=2\nE",
            "whether this line is reached",
        ),
        (
            "if a then\n  setenv(\"NAME\", \"2\")\nend",
            "whether this line is reached",
        ),
        (
            "if {$a} {\n  setenv NAME 2\n}",
            "whether this line is reached",
        ),
        (
            "for a in 1 2; do\n  export NAME=$a\ndone",
            "the shell decides",
        ),
        ("export NAME=`cat best`", "the shell decides"),
        ("export I_MPI_ADJUST_$1=2", "cannot tell"),
        (": ${NAME:=2}", "no plain assignment"),
        ("setenv(\"NAME\", best)", "no plain assignment"),
        ("srun --export=ALL,NAME=2 ./app", "no plain assignment"),
        ("Set NAME=2 for large jobs.", "no plain assignment"),
        (
            "export NAME=1\nmpirun ./a\nexport NAME=2\nmpirun ./a",
            "changes after a launch",
        ),
        ("NAME=2 mpirun ./a\nmpirun ./b", "one launch of several"),
        ("NAME=2\nmpirun ./app", "does not export it"),
    ] {
        assert_unanswered(&script(text), cause);
    }
    assert_eq!(
        answer(&script("export NAME=1:0-8;2")).as_deref(),
        Ok("preset1")
    );
}

#[test]
fn what_another_release_may_know_gets_no_verdict() {
    for text in [
        with_reduce(r#""algorithm=MPIR_Reduce_intra_circ_graph": {}"#),
        with_reduce(r#""is_gpu_buffer=yes": LEAF, "comm_size=any": LEAF"#),
        with_reduce(r#""comm_size=any": LEAF,"#),
        with_reduce("// ours\n\"comm_size=any\": LEAF"),
        "1 bcast 1 global_communicator 1 1 1 0 xhc".into(),
        "1\n14\n1\n0 2\n0 1 0 0\n4096 2 0 0\n".into(),
    ] {
        let unclear = findings(&text, None, &BTreeSet::new(), LintSeverity::Unclear);
        assert!(unclear.concat().contains(": cannot tell"), "{text}");
        assert_eq!(faults(&text, None, &BTreeSet::new()), [""; 0]);
    }
    assert_unanswered(
        &with_reduce(r#""comm_sise<=4": LEAF, "comm_size=any": LEAF"#),
        "knows no test",
    );
}

#[test]
fn the_count_guard_is_implied_only_by_bounds_that_leave_no_call_out() {
    let tree = |procs: u32, test: &str| {
        with_reduce(&format!(
            r#""is_op_built_in=no": LEAF, "is_op_built_in=yes": {{"comm_size<={procs}": {{"{test}": LEAF,
            "count=any": {{"algorithm=MPIR_Reduce_intra_reduce_scatter_gather": {{}}}}}}, "comm_size=any": LEAF}}"#
        ))
    };
    for test in ["avg_msg_size<512", "count<=15", "total_msg_size<15872"] {
        assert_eq!(faults(&tree(31, test), None, &BTreeSet::new()), [""; 0]);
        assert_fault(&tree(32, test), 3, "`count<pow2`");
    }
}

#[test]
fn hans_faults_have_their_line() {
    let by_ids = "1\n11\n1\n2\n1\n1\n2\n0 3\n4096 6\n";
    assert_eq!(answer(by_ids).as_deref(), Ok("tuned"));
    let sound = "1\nbcast 1\nglobal_communicator 1\n1 2\n0 han @simple\n400 tuned\n";
    for (right, wrong, line, cause) in [
        ("1 2\n", "4 2\n", 4, "start at 4 procs"),
        ("1 2\n", "1 3\n", 6, "the file ends"),
        ("1 2\n", "1 1\n", 6, "ignores the rest"),
        ("400", "4K", 6, "expects a message size"),
        ("400", "0", 6, "unreachable"),
        ("global_communicator", "intra_node", 5, "its own step"),
    ] {
        assert_fault(&sound.replacen(right, wrong, 1), line, cause);
    }
}

#[test]
fn a_request_limit_hides_no_hazard() {
    let rules = "rule-file-version-2\n1\n11\n1\n0 1\n0 5 0 0 8\n";
    assert_eq!(
        pick(rules, Collective::Reduce, 4, 8),
        "binomial (requests=8), line 6"
    );
    assert_fault(rules, 6, "is unsafe");
}
