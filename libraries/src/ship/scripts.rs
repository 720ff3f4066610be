//! The files that put a release in force: `env.sh`, the modulefiles and the site-wide lines.
//!
//! All but the last find the release from their own path, so no path is ever quoted into them.
//! They resolve every link in it, so that a job stays with the release that it started under.

use std::collections::BTreeSet;
use std::path::Path;

use colltune_decision_tables::table::Source;

use super::guard::{Guard, ListItem};
use super::{ENV, MODULE, MODULES, SITE_WIDE};
use crate::Target;
use crate::formats::export::{Destination, Exported, provenance};

const CHECK: &str = "check.sh";

/// With 0, putting a release in force starts no Slurm step to see whether every node can read it.
pub const CHECK_NODES: &str = "COLLTUNE_CHECK_NODES";

/// The characters that neither the dynamic loader nor a launcher's remote shell treats specially.
const PLAIN: &str = "A-Za-z0-9_./+@-";

/// Whether a path has only those characters.
pub fn is_plain(path: &Path) -> bool {
    path.as_os_str()
        .as_encoded_bytes()
        .iter()
        .all(|c| c.is_ascii_alphanumeric() || b"_./+@-".contains(c))
}

/// What the scripts are written from.
pub struct Scripts<'a> {
    target: Target,
    about: Vec<String>,
    guard: Option<Guard>,
    /// The ship folder, which the site-wide lines name.
    folder: &'a Path,
}

/// How one script language spells each step. `release` stands for the release's path.
struct Language {
    /// A value: the release's path if asked for, and then a text.
    value: fn(bool, &str) -> String,
    set: fn(&str, &str) -> String,
    prepend: fn(&str, &str, char) -> String,
    /// The first lines if the release's path is plain, and else the second.
    by_path: fn(&str, &str) -> String,
    /// Sets a variable to 1 if `COLLTUNE_UNPIN` is, and removes it otherwise.
    record_unpin: fn(&str) -> String,
}

const SH: Language = Language {
    value: |in_release, text| match in_release {
        true => format!("\"$colltune_release{text}\""),
        false => format!("\"{text}\""),
    },
    set: |name, value| format!("export {name}={value}\n"),
    prepend: |name, value, separator| format!("colltune_prepend {name} '{separator}' {value}\n"),
    by_path: |plain, other| {
        format!(
            "if printf %s \"$colltune_release\" | LC_ALL=C grep -q '[^{PLAIN}]'; then\n\
             {other}else\n{plain}fi\n"
        )
    },
    record_unpin: |name| {
        format!("unset {name}\n[ \"${{COLLTUNE_UNPIN:-}}\" != 1 ] || export {name}=1\n")
    },
};

const LUA: Language = Language {
    value: |in_release, text| match in_release {
        true => format!("release .. \"{text}\""),
        false => format!("\"{text}\""),
    },
    set: |name, value| format!("setenv(\"{name}\", {value})\n"),
    prepend: |name, value, separator| {
        format!("prepend_path(\"{name}\", {value}, \"{separator}\")\n")
    },
    by_path: |plain, other| {
        format!("if release:find(\"[^{PLAIN}]\") then\n{other}else\n{plain}end\n")
    },
    record_unpin: |name| {
        format!(
            "if mode() == \"unload\" or os.getenv(\"COLLTUNE_UNPIN\") == \"1\" then\n    \
             setenv(\"{name}\", \"1\")\nelse\n    unsetenv(\"{name}\")\nend\n"
        )
    },
};

const TCL: Language = Language {
    value: |in_release, text| match in_release {
        true => format!("\"$release{text}\""),
        false => format!("\"{text}\""),
    },
    set: |name, value| format!("setenv {name} {value}\n"),
    prepend: |name, value, separator| format!("prepend-path -d {{{separator}}} {name} {value}\n"),
    by_path: |plain, other| {
        format!("if {{[regexp {{[^{PLAIN}]}} $release]}} {{\n{other}}} else {{\n{plain}}}\n")
    },
    record_unpin: |name| {
        format!(
            "if {{[module-info mode remove] || \
             [info exists env(COLLTUNE_UNPIN)] && $env(COLLTUNE_UNPIN) eq \"1\"}} {{\n    \
             setenv {name} 1\n}} else {{\n    unsetenv {name}\n}}\n"
        )
    },
};

fn indented(text: &str) -> String {
    text.lines().map(|line| format!("    {line}\n")).collect()
}

impl<'a> Scripts<'a> {
    pub fn new(source: &Source, to: Destination, exported: &Exported, folder: &'a Path) -> Self {
        Self {
            target: to.target,
            about: provenance(source, to.target),
            guard: Guard::new(source, to, exported),
            folder,
        }
    }

    /// Where the table came from, behind a language's comment sign.
    pub fn comment(&self, sign: &str) -> String {
        let line = |line| format!("{sign} {line}\n");
        self.about.iter().map(line).collect()
    }

    /// Each file's name within the release, and its content.
    pub fn files(&self) -> Vec<(String, Vec<u8>)> {
        let scripts = [
            (ENV.into(), self.env()),
            (CHECK.into(), self.check()),
            (format!("{MODULES}/{MODULE}.lua"), self.lua()),
            (format!("{MODULES}/{MODULE}"), self.tcl()),
            (SITE_WIDE.into(), self.site_wide()),
        ];
        (scripts
            .into_iter()
            .map(|(name, text)| (name, text.into_bytes())))
        .chain(self.guard.iter().flat_map(Guard::files))
        .collect()
    }

    /// The changes to the environment.
    fn steps(&self, language: &Language) -> String {
        let Some(guard) = &self.guard else {
            let path = (language.value)(true, &format!("/{}", self.target.file_name()));
            let set = |variable| (language.set)(variable, &path);
            return self.target.file_variable().map(set).unwrap_or_default();
        };
        let prepend = |is_plain| {
            let line = |item: &ListItem| {
                let value = (language.value)(item.in_release, &item.text);
                (language.prepend)(item.variable, &value, item.separator)
            };
            let items = guard.forwarding.items(colltune_preload::FILE, is_plain);
            indented(&items.iter().map(line).collect::<String>())
        };
        let unpinned = BTreeSet::from_iter(guard.plans.iter().map(|plan| &*plan.unpinned));
        (language.by_path)(&prepend(true), &prepend(false))
            + &unpinned
                .into_iter()
                .map(language.record_unpin)
                .collect::<String>()
    }

    fn check(&self) -> String {
        let file = self.target.file_name();
        let checks = match (&self.guard, self.target.file_variable()) {
            (Some(guard), _) => {
                let own = guard.files().into_iter().map(|(name, _)| name);
                let tuning = guard.plans[0].files.iter().map(|(name, _)| name.clone());
                let names = Vec::from_iter(tuning.chain(own)).join(" ");
                format!("preloadable\nreadable {names}\nreadable_on_every_node {names}\n")
            }
            (None, Some(variable)) => {
                format!("readable {file}\nnames_no_other_table {variable} {file}\n")
            }
            (None, None) => String::new(),
        };
        let functions = include_str!("check.sh");
        format!("# shellcheck shell=sh\n{functions}\n{checks}")
    }

    fn env(&self) -> String {
        format!(
            r#"# shellcheck shell=bash
{}{}if colltune_stop=$({CHECK_NODES}=$colltune_nodes sh "$colltune_release/{CHECK}" "$colltune_release") &&
    [ -z "$colltune_stop" ]; then
{}else
    printf '%s\n' "${{colltune_stop:-colltune: nothing was set}}" >&2
fi
unset colltune_script colltune_release colltune_nodes colltune_stop colltune_rest
unset -f colltune_prepend
"#,
            self.comment("#"),
            include_str!("env.sh"),
            indented(&self.steps(&SH))
        )
    }

    fn lua(&self) -> String {
        let start = include_str!("module.lua");
        format!("{}{start}{}", self.comment("--"), self.steps(&LUA))
    }

    fn tcl(&self) -> String {
        let start = include_str!("module.tcl");
        format!(
            "#%Module1.0\n{}{start}{}",
            self.comment("#"),
            self.steps(&TCL)
        )
    }

    /// A login shell sources `env.sh`, and so takes the release that is then current. A shell that
    /// a launcher starts over ssh must not: its ranks get their settings from the launcher's.
    fn site_wide(&self) -> String {
        let script = self.folder.join(ENV);
        let script = script.to_string_lossy().replace(char::is_control, "?");
        let script = shlex::try_quote(&script).unwrap_or_default();
        let (about, target) = (self.comment("#"), self.target);
        // The file that it is appended to may lack a final newline.
        format!(
            r#"
# colltune: begin
{about}#
# For every job of the site, append this block to
# /etc/profile.d/colltune-{target}.sh.
# Do so on every node that starts jobs, and keep the folder at this path, readable by all.
# To undo, delete the block:
#   sed -i '/^# colltune: begin$/,/^# colltune: end$/d' FILE
colltune_script={script}
case ${{SSH_CONNECTION:+ssh}}$- in
    ssh*c*) ;;
    *) [ ! -r "$colltune_script" ] || . "$colltune_script" ;;
esac
unset colltune_script
# colltune: end
"#
        )
    }
}
