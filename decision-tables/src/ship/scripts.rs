//! The files that point jobs at a tuning file: `env.sh`, the modulefiles and the site-wide lines.
//!
//! All but the last find the folder from their own path, so no path is ever quoted into them.

use std::path::Path;

use super::{ENV, MODULE, MODULES, SITE_WIDE, tuning_file_name};
use crate::formats::Tuning;
use crate::formats::export::{Exported, provenance};
use crate::formats::intel::Setting;
use crate::table::Source;
use crate::target::Target;

const PINS: &str = "pins.sh";

pub struct Scripts<'a> {
    target: Target,
    about: Vec<String>,
    exported: &'a Exported,
    folder: &'a Path,
    file: &'static str,
}

fn lines<T>(items: impl IntoIterator<Item = T>, line: impl Fn(T) -> String) -> String {
    items.into_iter().map(|item| line(item) + "\n").collect()
}

impl<'a> Scripts<'a> {
    pub fn new(source: &Source, target: Target, exported: &'a Exported, folder: &'a Path) -> Self {
        Self {
            target,
            about: provenance(source, target),
            exported,
            folder,
            file: tuning_file_name(target),
        }
    }

    /// Where the table came from, behind a language's comment sign.
    pub fn comment(&self, sign: &str) -> String {
        lines(&self.about, |line| format!("{sign} {line}"))
    }

    /// Each file's name within the folder, and its content.
    pub fn files(&self) -> Vec<(String, String)> {
        let (env, lua, tcl) = match self.file_variable() {
            Some(variable) => (self.env(variable), self.lua(variable), self.tcl(variable)),
            None => (self.env_by_size(), self.lua_by_size(), self.tcl_by_size()),
        };
        let (hashes, purpose) = (
            self.comment("#"),
            "Makes jobs use a colltune decision table",
        );
        let mut files = vec![
            (
                ENV.into(),
                format!(
                    "# shellcheck shell=bash\n{hashes}{}{env}",
                    include_str!("env.sh")
                ),
            ),
            (
                format!("{MODULES}/{MODULE}.lua"),
                format!("{}whatis(\"{purpose}\")\n{lua}", self.comment("--")),
            ),
            (
                format!("{MODULES}/{MODULE}"),
                format!("#%Module1.0\n{hashes}module-whatis \"{purpose}\"\n{tcl}"),
            ),
            (
                SITE_WIDE.into(),
                // The file that it is appended to may lack a final newline, as Debian's does.
                format!(
                    "\n# colltune: begin\n{hashes}{}# colltune: end\n",
                    self.site_wide()
                ),
            ),
        ];
        files.extend(
            self.file_variable()
                .map(|variable| (PINS.into(), self.pins(variable))),
        );
        files
    }

    /// The variable that names the tuning file. Intel MPI has none.
    fn file_variable(&self) -> Option<&'static str> {
        match self.target {
            Target::Builtin => Some("COLLTUNE_TABLE"),
            Target::OpenMpi4 | Target::OpenMpi5 => {
                Some("OMPI_MCA_coll_tuned_dynamic_rules_filename")
            }
            Target::Mpich => Some("MPIR_CVAR_COLL_SELECTION_TUNING_JSON_FILE"),
            Target::Intel => None,
        }
    }

    /// The other variables. Their names and values need no quoting.
    fn settings(&self) -> impl Iterator<Item = (&str, &str)> {
        let open_mpi = matches!(self.target, Target::OpenMpi4 | Target::OpenMpi5);
        let enable = open_mpi.then_some(("OMPI_MCA_coll_tuned_use_dynamic_rules", "1"));
        enable.into_iter().chain(
            self.exported
                .switches
                .iter()
                .map(|(name, value)| (&**name, &**value)),
        )
    }

    fn pins(&self, variable: &str) -> String {
        let forced = self
            .exported
            .tuned
            .iter()
            .filter_map(|collective| match self.target {
                Target::OpenMpi4 => Some(format!(
                    "stops OMPI_MCA_coll_tuned_{collective}_algorithm 0 ignore"
                )),
                Target::OpenMpi5 => Some(format!(
                    "outranks OMPI_MCA_coll_tuned_{collective}_algorithm 0 ignore"
                )),
                Target::Mpich => Some(format!(
                    "outranks MPIR_CVAR_{}_INTRA_ALGORITHM auto",
                    collective.name().to_uppercase()
                )),
                Target::Builtin | Target::Intel => None,
            });
        let device = self.target == Target::Mpich && !self.exported.tuned.is_empty();
        let device =
            device.then(|| "outranks MPIR_CVAR_DEVICE_COLLECTIVES percoll none".to_owned());
        let checks = lines(forced.chain(device), |check| check);
        format!(
            "# shellcheck shell=sh\n{}\nloads {variable} {}\n{checks}",
            include_str!("pins.sh"),
            self.file
        )
    }

    fn env(&self, variable: &str) -> String {
        let (file, settings) = (
            self.file,
            lines(self.settings(), |(name, value)| {
                format!("    export {name}={value}")
            }),
        );
        format!(
            r#"if colltune_stop=$(sh "$colltune_ship/{PINS}" "$colltune_ship") && [ -z "$colltune_stop" ]; then
    export {variable}="$colltune_ship/{file}"
{settings}else
    printf '%s\n' "${{colltune_stop:-colltune: nothing was set}}" >&2
fi
unset colltune_ship colltune_stop
"#
        )
    }

    fn lua(&self, variable: &str) -> String {
        let (file, settings) = (
            self.file,
            lines(self.settings(), |(name, value)| {
                format!("setenv(\"{name}\", \"{value}\")")
            }),
        );
        format!(
            r#"-- If you copy this file out of its ship folder, give that folder's path here.
local folder = myFileName():match("^(.*)/[^/]+/[^/]+$")
if mode() == "load" then
    if not isFile(folder .. "/{PINS}") then
        LmodError("colltune: " .. folder .. " is no ship folder; edit " .. myFileName())
    end
    local quoted = "'" .. folder:gsub("'", "'\\''") .. "'"
    local stop = capture("sh " .. quoted .. "/{PINS} " .. quoted)
    if stop ~= "" then
        LmodError(stop)
    end
end
setenv("{variable}", folder .. "/{file}")
{settings}"#
        )
    }

    fn tcl(&self, variable: &str) -> String {
        let (file, settings) = (
            self.file,
            lines(self.settings(), |(name, value)| {
                format!("setenv {name} {value}")
            }),
        );
        format!(
            r#"# If you copy this file out of its ship folder, give that folder's path here.
set folder [file dirname [file dirname [file normalize $ModulesCurrentModulefile]]]
if {{[module-info mode load]}} {{
    set stop [exec sh $folder/{PINS} $folder 2>@ stderr]
    if {{$stop ne ""}} {{
        error $stop
    }}
}}
setenv {variable} $folder/{file}
{settings}"#
        )
    }

    fn env_by_size(&self) -> String {
        format!(
            "# Intel MPI needs the job's size: `. env.sh 16`, or else SLURM_NTASKS.\n\
             # shellcheck source=/dev/null\n\
             . \"$colltune_ship/{}\" \"$@\"\n\
             unset colltune_ship\n",
            self.file
        )
    }

    /// A line for each of Intel's values. One that is not plain enough to stand between quotes
    /// is one that the library ignores.
    fn by_size(&self, line: impl Fn(u32, u32, &str, &str) -> String) -> String {
        let Ok(Tuning::Intel(settings)) =
            Tuning::parse(&self.exported.text, Path::new(self.file), Some(self.target))
        else {
            return String::new();
        };
        let plain = |text: &str| {
            text.chars()
                .all(|c| c.is_ascii_alphanumeric() || "_:;,@-".contains(c))
        };
        let usable = settings
            .iter()
            .filter(|setting| plain(&setting.variable) && plain(&setting.value));
        lines(
            usable,
            |Setting {
                 variable,
                 value,
                 procs,
                 ..
             }| line(*procs.start(), *procs.end(), variable, value),
        )
    }

    fn lua_by_size(&self) -> String {
        let calls = self.by_size(|first, last, name, value| {
            format!("adjust({first}, {last}, \"{name}\", \"{value}\")")
        });
        format!(
            r#"local procs = tonumber(os.getenv("SLURM_NTASKS") or "") or 0
if procs == 0 and mode() == "load" then
    LmodError("colltune: nothing was set, since Intel MPI needs the job's size in SLURM_NTASKS")
end
local function adjust(first, last, name, value)
    if procs < first or procs > last then
        return
    elseif (os.getenv(name) or value) == value then
        setenv(name, value)
    elseif mode() == "load" then
        LmodMessage("colltune: " .. name .. " is pinned and stays so; unset it to use the table")
    end
end
{calls}"#
        )
    }

    fn tcl_by_size(&self) -> String {
        let calls = self.by_size(|first, last, name, value| {
            format!("adjust {first} {last} {name} {{{value}}}")
        });
        format!(
            r#"set procs [expr {{[info exists ::env(SLURM_NTASKS)] ? $::env(SLURM_NTASKS) : 0}}]
if {{$procs == 0 && [module-info mode load]}} {{
    error "colltune: nothing was set, since Intel MPI needs the job's size in SLURM_NTASKS"
}}
proc adjust {{first last name value}} {{
    if {{$::procs < $first || $::procs > $last}} {{
        return
    }} elseif {{![info exists ::env($name)] || $::env($name) eq $value}} {{
        setenv $name $value
    }} elseif {{[module-info mode load]}} {{
        puts stderr "colltune: $name is pinned and stays so; unset it to use the table"
    }}
}}
{calls}"#
        )
    }

    fn site_wide(&self) -> String {
        let path = |name: &str| {
            self.folder
                .join(name)
                .to_string_lossy()
                .replace(char::is_control, "?")
        };
        let quoted = |name: &str| {
            shlex::try_quote(&path(name))
                .unwrap_or_default()
                .into_owned()
        };
        let (file, file_variable) = (path(self.file), self.file_variable());
        let settings = file_variable
            .map(|variable| (variable, &*file))
            .into_iter()
            .chain(self.settings());
        let (place, body) = match self.target {
            Target::OpenMpi4 | Target::OpenMpi5 => (
                "$PREFIX/etc/openmpi-mca-params.conf (on Debian, under /etc/openmpi)",
                lines(settings, |(name, value)| {
                    format!("{} = {value}", name.trim_start_matches("OMPI_MCA_"))
                }),
            ),
            Target::Mpich => (
                "/etc/mpich.conf, which takes no path with a space.\n\
                 # MPICH 4.0 reads no such file; there, have /etc/profile.d source env.sh instead",
                lines(settings, |(name, value)| format!("{name}={value}")),
            ),
            Target::Builtin => ("/etc/profile.d/colltune.sh", format!(". {}\n", quoted(ENV))),
            Target::Intel => (
                "Slurm's TaskProlog script, since the values depend on the job's size",
                format!(
                    "(. {} && env | sed -n 's/^I_MPI_ADJUST_/export &/p')\n",
                    quoted(self.file)
                ),
            ),
        };
        format!(
            "#\n# For every job of the site, append this block to\n# {place}.\n\
             # Do so on every node, and keep the folder at this path, readable by all.\n\
             # First look there for an algorithm or file that is pinned: it may work around a bug.\n\
             # To undo, delete the block:\n\
             #   sed -i '/^# colltune: begin$/,/^# colltune: end$/d' FILE\n{body}"
        )
    }
}
