//! Compiles this crate a second time, as the shared object that the library then carries.
//! `cargo install` installs only executables, and a cluster may have no compiler.

use std::env;
use std::path::Path;
use std::process::Command;

fn main() {
    println!("cargo::rerun-if-changed=src");
    println!("cargo::rustc-check-cfg=cfg(shared_object)");
    let variable = |name: &str| env::var(name).expect("cargo sets it for build scripts");
    let mut rustc = Command::new(variable("RUSTC"));
    // The user's RUSTFLAGS are left out: every process on every node loads this object, so it
    // must not be built for one processor.
    rustc
        .args(["src/lib.rs", "--crate-name=colltune", "--crate-type=cdylib"])
        .args(["--edition=2024", "--cfg=shared_object", "--cap-lints=allow"])
        .args(["-Copt-level=s", "-Clto", "-Cpanic=abort", "-Cstrip=symbols"])
        .args(["-Cforce-unwind-tables=yes", "-Clink-arg=-nostartfiles"])
        .args(["--target", &variable("TARGET"), "-o"])
        .arg(Path::new(&variable("OUT_DIR")).join("preload.so"));
    // libc is not linked, so its symbols get no version, and the object loads under any glibc.
    // Before glibc 2.34, `dlsym` is in libdl.
    if variable("CARGO_CFG_TARGET_ENV") == "gnu" {
        rustc.arg("-Clink-args=-Wl,--no-as-needed -l:libdl.so.2");
    }
    if let Ok(linker) = env::var("RUSTC_LINKER") {
        rustc.arg(format!("-Clinker={linker}"));
    }
    let status = rustc.status().expect("rustc starts");
    assert!(status.success(), "cannot compile the shared object");
}
