//! A ship folder in real shells and module systems.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use tempfile::TempDir;

use crate::common::{folder_from, run};
use crate::{TABLE, folder_with, printed};

const AWKWARD: &str = "it's a \"$HOME\" `x` [y] {z";
const FILE: &str = "OMPI_MCA_coll_tuned_dynamic_rules_filename";
const PRESETS: &str = "version: 1\ncollectives:\n  allreduce:\n    swept: {procs: 4 to 5, bytes: 4 to 1M}\n    \
                       rules: [{if: bytes <= 400, use: 7}, use: preset3]\n";
const SHOW: &str = "env | grep -E '^(OMPI_MCA|I_MPI|COLLTUNE_TABLE)' | sort";

/// A folder that was shipped, and then moved to an awkward path.
struct Moved {
    home: TempDir,
    ship: PathBuf,
}

impl Moved {
    fn new(table: &str, target: &str) -> Self {
        Self::to(AWKWARD, table, target)
    }

    fn to(name: &str, table: &str, target: &str) -> Self {
        let home = folder_with(&[("t.yaml", table)]);
        printed(
            &mut run(
                home.path(),
                &format!("ship t.yaml --to {target} --out ship"),
            ),
            0,
        );
        let ship = home.path().canonicalize().unwrap().join(name);
        fs::rename(home.path().join("ship"), &ship).unwrap();
        Self { home, ship }
    }

    /// Runs `script` with the folder in `$SHIP`, and gives the tuning variables and the messages.
    fn after(&self, shell: &str, script: &str) -> (String, String) {
        let mut command = Command::new(shell);
        command
            .env_clear()
            .env("PATH", "/usr/bin:/bin")
            .env("HOME", self.home.path())
            .env("SHIP", &self.ship);
        printed(command.arg("-c").arg(format!("{script}\n{SHOW}")), 0)
    }

    fn open_mpi_variables(&self) -> String {
        format!(
            "{FILE}={}/releases/1/rules.conf\nOMPI_MCA_coll_tuned_use_dynamic_rules=1\n",
            self.ship.display()
        )
    }
}

fn check_env_sh(shell: &str) {
    let moved = Moved::new(TABLE, "openmpi4");
    let expected = (moved.open_mpi_variables(), String::new());
    assert_eq!(
        moved.after(shell, r#"set -eu; . "$SHIP/env.sh"; . "$SHIP/env.sh""#),
        expected
    );
    assert_eq!(
        moved.after(shell, r#"cd "$SHIP"; . ./env.sh; cd /"#),
        expected
    );
    assert_eq!(
        moved.after(
            shell,
            r#"ln -s "$SHIP/env.sh" ~/link; f() { . ~/link; }; f"#
        ),
        expected
    );

    let moved = Moved::new(PRESETS, "intel");
    let value = "I_MPI_ADJUST_ALLREDUCE=7:0-400;3\n";
    assert_eq!(
        moved.after(shell, r#"set -eu; . "$SHIP/env.sh" 5"#).0,
        value
    );
    assert_eq!(
        moved
            .after(shell, r#"set -eu; SLURM_NTASKS=4; . "$SHIP/env.sh""#)
            .0,
        value
    );
    assert_eq!(
        moved
            .after(
                shell,
                r#"set -eu; SLURM_NTASKS=4; . "$SHIP/env.sh" 6; set +e"#
            )
            .0,
        ""
    );
    let (variables, message) = moved.after(shell, r#"set -eu; . "$SHIP/env.sh"; set +e"#);
    assert!(variables.is_empty() && message.contains("needs the job's size"));
    let (variables, message) = moved.after(
        shell,
        r#"export I_MPI_ADJUST_ALLREDUCE=1; . "$SHIP/env.sh" 5"#,
    );
    assert!(variables == "I_MPI_ADJUST_ALLREDUCE=1\n" && message.contains("pinned"));
}

#[test]
fn env_sh_works_in_bash_wherever_the_folder_lies() {
    check_env_sh("bash");
    let moved = Moved::new(TABLE, "builtin");
    let expected = format!(
        "COLLTUNE_TABLE={}/releases/1/table.yaml\n",
        moved.ship.display()
    );
    assert_eq!(moved.after("bash", r#". "$SHIP/env.sh""#).0, expected);
}

#[test]
#[ignore = "needs zsh"]
fn env_sh_works_in_zsh() {
    check_env_sh("zsh");
}

#[test]
fn a_pin_is_never_replaced_silently() {
    let (version_4, version_5) = (Moved::new(TABLE, "openmpi4"), Moved::new(TABLE, "openmpi5"));
    let source =
        |moved: &Moved, first: &str| moved.after("bash", &format!("{first}\n. \"$SHIP/env.sh\""));
    let forced = "export OMPI_MCA_coll_tuned_bcast_algorithm=3";
    for (pin, cause) in [
        (&*format!("export {FILE}=/site.conf"), "/site.conf"),
        (forced, "bcast_algorithm=3"),
        (
            "mkdir ~/.openmpi; echo 'coll_tuned_bcast_algorithm = 5 ' > ~/.openmpi/mca-params.conf",
            "bcast_algorithm=5;",
        ),
    ] {
        let (variables, message) = source(&version_4, pin);
        assert!(
            !variables.contains("use_dynamic_rules") && message.contains(cause),
            "{variables}{message}"
        );
    }
    let (variables, message) = source(&version_4, "export COLLTUNE_UNPIN=1");
    assert!(variables == version_4.open_mpi_variables() && message.contains("replaces"));
    let (variables, message) = source(&version_5, forced);
    assert!(variables.contains("rules.conf") && message.contains("outranks the table"));
    let (variables, message) = source(&version_5, r#"rm -f "$SHIP/current/rules.conf""#);
    assert!(variables.is_empty() && message.contains("rules.conf is missing"));
}

#[test]
fn the_site_wide_block_is_undone_by_its_own_command() {
    let moved = Moved::new(
        &format!("source: {{switch_off: {{bcast: [han]}}}}\n{TABLE}"),
        "openmpi5",
    );
    let block = fs::read_to_string(moved.ship.join("site-wide.txt")).unwrap();
    assert!(block.contains("\ncoll_han_use_dynamic_file_rules = 1\n"));
    let undo = block
        .lines()
        .find_map(|line| line.strip_prefix("#   "))
        .unwrap();
    moved.after("bash", &format!("cd; printf 'a = 1' > FILE; cat \"$SHIP/site-wide.txt\" >> FILE; echo 'b = 2' >> FILE; {undo}"));
    assert_eq!(
        fs::read_to_string(moved.home.path().join("FILE")).unwrap(),
        "a = 1\nb = 2\n"
    );
}

/// `command` is a module system's program, and `module` what it is asked to load.
fn check_modules(command: &str, folder: &str, module: &str) {
    let function = format!("module() {{ eval \"$({command} bash \"$@\")\"; }}");
    let load = format!("{function}\nexport MODULEPATH=$SHIP/modulefiles\nmodule load {module}");
    let unload = format!("{load}\nmodule unload {module}");
    let moved = Moved::to(folder, TABLE, "openmpi4");
    let (variables, message) = moved.after("bash", &load);
    let resolved = variables.replace("/rules.conf", "/releases/1/rules.conf");
    assert_eq!(resolved, moved.open_mpi_variables(), "{message}");
    assert_eq!(moved.after("bash", &unload).0, "");
    let (variables, message) = moved.after("bash", &format!("export {FILE}=/site.conf\n{load}"));
    assert!(
        variables == format!("{FILE}=/site.conf\n") && message.contains("nothing was set"),
        "{message}"
    );

    let moved = Moved::to(folder, PRESETS, "intel");
    let in_job = |procs: u32, script: &str| {
        moved
            .after("bash", &format!("export SLURM_NTASKS={procs}\n{script}"))
            .0
    };
    assert_eq!(in_job(5, &load), "I_MPI_ADJUST_ALLREDUCE=7:0-400;3\n");
    assert_eq!(in_job(5, &unload), "");
    assert_eq!(in_job(6, &load), "");
    assert_eq!(
        in_job(5, &format!("export I_MPI_ADJUST_ALLREDUCE=1\n{unload}")),
        "I_MPI_ADJUST_ALLREDUCE=1\n"
    );
}

#[test]
#[ignore = "needs Lmod"]
fn the_lua_modulefile_loads_and_unloads() {
    check_modules(
        "/usr/share/lmod/lmod/libexec/lmod",
        AWKWARD,
        "colltune-table",
    );
}

#[test]
#[ignore = "needs Environment Modules under COLLTUNE_TEST_MPIS/modules"]
fn the_tcl_modulefile_loads_and_unloads() {
    let command = folder_from("COLLTUNE_TEST_MPIS").join("modules/bin/modulecmd");
    let command = command.to_string_lossy();
    // Environment Modules itself expands `$NAME` in its search path, and splits a name at spaces.
    check_modules(&command, r#"it's a "b" $ `x` [y]"#, "colltune-table");
    check_modules(
        &command,
        r#"it's"$HOME"`x`[y]"#,
        r#""$SHIP/modulefiles/colltune-table""#,
    );
}

#[test]
#[ignore = "needs shellcheck"]
fn the_shipped_scripts_pass_shellcheck() {
    for moved in [Moved::new(TABLE, "openmpi4"), Moved::new(PRESETS, "intel")] {
        moved.after(
            "bash",
            r#"shellcheck --shell=bash "$SHIP"/*.sh >&2 || exit"#,
        );
    }
}
