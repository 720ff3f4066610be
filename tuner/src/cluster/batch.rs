//! `--submit`: writes a batch script into the run folder, and hands it to the scheduler.

use std::path::{self, Path, PathBuf};
use std::{env, fmt};

use anyhow::{Context, Result};
use colltune_models::output::BATCH_SCRIPT;
use serde::Serialize;

use super::hosts::{HostSource, Pool};
use super::scheduler::{BatchOptions, BatchQueue, Host, QueuedJob, SCHEDULERS};
use super::secrets;

/// The job's size where neither the grid nor the user gives one, if the partition has as many.
const USUAL_NODES: u32 = 8;

/// A job that is yet to be submitted.
pub struct BatchJob<'a> {
    queue: &'static dyn BatchQueue,
    options: &'a BatchOptions,
    nodes: usize,
}

/// A job that the scheduler accepted, with its script.
#[derive(Serialize)]
pub struct Submitted {
    #[serde(flatten)]
    pub queued: QueuedJob,
    script: PathBuf,
    #[serde(skip)]
    queue: &'static dyn BatchQueue,
}

impl<'a> BatchJob<'a> {
    /// A job of `nodes` nodes, or else of enough for `procs`. The pool holds stand-ins for the
    /// hosts that it will get, so that a login node can plan for them.
    pub fn plan(
        options: &'a BatchOptions,
        nodes: Option<u32>,
        procs: Option<u32>,
    ) -> Result<(Self, Pool)> {
        let queues = SCHEDULERS.iter().filter_map(|&it| Some((it, it.queue()?)));
        let (scheduler, queue) = queues
            .min_by_key(|(_, queue)| which::which(queue.submitter()).is_err())
            .context("no scheduler takes batch jobs")?;
        let shape = queue.partition_shape(options.partition.as_deref());
        let (up, slots) = shape.unwrap_or((USUAL_NODES, Host::UNCOUNTED));
        let needed = procs.map_or(USUAL_NODES, |procs| procs.div_ceil(slots.max(1)));
        let nodes = nodes.unwrap_or(needed.min(up));
        let host = |number| Host {
            name: format!("NODE{number}"),
            slots,
        };
        let pool = Pool::new(
            (1..=nodes).map(host).collect(),
            HostSource::Planned(scheduler),
        );
        Ok((Self::on(queue, options, nodes as usize), pool))
    }

    pub fn on(queue: &'static dyn BatchQueue, options: &'a BatchOptions, nodes: usize) -> Self {
        Self {
            queue,
            options,
            nodes,
        }
    }

    /// A batch script that runs this program with `arguments`, which must resume the run in `folder`.
    pub fn script(&self, folder: &Path, arguments: &[String]) -> Result<String> {
        let folder = utf8(&path::absolute(folder)?)?;
        let directives = self.queue.directives(self.options, &folder, self.nodes)?;
        let (here, program) = (utf8(&env::current_dir()?)?, utf8(&env::current_exe()?)?);
        let command = [&program].into_iter().chain(arguments).map(String::as_str);
        let (here, command) = (shlex::try_quote(&here)?, shlex::try_join(command)?);
        Ok(format!(
            "#!/bin/sh\n# Submit this script again to continue the run.\n\
             {directives}cd {here} || exit 2\nexec {command}\n"
        ))
    }

    /// [`Self::script`] without the values that its options give to variables.
    pub fn script_to_show(&self, folder: &Path, arguments: &[String]) -> Result<String> {
        let mut options = self.options.clone();
        for extra in options
            .extra
            .iter_mut()
            .filter(|it| shlex::split(it).is_some())
        {
            *extra = secrets::seen().take_from(extra);
        }
        BatchJob::on(self.queue, &options, self.nodes).script(folder, arguments)
    }

    /// Writes [`Self::script`] into `folder`, which exists, and submits it.
    pub fn submit(&self, folder: &Path, arguments: &[String]) -> Result<Submitted> {
        let script = script_in(folder, self.queue);
        let text = self.script(folder, arguments)?;
        match text == self.script_to_show(folder, arguments)? {
            true => BATCH_SCRIPT.write(&script, text)?,
            false => BATCH_SCRIPT.write_private(&script, text)?,
        }
        Ok(Submitted {
            queued: self.queue.submit(&script)?,
            script,
            queue: self.queue,
        })
    }
}

/// Whether a job was submitted for the run in `folder`.
pub fn has_script(folder: &Path) -> bool {
    let mut queues = SCHEDULERS.iter().filter_map(|it| it.queue());
    queues.any(|queue| script_in(folder, queue).exists())
}

fn script_in(folder: &Path, queue: &dyn BatchQueue) -> PathBuf {
    folder.join("job").with_extension(queue.submitter())
}

pub fn utf8(path: &Path) -> Result<String> {
    let text = path.to_str().map(str::to_owned);
    text.with_context(|| format!("{} is not UTF-8, as a batch script must be", path.display()))
}

impl fmt::Display for Submitted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let QueuedJob { job, log, .. } = &self.queued;
        let script = self.script.to_string_lossy();
        let script = shlex::try_quote(&script).map_err(|_| fmt::Error)?;
        writeln!(f, "Submitted {} job {job}.", self.queue.title())?;
        writeln!(f, "Its progress and summary go to {}", log.display())?;
        write!(
            f,
            "If it stops early, continue with: {} {script}",
            self.queue.submitter()
        )
    }
}
