//! A ship folder in real shells and module systems.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use tempfile::TempDir;

use crate::common::{folder_from, run};
use crate::{TABLE, folder_with, printed};

const AWKWARD: &str = "it's a \"$HOME\" `x` [y] {z";
const PRESETS: &str = "version: 1\nsource: {assume: [basic-datatypes]}\ncollectives:\n  allreduce:\n    swept: {procs: 4 to 5, bytes: 4 to 1M}\n    \
                       rules: [{if: bytes <= 400, use: 7}, use: preset3]\n";
const SHOW: &str = "env | grep -E '^(OMPI_|PMIX_|I_MPI|LD_|COLLTUNE_(TABLE|UNPINNED))' | sort";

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

    /// The folder that holds the release's files, with no link in its path.
    fn release(&self) -> String {
        let script = self.ship.join("env.sh").canonicalize().unwrap();
        script.parent().unwrap().display().to_string()
    }

    /// What puts a release for Intel MPI in force from a path with a space.
    fn searched_guard(&self) -> String {
        let release = self.release();
        format!("LD_LIBRARY_PATH={release}\nLD_PRELOAD=libcolltune.so\n")
    }

    /// Ships the table again with another threshold, and gives the new release.
    fn ship_again(&self) -> String {
        fs::write(
            self.home.path().join("t.yaml"),
            PRESETS.replace("400", "800"),
        )
        .unwrap();
        let mut ship = run(self.home.path(), "ship t.yaml --to intel --out");
        printed(ship.arg(&self.ship), 0);
        self.release()
    }
}

fn check_env_sh(shell: &str) {
    let moved = Moved::new(PRESETS, "intel");
    for script in [
        r#"set -eu; . "$SHIP/env.sh"; . "$SHIP/env.sh" 16"#,
        r#"cd "$SHIP"; . ./env.sh; cd /"#,
        r#"ln -s "$SHIP/env.sh" ~/link; f() { . ~/link; }; f"#,
    ] {
        let expected = (moved.searched_guard(), String::new());
        assert_eq!(moved.after(shell, script), expected, "{script}");
    }

    let moved = Moved::to("plain", TABLE, "openmpi4");
    let release = moved.release();
    let script = r#"export LD_PRELOAD="libm.so.6 libdl.so.2"; . "$SHIP/env.sh"
        LD_PRELOAD=librt.so.1:$LD_PRELOAD; . "$SHIP/env.sh""#;
    assert_eq!(
        moved.after(shell, script).0,
        format!(
            "LD_PRELOAD={release}/libcolltune.so:librt.so.1:libm.so.6 libdl.so.2\n\
             OMPI_MCA_mca_base_envar_file_prefix={release}/forward.conf\n"
        )
    );
    let unpin = r#"COLLTUNE_UNPIN=1 . "$SHIP/env.sh""#;
    assert!(moved.after(shell, unpin).0.contains("UNPINNED=1"));
    let again = format!(r#"{unpin}; . "$SHIP/env.sh""#);
    assert!(!moved.after(shell, &again).0.contains("UNPINNED"));
}

#[test]
fn env_sh_works_in_bash_wherever_the_folder_lies() {
    check_env_sh("bash");
    let moved = Moved::new(TABLE, "builtin");
    let expected = format!("COLLTUNE_TABLE={}/table.yaml\n", moved.release());
    assert_eq!(moved.after("bash", r#". "$SHIP/env.sh""#).0, expected);
}

#[test]
#[ignore = "needs zsh"]
fn env_sh_works_in_zsh() {
    check_env_sh("zsh");
}

#[test]
fn a_release_that_cannot_be_preloaded_sets_nothing_and_says_why() {
    let refused = |moved: &Moved, first: &str, cause: &str| {
        let script = format!("{first}\nset -e; . \"$SHIP/env.sh\"; set +e");
        let (variables, message) = moved.after("bash", &script);
        assert!(variables.is_empty() && message.contains(cause), "{message}");
    };
    for name in ["a:b", "a;b", "$LIB", "${ORIGIN}"] {
        refused(
            &Moved::to(name, TABLE, "openmpi5"),
            "",
            "would split or expand",
        );
    }
    for name in ["rules.conf", "libcolltune.so"] {
        let moved = Moved::new(TABLE, "openmpi5");
        fs::remove_file(format!("{}/{name}", moved.release())).unwrap();
        refused(&moved, "", &format!("{name} is missing"));
    }
}

#[test]
fn another_builtin_table_is_never_replaced_silently() {
    let moved = Moved::new(TABLE, "builtin");
    let script = r#"export COLLTUNE_TABLE=/site.yaml; . "$SHIP/env.sh""#;
    let (variables, message) = moved.after("bash", script);
    assert!(variables == "COLLTUNE_TABLE=/site.yaml\n" && message.contains("nothing was set"));
    let (variables, message) = moved.after("bash", &format!("export COLLTUNE_UNPIN=1; {script}"));
    assert!(variables.ends_with("/table.yaml\n") && message.contains("replaces"));
}

#[test]
fn the_exported_intel_script_takes_no_argument_of_the_job_script() {
    let moved = Moved::new(PRESETS, "intel");
    let value = "I_MPI_ADJUST_ALLREDUCE=7:0-400;3\n";
    for (shell, script, expected) in [
        ("bash", r#". "$SHIP/adjust.sh" 5"#, value),
        ("bash", r#"SLURM_NTASKS=4; . "$SHIP/adjust.sh" 6"#, ""),
        ("bash", r#"set -- 5; . "$SHIP/adjust.sh""#, ""),
        ("bash", r#"set -- 5; . "$SHIP/adjust.sh" 5"#, value),
        (
            "bash",
            r#"set -u 99; SLURM_NTASKS=4; . "$SHIP/adjust.sh""#,
            value,
        ),
        ("sh", r#"set -- 5; . "$SHIP/adjust.sh""#, ""),
        (
            "sh",
            r#"set -- 99; SLURM_NTASKS=4; . "$SHIP/adjust.sh""#,
            value,
        ),
    ] {
        assert_eq!(moved.after(shell, script).0, expected, "{shell}: {script}");
    }
}

#[test]
fn the_site_wide_block_follows_the_folder_and_is_undone_by_its_own_command() {
    let moved = Moved::new(PRESETS, "intel");
    // The block names the folder's old path.
    let source = r#"set -eu; . "$SHIP/site-wide.txt"; set +e"#;
    assert_eq!(moved.after("bash", source), Default::default());

    moved.ship_again();
    for shell in ["sh", "bash"] {
        let profile = r#"cp "$SHIP/site-wide.txt" ~/profile; export SSH_CONNECTION=1"#;
        let login =
            format!("{profile}; {{ echo . ~/profile; cat; }} <<'END' | {shell}\n{SHOW}\nEND");
        assert_eq!(moved.after("bash", &login).0, moved.searched_guard());
    }
    let launchers = "export SSH_CONNECTION=1; . ~/profile";
    assert_eq!(moved.after("bash", launchers).0, "");

    let block = fs::read_to_string(moved.ship.join("site-wide.txt")).unwrap();
    let undo = block
        .lines()
        .find_map(|line| line.strip_prefix("#   "))
        .unwrap();
    moved.after("bash", &format!("cd; printf 'a=1' > FILE; cat \"$SHIP/site-wide.txt\" >> FILE; echo 'b=2' >> FILE; {undo}"));
    assert_eq!(
        fs::read_to_string(moved.home.path().join("FILE")).unwrap(),
        "a=1\nb=2\n"
    );
}

/// `command` is a module system's program, and `module` what it is asked to load.
fn check_modules(command: &str, folder: &str, module: &str) {
    let function = format!("module() {{ eval \"$({command} bash \"$@\")\"; }}");
    let load = format!("{function}\nexport MODULEPATH=$SHIP/modulefiles\nmodule load {module}");
    let unload = format!("module unload {module}");
    let moved = Moved::to(folder, PRESETS, "intel");
    let (variables, message) = moved.after("bash", &load);
    assert_eq!(variables, moved.searched_guard(), "{message}");
    let unpinned = format!("export COLLTUNE_UNPIN=1\n{load}");
    assert!(moved.after("bash", &unpinned).0.contains("UNPINNED=1"));

    // Another release becomes current while the module is loaded.
    let binary = env!("CARGO_BIN_EXE_colltune");
    let ship = format!(
        r#"cd; sed -i s/400/800/ t.yaml; {binary} ship t.yaml --to intel --out "$SHIP" >&2"#
    );
    let script = format!("export LD_PRELOAD=libm.so.6\n{unpinned}\n{ship}\n{unload}");
    assert_eq!(moved.after("bash", &script).0, "LD_PRELOAD=libm.so.6\n");

    for (folder, target) in [
        ("plain", "openmpi4"),
        ("plain", "openmpi5"),
        (folder, "openmpi4"),
    ] {
        let moved = Moved::to(folder, TABLE, target);
        let sourced = moved.after("bash", r#". "$SHIP/env.sh""#).0;
        assert_eq!(moved.after("bash", &load).0, sourced);
        assert_eq!(moved.after("bash", &format!("{load}\n{unload}")).0, "");
        fs::remove_file(format!("{}/rules.conf", moved.release())).unwrap();
        let (variables, message) = moved.after("bash", &load);
        assert!(
            variables.is_empty() && message.contains("nothing was set"),
            "{message}"
        );
    }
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
            r#"shellcheck --shell=bash "$(dirname "$(readlink -f "$SHIP/env.sh")")"/*.sh >&2 || exit"#,
        );
    }
}
