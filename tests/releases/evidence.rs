//! "Verified" belongs to one content. These run on the built-in runtime.

use std::fs;

use assert_cmd::prelude::*;
use colltune_decision_tables::Collective;
use predicates::str::contains;
use serde_json::Value;

use crate::Site;
use crate::common::gain::{make_default_lose, slow_untuned};
use crate::common::json;

impl Site {
    /// Makes `run`, with one verified rule.
    fn tuned() -> Self {
        let site = Self::new();
        site.json("sweep --runtime builtin --procs 2 --sizes 64 --collectives reduce --algorithms default,chain --out run");
        make_default_lose(&site.path("run"), &Collective::Reduce);
        let summary = json(&mut site.slow("tune --resume --out run --allow-oversubscribed"));
        assert_eq!(summary["rules"].as_array().unwrap().len(), 1);
        assert_eq!(summary["standing"], "verified");
        site
    }

    fn slow(&self, arguments: &str) -> std::process::Command {
        let mut command = self.colltune(arguments);
        slow_untuned(&mut command, self.0.path());
        command
    }

    fn recorded(&self, run: &str) -> Value {
        serde_json::from_str(&self.text(&format!("{run}/verify.json"))).unwrap()
    }

    /// The label on the page as it lies there.
    fn label(&self, run: &str) -> &'static str {
        let page = self.text(&format!("{run}/report.html"));
        let labels = ["verified", "unverified", "failed"].into_iter();
        let mut shown = labels.filter(|label| page.contains(&format!(">{label}</span>")));
        shown.next().expect("the page has a label")
    }

    /// Asserts that a new report gives this standing, in its JSON and on its page.
    #[track_caller]
    fn assert_reported(&self, run: &str, standing: &str) {
        let report = self.json(&format!("report {run}"));
        assert_eq!(report["runs"][0]["standing"], standing, "{run}");
        assert_eq!(self.label(run), standing, "{run}");
        let claims = self
            .text(&format!("{run}/report.html"))
            .contains("<dt>Verified speed-up");
        assert!(standing != "unverified" || !claims, "{run}");
    }
}

#[test]
fn in_every_order_only_the_table_that_was_shipped_and_then_verified_is_verified() {
    let site = Site::tuned();
    site.assert_reported("run", "verified");
    // The edit changes no cell that was timed.
    let edit = "sed -i 's/procs: 2 to 2$/procs: 2 to 3/' RUN/table.yaml; ! cmp RUN/table.yaml run/table.yaml";
    let refit = "colltune fit RUN/timings.csv --out RUN/table.yaml";
    // Change, ship and verify, with the standing after each: unverified or verified.
    let orders = [
        "csv uuv", "cvs uuu", "scv uuu", "svc uvu", "vcs vuu", "vsc vuu",
    ];
    for (name, change) in [("edit", edit), ("refit", refit)] {
        for (steps, standings) in orders.map(|order| order.split_once(' ').unwrap()) {
            let run = &format!("{name}-{steps}");
            site.shell(&format!("cp -a run {run}"));
            for (step, standing) in steps.chars().zip(standings.chars()) {
                let standing = if standing == 'v' {
                    "verified"
                } else {
                    "unverified"
                };
                if step == 'c' {
                    site.shell(&change.replace("RUN", run));
                } else {
                    let (command, of_release) = match step {
                        's' => (
                            format!("ship {run}/table.yaml --to builtin --out {run}/ship"),
                            "unverified",
                        ),
                        _ => (format!("verify {run} --budget 1ms"), "verified"),
                    };
                    assert_eq!(
                        json(&mut site.slow(&command))["standing"],
                        of_release,
                        "{run}"
                    );
                    assert_eq!(site.recorded(run)["standing"], of_release, "{run}");
                    assert_eq!(site.label(run), standing, "{run}");
                }
                site.assert_reported(run, standing);
            }
        }
    }
    let notes = site.recorded("edit-scv")["notes"].to_string();
    assert!(notes.contains("table.yaml is not the table of this release"));
}

#[test]
fn an_edited_release_loses_its_pass_and_a_rollback_brings_back_the_earlier_one() {
    let site = Site::tuned();
    for (run, edit, fault) in [
        (
            "through",
            "chmod u+w through/ship/env.sh; echo true >through/ship/env.sh",
            "is ignored",
        ),
        (
            "over",
            "sed -i '1i # by hand' over/ship/env.sh",
            "no longer the release's file",
        ),
    ] {
        site.shell(&format!("cp -a run {run}; {edit}"));
        site.assert_reported(run, "unverified");
        let mut verify = site.slow(&format!("verify {run}/ship"));
        verify
            .assert()
            .code(1)
            .stdout(contains(fault))
            .stdout(contains("Release 1 failed"));
        assert_eq!(site.recorded(run)["standing"], "failed");
        assert_eq!(site.label(run), "failed");
        site.assert_reported(run, "failed");
    }

    let passed = site.recorded("run");
    assert_eq!(
        site.json("ship 1.yaml --to builtin --out run/ship")["standing"],
        "unverified"
    );
    assert_eq!(site.label("run"), "unverified");
    assert_eq!(site.json("rollback run")["standing"], "verified");
    assert_eq!(
        (site.label("run"), site.recorded("run")),
        ("verified", passed)
    );
}

#[test]
fn a_ship_folder_alone_records_its_verification() {
    let site = Site::tuned();
    let ship = "ship run/table.yaml --to builtin --out ship";
    site.colltune(ship)
        .assert()
        .stdout(contains("Release 1 is unverified"));
    let mut verify = site.slow("verify ship --budget 1ms");
    verify
        .assert()
        .success()
        .stdout(contains("Release 1 is verified"));
    site.colltune(ship)
        .assert()
        .stdout(contains("Release 2 is verified"));
}

#[test]
fn a_run_of_version_1_opens_and_is_unverified_until_it_is_verified_again() {
    let site = Site::new();
    site.shell("cp -r $FIXTURES/shipped-run-v1 run");
    site.assert_reported("run", "unverified");
    let page = site.text("run/report.html");
    assert!(page.contains("an earlier colltune") && page.contains("colltune verify"));

    // Without the fingerprint, the table is stale on no machine.
    site.shell("sed -i '/^  fingerprint:/,/^[a-z]/{/^  /d}' run/table.yaml run/ship/table.yaml");
    let verification = json(&mut site.slow("verify run --budget 1ms"));
    assert_eq!(verification["cells"][0]["algorithm"], "chain");
    assert_eq!(site.label("run"), "verified");

    site.json("ship 1.yaml --to builtin --out run/ship");
    assert_eq!(site.json("rollback run")["standing"], "verified");
    site.assert_reported("run", "verified");
}

#[test]
fn oversubscribed_timings_earn_a_rule_only_when_asked() {
    let site = Site::new();
    let procs = std::thread::available_parallelism().unwrap().get() + 1;
    site.json(&format!("sweep --runtime builtin --transport tcp --procs {procs} --sizes 64 --collectives reduce --algorithms default,chain --out run"));
    make_default_lose(&site.path("run"), &Collective::Reduce);
    let refused = site.slow("tune --resume --out run").assert().success();
    let summary = String::from_utf8_lossy(&refused.get_output().stdout);
    assert!(summary.contains("--allow-oversubscribed"), "{summary}");
    for text in [&*summary, &site.text("run/report.html")] {
        assert!(!text.contains("already right"));
    }
    assert!(!site.text("run/ship/table.yaml").contains("chain"));

    fs::write(site.path("site.yaml"), "allow-oversubscribed: yes").unwrap();
    let summary = json(&mut site.slow("tune --resume --out run --config site.yaml"));
    assert_eq!(summary["rules"][0]["oversubscribed"], true);
    assert!(site.text("run/ship/table.yaml").contains("chain"));
}
