//! Checks this rank's variables, its view of a release, and what the release's guard decided.

use anyhow::Result;
use colltune_preload::plan::digest;
use colltune_preload::{DECISION, TUNED};

use super::{Serve, Worker};
use crate::protocol::CheckEnvironment;

impl Serve for CheckEnvironment {
    fn run(self, worker: &mut Worker) -> Result<Option<Self::Reply>> {
        let mut problems = Vec::new();
        for (name, wanted) in &self.variables {
            match (wanted, std::env::var(name)) {
                (Some(_), Err(_)) => problems.push(format!("{name} is not set")),
                (Some(wanted), Ok(value)) if *wanted != value => {
                    problems.push(format!("{name} is `{value}` instead of `{wanted}`"));
                }
                _ => {}
            }
        }
        for (path, wanted) in &self.files {
            let name = path.display();
            match std::fs::read(path) {
                Ok(content) if digest(&content) == *wanted => continue,
                Ok(_) => problems.push(format!("the file {name} has other content")),
                Err(cause) => problems.push(format!(
                    "the file {name} is missing or unreadable ({cause})"
                )),
            }
            break;
        }
        if self.tuned {
            problems.extend(match colltune_mpi::ask_preload(DECISION) {
                Some(decision) if decision.starts_with(TUNED) => None,
                Some(decision) => Some(format!("the table is ignored ({decision})")),
                None => Some("the release's guard is not in LD_PRELOAD".into()),
            });
        }
        worker.world().gather(problems)
    }
}
