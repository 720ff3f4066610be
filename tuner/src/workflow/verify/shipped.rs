//! A `ship/` folder, as a job that sources its `env.sh` meets it.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::fs;
use std::process::Command;

use anyhow::{Context, Result};
use colltune_decision_tables::{Cell, Choice, Collective, Procs, Table};
use colltune_libraries::Installation;
use colltune_libraries::formats::Tuning;
use colltune_libraries::ship::{CHECK_NODES, ENV, Shipment, guard};
use colltune_preload::plan::{Plan, Value};
use colltune_preload::{TUNED, UNPIN_REMEDY};

use super::InForce;
use crate::cluster::command::{Captured, capture};
use crate::cluster::library::under;
use crate::protocol::Environment;

/// Prints the environment before and after sourcing `$1` with the job size `$2`, with an empty entry between.
const SOURCE: &str = r#"env -0 && printf '\0' && { . "$1" "$2" >&2; env -0; }"#;

/// The variable and value with which `env.sh` replaces what a site has pinned.
pub const UNPIN: (&str, &str) = ("COLLTUNE_UNPIN", "1");

pub struct ShippedTable {
    pub shipment: Shipment,
    table: Table,
    tuning: Tuning,
    /// What the release's guard does. The built-in runtime has none.
    plan: Option<Plan>,
    /// Whether `env.sh` is told to replace the site's own pins and files.
    pub unpin: bool,
    /// The library under this release, without and with `unpin`. Asking it takes a process.
    inspected: [OnceCell<Installation>; 2],
}

impl ShippedTable {
    pub fn new(shipment: Shipment) -> Result<Self> {
        Ok(Self {
            table: shipment.table()?,
            tuning: shipment.tuning()?,
            plan: guard::read_plan(&shipment.folder),
            shipment,
            unpin: false,
            inspected: Default::default(),
        })
    }

    /// What a real shell changes when it sources `env.sh` for a job of `procs` ranks.
    pub fn environment(&self, procs: Procs) -> Result<Environment> {
        self.source(procs).map(|(changes, _)| changes)
    }

    /// Whether a pin keeps the table from today's jobs.
    pub fn is_stopped_by_a_pin(&self, library: Option<&Installation>) -> Result<bool> {
        Ok(self
            .guard_notes(library)?
            .iter()
            .any(|note| note.contains(UNPIN_REMEDY)))
    }

    /// What the guard tells a job that it has settings for, about the pins in force.
    pub fn guard_notes(&self, library: Option<&Installation>) -> Result<Vec<String>> {
        let Some(library) = library else {
            return Ok(Vec::new());
        };
        let decision = &self.library_under_it(library)?.inspection.guard_decision;
        let notes = decision.iter().flat_map(|text| text.lines());
        Ok(notes
            .filter(|note| *note != TUNED)
            .map(String::from)
            .collect())
    }

    /// The library as a job that the guard has settings for finds it.
    pub fn library_under_it<'a>(&'a self, library: &'a Installation) -> Result<&'a Installation> {
        let inspected = &self.inspected[usize::from(self.unpin)];
        let Some(plan) = self.plan.as_ref().filter(|_| inspected.get().is_none()) else {
            return Ok(inspected.get().unwrap_or(library));
        };
        let procs = Procs(
            plan.settings
                .first()
                .map_or(0, |it| *it.procs.start())
                .max(2),
        );
        let mut environment = self.environment(procs)?;
        let size = |name: &String| (name.clone(), Some(procs.to_string()));
        environment.extend(plan.size_variables.first().map(size));
        let found = under(library, &environment)?;
        Ok(inspected.get_or_init(|| found))
    }

    /// If today's jobs already load this very tuning file, the changes that make them stop. A guard
    /// needs none, since ranks start their library through one only when told to.
    pub fn undoing(&self, library: Option<&Installation>) -> Option<Environment> {
        let variable = self.shipment.manifest.target.file_variable()?;
        let loaded = match library {
            Some(library) => library.site_file()?,
            None => std::env::var_os(variable)?.into(),
        };
        if fs::read(loaded).ok()? != fs::read(self.shipment.tuning_file()).ok()? {
            return None;
        }
        let Some(plan) = &self.plan else {
            return Some([(variable.into(), None)].into());
        };
        // Only an empty name overrides a file that the library's own configuration names.
        let undo = plan.settings.iter().map(|setting| {
            let is_file = matches!(setting.value, Value::File(_));
            (setting.variable.clone(), is_file.then(String::new))
        });
        Some(undo.collect())
    }

    /// The changes, and what the script said.
    pub fn source(&self, procs: Procs) -> Result<(Environment, String)> {
        let mut shell = Command::new("bash");
        let script = self.shipment.folder.join(ENV);
        shell
            .args(["-c", SOURCE, "bash"])
            .arg(&script)
            .arg(procs.to_string());
        // The script needs the system's tools, also where PATH was cut down to hide an MPI.
        let mut path = std::env::var_os("PATH").unwrap_or_default();
        path.push(":/usr/bin:/bin");
        shell.env("PATH", path);
        shell.envs(self.unpin.then_some(UNPIN));
        // The proof checks the nodes itself.
        shell.env(CHECK_NODES, "0");
        let Captured {
            output: printed,
            errors: said,
            ..
        } = capture(&mut shell)
            .with_context(|| format!("cannot source {} in bash", script.display()))?;
        let (before, after) = printed.split_once("\0\0").unwrap_or_default();
        let (before, after) = (variables(before), variables(after));
        let set = after
            .iter()
            .filter(|(name, value)| before.get(*name) != Some(value));
        let unset = before.keys().filter(|name| !after.contains_key(*name));
        let set = set.map(|(name, value)| (name.to_string(), Some(value.to_string())));
        let unset = unset.map(|name| (name.to_string(), None));
        let mut changes: Environment = set.chain(unset).collect();
        if self.plan.is_some() && !said.contains("nothing was set") {
            let guard = self
                .shipment
                .folder
                .canonicalize()?
                .join(colltune_preload::FILE);
            let guard = guard.to_string_lossy().into_owned();
            changes.insert(colltune_mpi::PRELOAD_VARIABLE.into(), Some(guard));
        }
        Ok((changes, said.trim().into()))
    }
}

impl InForce for ShippedTable {
    fn table(&self) -> &Table {
        &self.table
    }

    fn picks(&self, collective: &Collective, cell: Cell) -> Choice {
        // A file may have to repeat the library's own choices for the other collectives.
        match self.shipment.manifest.tuned.contains(collective) {
            true => self.tuning.lookup(collective, cell).choice.clone(),
            false => Choice::default(),
        }
    }

    fn reaches_beyond_rules(&self, collective: &Collective) -> bool {
        let manifest = &self.shipment.manifest;
        let unconfined = |tuned| {
            manifest
                .target
                .unconfined(self.table.source(), tuned)
                .next()
                .is_some()
        };
        self.unpin && manifest.tuned.contains(collective) || manifest.tuned.iter().any(unconfined)
    }

    fn sees_placement(&self) -> bool {
        self.shipment
            .manifest
            .target
            .abilities(&Collective::Bcast)
            .layouts
    }
}

fn variables(listing: &str) -> BTreeMap<&str, &str> {
    let entries = listing
        .split('\0')
        .filter_map(|entry| entry.split_once('='));
    entries.filter(|(name, _)| *name != "_").collect()
}
