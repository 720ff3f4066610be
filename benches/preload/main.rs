//! `--via preload` at 2 ranks on shared memory, judged by a C program, and what the shared objects cost a call.
//!
//! `cargo bench --bench preload` needs Debian's Open MPI and MPICH and an idle machine. It fails if a target is missed.

#[path = "../many_nodes/targets.rs"]
mod targets;

use std::collections::BTreeMap;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Result, ensure};
use colltune_models::stats::{geometric_mean, median};

use self::targets::Targets;

const LAUNCHES: usize = 21;
const SIZES: &str = "8 32 128 512 2048 8192 32768 131072 524288 2097152 4194304";

fn shell(folder: &Path, script: &str) -> Result<String> {
    let output = Command::new("bash")
        .args(["-ec", script])
        .envs([
            ("COLLTUNE", env!("CARGO_BIN_EXE_colltune")),
            ("ROOT", env!("CARGO_MANIFEST_DIR")),
        ])
        .envs([
            ("OMPI_ALLOW_RUN_AS_ROOT", "1"),
            ("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1"),
        ])
        .current_dir(folder)
        .stderr(Stdio::inherit())
        .output()?;
    let printed = String::from_utf8_lossy(&output.stdout).into_owned();
    ensure!(
        output.status.success(),
        "{script}: {}\n{printed}",
        output.status
    );
    Ok(printed)
}

fn main() -> Result<()> {
    let mut targets = Targets::labelled("");
    for (name, launcher) in [
        ("openmpi", "mpirun.openmpi"),
        ("mpich", "mpiexec.mpich -bind-to core"),
    ] {
        let folder = tempfile::tempdir()?;
        let run = |script: &str| shell(folder.path(), script);
        run(&format!(
            "mpicc.{name} -O2 -DONE_NODE $ROOT/benches/many_nodes/referee.c -o referee
            mpicc.{name} -O2 $ROOT/benches/preload/passed_on.c -o passed_on
            mpicc.{name} -O2 -DSTUB -shared -fPIC $ROOT/benches/preload/passed_on.c -o stub.so
            echo 'version: 1\ncollectives: {{allreduce: {{rules: [{{if: bytes < 1024, use: default}}, use: ring]}}}}' >table.yaml
            $COLLTUNE ship table.yaml --to preload --out ship"
        ))?;
        let cost = |before: &str| -> Result<f64> {
            Ok(run(&format!(
                "export LD_PRELOAD=$PWD/stub.so; {before} {launcher} -n 2 ./passed_on"
            ))?
            .trim()
            .parse()?)
        };
        let bare = cost("")?;
        targets.check(
            &format!("{name}: ns for a call that is passed on"),
            cost(". ship/env.sh;")? - bare,
            ..30.0,
        );
        targets.check(
            &format!("{name}: ns for a call that is profiled"),
            cost("$COLLTUNE profile --out app.csv 2>/dev/null --")? - bare,
            ..100.0,
        );

        print!(
            "{}",
            run(&format!(
                "$COLLTUNE tune --via preload --launcher '{launcher}' --procs 2 --sizes 8:4M --out run"
            ))?
        );
        let mut times = BTreeMap::<(String, u64), [Vec<f64>; 2]>::new();
        for side in [0, 1].repeat(LAUNCHES) {
            for line in run(&format!(
                "{}{launcher} -n 2 ./referee {SIZES}",
                ["", ". run/ship/env.sh; "][side]
            ))?
            .lines()
            {
                if let [collective, bytes, time] = Vec::from_iter(line.split(' '))[..] {
                    times
                        .entry((collective.into(), bytes.parse()?))
                        .or_default()[side]
                        .push(time.parse()?);
                }
            }
        }
        let ratios = Vec::from_iter(times.into_iter().map(|(call, sides)| {
            let [default, table] = sides.map(|mut it| median(&mut it).unwrap_or_default());
            println!(
                "{call:?}: default {default:.2} µs, table {table:.2} µs, {:.2}x",
                default / table
            );
            default / table
        }));
        targets.check(
            &format!("{name}: speed-up over all cells"),
            geometric_mean(ratios.iter().copied()).unwrap_or_default(),
            1.25..,
        );
        targets.check(
            &format!("{name}: worst cell"),
            ratios.into_iter().fold(f64::MAX, f64::min),
            0.8..,
        );
    }
    targets.all_met()
}
