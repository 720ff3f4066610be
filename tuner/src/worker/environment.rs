//! Compares this rank's environment and tuning file with the shipped ones.

use std::collections::BTreeMap;

use anyhow::Result;

use super::{Serve, Worker};
use crate::protocol::{CheckEnvironment, digest};

impl Serve for CheckEnvironment {
    fn run(self, worker: &mut Worker) -> Result<Option<Self::Reply>> {
        // This is the environment as the launcher made it, before any canary.
        let launched = std::fs::read("/proc/self/environ")?;
        let launched = String::from_utf8_lossy(&launched);
        let actual: BTreeMap<_, _> = launched
            .split('\0')
            .filter_map(|pair| pair.split_once('='))
            .collect();
        let mut problems = Vec::new();
        for (name, wanted) in &self.variables {
            match (wanted, actual.get(name.as_str())) {
                (Some(_), None) => problems.push(format!("{name} is not set")),
                (Some(wanted), Some(value)) if wanted != value => {
                    problems.push(format!("{name} is `{value}` instead of `{wanted}`"));
                }
                _ => {}
            }
        }
        problems.extend(
            self.file
                .and_then(|(path, wanted)| match std::fs::read(&path) {
                    Ok(text) if digest(&text) == wanted => None,
                    Ok(_) => Some(format!("the file {path} has other content")),
                    Err(cause) => Some(format!(
                        "the file {path} is missing or unreadable ({cause})"
                    )),
                }),
        );
        worker.world().gather(problems)
    }
}
