//! The files that point jobs at a tuning file: `env.sh`, the modulefiles and the site-wide lines.
//!
//! All but the last find the folder from their own path, so no path is ever quoted into them.

use std::path::Path;

use super::{ENV, MODULE, MODULES, SITE_WIDE};

use crate::Target;
use crate::formats::export::{Exported, provenance};
use colltune_decision_tables::Collective;
use colltune_decision_tables::table::Source;

const PINS: &str = "pins.sh";

/// What the scripts are written from.
#[derive(Clone)]
pub struct Scripts<'a> {
    target: Target,
    about: Vec<String>,
    pub exported: &'a Exported,
    folder: &'a Path,
    /// The variables to set besides the file's. Their names and values need no quoting.
    pub settings: Vec<(String, String)>,
}

/// One target's part of each script.
#[derive(Default)]
pub struct Activation {
    pub env: String,
    pub lua: String,
    pub tcl: String,
    /// The check for pinned tuning, if the scripts run one.
    pub pins: Option<String>,
    /// The site's file that the site-wide lines go into.
    pub site_file: &'static str,
    pub site_lines: String,
}

pub fn lines<T>(items: impl IntoIterator<Item = T>, line: impl Fn(T) -> String) -> String {
    items.into_iter().map(|item| line(item) + "\n").collect()
}

impl<'a> Scripts<'a> {
    pub fn new(source: &Source, target: Target, exported: &'a Exported, folder: &'a Path) -> Self {
        Self {
            target,
            about: provenance(source, target),
            exported,
            folder,
            settings: Vec::from_iter(exported.switches.clone()),
        }
    }

    /// Where the table came from, behind a language's comment sign.
    pub fn comment(&self, sign: &str) -> String {
        lines(&self.about, |line| format!("{sign} {line}"))
    }

    /// Each file's name within the folder, and its content.
    pub fn files(&self) -> Vec<(String, String)> {
        let Activation {
            env,
            lua,
            tcl,
            pins,
            site_file,
            site_lines,
        } = self.target.activation(self);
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
                    site_wide(site_file, &site_lines)
                ),
            ),
        ];
        files.extend(pins.map(|pins| (PINS.into(), pins)));
        files
    }

    pub fn tuned(&self) -> impl Iterator<Item = &Collective> {
        self.exported.tuned.iter()
    }

    fn path(&self, name: &str) -> String {
        self.folder
            .join(name)
            .to_string_lossy()
            .replace(char::is_control, "?")
    }

    /// The full path of one of the folder's files, as a word for a shell.
    pub fn quoted(&self, name: &str) -> String {
        shlex::try_quote(&self.path(name))
            .unwrap_or_default()
            .into_owned()
    }

    /// Each variable that names a file, with that file's name.
    fn file_variables(&self, variable: &str) -> Vec<(String, String)> {
        let more = self
            .exported
            .component_file
            .iter()
            .map(|(file, _)| (file.variable.into(), file.name(self.target)));
        [(variable.into(), self.target.file_name().into())]
            .into_iter()
            .chain(more)
            .collect()
    }

    /// `variable` with the tuning file's full path, then the other settings.
    pub fn assignments(&self, variable: &str) -> impl Iterator<Item = (String, String)> {
        self.file_variables(variable)
            .into_iter()
            .map(|(name, file)| (name, self.path(&file)))
            .chain(self.settings.clone())
    }

    /// Scripts that put the tuning file's path into `variable`, unless one of `checks`, which
    /// are lines of `pins.sh`, finds a pin.
    pub fn by_file(&self, variable: &str, checks: Vec<String>) -> Activation {
        let (file, checks) = (self.target.file_name(), lines(checks, |check| check));
        let pins = include_str!("pins.sh");
        Activation {
            env: self.env(variable),
            lua: self.lua(variable),
            tcl: self.tcl(variable),
            pins: Some(format!(
                "# shellcheck shell=sh\n{pins}\nloads {variable} {file}\n{checks}"
            )),
            ..Activation::default()
        }
    }

    fn env(&self, variable: &str) -> String {
        let (files, settings) = (
            lines(self.file_variables(variable), |(name, file)| {
                format!("    export {name}=\"$colltune_ship/{file}\"")
            }),
            lines(&self.settings, |(name, value)| {
                format!("    export {name}={value}")
            }),
        );
        format!(
            r#"if colltune_stop=$(sh "$colltune_ship/{PINS}" "$colltune_ship") && [ -z "$colltune_stop" ]; then
{files}{settings}else
    printf '%s\n' "${{colltune_stop:-colltune: nothing was set}}" >&2
fi
unset colltune_ship colltune_stop
"#
        )
    }

    fn lua(&self, variable: &str) -> String {
        let (files, settings) = (
            lines(self.file_variables(variable), |(name, file)| {
                format!("setenv(\"{name}\", folder .. \"/{file}\")")
            }),
            lines(&self.settings, |(name, value)| {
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
{files}{settings}"#
        )
    }

    fn tcl(&self, variable: &str) -> String {
        let (files, settings) = (
            lines(self.file_variables(variable), |(name, file)| {
                format!("setenv {name} $folder/{file}")
            }),
            lines(&self.settings, |(name, value)| {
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
{files}{settings}"#
        )
    }
}

fn site_wide(place: &str, body: &str) -> String {
    format!(
        "#\n# For every job of the site, append this block to\n# {place}.\n\
             # Do so on every node, and keep the folder at this path, readable by all.\n\
             # First look there for an algorithm or file that is pinned: it may work around a bug.\n\
             # To undo, delete the block:\n\
             #   sed -i '/^# colltune: begin$/,/^# colltune: end$/d' FILE\n{body}"
    )
}
