//! How a script of `I_MPI_ADJUST_*` values reaches Intel MPI.

use std::path::Path;

use colltune_decision_tables::files::ReadError;
use colltune_decision_tables::{Collective, Table};

use super::adjust::{AdjustValue, AdjustValues, FUNCTION, PREFIX};
use super::{INTEL, catalogue};
use crate::catalogue::{Abilities, Entry};
use crate::formats::Format;
use crate::formats::export::{ExportError, Exported};
use crate::ship::{Activation, Scripts, lines};
use crate::{Delivery, LibraryVersion, Target};

const FILE: &str = "adjust.sh";

pub struct AdjustScript;

impl Delivery for AdjustScript {
    fn target(&self) -> Target {
        INTEL
    }

    fn file_name(&self) -> &'static str {
        FILE
    }

    fn file_variable(&self) -> Option<&'static str> {
        None
    }

    fn entries(&self, collective: &Collective, _: Option<LibraryVersion>) -> Vec<Entry> {
        catalogue::entries(collective)
    }

    fn abilities(&self, collective: &Collective) -> Abilities {
        Abilities {
            default_ranges: false,
            ..Abilities::of_tuning_file(collective)
        }
    }

    fn likeness(&self, text: &str) -> u8 {
        2 * u8::from(text.contains(PREFIX) || text.contains(FUNCTION))
    }

    fn format(&self, _: Option<&Path>) -> Result<Option<Box<dyn Format>>, ReadError> {
        Ok(Some(Box::new(Self)))
    }

    fn add_switches(&self, _: &Table, exported: &mut Exported) -> Result<(), ExportError> {
        let note = "the value for a job's size also governs that job's smaller communicators";
        exported
            .notes
            .extend(exported.tuned.first().map(|_| note.into()));
        Ok(())
    }

    fn activation(&self, scripts: &Scripts) -> Activation {
        let script = scripts.quoted(FILE);
        Activation {
            env: env_by_size(),
            lua: lua_by_size(&scripts.exported.text),
            tcl: tcl_by_size(&scripts.exported.text),
            pins: None,
            site_file: "Slurm's TaskProlog script, since the values depend on the job's size",
            site_lines: format!("(. {script} && env | sed -n 's/^{PREFIX}/export &/p')\n"),
        }
    }
}

fn env_by_size() -> String {
    format!(
        "# Intel MPI needs the job's size: `. env.sh 16`, or else SLURM_NTASKS.\n\
             # shellcheck source=/dev/null\n\
             . \"$colltune_ship/{}\" \"$@\"\n\
             unset colltune_ship\n",
        FILE
    )
}

/// A line for each of Intel's values. One that is not plain enough to stand between quotes
/// is one that the library ignores.
fn by_size(script: &str, line: impl Fn(u32, u32, &str, &str) -> String) -> String {
    let Ok(settings) = AdjustValues::parse(script) else {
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
        |AdjustValue {
             variable,
             value,
             procs,
             ..
         }| line(*procs.start(), *procs.end(), variable, value),
    )
}

fn lua_by_size(script: &str) -> String {
    let calls = by_size(script, |first, last, name, value| {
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

fn tcl_by_size(script: &str) -> String {
    let calls = by_size(script, |first, last, name, value| {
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
