//! A communicator obeys its table, and refuses one that it cannot.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use colltune_algorithms::{Communicator, Custom, Options, Sum};
use colltune_decision_tables::table::{Source, Tree};
use colltune_decision_tables::tree::{Node, Test};
use colltune_decision_tables::{Bytes, Choice, Collective, Table};

use crate::job::{Job, own_rank};

/// Writes a table that defers below 1 KiB, and has allreduce use `algorithm` from there.
fn write_table(path: &Path, runtime: &str, algorithm: &str) {
    write_table_from(path, Some(runtime), None, algorithm);
}

fn write_table_from(path: &Path, runtime: Option<&str>, library: Option<&str>, algorithm: &str) {
    let (small, large) = (
        Node::Leaf(Choice::default()),
        Node::Leaf(Choice::named(algorithm)),
    );
    let tree = Tree {
        root: Node::split(Test::BytesBelow(Bytes(1024)), small, large),
        swept: None,
        score: None,
    };
    let source = Source {
        runtime: runtime.map(String::from),
        library: library.map(String::from),
        ..Source::default()
    };
    let table = Table::new(source, BTreeMap::from([(Collective::Allreduce, tree)]));
    fs::write(path, table.to_yaml()).unwrap();
}

#[test]
fn the_table_decides_unless_rank_order_matters() {
    let job = Job::of(|_| {
        let mut world = Communicator::join().unwrap();
        let (own, mut result) = ([1u8; 1024], [0; 1024]);
        world.allreduce(&own[1..], &mut result[1..], Sum).unwrap();
        assert_eq!(world.last_ran(), Some(Choice::named("recursive_doubling")));
        world.allreduce(&own, &mut result, Sum).unwrap();
        assert_eq!(world.last_ran(), Some(Choice::named("ring")));
        world
            .allreduce(&own, &mut result, Custom::ordered(|first: u8, _| first))
            .unwrap();
        assert_eq!(world.last_ran(), Some(Choice::named("recursive_doubling")));
    });
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("table.yaml");
    write_table(&path, "builtin", "ring");
    job.with("COLLTUNE_TABLE", path.display()).run(3);
}

#[test]
fn one_rank_with_a_wrong_table_stops_them_all() {
    let job = Job::of(|case| {
        let table = Path::new(case);
        let table = if own_rank() == 1 {
            table.into()
        } else {
            table.with_file_name("good")
        };
        println!("{}", Options::new().table(table).join().unwrap_err());
    });
    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| folder.path().join(name);
    write_table(&path("good"), "builtin", "ring");
    write_table(&path("other"), "builtin", "swing");
    write_table(&path("unknown"), "builtin", "telepathy");
    write_table(&path("foreign"), "openmpi4", "ring");
    for (name, words) in [
        ("other", "ranks 0 and 1 hold different tables"),
        ("unknown", "no allreduce algorithm `telepathy`"),
        ("foreign", "was tuned for openmpi4"),
        ("missing", "missing"),
    ] {
        for log in job.case(path(name).display()).run(3) {
            assert!(log.contains(words), "{log}");
        }
    }
}

#[test]
fn only_a_table_of_the_built_in_runtime_or_of_none_is_accepted() {
    let job = Job::of(|folder| {
        let path = Path::new(folder).join("table.yaml");
        let join = |runtime, library| {
            write_table_from(&path, runtime, library, "ring");
            Options::new().table(&path).join()
        };
        join(None, None).unwrap();
        join(Some(""), Some(" ")).unwrap();
        for runtime in [
            "builtin",
            " BuiltIn ",
            "Built-in",
            "simgrid:torus.xml",
            "SimGrid:a.xml",
        ] {
            join(Some(runtime), None).unwrap();
        }
        let expect_refusal = |runtime, library, named: &str| {
            let error = join(runtime, library).unwrap_err().to_string();
            assert!(
                error.contains(&format!("was tuned for {named},")),
                "{error}"
            );
        };
        let spellings = "openmpi5,openmpi,OpenMPI,Open MPI 4.1.5,ompi,MPICH,mvapich,cray-mpich,\
                         impi,Intel MPI,auto,simgrid,replay:builtin.csv,builtin+mpich,nccl";
        for runtime in spellings.split(',') {
            expect_refusal(Some(runtime), None, runtime);
        }
        for runtime in [None, Some(""), Some("builtin"), Some("simgrid:torus.xml")] {
            expect_refusal(runtime, Some("Cray MPICH 8.1.29"), "Cray MPICH 8.1.29");
        }
    });
    let folder = tempfile::tempdir().unwrap();
    job.case(folder.path().display()).run(1);
}
