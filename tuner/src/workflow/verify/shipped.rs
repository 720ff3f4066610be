//! A `ship/` folder, as a job that sources its `env.sh` meets it.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use colltune_decision_tables::{Cell, Choice, Collective, Procs, Table};
use colltune_libraries::Installation;
use colltune_libraries::formats::Tuning;
use colltune_libraries::ship::{ENV, Shipment};

use crate::cluster::command::{Captured, capture};
use crate::protocol::Environment;

/// Prints the environment before and after sourcing `$1` with the job size `$2`, with an empty entry between.
const SOURCE: &str = r#"env -0 && printf '\0' && { . "$1" "$2" >&2; env -0; }"#;

/// The variable and value with which `env.sh` replaces what a site has pinned.
pub const UNPIN: (&str, &str) = ("COLLTUNE_UNPIN", "1");

pub struct ShippedTable {
    pub shipment: Shipment,
    table: Table,
    tuning: Tuning,
    /// Whether `env.sh` is told to replace the site's own pins and files.
    pub unpin: bool,
}

impl ShippedTable {
    pub fn new(shipment: Shipment) -> Result<Self> {
        Ok(Self {
            table: shipment.table()?,
            tuning: shipment.tuning()?,
            shipment,
            unpin: false,
        })
    }

    pub fn table(&self) -> &Table {
        &self.table
    }

    /// What the shipped file picks, which a format's limits or an edit may set apart from the table.
    pub fn picks(&self, collective: &Collective, cell: Cell) -> Choice {
        self.tuning.lookup(collective, cell).choice.clone()
    }

    /// Whether shipping also changes the calls of this collective that the table leaves to the default.
    pub fn reaches_beyond_rules(&self, collective: &Collective) -> bool {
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

    /// What a real shell changes when it sources `env.sh` for a job of `procs` ranks.
    pub fn environment(&self, procs: Procs) -> Result<Environment> {
        self.source(procs).map(|(changes, _)| changes)
    }

    /// If today's jobs already load this very table, the changes that make them stop.
    pub fn undoing(&self, library: Option<&Installation>) -> Result<Option<Environment>> {
        let mut bare = Command::new("bash");
        bare.env_clear()
            .envs(std::env::var_os("PATH").map(|path| ("PATH", path)))
            .env(UNPIN.0, UNPIN.1);
        let largest = self
            .table
            .trees()
            .values()
            .filter_map(|tree| Some(*tree.swept.as_ref()?.procs.end()))
            .max();
        let (own, _) = self.source_in(bare, largest.unwrap_or(Procs(2)))?;
        let file = self.shipment.tuning_file();
        let loaded = library
            .and_then(Installation::site_file)
            .is_some_and(|site| fs::read(site).ok() == fs::read(&file).ok());
        let inherited = own
            .iter()
            .all(|(name, value)| std::env::var(name).ok() == *value);
        // Only an empty name overrides a file that the library's own configuration names.
        let undo = |(name, value): (String, Option<String>)| {
            (
                name,
                value
                    .filter(|value| Path::new(value) == file)
                    .map(|_| String::new()),
            )
        };
        Ok((!own.is_empty() && (loaded || inherited)).then(|| own.into_iter().map(undo).collect()))
    }

    /// The changes, and what the script said.
    pub fn source(&self, procs: Procs) -> Result<(Environment, String)> {
        self.source_in(Command::new("bash"), procs)
    }

    fn source_in(&self, mut shell: Command, procs: Procs) -> Result<(Environment, String)> {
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
        Ok((
            set.chain(unset.map(|name| (name.to_string(), None)))
                .collect(),
            said.trim().into(),
        ))
    }
}

fn variables(listing: &str) -> BTreeMap<&str, &str> {
    let entries = listing
        .split('\0')
        .filter_map(|entry| entry.split_once('='));
    entries.filter(|(name, _)| *name != "_").collect()
}
