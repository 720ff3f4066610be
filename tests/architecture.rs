//! The rules of `docs/architecture.md` that the compiler does not enforce.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

/// Each layer of the tuner, and those that it may import.
const LAYERS: [(&str, &[&str]); 5] = [
    ("cli", &["workflow", "cluster", "protocol", "worker"]),
    ("workflow", &["cluster", "protocol"]),
    ("cluster", &["protocol"]),
    ("protocol", &[]),
    ("worker", &["protocol"]),
];

/// The Rust files under `folder`, a path from the repository's root.
fn rust_files(folder: &Path) -> Vec<PathBuf> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join(folder);
    let paths = fs::read_dir(folder).unwrap().map(|it| it.unwrap().path());
    let files = paths.flat_map(|path| match path.is_dir() {
        true => rust_files(&path),
        false => vec![path],
    });
    files
        .filter(|path| path.extension().is_some_and(|it| it == "rs"))
        .collect()
}

/// A file's code, less comments and unit tests.
fn code_of(file: &Path) -> String {
    let text = fs::read_to_string(file).unwrap();
    let is_inline_module =
        |line: &str| line.trim_start_matches("pub ").starts_with("mod ") && line.ends_with('{');
    let lines = text.lines().take_while(|line| !is_inline_module(line));
    let code = lines.filter(|line| !line.trim_start().starts_with("//"));
    Vec::from_iter(code).join("\n")
}

/// Each module of the tuner by its path, with its code.
fn tuner_modules() -> Vec<(Vec<String>, String)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("tuner/src");
    let module = |file: PathBuf| {
        let name = file.strip_prefix(&root).unwrap().with_extension("");
        let parts = name.iter().map(|part| part.to_string_lossy().into_owned());
        (
            Vec::from_iter(parts.filter(|part| part != "mod")),
            code_of(&file),
        )
    };
    let modules = rust_files(&root).into_iter().map(module);
    modules
        .filter(|(path, _)| !matches!(&*path[0], "lib" | "main"))
        .collect()
}

/// The full paths of what `code`, which lies in `module`, names through `crate::` or `super::`.
fn imports(module: &[String], code: &str) -> Vec<Vec<String>> {
    let mut found = Vec::new();
    // The paths that stand before each open brace, and the one being read.
    let (mut open, mut path) = (Vec::<String>::new(), String::new());
    for letter in code.chars() {
        if letter.is_alphanumeric() || matches!(letter, '_' | ':') {
            path.push(letter);
        } else if letter == '{' && path.ends_with("::") {
            open.push(std::mem::take(&mut path));
        } else {
            found.push(open.concat() + &std::mem::take(&mut path));
            open.truncate(open.len().saturating_sub(usize::from(letter == '}')));
        }
    }
    let resolve = |path: &String| {
        let mut full = module.to_vec();
        for part in path.split("::") {
            match part {
                "crate" => full.clear(),
                "super" => drop(full.pop()),
                name => full.push(name.into()),
            }
        }
        full
    };
    let is_relative = |path: &&String| path.starts_with("crate::") || path.starts_with("super::");
    let paths = found.iter().filter(|path| !path.ends_with("::"));
    paths.filter(is_relative).map(resolve).collect()
}

#[test]
fn no_module_of_the_tuner_imports_one_above_it() {
    let modules = tuner_modules();
    assert!(modules.len() > 50);
    for (module, code) in &modules {
        let (layer, below) = LAYERS
            .into_iter()
            .find(|(layer, _)| *layer == module[0])
            .unwrap_or_else(|| panic!("{module:?} is in no layer"));
        for import in imports(module, code) {
            let allowed = import[0] == layer || below.contains(&&*import[0]);
            assert!(allowed, "{module:?} imports {import:?}");
        }
    }
}

#[test]
fn the_workflows_import_each_other_without_a_cycle() {
    let mut uses = BTreeMap::<String, BTreeSet<String>>::new();
    let is_workflow = |path: &Vec<String>| path.len() > 1 && path[0] == "workflow";
    for (module, code) in tuner_modules().iter().filter(|it| is_workflow(&it.0)) {
        let others = imports(module, code).into_iter().filter(is_workflow);
        let others = others.map(|import| import[1].clone());
        let own = uses.entry(module[1].clone()).or_default();
        own.extend(others.filter(|other| *other != module[1]));
    }
    assert!(uses["tune"].contains("sweep"));
    while let Some((leaf, _)) = uses
        .iter()
        .find(|(_, used)| used.iter().all(|it| !uses.contains_key(it)))
    {
        uses.remove(&leaf.clone());
    }
    assert!(uses.is_empty(), "there is a cycle among {uses:?}");
}

#[test]
fn only_the_command_line_knows_clap_or_prints() {
    for (module, code) in tuner_modules().iter().filter(|it| it.0[0] != "cli") {
        let mut barred = vec!["clap", "indicatif", "print!", "println!", "dbg!"];
        // A worker's standard streams are its channel to the command.
        if module[0] != "worker" {
            barred.extend(["stdout()", "stderr()"]);
        }
        for word in barred {
            assert!(!code.contains(word), "{module:?} names {word}");
        }
    }
}

#[test]
fn only_a_librarys_folder_names_its_variables_or_branches_on_it() {
    let variables = [
        "OMPI_",
        "ompi_mpi",
        "coll_tuned",
        "coll_han",
        "MPIR_",
        "MVP_",
        "MV2_",
        "I_MPI_",
    ];
    let names = [
        "openmpi",
        "openmpi4",
        "openmpi5",
        "open mpi",
        "ompi",
        "mpich",
        "mvapich",
        "intel",
        "intel mpi",
        "han",
        "hcoll",
    ];
    let homes = ["openmpi", "mpich", "intel", "registry.rs", "made_up.rs"];
    let crates = [
        "algorithms",
        "decision-tables",
        "libraries",
        "models",
        "preload",
        "reports",
        "tuner",
    ];
    for file in crates
        .into_iter()
        .flat_map(|name| rust_files(&Path::new(name).join("src")))
    {
        let home = |name| {
            file.ancestors()
                .any(|it| it.ends_with(Path::new("libraries/src").join(name)))
        };
        if homes.into_iter().any(home) {
            continue;
        }
        let code = code_of(&file);
        for variable in variables {
            assert!(
                !code.contains(variable),
                "{} names {variable}",
                file.display()
            );
        }
        for name in names {
            let marks = [
                format!("\"{name}\""),
                format!("::{name}::"),
                format!(" {name}::"),
            ];
            let found = marks
                .iter()
                .find(|mark| code.to_lowercase().contains(*mark));
            assert_eq!(found, None, "{} branches on a vendor", file.display());
        }
    }
}

#[test]
fn json_for_users_passes_through_the_filter_for_secrets() {
    let is_filter = |module: &[String]| module == ["cluster", "secrets"];
    for (module, code) in tuner_modules().iter().filter(|it| !is_filter(&it.0)) {
        let bypasses = code.contains("to_string_pretty");
        assert!(!bypasses, "{module:?} must use secrets::to_json");
    }
}
