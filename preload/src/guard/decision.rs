//! Whether this rank gets the table.

use alloc::boxed::Box;
use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;

use colltune_mpi::abi::Handle;

use super::agreement::Check;
use super::{SERVED, pins};
use crate::library::Library;
use crate::loader::Object;
use crate::plan::{self, PinEffect, Plan, Value, digest};
use crate::{SUBSTITUTE, TUNED, UNPIN_REMEDY, system};

pub enum Decision {
    /// The release is not for this process, for this reason. That is usual, so nothing is printed.
    Passed(String),
    Served(Box<Served>),
}

/// The decision of a rank that runs the release's own library.
pub struct Served {
    pub library: Library,
    /// Without these and without rules, the rank runs untuned.
    pub variables: Vec<(String, Vec<u8>)>,
    /// The text of the rules for our own algorithms.
    pub rules: Option<String>,
    /// Equal on ranks that make the same choices, wherever their releases lie.
    choices: u64,
    init_is_barrier: bool,
    /// What a user should know, such as why the rank runs untuned.
    notes: Vec<String>,
    reported: bool,
}

impl Decision {
    pub fn make() -> Self {
        Self::for_own_library().map_or_else(Self::Passed, |it| Self::Served(it.into()))
    }

    fn for_own_library() -> Result<Served, String> {
        let this = Object::this().ok_or("the guard cannot find itself")?;
        let folder = this.folder();
        let plans = system::read_file(&[folder, plan::FILE.as_bytes()].concat())
            .and_then(|text| Plan::read_all(str::from_utf8(&text).ok()?))
            .ok_or_else(|| lacks(folder, plan::FILE))?;
        let library = Library::find()?;
        let banner = library.banner().unwrap_or_default();
        let Some(plan) = plans.iter().find(|plan| plan.serves(&banner)) else {
            let banner = banner.split([',', '\n']).next().unwrap_or_default();
            let banner: Vec<_> = banner.split_whitespace().collect();
            return Err(format!("the table is not for {}", banner.join(" ")));
        };
        if system::variable(SERVED).is_some() {
            return Err("a release earlier in LD_PRELOAD serves this library".into());
        }
        if library.is_initialized() {
            return Err("the library has started without the guard".into());
        }
        let mut served = Served {
            library,
            rules: None,
            variables: Vec::new(),
            choices: 0,
            init_is_barrier: true,
            notes: Vec::new(),
            reported: false,
        };
        if let Err(cause) = served.choose(plan, folder) {
            served.variables.clear();
            served.notes = [format!("this job runs untuned, since {cause}")].into();
        }
        Ok(served)
    }

    pub fn describe(&self) -> String {
        match self {
            Self::Passed(cause) => format!("this job runs untuned, since {cause}"),
            Self::Served(served) => {
                let first = match (!served.is_tuned(), served.notes.is_empty()) {
                    (false, _) => Some(TUNED.into()),
                    (true, true) => Some("the table has nothing for a job of this size".into()),
                    (true, false) => None,
                };
                let lines: Vec<_> = first.into_iter().chain(served.notes.clone()).collect();
                lines.join("\n")
            }
        }
    }
}

impl Served {
    fn choose(&mut self, plan: &Plan, folder: &[u8]) -> Result<(), String> {
        let path = |name: &str| [folder, name.as_bytes()].concat();
        for (name, wanted) in &plan.files {
            if system::read_file(&path(name)).map(|content| digest(&content)) != Some(*wanted) {
                return Err(lacks(folder, name));
            }
        }
        if let Some((launcher, mark)) = &plan.forwarded
            && system::variable(launcher).is_some()
            && system::variable(mark).is_none()
        {
            return Err("the launcher may not have passed LD_PRELOAD to every node".into());
        }
        let procs = (plan.size_variables.iter()).find_map(|name| system::number(name));
        let mut settings: Vec<_> = plan.settings.iter().filter(|s| s.is_for(procs)).collect();
        let rules = plan
            .rules
            .as_ref()
            .and_then(|name| String::from_utf8(system::read_file(&path(name))?).ok());
        let rules = rules.filter(|text| !text.is_empty());
        if settings.is_empty() && rules.is_none() {
            return Ok(());
        }

        let unpinned = system::number(&plan.unpinned) == Some(1);
        let found = pins::find(&self.library, plan)
            .ok_or("the library did not tell which settings are in force")?;
        for (pin, value) in found {
            let pinned = format!("{}={value}", pin.name);
            let note = match &pin.effect {
                PinEffect::Stops if unpinned => {
                    format!("the table is set in spite of {pinned}, as COLLTUNE_UNPIN=1 asks")
                }
                PinEffect::Stops => return Err(format!("{pinned} is pinned; {UNPIN_REMEDY}")),
                PinEffect::Sleeps { variable, .. } if unpinned => {
                    self.variables.push((variable.clone(), b"0".into()));
                    format!("{pinned} has no effect without the table, and gets none with it")
                }
                PinEffect::Sleeps { .. } => {
                    return Err(format!(
                        "the table would bring {pinned} into effect; {UNPIN_REMEDY}"
                    ));
                }
                PinEffect::Outranks => {
                    format!("{pinned} is pinned, and outranks the table for that collective")
                }
                PinEffect::LeavesOut(variable) => {
                    settings.retain(|setting| setting.variable != *variable);
                    format!("{pinned} is pinned and stays so; unset it to use the table")
                }
                PinEffect::SkipsBarrier => {
                    self.init_is_barrier = false;
                    continue;
                }
            };
            self.notes.push(note);
        }

        let substitute = system::variable(SUBSTITUTE).unwrap_or_default();
        let mut choices: Vec<_> = (plan.files.iter())
            .flat_map(|(_, digest)| digest.to_le_bytes())
            .collect();
        for setting in settings {
            let (Value::Text(text) | Value::File(text)) = &setting.value;
            choices.extend(format!("{}={text}\n", setting.variable).bytes());
            let value = match &setting.value {
                Value::Text(text) => text.as_bytes().into(),
                Value::File(name) => (substitute.strip_prefix(format!("{name}=").as_bytes()))
                    .map_or_else(|| path(name), Vec::from),
            };
            self.variables.push((setting.variable.clone(), value));
        }
        (self.choices, self.rules) = (digest(&choices), rules);
        Ok(())
    }

    fn is_tuned(&self) -> bool {
        !self.variables.is_empty() || self.rules.is_some()
    }

    /// All ranks call it together, once they are known to have the same rules.
    pub fn start_rules(&mut self) {
        if let Some(Err(cause)) = self.rules.as_deref().map(crate::run::start) {
            self.rules = None;
            self.notes
                .push(format!("this job runs untuned, since {cause}"));
        }
    }

    /// Prints the notes, once and on the first rank alone.
    pub fn report(&mut self, comm: Handle) {
        let is_first = || matches!(self.library.rank_and_size(comm), Some((0, _)));
        if !self.reported && !self.notes.is_empty() && is_first() {
            self.notes.iter().for_each(|note| system::say(note));
        }
        self.reported = true;
    }

    /// The check that the other ranks have the table too, if this one has.
    pub fn check(&self) -> Option<Check> {
        self.is_tuned().then(|| Check {
            library: self.library.clone(),
            choices: self.choices,
            init_is_barrier: self.init_is_barrier,
        })
    }
}

fn lacks(folder: &[u8], name: &str) -> String {
    let folder = String::from_utf8_lossy(folder);
    format!("{folder}{name} is missing, unreadable or changed")
}
