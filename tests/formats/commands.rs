//! The commands that need no library.

use std::fs;

use crate::common::{json, run};
use crate::{TABLE, folder_with, printed};

#[test]
fn lookup_names_the_choice_and_its_rule() {
    let folder = folder_with(&[("t.yaml", TABLE)]);
    let lookup = || {
        run(
            folder.path(),
            "lookup t.yaml --collective bcast --procs 4 --bytes 4K",
        )
    };
    assert_eq!(
        printed(&mut lookup(), 0).0,
        "chain (fanout=2)\nrule: bcast.2 (4 to 8 procs, 4 KiB to 1 MiB)\n"
    );
    let answer = json(&mut lookup());
    assert_eq!(
        [
            &answer["algorithm"],
            &answer["rule"],
            &answer["parameters"]["fanout"]
        ],
        ["chain", "bcast.2", "2"]
    );
}

#[test]
fn a_batch_keeps_its_rows_however_it_was_saved() {
    let clean = "collective,procs,nodes,bytes\nbcast,8,2,4096\nbcast,9,,4\n=x,4,1,4\n";
    let saved = "\u{feff}Calls\r\nBytes;Collective;Procs;Nodes\r\n4K;MPI_Bcast;8;2\r\n;;;\r\n4;bcast;9;\r\n4;=x;4;1\r\n";
    let bad = "collective,procs,bytes\nbcast,0,4\n";
    let folder = folder_with(&[
        ("t.yaml", TABLE),
        ("clean", clean),
        ("saved", saved),
        ("bad", bad),
    ]);
    let batch = |name: &str, status| {
        printed(
            &mut run(folder.path(), &format!("lookup t.yaml --batch {name}")),
            status,
        )
    };
    let expected = "collective,procs,nodes,bytes,algorithm,rule\nbcast,8,2,4096,chain,bcast.2\n\
                    bcast,9,,4,default,unswept\n'=x,4,1,4,default,untuned\n";
    assert_eq!(batch("clean", 0).0, expected);
    assert_eq!(batch("saved", 0).0, expected);
    assert!(batch("bad", 2).1.contains("bad:2: procs is `0`"));
}

#[test]
fn an_exported_file_equals_its_table_until_it_is_edited() {
    let folder = folder_with(&[("t.yaml", TABLE)]);
    let colltune = |arguments, status| printed(&mut run(folder.path(), arguments), status).0;
    colltune("export t.yaml --to openmpi4 --out rules", 0);
    assert_eq!(
        colltune("lint rules", 0),
        "rules: no faults and no warnings for openmpi4\n"
    );
    assert_eq!(
        colltune("diff t.yaml rules", 0),
        "t.yaml and rules choose alike everywhere.\n"
    );

    let rules = folder.path().join("rules");
    fs::write(
        &rules,
        fs::read_to_string(&rules)
            .unwrap()
            .replace("4096 2", "8K 2"),
    )
    .unwrap();
    assert!(colltune("lint rules", 1).contains("fault: Open MPI reads `8K` as 8\n"));
    assert_eq!(
        colltune("diff t.yaml rules", 0),
        "t.yaml -> rules\nbcast\n  4 to 8 procs, 8 B to under 4 KiB  binomial -> chain (fanout=2)\n"
    );
}

#[test]
fn an_unsafe_rule_needs_the_same_promise_for_export_and_lint() {
    let folder = folder_with(&[("t.yaml", &TABLE.replace("bcast", "reduce"))]);
    let colltune = |arguments, status| printed(&mut run(folder.path(), arguments), status);
    assert!(
        colltune("export t.yaml --to openmpi5 --out rules", 2)
            .1
            .contains("reduce.1 uses binomial")
    );
    assert!(!folder.path().join("rules").exists());
    colltune(
        "export t.yaml --to openmpi5 --out rules --assume commutative",
        0,
    );
    assert!(
        fs::read_to_string(folder.path().join("rules"))
            .unwrap()
            .contains("assumes: commutative")
    );
    colltune("lint rules", 1);
    colltune("lint rules --assume commutative", 0);
}

#[test]
fn a_refused_command_leaves_files_as_they_were() {
    let typo = TABLE.replace("binomial", "binomal");
    let folder = folder_with(&[
        ("table.yaml", TABLE),
        ("typo.yaml", &typo),
        ("notes", "my notes"),
    ]);
    for (arguments, cause) in [
        (
            "export table.yaml --to openmpi4 --out table.yaml",
            "this is a colltune table",
        ),
        (
            "export table.yaml --to openmpi4 --out notes",
            "left as it is",
        ),
        (
            "export table.yaml --to builtin --out notes",
            "left as it is",
        ),
        ("ship table.yaml --to openmpi4 --out .", "is no ship folder"),
        (
            "ship table.yaml --to openmpi6 --out ship",
            "shifts the blocks",
        ),
        (
            "ship typo.yaml --to builtin --out ship",
            "bcast.1 uses binomal",
        ),
        (
            "lookup notes --collective bcast --procs 2 --bytes 4",
            "notes: this seems to be text, in no format that colltune knows",
        ),
        ("lint absent", "No such file"),
    ] {
        let (_, error) = printed(&mut run(folder.path(), arguments), 2);
        assert!(error.contains(cause), "{arguments}: {error}");
    }
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 3);
    assert_eq!(
        fs::read_to_string(folder.path().join("table.yaml")).unwrap(),
        TABLE
    );
    assert_eq!(
        fs::read_to_string(folder.path().join("notes")).unwrap(),
        "my notes"
    );
}

#[test]
fn a_run_folder_stands_for_its_table_and_a_ship_folder_for_its_tuning_file() {
    let unsafe_table = TABLE.replace("bcast", "reduce");
    let timings =
        "collective,algorithm,procs,bytes,time_us\nreduce,binomial,4,8,1\nreduce,linear,4,8,2\n";
    let folder = folder_with(&[("table.yaml", &unsafe_table), ("timings.csv", timings)]);
    let colltune = |arguments, status| printed(&mut run(folder.path(), arguments), status);
    colltune(
        "ship table.yaml --to openmpi4 --out ship --assume commutative",
        0,
    );
    let asked = |place| format!("lookup {place} --collective reduce --procs 4 --bytes 8");
    let (in_run, in_ship) = (asked("."), asked("ship"));
    assert!(
        colltune(&in_run, 0)
            .0
            .starts_with("binomial\nrule: reduce.1")
    );
    assert!(colltune(&in_ship, 0).0.starts_with("binomial\nrule: line"));
    assert_eq!(
        colltune("diff . ship", 0).0,
        ". and ship choose alike everywhere.\n"
    );
    for place in [".", "ship"] {
        let scores = json(&mut run(
            folder.path(),
            &format!("score {place} timings.csv"),
        ));
        assert_eq!(scores["slowdown"], 1.0);
    }
    colltune("lint . --for openmpi", 1);
    // The release's own promise holds for the folder, and not for its bare file.
    assert!(
        colltune("lint ship", 0)
            .0
            .ends_with("rules.conf: no faults and no warnings for openmpi4\n")
    );
    colltune("lint ship/rules.conf", 1);
    assert!(
        colltune("lint ship/modulefiles", 2)
            .1
            .contains("holds no table")
    );
}

#[test]
fn commands_that_start_no_ranks_list_no_flags_for_that() {
    let folder = folder_with(&[]);
    for command in ["lookup", "diff", "lint", "score", "export", "ship"] {
        let help = printed(&mut run(folder.path(), &format!("{command} --help")), 0).0;
        assert!(help.contains("--library") && help.contains("--launcher"));
        for unused in ["--hostfile", "--timeout", "--transport"] {
            assert!(!help.contains(unused), "{command} lists {unused}");
        }
    }
}

#[test]
fn every_flag_that_names_a_library_takes_the_same_names() {
    let folder = folder_with(&[]);
    for flag in [
        "lint absent --for",
        "lint absent --library absent.so --runtime",
        "fit absent --out t --for",
        "import absent --out t --for",
        "export absent --out t --to",
        "sweep --library absent.so --dry-run --runtime",
    ] {
        let is_refused = |name: &str| {
            let output = run(folder.path(), &format!("{flag} {name}"))
                .output()
                .unwrap();
            String::from_utf8_lossy(&output.stderr).contains("invalid value")
        };
        for name in [
            "openmpi", "openmpi4", "openmpi5", "OpenMPI", "mpich", "mvapich", "intel",
        ] {
            assert!(!is_refused(name), "{flag} {name}");
        }
        assert!(is_refused("nccl"), "{flag}");
    }
}
