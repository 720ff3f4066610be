//! No command replaces what is not its own, and nothing that a user wrote is lost.

mod common;

use std::fs::{self, Permissions};
use std::os::unix::fs::{FileTypeExt, PermissionsExt, symlink};
use std::path::Path;

use anyhow::Result;
use assert_cmd::prelude::*;
use common::run;
use nix::sys::stat::{Mode, SFlag, makedev, mknod};
use nix::unistd::{geteuid, mkfifo};
use predicates::prelude::*;
use predicates::str::contains;
use tempfile::TempDir;

const TIMINGS: &str = "collective,algorithm,procs,bytes,time_us\n\
                       allreduce,default,4,8,9\nallreduce,ring,4,8,3\n\
                       allreduce,default,4,64,9\nallreduce,ring,4,64,3\n";
const BY_HAND: &str = "# Agreed with the admins.\nversion: 1\ncollectives: {}\n";
const FIT: &str = "fit t.csv --out";
const TUNE: &str = "tune --runtime replay:t.csv --out r";

/// A folder with timings, and a table that any target takes.
fn folder() -> Result<TempDir> {
    let dir = tempfile::tempdir()?;
    fs::write(dir.path().join("t.csv"), TIMINGS)?;
    fs::write(dir.path().join("hand.yaml"), BY_HAND)?;
    Ok(dir)
}

fn succeeds(dir: &TempDir, arguments: &str) -> assert_cmd::assert::Assert {
    run(dir.path(), arguments).assert().success()
}

fn read(dir: &TempDir, name: &str) -> String {
    fs::read_to_string(dir.path().join(name)).unwrap()
}

fn kept_copies(folder: &Path) -> Vec<String> {
    let names = fs::read_dir(folder)
        .unwrap()
        .map(|it| it.unwrap().file_name().into_string().unwrap());
    let mut kept: Vec<_> = names.filter(|name| name.contains(".kept")).collect();
    kept.sort();
    kept
}

/// Each command that writes the one file which follows it.
fn writers() -> [String; 5] {
    let export = |to| format!("export hand.yaml --to {to} --out");
    [
        FIT.into(),
        "import t.csv --out".into(),
        export("builtin"),
        export("openmpi4"),
        export("intel"),
    ]
}

#[test]
fn a_file_of_another_kind_is_never_replaced() -> Result<()> {
    let dir = folder()?;
    let settings = "runtime: builtin\ncollectives: [bcast]\n";
    for content in [
        TIMINGS.as_bytes(),
        settings.as_bytes(),
        b"Notes",
        b"\x7fELF\xff\0",
    ] {
        fs::write(dir.path().join("other"), content)?;
        for writer in writers() {
            let refused = run(dir.path(), &format!("{writer} other")).assert().code(2);
            refused.stderr(contains("other"));
            assert_eq!(fs::read(dir.path().join("other"))?, content, "{writer}");
        }
    }
    assert!(kept_copies(dir.path()).is_empty());
    Ok(())
}

#[test]
fn a_users_file_in_a_run_or_report_folder_stops_the_command_at_once() -> Result<()> {
    let report = ["report.html", "crossovers.csv", "crossovers.json"];
    let tune = ["run.yaml", "doctor.json", "verify.json", "table.yaml"];
    let resume = format!("{TUNE} --resume");
    let sweep = "sweep --runtime replay:t.csv --resume --out r";
    for (command, names) in [
        ("report t.csv --out r", &report[..]),
        (&resume, &[&report[..], &tune].concat()),
        (sweep, &["run.yaml", "timings.csv"]),
    ] {
        for name in names {
            let dir = folder()?;
            fs::create_dir(dir.path().join("r"))?;
            fs::write(dir.path().join("r").join(name), "seed: 7")?;
            run(dir.path(), command)
                .assert()
                .code(2)
                .stderr(contains(*name));
            assert_eq!(read(&dir, &format!("r/{name}")), "seed: 7");
            assert_eq!(fs::read_dir(dir.path().join("r"))?.count(), 1, "{name}");
        }
    }
    Ok(())
}

#[test]
fn a_report_replaces_its_own_files_but_not_a_strangers_plot() -> Result<()> {
    let dir = folder()?;
    let report = "report t.csv --out r --png";
    succeeds(&dir, report);
    let written = common::json(&mut run(dir.path(), report));
    let plot = written["plots"][0].as_str().unwrap();
    fs::write(dir.path().join(plot), "Notes")?;
    run(dir.path(), report).assert().code(2);
    assert_eq!(read(&dir, plot), "Notes");
    Ok(())
}

#[test]
fn a_link_is_written_through() -> Result<()> {
    for writer in writers().into_iter().chain(["report t.csv --out".into()]) {
        let dir = folder()?;
        fs::create_dir_all(dir.path().join("r/real"))?;
        symlink("real/file", dir.path().join("r/second"))?;
        symlink("second", dir.path().join("r/report.html"))?;
        let out = if writer.starts_with("report") {
            "r"
        } else {
            "r/report.html"
        };
        let append = if writer.starts_with("import") {
            "--append"
        } else {
            ""
        };
        // The link leads to nothing at first, and then to the first run's file.
        for _ in 0..2 {
            fs::write(
                dir.path().join("t.csv"),
                TIMINGS.replace(",9", &format!(",{}", 9 + read_len(&dir))),
            )?;
            succeeds(&dir, &format!("{writer} {out} {append}"));
            assert!(dir.path().join("r/report.html").is_symlink(), "{writer}");
            assert!(dir.path().join("r/second").is_symlink(), "{writer}");
            assert!(read_len(&dir) > 0, "{writer}");
        }
    }
    Ok(())
}

fn read_len(dir: &TempDir) -> u64 {
    fs::metadata(dir.path().join("r/real/file")).map_or(0, |file| file.len())
}

#[test]
fn a_stream_is_written_to_or_refused_and_stays_what_it_is() -> Result<()> {
    let dir = folder()?;
    // The link stands in for /dev/stdout, which a fault here must not harm.
    symlink("/proc/self/fd/1", dir.path().join("stdout"))?;
    succeeds(&dir, &format!("{FIT} stdout")).stdout(contains("# A colltune decision table"));

    let log = fs::File::create(dir.path().join("log"))?;
    let redirected = run(dir.path(), &format!("{FIT} stdout"))
        .stdout(log)
        .assert();
    redirected.code(2).stderr(contains("redirected to a file"));
    assert!(dir.path().join("stdout").is_symlink());

    // Root could replace the system's /dev/null, so it gets one of its own where it may make one.
    let own = dir.path().join("null");
    let made = mknod(&own, SFlag::S_IFCHR, Mode::S_IRWXU, makedev(1, 3));
    let device = match made.is_ok() && fs::write(&own, "").is_ok() {
        true => Some(&*own),
        false => (!geteuid().is_root()).then_some(Path::new("/dev/null")),
    };
    if let Some(device) = device {
        for writer in writers().iter().filter(|it| !it.starts_with("import")) {
            succeeds(&dir, &format!("{writer} {}", device.display()));
            assert!(device.metadata()?.file_type().is_char_device());
        }
    }

    let pipe = dir.path().join("pipe");
    mkfifo(&pipe, Mode::S_IRWXU)?;
    for writer in writers() {
        run(dir.path(), &format!("{writer} pipe")).assert().code(2);
        assert!(pipe.metadata()?.file_type().is_fifo());
    }
    Ok(())
}

#[test]
fn a_refit_keeps_a_copy_of_a_table_only_if_it_was_edited() -> Result<()> {
    let dir = folder()?;
    let (fit, table) = (format!("{FIT} t.yaml"), dir.path().join("t.yaml"));
    succeeds(&dir, &format!("{fit} --min-gain 900%"));
    fs::set_permissions(&table, Permissions::from_mode(0o640))?;
    succeeds(&dir, &fit);
    assert!(kept_copies(dir.path()).is_empty());
    assert_eq!(table.metadata()?.permissions().mode() & 0o777, 0o640);

    let fitted = read(&dir, "t.yaml");
    let edited = fitted.replace("ring", "rabenseifner");
    assert_ne!(edited, fitted);
    for (text, copy) in [
        (&*edited, "t.yaml.kept"),
        (BY_HAND, "t.yaml.kept-2"),
        (&format!("{fitted}  broken: ["), "t.yaml.kept-3"),
        (&*edited, "t.yaml.kept"),
    ] {
        fs::write(&table, text)?;
        succeeds(&dir, &fit).stderr(contains(format!("kept as {copy}\n")));
        assert_eq!(read(&dir, copy), text);
        assert_eq!(read(&dir, "t.yaml"), fitted);
    }
    Ok(())
}

#[test]
fn a_resumed_tune_keeps_the_edits_in_its_folder() -> Result<()> {
    let dir = folder()?;
    succeeds(&dir, TUNE);
    succeeds(&dir, "tune --resume --out r").stderr(contains("kept as").not());
    for name in ["r/table.yaml", "r/run.yaml"] {
        let edited = read(&dir, name) + "# See ticket 12.\n";
        fs::write(dir.path().join(name), &edited)?;
        succeeds(&dir, "tune --resume --out r");
        assert_eq!(read(&dir, &format!("{name}.kept")), edited);
    }
    assert_eq!(
        kept_copies(&dir.path().join("r")),
        ["run.yaml.kept", "table.yaml.kept"]
    );
    Ok(())
}

#[test]
fn an_export_keeps_a_copy_of_the_sites_tuning_file() -> Result<()> {
    let dir = folder()?;
    let site = "1\n7 # bcast, from the vendor\n1\n1\n1\n0 6 0 0\n";
    fs::write(dir.path().join("rules"), site)?;
    succeeds(
        &dir,
        "fit t.csv --out t.yaml --for openmpi4 --assume commutative",
    );
    for _ in 0..2 {
        succeeds(&dir, "export t.yaml --to openmpi4 --out rules");
    }
    assert_eq!(read(&dir, "rules.kept"), site);
    assert_ne!(read(&dir, "rules"), site);
    Ok(())
}

#[test]
fn shipping_into_a_run_leaves_a_users_page_alone() -> Result<()> {
    let dir = folder()?;
    succeeds(&dir, TUNE);
    fs::write(dir.path().join("r/report.html"), "Notes")?;
    succeeds(&dir, "ship r/table.yaml --to builtin --out r/ship")
        .stderr(contains("will not replace"));
    assert_eq!(read(&dir, "r/report.html"), "Notes");
    Ok(())
}
