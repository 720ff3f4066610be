//! Slurm's batch jobs: the `#SBATCH` lines of a script, and `sbatch` itself.

use std::path::{self, Path};
use std::process::{Command, Stdio};

use anyhow::{Context, bail, ensure};

use super::ask;
use crate::cluster::scheduler::{BatchOptions, BatchQueue, QueuedJob};

pub struct Sbatch;

impl BatchQueue for Sbatch {
    fn title(&self) -> &'static str {
        "Slurm"
    }

    fn submitter(&self) -> &'static str {
        "sbatch"
    }

    fn partition_shape(&self, partition: Option<&str>) -> Option<(u32, u32)> {
        partition_shape(&ask("sinfo", &["-h", "-o", "%P %F %X %Y"]).ok()?, partition)
    }

    fn directives(
        &self,
        asked: &BatchOptions,
        folder: &str,
        nodes: usize,
    ) -> anyhow::Result<String> {
        let folder = folder.replace('%', "%%");
        let mut options = vec![
            vec!["--job-name=colltune".to_owned()],
            vec![format!("--output={folder}/slurm-%j.out")],
            vec![format!("--nodes={nodes}")],
            vec!["--exclusive".into()],
            vec!["--no-kill".into()],
        ];
        let named = [
            ("account", &asked.account),
            ("partition", &asked.partition),
            ("time", &asked.time),
        ];
        for (name, value) in named {
            options.extend(value.iter().map(|value| vec![format!("--{name}={value}")]));
        }
        for given in &asked.extra {
            let words = shlex::split(given);
            options.push(words.context("--sbatch: a quote is left open")?);
        }

        // `--exclusive` gives a node's cores, but only the default share of its memory.
        if !options
            .iter()
            .flatten()
            .any(|word| word.starts_with("--mem"))
        {
            options.push(vec!["--mem=0".into()]);
        }

        let mut script = String::new();
        for words in options {
            let words: anyhow::Result<Vec<_>> = words.iter().map(|w| directive_word(w)).collect();
            script += &format!("#SBATCH {}\n", words?.join(" "));
        }
        Ok(script)
    }

    fn submit(&self, script: &Path) -> anyhow::Result<QueuedJob> {
        // No deadline: the user may have asked sbatch to wait for the job.
        let answer = Command::new("sbatch")
            .arg("--parsable")
            .arg(path::absolute(script)?)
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
        Ok(QueuedJob {
            log: script.with_file_name(format!("slurm-{job}.out")),
            job: job.into(),
            exit_status: answer.status.code().unwrap_or(1),
        })
    }
}

/// Reads the lines of `sinfo`, on which a star marks the default partition.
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

/// Quotes a word for an `#SBATCH` line, where a backslash escapes any character.
fn directive_word(word: &str) -> anyhow::Result<String> {
    ensure!(
        !word.contains(char::is_control),
        "the sbatch option {} holds a control character",
        word.split('=').next().unwrap_or_default().escape_debug()
    );
    Ok(match word.contains([' ', '"', '\'', '\\', '#']) {
        true => format!("\"{}\"", word.replace('\\', r"\\").replace('"', "\\\"")),
        false => word.into(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cluster::batch::BatchJob;

    fn script(args: BatchOptions) -> anyhow::Result<String> {
        let arguments = ["tune", "--out", "my $run", "--resume"].map(String::from);
        BatchJob::on(&Sbatch, &args, 3).script(Path::new("/runs/100% a"), &arguments)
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
            "#SBATCH --mem=0\n",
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
