//! The README's commands and the manual's links.

use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;
use std::{env, fs};

use assert_cmd::prelude::*;

const README: &str = include_str!("../README.md");

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

/// The lines of the README's `sh` blocks, without their comments.
fn commands() -> impl Iterator<Item = &'static str> {
    let blocks = README.split("```sh\n").skip(1);
    let lines = blocks.flat_map(|block| block.lines().take_while(|&line| line != "```"));
    lines.map(|line| line.split(" #").next().unwrap().trim())
}

fn is_test(command: &&str) -> bool {
    command.starts_with("cargo test")
}

#[test]
fn ci_calls_the_test_command() {
    let test = commands().find(is_test).unwrap();
    assert!(include_str!("../.ci/run").contains(&format!("\nstep {test}\n")));
}

#[test]
#[ignore = "needs Open MPI, and minutes for a release build"]
fn the_other_commands_run() {
    // A checkout of links shares the build, and keeps the run folders out of the real one.
    let checkout = tempfile::tempdir().unwrap();
    for entry in fs::read_dir(root()).unwrap().map(Result::unwrap) {
        let name = entry.file_name();
        if !name.to_string_lossy().starts_with("colltune-run") {
            symlink(entry.path(), checkout.path().join(name)).unwrap();
        }
    }
    // On a noisy machine `tune` may be inconclusive.
    let tolerant = |command: &str| match command.contains(" tune") {
        true => format!("{command} >summary || grep inconclusive summary"),
        false => command.into(),
    };
    let script = Vec::from_iter(commands().filter(|it| !is_test(it)).map(tolerant)).join("\n");
    let prefix = checkout.path().join("prefix");
    let path = format!("{}/bin:{}", prefix.display(), env::var("PATH").unwrap());
    Command::new("bash")
        .args(["-exc", &script])
        .current_dir(&checkout)
        .env("CARGO_INSTALL_ROOT", &prefix)
        .env("PATH", path)
        .assert()
        .success();
    assert!(checkout.path().join("colltune-run/report.html").exists());
}

#[test]
fn every_link_in_the_manual_leads_to_a_file() {
    let docs = fs::read_dir(root().join("docs")).unwrap();
    let mut pages: Vec<_> = docs.map(|entry| entry.unwrap().path()).collect();
    pages.retain(|page| page.extension().is_some_and(|extension| extension == "md"));
    assert!(
        pages
            .iter()
            .all(|page| README.contains(&*page.file_name().unwrap().to_string_lossy()))
    );
    pages.push(root().join("README.md"));
    for page in pages {
        for link in fs::read_to_string(&page).unwrap().split("](").skip(1) {
            let target = link.split([')', '#']).next().unwrap();
            let exists = target.starts_with("https:") || page.with_file_name(target).exists();
            assert!(exists, "{} links to {target}", page.display());
        }
    }
}
