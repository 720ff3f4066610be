//! What lint finds in each library's format, and how the readers take it.

use std::collections::BTreeSet;
use std::path::Path;

use colltune_decision_tables::Assumption;
use colltune_decision_tables::Collective;
use colltune_libraries::Target;
use colltune_libraries::formats::Tuning;
use colltune_libraries::formats::diff::diff;
use colltune_libraries::formats::lint::{LintFinding, LintOptions, LintSeverity, lint};
use colltune_libraries::openmpi::{OPENMPI4, OPENMPI5};
use fastrand::Rng;

use crate::{cell, mpich};

const RULES: &str = "1\n7\n3\n1 1\n0 0 0 0\n4 2\n0 6 0 0\n65536 2 2 0\n5 1\n0 0 0 0\n";

pub fn findings(
    text: &str,
    target: Option<Target>,
    assume: &BTreeSet<Assumption>,
    severity: LintSeverity,
) -> Vec<String> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, text).unwrap();
    let options = LintOptions {
        target,
        library: None,
        library_file: None,
        assume,
    };
    let found = match lint(file.path(), options) {
        Ok(report) => report.findings.into_iter(),
        Err(unknown) => return vec![unknown.cause],
    };
    let text = |finding: LintFinding| format!("{}: {}", finding.line.unwrap_or(0), finding.cause);
    found
        .filter(|finding| finding.severity == severity)
        .map(text)
        .collect()
}

pub fn faults(text: &str, target: Option<Target>, assume: &BTreeSet<Assumption>) -> Vec<String> {
    findings(text, target, assume, LintSeverity::Fault)
}

#[track_caller]
pub fn assert_fault(text: &str, line: usize, cause: &str) {
    let found = faults(text, None, &BTreeSet::new());
    let fits = |fault: &String| fault.starts_with(&format!("{line}: ")) && fault.contains(cause);
    assert!(
        found.iter().any(fits),
        "no `{cause}` on line {line}: {found:#?}"
    );
}

pub fn pick(text: &str, collective: Collective, procs: u32, bytes: u64) -> String {
    let tuning = Tuning::parse(text, Path::new("file"), None).unwrap();
    let decision = tuning.lookup(&collective, cell(procs, bytes));
    format!("{}, {}", decision.choice, decision.rule)
}

#[test]
fn open_mpi_faults_have_their_line() {
    for (right, wrong, line, cause) in [
        ("65536", "64K", 8, "reads `64K` as 64"),
        ("65536", "0100", 8, "reads `0100` as 64"),
        ("65536", "0", 8, "unreachable"),
        ("0 6 0 0", "8 6 0 0", 7, "ignores the whole file"),
        ("0 6 0 0", "0 -6 0 0", 7, "ignores the whole file"),
        ("0 6 0 0", "0 10 0 0", 7, "no bcast algorithm 10"),
        ("0 6 0 0", "0 6 0 8192", 7, "--assume same-datatypes"),
        (
            "0 6 0 0\n65536 2 2 0",
            "0 6 0\n65536 2 2 0 0",
            7,
            "across lines",
        ),
        ("\n3\n", "\n2\n", 9, "ignores the rest"),
        ("\n3\n", "\n4\n", 10, "the file ends where"),
        ("5 1", "3 1", 9, "follows the one for 4"),
        ("\n7\n", "\n11\n", 8, "spreads to allreduce"),
        ("\n7\n", "\n9\n", 8, "hang at this threshold"),
        ("\n7\n", "\n0\n", 7, "two_proc fails"),
        ("\n7\n", "\n10\n", 2, "does not run gatherv"),
        ("\n7\n", "\n22\n", 2, "no collective has id 22"),
        ("1\n7\n", "2\n7 0\n7\n", 2, "on line 3 replace these"),
    ] {
        assert_fault(&RULES.replacen(right, wrong, 1), line, cause);
    }
    let nothing = BTreeSet::new();
    let version_2 = format!("rule-file-version-2\n{}", RULES.replace("2 2 0", "2 2 0 8"));
    assert_eq!(faults(&version_2, Some(OPENMPI5), &nothing), [""; 0]);
    assert!(
        faults(&version_2, Some(OPENMPI4), &nothing)
            .concat()
            .contains("version mark")
    );
    for harmless in [
        format!("\u{feff}{RULES}"),
        RULES.replace('\n', "\r\n"),
        RULES.replace('\n', " "),
        RULES.replace(' ', ","),
    ] {
        assert_eq!(faults(&harmless, None, &nothing), [""; 0]);
        assert!(pick(&harmless, Collective::Bcast, 4, 65536).starts_with("chain (fanout=2), line"));
    }
}

#[test]
fn open_mpi_blocks_reach_both_ways() {
    let unguarded = "1\n7 1\n8 1\n0 6 0 0\n";
    assert_eq!(pick(unguarded, Collective::Bcast, 2, 8), "binomial, line 4");
    let warnings = findings(unguarded, None, &BTreeSet::new(), LintSeverity::Warning).concat();
    assert!(warnings.contains("fewer than 8 procs") && warnings.contains("leaks to every job"));
}

pub fn with_reduce(intra: &str) -> String {
    let mut tree = mpich::default_tree();
    tree["collective=reduce"]["comm_type=intra"] = "HERE".into();
    tree.to_string()
        .replace("\"HERE\"", &format!("{{\n{intra}}}"))
        .replace("LEAF", r#"{"algorithm=MPIR_Reduce_intra_binomial": {}}"#)
}

#[test]
fn mpich_faults_have_their_line() {
    for (intra, line, cause) in [
        (r#""comm_size<=4": LEAF"#, 2, "the last of its object"),
        (r#""is_commutative=yes": LEAF"#, 2, "the last of its object"),
        (
            "\"comm_size=any\": LEAF,\n\"comm_size=pow2\": LEAF",
            2,
            "not the last",
        ),
        (
            "\"avg_msg_size<=64K\": LEAF,\n\"avg_msg_size=any\": LEAF",
            2,
            "no test that MPICH reads",
        ),
        (
            "\"comm_size<=8\": LEAF,\n\"comm_size<=4\": LEAF, \"comm_size=any\": LEAF",
            3,
            "unreachable",
        ),
        (
            "\"comm_size<=8\": LEAF,\n\"comm_size<=8\": LEAF, \"comm_size=any\": LEAF",
            3,
            "appears twice",
        ),
        (
            "\"is_block_regular=yes\": LEAF,\n\"is_block_regular=no\": LEAF",
            2,
            "not defined for reduce",
        ),
        (
            r#""algorithm=MPIR_Bcast_intra_binomial": {}"#,
            2,
            "no algorithm for reduce",
        ),
        (
            r#""algorithm=MPIR_Reduce_intra_binomal": {}"#,
            2,
            "no algorithm of MPICH",
        ),
        (
            r#""algorithm=MPIR_Reduce_intra_reduce_scatter_gather": {}"#,
            2,
            "`is_op_built_in=yes`",
        ),
        (r#""comm_size=any": 3"#, 2, "expected an object"),
    ] {
        assert_fault(&with_reduce(intra), line, cause);
    }
    assert_fault(
        r#"{"collective=bcast": {"algorithm=MPIR_Bcast_intra_binomial": {}}}"#,
        1,
        "lacks 43",
    );
    assert_fault(
        &r#"{"collective=bcast":"#.repeat(100_000),
        1,
        "nested more than 32",
    );
    let late = with_reduce(
        r#""avg_msg_size<=8": {"comm_size<4": LEAF, "comm_size=any": {"algorithm=MPIR_Reduce_allcomm_nb": {}}}, "avg_msg_size=any": LEAF"#,
    );
    assert_eq!(faults(&late, None, &BTreeSet::new()), [""; 0]);
    assert_eq!(pick(&late, Collective::Reduce, 4, 8), "binomial, line 2");
    assert_eq!(pick(&late, Collective::Reduce, 5, 8), "nb, line 2");
}

#[test]
fn a_guard_that_only_mvapich_omits_is_a_fault_in_other_trees() {
    let leaf = |name: &str| serde_json::json!({format!("algorithm=MPIR_{name}"): {}});
    let mut tree = mpich::default_tree();
    tree["collective=allreduce"]["comm_type=intra"] = serde_json::json!({
        "is_op_built_in=yes": leaf("Allreduce_intra_reduce_scatter_allgather"),
        "is_op_built_in=no": leaf("Allreduce_intra_recursive_doubling"),
    });
    assert_fault(&tree.to_string(), 1, "`count<pow2`");
    tree["collective=gather"]["comm_type=intra"] = leaf("Gather_intra_osu_direct");
    assert_eq!(faults(&tree.to_string(), None, &BTreeSet::new()), [""; 0]);
}

#[test]
fn intel_values_are_read_as_the_library_reads_them() {
    let script = |value: &str| format!("# ours\nexport I_MPI_ADJUST_ALLREDUCE='{value}'\n");
    for (value, procs, bytes, preset, fault) in [
        ("7:0-400;3:401-2147483647", 4, 401, "preset3", ""),
        ("7:400;3", 4, 400, "preset7", ""),
        ("7:400-404;3", 4, 4, "preset7", "lower bounds are ignored"),
        ("3:0-4000;7:400-404", 4, 400, "preset3", "unreachable"),
        ("7:0-400", 4, 4000, "preset7", "leaks past 400 bytes"),
        (
            "7:0-9999@4-4;8:0-9999@5-5",
            3,
            8,
            "preset7",
            "also runs below 4 procs",
        ),
        (
            "7:0-400@4;8:401-9999@4",
            4,
            8,
            "preset8",
            "ranges of bytes do not work",
        ),
        ("7:404-", 4, 8, "default", "ignores"),
        ("99", 4, 8, "preset99", "no preset 99"),
    ] {
        assert!(
            pick(&script(value), Collective::Allreduce, procs, bytes).starts_with(preset),
            "{value}"
        );
        let found = faults(&script(value), None, &[Assumption::BasicDatatypes].into());
        match fault {
            "" => assert_eq!(found, [""; 0]),
            _ => assert!(
                found
                    .iter()
                    .any(|it| it.starts_with("2: ") && it.contains(fault)),
                "{found:?}"
            ),
        }
    }
    assert_fault(
        "export I_MPI_ADJUST_BCAST=1:0-400;3",
        1,
        "the shell ends the value",
    );
    assert_fault("export I_MPI_ADJUST_GATHER=4", 1, "preset 4 is unsafe");
    assert_fault(
        "export I_MPI_ADJUST_BCSAT=1",
        1,
        "ignores I_MPI_ADJUST_BCSAT",
    );
    assert_eq!(
        pick("-genv I_MPI_ADJUST_BCAST 3", Collective::Bcast, 2, 8),
        "preset3, line 1"
    );
}

#[test]
fn a_tables_faults_have_their_line() {
    let yaml = "version: 1\nsource: {runtime: openmpi4}\ncollectives:\n  bcast:\n    rules:\n    - use: binomial\n  \
                reduce:\n    rules:\n    - {if: bytes < 8, use: linear}\n    - use: binomial\n";
    assert_fault(yaml, 10, "reduce.2 uses binomial");
    assert_eq!(
        faults(yaml, None, &[Assumption::Commutative].into()),
        [""; 0]
    );
    assert_fault(&yaml[..yaml.len() - 20], 9, "cut short");
}

#[test]
fn no_damage_makes_a_reader_panic() {
    let samples = [
        RULES.to_owned(),
        with_reduce(r#""avg_msg_size<=8": LEAF, "count<pow2": LEAF, "total_msg_size=any": LEAF"#),
        "1\nbcast 1\nglobal_communicator 1\n1 2\n0 han @simple\n400 tuned\n".to_owned(),
        "if a; then cat <<E\n'\nE\nfi\nA=\"$B\" I_MPI_ADJUST_BCAST=1 mpirun \\\n -genv I_MPI_ADJUST_REDUCE 2\n".to_owned(),
        "colltune_adjust 2 4 I_MPI_ADJUST_BCAST='7:0-400@2-3,9;3'\n".to_owned(),
        include_str!("../../../decision-tables/tests/tables/version-1.yaml").to_owned(),
    ];
    let insertions = [
        "é",
        "0",
        "0x",
        "-",
        "99999999999999999999",
        "4294967295",
        "\n",
        "#",
        "\"",
        "=",
        "<",
        "\0",
    ];
    let mut rng = Rng::with_seed(5);
    for sample in samples.iter().cycle().take(1200) {
        let mut text = sample.clone();
        let at = rng.usize(..text.len());
        text.replace_range(
            at..text.len().min(at + rng.usize(..3)),
            insertions[rng.usize(..insertions.len())],
        );
        let found = [LintSeverity::Fault, LintSeverity::Unclear]
            .map(|it| findings(&text, None, &Assumption::ALL.into(), it))
            .concat();
        match Tuning::parse(&text, Path::new("file"), None) {
            Ok(tuning) if rng.u8(..8) == 0 => assert_eq!(diff(&tuning, &tuning).differences, []),
            Ok(_) => {}
            Err(error) => assert!(
                !found.is_empty(),
                "lint passes what lookup refuses: {error}"
            ),
        }
    }
}
