//! An installed MPI library with a folder to work in.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::sync::{Mutex, MutexGuard, PoisonError};

use colltune_decision_tables::table::{Source, Swept, Tree};
use colltune_decision_tables::tree::Node;
use colltune_decision_tables::{Bytes, Collective, Procs, Table};
use colltune_libraries::LibraryVersion;
use colltune_libraries::Target;
use colltune_libraries::catalogue::Catalogue;
use colltune_libraries::intel::INTEL;
use colltune_libraries::mpich::MPICH;
use colltune_libraries::openmpi::{OPENMPI4, OPENMPI5};
use tempfile::TempDir;

use crate::common;

/// Jobs spin while they wait, so two at once take longer than one after the other.
static CORES: Mutex<()> = Mutex::new(());

pub struct Rig {
    pub launcher: String,
    pub target: Target,
    /// The product and its major version.
    pub release: &'static str,
    compiler: Vec<String>,
    folder: TempDir,
    _cores: MutexGuard<'static, ()>,
}

impl Rig {
    pub fn openmpi4() -> Self {
        Self::new(
            "Open MPI 4.1",
            "mpirun.openmpi".into(),
            vec!["mpicc.openmpi".into()],
        )
    }

    pub fn mpich4() -> Self {
        Self::new(
            "MPICH 4",
            "mpiexec.mpich".into(),
            vec!["mpicc.mpich".into()],
        )
    }

    pub fn openmpi5() -> Self {
        Self::under("openmpi5", "Open MPI 5")
    }

    pub fn mpich5() -> Self {
        Self::under("mpich5", "MPICH 5")
    }

    pub fn mpich41() -> Self {
        Self::under("mpich41", "MPICH 4.1.2")
    }

    pub fn mvapich() -> Self {
        Self::under("mvapich", "MVAPICH 4")
    }

    pub fn intel() -> Self {
        Self::under("intel", "Intel MPI 2021")
    }

    fn under(name: &str, release: &'static str) -> Self {
        let prefix = common::folder_from("COLLTUNE_TEST_MPIS")
            .join(name)
            .display()
            .to_string();
        let compiler = ["cc", "-I@/include", "-L@/lib", "-Wl,-rpath,@/lib", "-lmpi"];
        let compiler = compiler.map(|word| word.replace('@', &prefix)).into();
        Self::new(release, format!("{prefix}/bin/mpiexec"), compiler)
    }

    fn new(release: &'static str, launcher: String, compiler: Vec<String>) -> Self {
        Self {
            launcher,
            target: LibraryVersion::parse(release).unwrap().target().unwrap(),
            release,
            compiler,
            folder: TempDir::new().unwrap(),
            _cores: CORES.lock().unwrap_or_else(PoisonError::into_inner),
        }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn is_open_mpi(&self) -> bool {
        matches!(self.target, OPENMPI4 | OPENMPI5)
    }

    /// Tells the libraries apart, so that each can get another sample.
    pub fn number(&self) -> usize {
        let releases = [
            "Open MPI 4",
            "Open MPI 5",
            "MPICH 4",
            "MPICH 5",
            "MVAPICH",
            "Intel",
        ];
        releases
            .iter()
            .position(|it| self.release.starts_with(it))
            .unwrap()
    }

    pub fn compiler(&self) -> String {
        self.compiler.join(" ")
    }

    /// The variables that make mpi4py open this library, if it is one of Debian's.
    pub fn mpi4py_variables(&self) -> [(&'static str, PathBuf); 2] {
        let name = if self.is_open_mpi() {
            "libmpi.so.40"
        } else {
            "libmpich.so.12"
        };
        self.mpi4py_variables_for(
            &Path::new(&format!("/usr/lib/{}-linux-gnu", std::env::consts::ARCH)).join(name),
        )
    }

    pub fn mpi4py_variables_for(&self, library: &Path) -> [(&'static str, PathBuf); 2] {
        if self.target == MPICH {
            // mpi4py wants this name, which only one of the three builds has.
            let _ = symlink(library, self.path("libmpi.so.12"));
        }
        [
            ("MPI4PY_LIBMPI", library.into()),
            ("LD_LIBRARY_PATH", self.path("")),
        ]
    }

    pub fn catalogue(&self) -> Catalogue {
        Catalogue::new(self.target, LibraryVersion::parse(self.release))
    }

    /// colltune, with no word of the library.
    pub fn plain(&self, arguments: &str) -> Command {
        common::run(self.folder.path(), arguments)
    }

    /// colltune on this library.
    pub fn colltune(&self, arguments: &str) -> Command {
        let mut command = self.plain(arguments);
        command.args(["--launcher", &self.launcher]);
        command
    }

    /// Writes `ship/` for trees that hold at 2 to 5 ranks and up to 4 MiB.
    pub fn ship(&self, trees: impl IntoIterator<Item = (Collective, Node)>) {
        let swept = Swept {
            procs: Procs(2)..=Procs(5),
            bytes: Bytes(0)..=Bytes(4 << 20),
            layouts: Vec::new(),
        };
        let tree = |root| Tree {
            root,
            swept: Some(swept.clone()),
            score: None,
        };
        let trees = trees
            .into_iter()
            .map(|(collective, root)| (collective, tree(root)));
        let source = Source {
            runtime: Some(self.target.to_string()),
            ..Source::default()
        };
        let mut table = Table::new(source, trees.collect());
        if self.target == MPICH {
            let device =
                |collective: &Collective| (collective.clone(), BTreeSet::from(["device".into()]));
            table.source_mut().switch_off = table.trees().keys().map(device).collect();
        }
        fs::write(self.path("table.yaml"), table.to_yaml()).unwrap();
        self.ship_file("table.yaml");
    }

    pub fn ship_file(&self, table: &str) {
        let _ = fs::remove_dir_all(self.path("ship"));
        succeed(&mut self.colltune(&format!("ship {table} --to {} --out ship", self.target)));
    }

    /// Runs one of this folder's C programs as a user would: after sourcing `ship`'s script, if any.
    pub fn job(&self, ship: Option<&str>, procs: u32, program: &str) -> Command {
        let binary = self.path(program);
        if !binary.exists() {
            let source =
                Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/mpi/{program}.c"));
            let mut compile = Command::new(&self.compiler[0]);
            succeed(
                compile
                    .arg("-O2")
                    .arg(source)
                    .args(&self.compiler[1..])
                    .arg("-o")
                    .arg(&binary),
            );
        }
        let source = ship.map_or(String::new(), |ship| format!(". {ship}/env.sh {procs} && "));
        let mut command = Command::new("bash");
        command.current_dir(self.folder.path());
        command.args([
            "-c",
            &format!("{source}exec timeout 600 \"$@\""),
            "job",
            &self.launcher,
        ]);
        if self.is_open_mpi() {
            command.args([
                "--allow-run-as-root",
                "--oversubscribe",
                "--mca",
                "mpi_yield_when_idle",
                "1",
            ]);
        }
        command.args(["-n", &procs.to_string()]).arg(binary);
        command
    }

    /// The variables by which a user forces an algorithm without colltune.
    pub fn pin(&self, collective: &Collective, algorithm: &str) -> Vec<(String, String)> {
        let upper = collective.name().to_uppercase();
        match self.target {
            INTEL => vec![(
                format!("I_MPI_ADJUST_{upper}"),
                algorithm.replace("preset", ""),
            )],
            MPICH => vec![
                (
                    format!("MPIR_CVAR_{upper}_INTRA_ALGORITHM"),
                    algorithm.into(),
                ),
                (format!("MPIR_CVAR_{upper}_DEVICE_COLLECTIVE"), "0".into()),
            ],
            _ => vec![
                (
                    format!("OMPI_MCA_coll_tuned_{collective}_algorithm"),
                    algorithm.into(),
                ),
                ("OMPI_MCA_coll_tuned_use_dynamic_rules".into(), "1".into()),
            ],
        }
    }
}

/// A command's exit status and all that it prints.
pub fn outcome(command: &mut Command) -> (Option<i32>, String) {
    let Output {
        status,
        stdout,
        stderr,
    } = command.output().expect("the command starts");
    (
        status.code(),
        String::from_utf8_lossy(&[stdout, stderr].concat()).into_owned(),
    )
}

#[track_caller]
pub fn succeed(command: &mut Command) -> String {
    expect(command, 0, "")
}

#[track_caller]
pub fn expect(command: &mut Command, status: i32, words: &str) -> String {
    let (code, text) = outcome(command);
    assert!(
        code == Some(status) && text.contains(words),
        "wanted {status} and `{words}`, got {code:?} from {command:?}:\n{text}"
    );
    text
}
