//! Compiles this crate again, as the shared objects that the library then carries. `cargo install`
//! installs only executables, and a cluster may have no compiler.

use std::env;
use std::path::Path;
use std::process::{Child, Command};

/// Each crate with its folder. A checkout may have moved since a crate was compiled, so there the
/// folder is named from this one.
fn dependencies() -> [(&'static str, &'static str); 2] {
    let folder = |beside, packaged| match Path::new(beside).is_dir() {
        true => beside,
        false => packaged,
    };
    [
        (
            "colltune_algorithms",
            folder("../algorithms", colltune_algorithms::SOURCE),
        ),
        (
            "colltune_mpi",
            folder("../libraries/mpi", colltune_mpi::SOURCE),
        ),
    ]
}

fn variable(name: &str) -> String {
    env::var(name).expect("cargo sets it for build scripts")
}

/// The user's RUSTFLAGS are left out: every process on every node loads the object, so it must
/// not be built for one processor.
fn rustc(folder: &str, name: &str) -> Command {
    println!("cargo::rerun-if-changed={folder}/src");
    let mut rustc = Command::new(variable("RUSTC"));
    rustc
        .arg(Path::new(folder).join("src/lib.rs"))
        .args(["--crate-name", name, "--target", &variable("TARGET")])
        .args(["--edition=2024", "--cfg=shared_object", "--cap-lints=allow"])
        .args([
            "-Copt-level=3",
            "-Cpanic=abort",
            "-Cforce-unwind-tables=yes",
        ])
        .arg(format!("--remap-path-prefix={folder}={name}"));
    rustc
}

fn run_all(commands: [Command; 2]) {
    let children: [Child; 2] = commands.map(|mut rustc| rustc.spawn().expect("rustc starts"));
    let results = children.map(|mut child| child.wait().is_ok_and(|status| status.success()));
    assert_eq!(results, [true; 2], "cannot compile the shared objects");
}

fn main() {
    let out = variable("OUT_DIR");
    run_all(dependencies().map(|(name, folder)| {
        let mut rustc = rustc(folder, name);
        rustc.args(["--crate-type=rlib", "--out-dir", &out]);
        rustc
    }));
    run_all(
        [("preload", None), ("profiler", Some("--cfg=profiler"))].map(|(name, flag)| {
            let mut rustc = rustc(".", name);
            rustc
                .args([
                    "--crate-type=cdylib",
                    "-Clto",
                    "-Cstrip=symbols",
                    "-Clink-arg=-nostartfiles",
                ])
                .args(
                    dependencies().map(|(name, _)| format!("--extern={name}={out}/lib{name}.rlib")),
                )
                .args(flag)
                .args(["-o", &format!("{out}/{name}.so")]);
            // libc is not linked, so its symbols get no version, and the object loads under any glibc.
            // Before glibc 2.34, `dlsym` is in libdl.
            if variable("CARGO_CFG_TARGET_ENV") == "gnu" {
                rustc.arg("-Clink-args=-Wl,--no-as-needed -l:libdl.so.2");
            }
            rustc.args(env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
            rustc
        }),
    );
}
