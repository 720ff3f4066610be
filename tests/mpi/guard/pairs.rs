//! Each library's jobs under each library's table.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use tempfile::TempDir;

use super::{run, ship, source_file, untuned_and_tuned};
use crate::common::{folder_from, full};
use crate::rig::Rig;

/// A library with its shared object: under /usr/lib, or else among the installed ones.
type Library = (fn() -> Rig, &'static str);

const LIBRARIES: [Library; 6] = [
    (Rig::openmpi4, "libmpi.so.40"),
    (Rig::openmpi5, "openmpi5/lib/libmpi.so.40"),
    (Rig::mpich4, "libmpich.so.12"),
    (Rig::mpich5, "mpich5/lib/libmpi.so.12"),
    (Rig::mvapich, "mvapich/lib/libmpi.so.0"),
    (Rig::intel, "intel/lib/libmpi.so.12"),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Program {
    /// Outside Debian's two libraries, it finds its own through its RPATH.
    C,
    Python,
}

/// What a job script does first to run `program` on this library, and the launcher's last words.
fn start(rig: &Rig, library: &str, program: Program) -> (String, String) {
    if program == Program::C {
        return (String::new(), "./ordinary".into());
    }
    let installed = folder_from("COLLTUNE_TEST_MPIS");
    let variables = match library.contains('/') {
        true => rig.mpi4py_variables_for(&installed.join(library)),
        false => rig.mpi4py_variables(),
    };
    let first = variables.map(|(name, value)| format!("{name}={}", value.display()));
    let first = format!("export {}", first.join(" "));
    let (python, program) = (
        installed.join("mpi4py/bin/python"),
        source_file("ordinary.py"),
    );
    (first, format!("{} {}", python.display(), program.display()))
}

/// The ways to put the folder in `$SHIP` in force.
fn ways() -> [String; 3] {
    let by_module = |command: &Path| {
        let command = command.display();
        format!("eval \"$(MODULEPATH=$SHIP/modulefiles {command} bash load colltune-table)\"")
    };
    [
        ". $SHIP/env.sh 5".into(),
        by_module(Path::new("/usr/share/lmod/lmod/libexec/lmod")),
        by_module(&folder_from("COLLTUNE_TEST_MPIS").join("modules/bin/modulecmd")),
    ]
}

/// A sample takes the C program under its own table and under its nearest kin's, which would read
/// the same variables, and then two cases by chance.
fn cases(own: usize) -> Vec<(usize, usize, Program)> {
    const KIN: [usize; 6] = [1, 0, 3, 2, 2, 3];
    let all = (0..LIBRARIES.len()).flat_map(|table| (0..3).map(move |way| (table, way)));
    let all = all.flat_map(|(table, way)| [Program::C, Program::Python].map(|it| (table, way, it)));
    let mut rng = fastrand::Rng::with_seed(own as u64);
    match full() {
        true => all.collect(),
        false => vec![
            (own, rng.usize(..3), Program::C),
            (KIN[own], rng.usize(..3), Program::C),
            (own, rng.usize(..3), Program::Python),
            ((own + rng.usize(1..6)) % 6, rng.usize(..3), Program::Python),
        ],
    }
}

on_each!(a_table_serves_its_own_library_alone: openmpi4 openmpi5 mpich4 mpich5 mvapich intel);
fn a_table_serves_its_own_library_alone(rig: Rig) {
    // Only one rig can be open at a time.
    let name = rig.release;
    drop(rig);
    let own = LIBRARIES.iter().position(|(rig, _)| rig().release == name);
    let own = own.unwrap();
    let (cases, folders) = (cases(own), TempDir::new().unwrap());
    let folder = |table: usize| folders.path().join(table.to_string());
    for &(table, ..) in &cases {
        if !folder(table).exists() {
            let rig = LIBRARIES[table].0();
            ship(&rig);
            fs::rename(rig.path("ship"), folder(table)).unwrap();
        }
    }

    let (rig, mut expected) = (LIBRARIES[own].0(), BTreeMap::new());
    for (table, way, program) in cases {
        let (first, line) = start(&rig, LIBRARIES[own].1, program);
        let [untuned, tuned] =
            (expected.entry(program)).or_insert_with(|| untuned_and_tuned(&rig, &first, &line));
        let (ship, way) = (folder(table), &ways()[way]);
        let first = format!(
            "{first}\nSHIP={}\n{way}\nexport COLLTUNE_VERBOSE=1",
            ship.display()
        );
        let (fingerprints, decision) = match table == own {
            true => (tuned, "the table is in force"),
            false => (untuned, "the table is not for"),
        };
        let job = run(&rig, &first, &line);
        let case = format!("{program:?} after {first}:\n{}", job.text);
        assert_eq!(job.fingerprints, *fingerprints, "{case}");
        assert_eq!(job.text.matches(decision).count(), 5, "{case}");
    }
}

on_each!(tables_for_several_libraries_stand_side_by_side: mpich5);
fn tables_for_several_libraries_stand_side_by_side(rig: Rig) {
    let folders = TempDir::new().unwrap();
    drop(rig);
    let mut sources = Vec::new();
    for (at, (rig, _)) in LIBRARIES.iter().enumerate() {
        let (rig, folder) = (rig(), folders.path().join(at.to_string()));
        ship(&rig);
        fs::rename(rig.path("ship"), &folder).unwrap();
        sources.push(format!(". {}/env.sh", folder.display()));
    }
    let rig = Rig::mpich5();
    for program in [Program::C, Program::Python] {
        let (first, line) = start(&rig, LIBRARIES[3].1, program);
        let [_, tuned] = untuned_and_tuned(&rig, &first, &line);
        let job = run(&rig, &format!("{first}\n{}", sources.join("\n")), &line);
        assert_eq!(job.fingerprints, tuned);
        assert!(!job.text.contains("colltune"), "{}", job.text);
    }
}
