//! Runs colltune and the referee on the slow fabric.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Result, ensure};
use serde_json::Value;
use tempfile::TempDir;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");
const LAUNCHES: usize = 2;

/// A collective, a number of ranks and a size.
pub type Call = (String, u32, u64);
/// In microseconds.
pub type Times = BTreeMap<Call, f64>;

pub struct Rig {
    shape: &'static str,
    /// With the rig's flags.
    launcher: String,
    folder: TempDir,
}

impl Rig {
    /// Debian's Open MPI on 8 nodes.
    pub fn openmpi4() -> Result<Self> {
        Self::new("", "mpirun.openmpi", "mpicc.openmpi")
    }

    /// Open MPI 5 on 4 nodes of two ranks.
    pub fn openmpi5() -> Result<Self> {
        let prefix = std::env::var("COLLTUNE_TEST_MPIS")? + "/openmpi5";
        let compiler = format!("cc -I{prefix}/include -L{prefix}/lib -Wl,-rpath,{prefix}/lib");
        Self::new(
            "--nodes 4 --slots 2",
            &format!("{prefix}/bin/mpiexec"),
            &compiler,
        )
    }

    fn new(shape: &'static str, launcher: &str, compiler: &str) -> Result<Self> {
        let launcher = format!("{launcher} $RIG_OMPI_FLAGS");
        let rig = Self {
            shape,
            launcher,
            folder: TempDir::new()?,
        };
        rig.run(&format!(
            "{compiler} -O2 {ROOT}/benches/many_nodes/referee.c -lmpi -o referee"
        ))?;
        Ok(rig)
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// What a script prints.
    pub fn run(&self, script: &str) -> Result<String> {
        let output = Command::new(Path::new(ROOT).join("tests/rigs/slow-fabric"))
            .args(self.shape.split_whitespace())
            .args(["bash", "-ec", script])
            .current_dir(self.folder())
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

    /// A command's JSON, and its seconds.
    pub fn colltune(&self, arguments: &str) -> Result<(Value, f64)> {
        let (program, launcher, began) = (
            env!("CARGO_BIN_EXE_colltune"),
            &self.launcher,
            Instant::now(),
        );
        let runtime =
            format!("--runtime openmpi --launcher \"{launcher}\" --hostfile $RIG_HOSTFILE");
        let printed = self.run(&format!("{program} {arguments} {runtime} --json"))?;
        Ok((
            serde_json::from_str(&printed)?,
            began.elapsed().as_secs_f64(),
        ))
    }

    /// The referee's times after each of the shell lines in `setups`, which take turns. A time is
    /// the mean of its launches.
    pub fn referee<const N: usize>(
        &self,
        setups: [&str; N],
        counts: &[u32],
        sizes: &[u64],
    ) -> Result<[Times; N]> {
        let mut all = setups.map(|_| Times::new());
        let sizes = Vec::from_iter(sizes.iter().map(u64::to_string)).join(" ");
        for procs in counts.repeat(LAUNCHES) {
            for (setup, times) in setups.iter().zip(&mut all) {
                let launch = format!("{} --hostfile $RIG_HOSTFILE -n {procs}", self.launcher);
                for line in self
                    .run(&format!("{setup}\n{launch} ./referee {sizes}"))?
                    .lines()
                {
                    if let [collective, bytes, time] = Vec::from_iter(line.split(' '))[..] {
                        *times
                            .entry((collective.into(), procs, bytes.parse()?))
                            .or_default() += time.parse::<f64>()? / LAUNCHES as f64;
                    }
                }
            }
        }
        Ok(all)
    }
}
