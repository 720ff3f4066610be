//! The values that a launcher gives to variables reach the ranks, and nothing that others can read.

mod common;

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use anyhow::Result;
use assert_cmd::prelude::*;
use common::run;
use predicates::prelude::*;
use predicates::str::contains;

const SECRET: &str = "s3cret";
const FORMS: &str = "-x A=s3cret1 -genv B s3cret2 -env C=s3cret3 --export=ALL,D=s3cret4 \
                     --mca mca_base_env_list 'E=s3cret5;F=s3cret6 7'";
const GRID: &str = "--collectives allreduce --algorithms default --procs 2 --sizes 8";

fn with_launcher(dir: &Path, arguments: &str, launcher: &str) -> Command {
    let mut command = run(dir, arguments);
    command.args(["--launcher", launcher]);
    command
}

/// Runs a command, which must end with `code` and print no secret.
fn ends_with(code: i32, command: &mut Command) -> assert_cmd::assert::Assert {
    let ended = command.assert().code(code);
    ended
        .stdout(contains(SECRET).not())
        .stderr(contains(SECRET).not())
}

/// The names of the files that hold a secret, each of which only its owner may read.
fn private_files(folder: &Path) -> Vec<String> {
    let mut names = Vec::new();
    for path in fs::read_dir(folder).unwrap().map(|it| it.unwrap().path()) {
        if path.is_dir() {
            names.extend(private_files(&path));
        } else if String::from_utf8_lossy(&fs::read(&path).unwrap()).contains(SECRET) {
            let mode = path.metadata().unwrap().permissions().mode();
            assert_eq!(mode & 0o077, 0, "others can read {}", path.display());
            names.push(path.file_name().unwrap().display().to_string());
        }
    }
    names.sort();
    names
}

fn script(path: &Path, body: &str) -> Result<()> {
    // Another test's child could inherit a descriptor of this process, and keep the script busy.
    let write = Command::new("sh")
        .args(["-c", r#"printf '#!/bin/sh\n%s\n' "$1" > "$0""#])
        .arg(path)
        .arg(body)
        .status()?;
    assert!(write.success());
    Ok(fs::set_permissions(path, Permissions::from_mode(0o700))?)
}

#[test]
fn a_plan_and_a_failing_launcher_show_no_value_and_resume_passes_them_on() -> Result<()> {
    let dir = tempfile::tempdir()?;
    let dir = dir.path();
    script(
        &dir.join("launch"),
        r#"echo "$@" > arguments; echo "cannot start: $*" >&2; exit 1"#,
    )?;
    let (launcher, tune) = (
        format!("./launch {FORMS}"),
        format!("tune --runtime builtin {GRID}"),
    );
    for form in ["", "--json"] {
        let plan = format!("{tune} --dry-run {form}");
        ends_with(0, &mut with_launcher(dir, &plan, &launcher))
            .stdout(contains("-genv B (hidden)"));
    }
    ends_with(2, &mut with_launcher(dir, &tune, &format!("{launcher} '")));
    ends_with(
        3,
        &mut with_launcher(dir, &format!("{tune} --out r"), &launcher),
    )
    .stderr(contains("cannot start: -x A=(hidden)"));
    assert_eq!(private_files(&dir.join("r")), ["launcher.private"]);

    for again in [
        "tune --resume --out r",
        "sweep --config r/run.yaml --out other",
    ] {
        fs::remove_file(dir.join("arguments"))?;
        ends_with(3, &mut run(dir, again));
        let given = fs::read_to_string(dir.join("arguments"))?;
        assert!(given.starts_with(&FORMS.replace('\'', "")), "{given}");
    }
    fs::remove_file(dir.join("r/launcher.private"))?;
    ends_with(2, &mut run(dir, "tune --resume --out r")).stderr(contains("lacks its values"));
    Ok(())
}

#[test]
fn a_run_with_timings_refuses_other_values() -> Result<()> {
    let dir = tempfile::tempdir()?;
    let dir = dir.path();
    let timings = concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/tests/fixtures/run-v1/timings.csv"
    );
    fs::copy(timings, dir.join("t.csv"))?;
    let (sweep, launcher) = (
        "sweep --runtime replay:t.csv --resume --out r",
        "env A=s3cret mpirun",
    );
    ends_with(0, &mut with_launcher(dir, sweep, launcher));
    ends_with(0, &mut with_launcher(dir, sweep, launcher));
    ends_with(2, &mut with_launcher(dir, sweep, "env A=s3cret2 mpirun"))
        .stderr(contains("--launcher has changed"));
    // A folder that was handed on has lost the values, and takes them again.
    fs::remove_file(dir.join("r/launcher.private"))?;
    ends_with(0, &mut with_launcher(dir, sweep, launcher));
    assert_eq!(private_files(&dir.join("r")), ["launcher.private"]);
    Ok(())
}

#[test]
fn a_run_folder_of_version_1_gives_a_clean_page_and_is_cleaned_by_resuming() -> Result<()> {
    let dir = tempfile::tempdir()?;
    let (dir, old) = (dir.path(), dir.path().join("r"));
    fs::create_dir(&old)?;
    let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/run-v1");
    let evidence = "\"A=s3cret1 in the launcher's flags\"";
    let launcher = format!("runtime: replay:t.csv\nlauncher: mpirun {FORMS}");
    let excluded = format!("excluded: [{{collective: bcast, algorithm: all, reason: {evidence}}}]");
    for (name, edits) in [
        ("timings.csv", vec![]),
        ("table.yaml", vec![]),
        (
            "run.yaml",
            vec![("runtime: builtin", launcher), ("excluded: []", excluded)],
        ),
        (
            "doctor.json",
            vec![("\"evidence\": [\n", format!("\"evidence\": [{evidence},\n"))],
        ),
        (
            "verify.json",
            vec![("\"faults\": []", format!("\"faults\": [{evidence}]"))],
        ),
    ] {
        let text = fs::read_to_string(fixture.join(name))?;
        let text = edits
            .iter()
            .fold(text, |text, (from, to)| text.replace(from, to));
        assert_eq!(text.contains(SECRET), !edits.is_empty(), "{name}");
        fs::write(old.join(name), text)?;
    }
    fs::copy(old.join("timings.csv"), dir.join("t.csv"))?;
    ends_with(0, &mut run(dir, "report r --out page"));
    assert!(private_files(&dir.join("page")).is_empty());
    assert!(fs::read_to_string(dir.join("page/report.html"))?.contains("mpirun -x A=(hidden)"));

    ends_with(0, &mut run(dir, "sweep --resume --out r"));
    assert_eq!(private_files(&old), ["launcher.private", "run.yaml.kept"]);
    Ok(())
}

#[test]
fn a_batch_script_with_values_is_private() -> Result<()> {
    let dir = tempfile::tempdir()?;
    let dir = dir.path();
    script(&dir.join("sbatch"), "echo 7")?;
    script(&dir.join("launch"), "exit 1")?;
    let submit = |more: &str| {
        let arguments = format!("sweep --runtime builtin {GRID} --submit --resume --out r {more}");
        let mut command = with_launcher(dir, &arguments, &format!("./launch {FORMS}"));
        command.env("PATH", dir);
        command
    };
    ends_with(0, &mut submit(""));
    assert_eq!(private_files(&dir.join("r")), ["launcher.private"]);
    let export = r#"--sbatch="--export='ALL,G=s3cret\"8'""#;
    ends_with(0, &mut submit(&format!("{export} --dry-run"))).stdout(contains("G=(hidden)"));
    ends_with(0, &mut submit(export));
    assert_eq!(
        private_files(&dir.join("r")),
        ["job.sbatch", "launcher.private"]
    );
    Ok(())
}

#[test]
#[ignore = "needs Open MPI"]
fn a_real_tune_names_the_variables_and_hides_their_values() -> Result<()> {
    let dir = tempfile::tempdir()?;
    let dir = dir.path();
    // Open MPI ignores the file until a table is loaded, and the doctor reports it.
    let launcher =
        "mpirun.openmpi -x TOKEN=s3cret -x OMPI_MCA_coll_han_dynamic_rules_filename=/s3cret";
    let tune = format!("tune --runtime openmpi {GRID} --out r");
    let hidden = |mut tune: Command| {
        let ended = common::concluded(&mut tune).stdout(contains(SECRET).not());
        ended.stderr(contains(SECRET).not())
    };
    hidden(with_launcher(dir, &tune, launcher)).stderr(contains("filename=(hidden)"));
    hidden(run(dir, "tune --resume --out r --json"));
    for again in ["verify r", "report r"] {
        ends_with(0, &mut run(dir, again));
    }
    assert_eq!(private_files(&dir.join("r")), ["launcher.private"]);
    assert!(fs::read_to_string(dir.join("r/doctor.json"))?.contains("filename=(hidden)"));
    Ok(())
}
