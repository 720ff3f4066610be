//! Other people's tests and applications, under tables that make each algorithm run.

use std::fs;
use std::path::Path;
use std::process::Command;

use super::{environment, ship, tables};
use crate::common::{folder_from, full};
use crate::rig::{Rig, expect, outcome, succeed};

/// A program that is not one of this folder's, on ranks that seem to lie on two nodes.
fn job(rig: &Rig, ship: Option<&str>, procs: u32, program: &Path) -> Command {
    let mut job = rig.job(ship, procs, &program.to_string_lossy());
    job.envs(environment(rig, 2));
    job
}

on_each!(mpichs_collective_tests_pass: mpich4 openmpi4);
/// The tests that call one of the three collectives, each at the counts of ranks that MPICH's own list gives.
fn mpichs_collective_tests_pass(rig: Rig) {
    let suite = folder_from("COLLTUNE_TEST_MPIS").join("suites/mpich");
    let defined = ["STRING", "STDARG", "STDINT", "STDLIB", "UNISTD", "SYS_TIME"]
        .map(|it| format!("#define HAVE_{it}_H 1\n"));
    fs::write(
        rig.path("mpitestconf.h"),
        defined.concat() + "#define THREAD_PACKAGE_NAME THREAD_PACKAGE_NONE\n",
    )
    .unwrap();
    // The datatype pools include "../dtpoolsconf.h".
    fs::create_dir(rig.path("below")).unwrap();
    fs::write(rig.path("dtpoolsconf.h"), "").unwrap();
    let compile = |arguments: &str| {
        let line = format!(
            "{} -w -DOMPI_OMIT_MPI1_COMPAT_DECLS=0 -I. -Ibelow -I{}/include -I{1}/dtpools/include {arguments}",
            rig.compiler(),
            suite.display()
        );
        succeed(
            Command::new("sh")
                .current_dir(rig.path(""))
                .args(["-c", &line]),
        );
    };
    compile(&format!(
        "-c {}/util/mtest.c {0}/util/mtest_common.c {0}/util/mtest_single.c {0}/dtpools/src/*.c",
        suite.display()
    ));
    let list = fs::read_to_string(suite.join("coll/testlist.in")).unwrap();
    let source = |name: &str| suite.join(format!("coll/{name}.c"));
    let mut tests = Vec::from_iter(
        list.lines()
            .map(|line| Vec::from_iter(line.split_whitespace()))
            .filter(|words| {
                let text = words
                    .first()
                    .and_then(|name| fs::read_to_string(source(name)).ok())
                    .unwrap_or_default();
                ["Bcast(", "Reduce(", "Allreduce("]
                    .iter()
                    .any(|call| text.contains(call))
                    && words[1].parse::<u32>().is_ok_and(|it| it <= 10)
            }),
    );
    assert!(tests.len() > 40, "{tests:?}");
    fastrand::Rng::with_seed(rig.number() as u64).shuffle(&mut tests);
    tests.truncate(if full() { usize::MAX } else { 6 });
    let (tables, mut ran) = (tables(&rig), 0);
    for (turn, words) in tests.iter().enumerate() {
        ship(&rig, tables[turn % tables.len()]);
        compile(&format!(
            "{} *.o -lm -o {}",
            source(words[0]).display(),
            words[0]
        ));
        let run = |ship| {
            let arguments = words.iter().filter_map(|it| it.strip_prefix("arg="));
            outcome(job(&rig, ship, words[1].parse().unwrap(), &rig.path(words[0])).args(arguments))
                .1
        };
        let text = run(Some("ship"));
        assert!(
            text.contains("No Errors") || !run(None).contains("No Errors"),
            "{words:?}: {text}"
        );
        ran += usize::from(text.contains("No Errors") && text.contains(" ran "));
    }
    assert!(
        2 * ran >= tests.len(),
        "only {ran} of {} ran an algorithm",
        tests.len()
    );
}

on_each!(mpi4pys_collective_tests_pass: openmpi4 mpich4);
/// mpi4py opens its library with `RTLD_LOCAL`, and calls the large-count functions if it finds them.
fn mpi4pys_collective_tests_pass(rig: Rig) {
    let mpis = folder_from("COLLTUNE_TEST_MPIS");
    let pattern = if full() {
        "test_cco_*.py"
    } else {
        "test_cco_buf.py"
    };
    for table in tables(&rig) {
        ship(&rig, table);
        let mut tests = job(
            &rig,
            Some("ship"),
            2 + table as u32,
            &mpis.join("mpi4py/bin/python"),
        );
        tests
            .args(["-B", "-m", "unittest", "discover", "-p", pattern, "-s"])
            .arg(mpis.join("suites/mpi4py"));
        let text = succeed(tests.envs(rig.mpi4py_variables()));
        assert!(
            ["bcast", "reduce", "allreduce"]
                .iter()
                .all(|it| text.contains(&format!(": {it} ran "))),
            "{text}"
        );
    }
}

on_each!(scalapacks_fortran_checks_pass: openmpi4 mpich4);
fn scalapacks_fortran_checks_pass(rig: Rig) {
    let flavour = if rig.is_open_mpi() {
        "openmpi"
    } else {
        "mpich"
    };
    let folder = Path::new("/usr/lib").join(format!(
        "{}-linux-gnu/scalapack/{flavour}-tests",
        std::env::consts::ARCH
    ));
    fs::copy(folder.join("LU.dat"), rig.path("LU.dat")).unwrap();
    for table in tables(&rig) {
        ship(&rig, table);
        let text = expect(
            &mut job(&rig, Some("ship"), 4, &folder.join("xdlu")),
            0,
            "240 tests completed and passed",
        );
        assert!(
            text.contains("bcast ran ") && text.contains("allreduce ran "),
            "{text}"
        );
    }
}

/// A melting crystal, whose total energy must stay and whose atoms must not be lost.
const MELT: &str = r#"lattice fcc 0.8442
region box block 0 6 0 6 0 6
create_box 1 box
create_atoms 1 box
mass 1 1.0
velocity all create 1.44 87287 loop geom
pair_style lj/cut 2.5
pair_coeff 1 1 1.0 1.0 2.5
pair_modify shift yes
neigh_modify delay 0
fix 1 all nve
thermo 10
run 0
variable before equal $(etotal)
run 200
if "$(abs(etotal-v_before)) > 0.002 || $(atoms) != 864" then "quit 1"
print "The energy is conserved.""#;

on_each!(lammps_conserves_its_energy: openmpi4);
fn lammps_conserves_its_energy(rig: Rig) {
    fs::write(rig.path("in.melt"), format!("{MELT}\n")).unwrap();
    for table in tables(&rig) {
        ship(&rig, table);
        let mut lammps = job(
            &rig,
            Some("ship"),
            5 - table as u32,
            "/usr/bin/lmp".as_ref(),
        );
        let text = expect(
            lammps.args(["-in", "in.melt"]),
            0,
            "The energy is conserved.",
        );
        assert!(
            text.contains("bcast ran ") && text.contains("allreduce ran "),
            "{text}"
        );
    }
}
