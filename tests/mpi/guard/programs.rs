//! The ways in which a program starts its library, and what else is in its process.

use std::fs;
use std::process::Command;

use colltune_decision_tables::Collective;
use colltune_libraries::openmpi::OPENMPI4;

use super::{SOURCE, run, ship, source_file, untuned_and_tuned};
use crate::common::{folder_from, full};
use crate::obeyed::{ship_threshold, unlike_reduces};
use crate::rig::{Rig, expect, succeed};

fn compile(rig: &Rig, line: &str) {
    let mut shell = Command::new("bash");
    shell.current_dir(rig.path("")).args(["-ec", line]);
    succeed(shell.env("TESTS", source_file("")));
}

on_each!(every_way_to_start_is_tuned_and_leaks_nothing: openmpi4 openmpi5 mpich4 mpich5 mvapich intel);
fn every_way_to_start_is_tuned_and_leaks_nothing(rig: Rig) {
    ship(&rig);
    let [_, tuned] = untuned_and_tuned(&rig, "", "./ordinary");
    let mut starts = vec!["tools"];
    starts.extend((rig.target != OPENMPI4).then_some("session"));
    starts.extend(["thread", "pmpi"].into_iter().filter(|_| full()));
    for start in starts {
        let job = run(&rig, SOURCE, &format!("./ordinary {start} env"));
        assert_eq!(job.fingerprints, tuned, "{start}");
        assert!(job.text.contains("\nLD_PRELOAD="), "{}", job.text);
        for part in ["coll_tuned", "JSON_FILE", "DEVICE_COLL", "ADJUST", "SERVED"] {
            assert!(!job.text.contains(part), "{part} leaks:\n{}", job.text);
        }
    }
}

on_each!(a_job_whose_release_has_gone_runs_untuned: openmpi4 openmpi5 mpich4 mpich5 mvapich intel);
fn a_job_whose_release_has_gone_runs_untuned(rig: Rig) {
    let untuned = run(&rig, "", "./ordinary").fingerprints;
    let file = rig.target.file_name();
    for (damage, words) in [
        (format!("rm $RELEASE/{file}"), "is missing"),
        (format!("truncate -s -9 $RELEASE/{file}"), "or changed"),
        ("rm -r ship".into(), "cannot be preloaded"),
    ] {
        let first = format!("RELEASE={}\n{SOURCE}\n{damage}", ship(&rig).display());
        let job = run(&rig, &first, "./ordinary");
        assert_eq!(job.fingerprints, untuned, "{damage}");
        assert!(job.text.contains(words), "{}", job.text);
    }
}

on_each!(another_tools_preload_works_in_either_order: openmpi4 mpich5);
fn another_tools_preload_works_in_either_order(rig: Rig) {
    ship(&rig);
    compile(&rig, "cc -shared -fPIC $TESTS/tool.c -o tool.so");
    let [_, tuned] = untuned_and_tuned(&rig, "", "./ordinary");
    let tool = "export LD_PRELOAD=$PWD/tool.so${LD_PRELOAD:+ $LD_PRELOAD}";
    for first in [format!("{tool}\n{SOURCE}"), format!("{SOURCE}\n{tool}")] {
        let job = run(&rig, &first, "./ordinary");
        assert_eq!(job.fingerprints, tuned, "{first}");
        assert_eq!(
            job.text.matches("the tool saw MPI_Init").count(),
            5,
            "{first}"
        );
    }
}

on_each!(the_table_that_was_put_in_force_last_serves_alone: mpich4);
fn the_table_that_was_put_in_force_last_serves_alone(rig: Rig) {
    let [small, large] = unlike_reduces(&rig);
    ship_threshold(&rig, Collective::Reduce, [large, small]);
    fs::rename(rig.path("ship"), rig.path("earlier")).unwrap();
    ship(&rig);
    let [_, tuned] = untuned_and_tuned(&rig, "", "./ordinary");
    let first = format!("export COLLTUNE_UNPIN=1; . earlier/env.sh; {SOURCE}");
    let job = run(&rig, &first, "./ordinary");
    assert_eq!(job.fingerprints, tuned);
    assert!(!job.text.contains("colltune"), "{}", job.text);
}

on_each!(the_standards_abi_runs_untuned: mpich5);
fn the_standards_abi_runs_untuned(rig: Rig) {
    ship(&rig);
    let prefix = folder_from("COLLTUNE_TEST_MPIS").join("mpich5");
    let line =
        "cc -DMPI_ABI -I@/include $TESTS/ordinary.c -L@/lib -Wl,-rpath,@/lib -lmpi_abi -o abi";
    compile(&rig, &line.replace('@', &prefix.to_string_lossy()));
    let job = run(
        &rig,
        &format!("{SOURCE}; export COLLTUNE_VERBOSE=1"),
        "./abi",
    );
    assert_eq!(job.fingerprints, run(&rig, "", "./abi").fingerprints);
    assert!(job.text.contains("unknown ABI"), "{}", job.text);
}

on_each!(programs_without_mpi_are_left_alone: mpich4);
fn programs_without_mpi_are_left_alone(rig: Rig) {
    ship(&rig);
    // Two modules, each with a serial stand-in for MPI, such as solvers bring.
    compile(
        &rig,
        r#"echo 'int main(void) { return 0; }' | cc -fsanitize=address -xc - -o sanitized
        for n in 1 2; do
            echo "int MPI_Init(void *c, void *v) { return $n; }" | cc -shared -fPIC -xc - -o stub$n.so
            echo 'int MPI_Init(); int start(void) { return MPI_Init(0, 0); }' |
                cc -shared -fPIC -xc - -xnone $PWD/stub$n.so -o module$n.so
        done"#,
    );
    let python = "import ctypes; a, b = (ctypes.CDLL(f'./module{n}.so') for n in (1, 2)); \
                  print('started', a.start(), b.start())";
    let line =
        format!("{SOURCE}; ASAN_OPTIONS=detect_leaks=0 ./sanitized; python3 -c \"{python}\"");
    let mut shell = Command::new("bash");
    shell.current_dir(rig.path("")).args(["-ec", &line]);
    expect(&mut shell, 0, "started 1 2");
}

on_each!(intel_gets_the_values_for_the_jobs_real_size: intel);
fn intel_gets_the_values_for_the_jobs_real_size(rig: Rig) {
    ship(&rig);
    let [_, tuned] = untuned_and_tuned(&rig, "", "./ordinary");
    let job = run(&rig, &format!("set -- 99; {SOURCE}"), "./ordinary");
    assert_eq!(job.fingerprints, tuned);

    let table = fs::read_to_string(rig.path("table.yaml")).unwrap();
    fs::write(rig.path("small.yaml"), table.replace("2 to 5", "2 to 4")).unwrap();
    rig.ship_file("small.yaml");
    let job = run(&rig, &format!("set -- 4; {SOURCE}"), "./ordinary");
    assert_eq!(job.fingerprints, run(&rig, "", "./ordinary").fingerprints);
}
