//! `--submit`: writes a batch script into the run folder and hands it to `sbatch`.

use std::path::{self, Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fmt};

use anyhow::{Context, bail, ensure};
use colltune_decision_tables::files::write_atomically;
use colltune_decision_tables::{Nodes, Procs};
use serde::Serialize;

use super::client::ask;
use super::{Host, HostSource, Pool};

const SCRIPT: &str = "job.sbatch";
/// The job's size where neither the grid nor the user gives one, if the partition has as many.
const USUAL_NODES: u32 = 8;

/// What the user asks of a batch job.
#[derive(Default)]
pub struct BatchOptions {
    pub account: Option<String>,
    pub partition: Option<String>,
    /// In the scheduler's own forms.
    pub time: Option<String>,
    /// Further options for the scheduler, each as a shell would split it.
    pub extra: Vec<String>,
}

/// A job that Slurm accepted.
#[derive(Debug, Serialize)]
pub struct Submitted {
    job: String,
    script: PathBuf,
    log: PathBuf,
    /// The job's exit status if sbatch was told to `--wait`, else 0.
    pub exit_status: i32,
}

impl fmt::Display for Submitted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let script = self.script.to_string_lossy();
        let script = shlex::try_quote(&script).map_err(|_| fmt::Error)?;
        writeln!(f, "Submitted Slurm job {}.", self.job)?;
        writeln!(f, "Its progress and summary go to {}", self.log.display())?;
        write!(f, "If it stops early, continue with: sbatch {script}")
    }
}

impl BatchOptions {
    /// The text of a batch script that runs this program with `arguments`, which must resume
    /// the run in `folder`. `nodes` is the most that the grid needs, if the user named a grid.
    pub fn script(
        &self,
        folder: &Path,
        arguments: &[String],
        nodes: Option<Nodes>,
    ) -> anyhow::Result<String> {
        let nodes = nodes.map_or_else(
            || self.pool(None, None).hosts.len(),
            |nodes| nodes.0 as usize,
        );
        let folder = text(&path::absolute(folder)?)?.replace('%', "%%");
        let mut options = vec![
            vec!["--job-name=colltune".to_owned()],
            vec![format!("--output={folder}/slurm-%j.out")],
            vec![format!("--nodes={nodes}")],
            vec!["--exclusive".into()],
            vec!["--no-kill".into()],
        ];
        let named = [
            ("account", &self.account),
            ("partition", &self.partition),
            ("time", &self.time),
        ];
        for (name, value) in named {
            options.extend(value.iter().map(|value| vec![format!("--{name}={value}")]));
        }
        for given in &self.extra {
            let words = shlex::split(given);
            options.push(words.with_context(|| format!("--sbatch {given}: a quote is left open"))?);
        }

        let mut script = "#!/bin/sh\n# Submit this script again to continue the run.\n".to_owned();
        for words in options {
            let words: anyhow::Result<Vec<_>> = words.iter().map(|w| directive_word(w)).collect();
            script += &format!("#SBATCH {}\n", words?.join(" "));
        }
        let (here, program) = (text(&env::current_dir()?)?, text(&env::current_exe()?)?);
        let command = [&program].into_iter().chain(arguments).map(String::as_str);
        let (here, command) = (shlex::try_quote(&here)?, shlex::try_join(command)?);
        Ok(script + &format!("cd {here} || exit 2\nexec {command}\n"))
    }

    /// Writes [`Self::script`] into `folder`, which exists, and submits it.
    pub fn submit(
        &self,
        folder: &Path,
        arguments: &[String],
        nodes: Option<Nodes>,
    ) -> anyhow::Result<Submitted> {
        let script = folder.join(SCRIPT);
        write_atomically(&script, self.script(folder, arguments, nodes)?)?;
        // No deadline: the user may have asked sbatch to wait for the job.
        let answer = Command::new("sbatch")
            .arg("--parsable")
            .arg(path::absolute(&script)?)
            .stderr(Stdio::inherit())
            .output()
            .context("cannot run `sbatch`; --submit needs a login node of a Slurm cluster")?;
        let printed = String::from_utf8_lossy(&answer.stdout);
        let last_line = printed.lines().last().unwrap_or_default();
        let job = last_line.split(';').next().unwrap_or_default();
        if job.parse::<u64>().is_err() {
            bail!(
                "sbatch refused {}, for the reason above\n  \
                 remedy: correct its options and submit it with sbatch",
                script.display()
            );
        }
        Ok(Submitted {
            log: folder.join(format!("slurm-{job}.out")),
            job: job.into(),
            script,
            exit_status: answer.status.code().unwrap_or(1),
        })
    }

    /// Stand-ins for the hosts that the job will get, so that a login node can plan for them:
    /// `nodes` of them, or else enough for `procs`.
    pub fn pool(&self, nodes: Option<Nodes>, procs: Option<Procs>) -> Pool {
        let listing = ask("sinfo", &["-h", "-o", "%P %F %X %Y"]).unwrap_or_default();
        let (up, cores) = partition_shape(&listing, self.partition.as_deref())
            .unwrap_or((USUAL_NODES, super::local_cores()));
        let needed = procs.map_or(USUAL_NODES, |procs| procs.0.div_ceil(cores));
        let nodes = nodes.map_or(needed.min(up), |nodes| nodes.0);
        let host = |number| Host {
            name: format!("NODE{number}"),
            slots: cores,
        };
        Pool {
            hosts: (1..=nodes).map(host).collect(),
            source: HostSource::Planned,
        }
    }
}

/// The working nodes of the partition, or of the default one, and the fewest cores on any.
fn partition_shape(listing: &str, wanted: Option<&str>) -> Option<(u32, u32)> {
    let shape = |line: &str| {
        let [name, counts, sockets, cores] = line.split_whitespace().collect::<Vec<_>>()[..] else {
            return None;
        };
        let chosen = wanted.map_or(name.ends_with('*'), |wanted| {
            name.trim_end_matches('*') == wanted
        });
        let number = |text: &str| text.trim_end_matches('+').parse::<u32>().ok();
        // The counts are allocated, idle, other and total.
        let up = counts.split('/').take(2).map(number).sum::<Option<u32>>()?;
        let cores = number(sockets)?.checked_mul(number(cores)?)?;
        (chosen && up > 0 && cores > 0).then_some((up, cores))
    };
    listing.lines().find_map(shape)
}

fn text(path: &Path) -> anyhow::Result<String> {
    let text = path.to_str().map(str::to_owned);
    text.with_context(|| format!("{} is not UTF-8, as a batch script must be", path.display()))
}

/// Quotes a word for an `#SBATCH` line, where a backslash escapes any character.
fn directive_word(word: &str) -> anyhow::Result<String> {
    ensure!(
        !word.contains(char::is_control),
        "the sbatch option {word:?} holds a control character"
    );
    Ok(match word.contains([' ', '"', '\'', '\\', '#']) {
        true => format!("\"{}\"", word.replace('\\', r"\\").replace('"', "\\\"")),
        false => word.into(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn script(args: BatchOptions) -> anyhow::Result<String> {
        let arguments = ["tune", "--out", "my $run", "--resume"].map(String::from);
        args.script(Path::new("/runs/100% a"), &arguments, Some(Nodes(3)))
    }

    #[test]
    fn the_script_passes_every_option_on() -> anyhow::Result<()> {
        let script = script(BatchOptions {
            account: Some("physics".into()),
            time: Some("1:00:00".into()),
            extra: vec!["-C ib --comment='a #1'".into()],
            ..BatchOptions::default()
        })?;
        for line in [
            "#SBATCH \"--output=/runs/100%% a/slurm-%j.out\"\n",
            "#SBATCH --nodes=3\n",
            "#SBATCH --no-kill\n",
            "#SBATCH --account=physics\n",
            "#SBATCH --time=1:00:00\n",
            "#SBATCH -C ib \"--comment=a #1\"\n",
            " tune --out 'my $run' --resume\n",
        ] {
            assert!(script.contains(line), "{line} is not in {script}");
        }
        Ok(())
    }

    #[test]
    fn a_partitions_shape_counts_working_nodes_and_whole_cores() {
        let listing = "gpu 1/0/0/1 1 8\nmain* 2/3/4/9 2+ 16\n";
        assert_eq!(partition_shape(listing, None), Some((5, 32)));
        assert_eq!(partition_shape(listing, Some("gpu")), Some((1, 8)));
        assert_eq!(partition_shape(listing, Some("debug")), None);
    }

    #[test]
    fn an_option_cannot_start_a_line_of_its_own() {
        let account = Some("a\nreboot".into());
        assert!(
            script(BatchOptions {
                account,
                ..BatchOptions::default()
            })
            .is_err()
        );
    }
}
