//! What a layer between a program and its library can get wrong.

use std::fs;
use std::process::Command;

use colltune_decision_tables::Collective;

use super::{environment, ship, tables};
use crate::common::folder_from;
use crate::rig::{Rig, expect, succeed};

fn shell(rig: &Rig, line: &str) {
    succeed(
        Command::new("bash")
            .current_dir(rig.path(""))
            .args(["-ec", line]),
    );
}

/// Runs `traps.c` under the shipped table.
fn tuned(rig: &Rig, procs: u32, nodes: u32, words: &str) -> Command {
    let mut job = rig.job(Some("ship"), procs, "traps");
    job.args(words.split(' ')).envs(environment(rig, nodes));
    job
}

on_each!(legal_programs_behave_as_they_do_untuned: openmpi4 openmpi5 mpich4 mpich5 mvapich intel);
fn legal_programs_behave_as_they_do_untuned(rig: Rig) {
    let words = "progress datatypes arguments finalize";
    let visible = |text: String| {
        Vec::from_iter(
            text.lines()
                .filter(|it| it.starts_with("class") || it.starts_with("handled"))
                .map(String::from),
        )
    };
    let untuned = visible(succeed(rig.job(None, 2, "traps").args(words.split(' '))));
    assert_eq!(untuned.len(), 8);
    for table in tables(&rig) {
        ship(&rig, table);
        assert_eq!(
            visible(expect(
                &mut tuned(&rig, 2, 1, &format!("{words} communicators warm")),
                0,
                "bcast ran "
            )),
            untuned
        );
        assert_eq!(
            visible(expect(
                &mut tuned(&rig, 5, 2, &format!("{words} bits")),
                0,
                "bcast ran "
            )),
            untuned
        );
        expect(&mut tuned(&rig, 3, 2, "threads"), 0, "allreduce ran ");
    }
}

on_each!(communicators_of_many_ranks_come_and_go: openmpi4 mpich4);
fn communicators_of_many_ranks_come_and_go(rig: Rig) {
    ship(&rig, 3);
    expect(
        &mut tuned(&rig, 4, 4, "communicators warm"),
        0,
        "allreduce ran ",
    );
}

on_each!(the_host_never_touches_gpu_memory: openmpi4 mpich4);
fn the_host_never_touches_gpu_memory(rig: Rig) {
    ship(&rig, 3);
    shell(&rig, "cc -shared -xc /dev/null -o libcuda.so.1");
    let text = expect(
        &mut tuned(&rig, 3, 1, "early_gpu"),
        0,
        "a rank has loaded a GPU runtime",
    );
    assert!(!text.contains(" ran "), "{text}");
    // The kernel would read the made-up GPU's memory for a peer, outside the library's calls.
    expect(
        tuned(&rig, 3, 1, "gpu").env("UCX_TLS", "self,posix"),
        0,
        "bcast ran ",
    );
}

on_each!(a_communicator_with_another_jobs_process_keeps_the_library: openmpi4);
fn a_communicator_with_another_jobs_process_keeps_the_library(rig: Rig) {
    ship(&rig, 0);
    expect(&mut tuned(&rig, 2, 1, "stranger"), 0, " in 1 calls");
}

on_each!(a_call_within_the_librarys_own_collective_is_passed_on: openmpi4);
fn a_call_within_the_librarys_own_collective_is_passed_on(rig: Rig) {
    fs::write(
        rig.path("table.yaml"),
        "version: 1\ncollectives: {bcast: {rules: [use: linear]}}",
    )
    .unwrap();
    succeed(&mut rig.plain("ship table.yaml --to preload --out ship"));
    // It stands for a library whose allreduce calls its own reduce and broadcast by name.
    shell(
        &rig,
        r#"echo '#include <mpi.h>
        int MPI_Allreduce(const void *in, void *out, int n, MPI_Datatype type, MPI_Op op, MPI_Comm comm) {
            return PMPI_Reduce(in, out, n, type, op, 0, comm) || PMPI_Bcast(out, n, type, 0, comm);
        }
        int PMPI_Get_library_version(char *text, int *length) { return MPI_Get_library_version(text, length); }' |
            mpicc.openmpi -shared -fPIC -xc - -o inner.so"#,
    );
    let text = expect(
        tuned(&rig, 2, 1, "datatypes").env("LD_PRELOAD", rig.path("inner.so")),
        0,
        "bcast ran linear in 2 calls",
    );
    assert_eq!(text.matches(" ran ").count(), 2, "{text}");
}

on_each!(another_tool_sees_every_call_in_either_order: openmpi4 mpich5);
fn another_tool_sees_every_call_in_either_order(rig: Rig) {
    ship(&rig, 0);
    shell(
        &rig,
        &format!(
            "cc -shared -fPIC {}/tests/mpi/tool.c -o tool.so",
            env!("CARGO_MANIFEST_DIR")
        ),
    );
    let tool = rig.path("tool.so");
    let after = expect(
        tuned(&rig, 2, 1, "finalize").env("LD_PRELOAD", &tool),
        0,
        " in 2 calls",
    );
    fs::create_dir(rig.path("first")).unwrap();
    fs::write(
        rig.path("first/env.sh"),
        format!(". ship/env.sh; LD_PRELOAD={}:$LD_PRELOAD", tool.display()),
    )
    .unwrap();
    let before = expect(
        rig.job(Some("first"), 2, "traps")
            .arg("finalize")
            .env("COLLTUNE_VERBOSE", "1"),
        0,
        " in 2 calls",
    );
    assert_eq!(
        [after, before].map(|it| it.matches("the tool saw MPI_Allreduce").count()),
        [4, 4]
    );
}

on_each!(a_pin_keeps_the_librarys_algorithm: openmpi4 openmpi5 mpich4 intel);
fn a_pin_keeps_the_librarys_algorithm(rig: Rig) {
    ship(&rig, 0);
    let pin = rig.pin(
        &Collective::Bcast,
        if rig.release.starts_with("Intel") {
            "preset1"
        } else {
            "binomial"
        },
    );
    let text = expect(
        tuned(&rig, 2, 1, "datatypes").envs(pin.clone()),
        0,
        "is pinned",
    );
    assert!(!text.contains(" ran "), "{text}");
    expect(
        tuned(&rig, 2, 1, "datatypes")
            .envs(pin)
            .env("COLLTUNE_UNPIN", "1"),
        0,
        "bcast ran ",
    );
}

on_each!(the_standards_abi_is_passed_on_untouched: mpich5);
fn the_standards_abi_is_passed_on_untouched(rig: Rig) {
    ship(&rig, 0);
    let prefix = folder_from("COLLTUNE_TEST_MPIS").join("mpich5");
    let line = "cc -DMPI_ABI -I@/include ROOT/tests/mpi/traps.c -L@/lib -Wl,-rpath,@/lib -lmpi_abi -o traps";
    shell(
        &rig,
        &line
            .replace('@', &prefix.to_string_lossy())
            .replace("ROOT", env!("CARGO_MANIFEST_DIR")),
    );
    expect(&mut tuned(&rig, 2, 1, "datatypes bits"), 0, "unknown ABI");
}

on_each!(a_library_with_crays_banner_is_served_and_swept: mpich4);
fn a_library_with_crays_banner_is_served_and_swept(rig: Rig) {
    ship(&rig, 0);
    shell(
        &rig,
        r#"echo 'int sprintf(char *, const char *, ...);
        int PMPI_Get_library_version(char *text, int *length) {
            return *length = sprintf(text, "MPI VERSION    : CRAY MPICH version 8.1.29.34 (ANL base 3.4a2)\n"), 0;
        }
        int MPI_Get_library_version(char *text, int *length) { return PMPI_Get_library_version(text, length); }' |
            cc -shared -fPIC -xc - -Wl,--no-as-needed -lmpich -o libmpi_cray.so.12"#,
    );
    expect(
        tuned(&rig, 2, 1, "datatypes").env("LD_PRELOAD", rig.path("libmpi_cray.so.12")),
        0,
        "bcast ran ",
    );
    let sweep =
        "sweep --library libmpi_cray.so.12 --procs 2 --sizes 8 --collectives bcast --out run";
    expect(&mut rig.colltune(sweep), 2, "tune it with --via preload");
    expect(
        &mut rig.colltune(&format!("{sweep} --via preload")),
        0,
        "Swept Cray MPICH 8.1.29 via preload",
    );
}
