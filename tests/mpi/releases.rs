//! A loop of jobs under a run's `ship/`, while `tune --resume` meets every kind of end.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use colltune_decision_tables::Collective;

use crate::common::gain::{make_default_lose, slow_untuned};
use crate::common::interrupt::wait_until;
use crate::common::json;
use crate::common::mounts::{fill, mount_tmpfs, with_private_mounts};
use crate::obeyed::{ship_threshold, unlike_reduces};
use crate::rig::{Rig, expect, outcome, succeed};

/// Ends the loop of jobs, also if the test fails.
struct Stop<'a>(&'a AtomicBool);

impl Drop for Stop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

on_each!(jobs_run_right_through_failed_and_new_shipments: openmpi4);
/// The first release has rules for the jobs' 5 ranks. The tuned one has none, so the jobs' rounding tells them apart.
fn jobs_run_right_through_failed_and_new_shipments(mut rig: Rig) {
    // The site's launcher runs the commands in `trouble` first.
    let (launcher, trouble) = (rig.path("launcher"), rig.path("trouble"));
    let script = format!(
        "#!/bin/bash\n. {}\nexec {} \"$@\"\n",
        trouble.display(),
        rig.launcher
    );
    fs::write(&launcher, script).unwrap();
    fs::set_permissions(&launcher, fs::Permissions::from_mode(0o755)).unwrap();
    let set_trouble = |commands: &str| fs::write(&trouble, commands).unwrap();
    let in_trial =
        |commands: &str| set_trouble(&format!("if env | grep -q /.trial; then {commands}; fi"));
    set_trouble("");
    ship_threshold(&rig, Collective::Reduce, unlike_reduces(&rig));
    let mut job = rig.job(Some("run/ship"), 5, "fingerprint");
    job.args(["1020", "1024"]);
    let untuned = succeed(rig.job(None, 5, "fingerprint").args(["1020", "1024"]));
    rig.launcher = launcher.display().to_string();

    with_private_mounts(|| {
        let _run = mount_tmpfs(&rig.path("run"));
        succeed(&mut rig.colltune("sweep --out run --procs 2 --sizes 64 --collectives reduce --algorithms default,linear --allow-oversubscribed"));
        make_default_lose(&rig.path("run"), &Collective::Reduce);
        let _ship = mount_tmpfs(&rig.path("run/ship"));
        succeed(&mut rig.colltune(&format!(
            "ship table.yaml --to {} --out run/ship",
            rig.target
        )));
        let tuned = succeed(&mut job);
        assert_ne!(tuned, untuned);

        let tune = || {
            let mut tune = rig.plain("tune --resume --out run");
            slow_untuned(&mut tune, &rig.path(""));
            tune
        };
        let (stopped, results) = (AtomicBool::new(false), Mutex::new(Vec::new()));
        // Judges the jobs since the last call, and one that began after this call.
        let assert_jobs = |when: &str, meanwhile: &[&String], now: &String| {
            let begun = results.lock().unwrap().len() + 1;
            wait_until("a new job has ended", || {
                results.lock().unwrap().len() > begun
            })
            .unwrap();
            let results = std::mem::take(&mut *results.lock().unwrap());
            for (index, (status, text)) in results.iter().enumerate() {
                let is_right = text == now || index < begun && meanwhile.contains(&text);
                assert!(*status == Some(0) && is_right, "{when}: {status:?}\n{text}");
            }
        };
        std::thread::scope(|scope| {
            let _stop = Stop(&stopped);
            scope.spawn(|| {
                while !stopped.load(Ordering::Relaxed) {
                    let result = outcome(&mut job);
                    results.lock().unwrap().push(result);
                }
            });

            in_trial("export OMPI_MCA_coll_tuned_use_dynamic_rules=0 OMPI_MCA_coll=^tuned");
            expect(&mut tune(), 1, "Nothing was shipped");
            assert_eq!(
                json(&mut rig.plain("report run"))["runs"][0]["standing"],
                "failed"
            );
            assert_jobs("refused", &[], &tuned);

            set_trouble("[[ $* != *worker* ]] || exit 1");
            assert_ne!(outcome(&mut tune()).0, Some(0));
            assert_jobs("failed", &[], &tuned);

            let trying = rig.path("trying");
            in_trial(&format!("touch {}", trying.display()));
            let mut killed = tune()
                .stdout(Stdio::null())
                .stderr(Stdio::null())
                .spawn()
                .unwrap();
            let waited = wait_until("the trial begins", || trying.exists());
            killed.kill().unwrap();
            assert_eq!(
                (waited.is_ok(), killed.wait().unwrap().code()),
                (true, None)
            );
            assert_jobs("killed", &[], &tuned);

            set_trouble("");
            for full in ["run", "run/ship"] {
                let filler = fill(&rig.path(full));
                let (status, text) = outcome(&mut tune());
                assert!(
                    status != Some(0) && text.contains("No space left"),
                    "{text}"
                );
                assert_jobs("full disk", &[], &tuned);
                fs::remove_file(filler).unwrap();
            }
            assert_ne!(
                json(&mut rig.plain("report run"))["runs"][0]["standing"],
                "verified"
            );

            let summary = json(&mut tune());
            assert_eq!(summary["rules"][0]["choice"], "linear", "{summary}");
            assert_eq!(
                (&summary["release"], &summary["standing"]),
                (&2.into(), &"verified".into())
            );
            assert_jobs("shipped", &[&tuned], &untuned);

            succeed(&mut rig.plain("rollback run"));
            assert_jobs("rolled back", &[&untuned], &tuned);
        });
        let left = fs::read_dir(rig.path("run")).unwrap().flatten();
        assert!(
            !left
                .into_iter()
                .any(|entry| entry.file_name().to_string_lossy().starts_with(".trial"))
        );
    });
}
