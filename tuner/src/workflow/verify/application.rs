//! Runs the user's application with a table and without, taking turns.

use std::env;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use colltune_decision_tables::Procs;
use colltune_libraries::Target;
use colltune_models::profile::Profile;
use colltune_models::run::{ApplicationResult, SpeedUp, Verification};
use colltune_models::stats::{geometric_mean, geometric_mean_interval};
use itertools::Itertools;

use super::{ShippedTable, speed_up_text};
use crate::cluster::{self, Processes, secrets, signals};
use crate::protocol::Environment;
use crate::workflow::profile::Profiler;
use crate::workflow::progress::TaskProgress;

const FEWEST_PAIRS: usize = 3;
const MOST_PAIRS: usize = 10;
/// Pairs are added while the interval's ends lie further than this factor from the ratio.
const WIDE: f64 = 1.03;
/// An interval that lies below this fails the table.
const SLOWER: f64 = 0.98;
/// No scheduler gives a job longer. Later runs get ten times the first one's time, and a minute.
const LONGEST: Duration = Duration::from_secs(30 * 24 * 3600);
const KEPT_ROWS: usize = 200;
const KEPT_LINES: usize = 10;

struct Application<'a> {
    words: &'a [String],
    /// Without the table, and with it.
    environments: [Environment; 2],
    timeout: Duration,
}

/// Adds the result, or the fault, to `verification`. It goes beyond the fewest pairs only within `budget`.
pub fn compare(
    words: &[String],
    shipped: &ShippedTable,
    budget: Duration,
    verification: &mut Verification,
) -> Result<()> {
    let (deadline, command) = (
        Instant::now() + budget,
        secrets::seen().take_from_words(words).join(" "),
    );
    let mut application = Application {
        words,
        environments: [without_tables(), shipped.environment(Procs(2))?],
        timeout: LONGEST,
    };
    let mut progress = TaskProgress::new(
        "Running the application".into(),
        2 * (FEWEST_PAIRS as u64 + 1),
    );
    let (mut profiles, mut times) = (<[Profile; 2]>::default(), [Vec::new(), Vec::new()]);
    // The first pair is profiled, and also warms the caches.
    let speed_up = loop {
        let (pair, began) = (times[0].len(), Instant::now());
        for side in [pair % 2, 1 - pair % 2] {
            let profiler = (pair == 0)
                .then(|| Profiler::start(Path::new(".")))
                .transpose()?;
            match application.run(side, profiler.as_ref())? {
                Ok(time) => times[side].push(time.as_secs_f64()),
                Err(cause) if side == 0 => bail!(
                    "`{command}` {cause}\n  remedy: give a command that succeeds without the table, each time"
                ),
                Err(cause) => {
                    verification
                        .faults
                        .push(format!("under the table, `{command}` {cause}"));
                    return Ok(());
                }
            }
            application.timeout = Duration::from_secs_f64(10.0 * times[0][0] + 60.0);
            if let Some(profiler) = profiler {
                profiles[side] = profiler.finish().0;
            }
            progress.advance(1);
        }
        let ratios = Vec::from_iter(
            times[0]
                .iter()
                .zip(&times[1])
                .skip(1)
                .map(|(default, table)| default / table),
        );
        if let Some(it) = geometric_mean_interval(&ratios).filter(|_| pair >= FEWEST_PAIRS)
            && (it.high < WIDE * it.value
                || pair == MOST_PAIRS
                || Instant::now() + began.elapsed() > deadline)
        {
            break SpeedUp {
                ratio: it.value,
                low: it.low,
                high: it.high,
            };
        }
    };
    if speed_up.high < SLOWER {
        verification.faults.push(format!(
            "the application is slower under the table: {}",
            speed_up_text(speed_up)
        ));
    }
    let [default_seconds, table_seconds] = times
        .each_ref()
        .map(|it| geometric_mean(it[1..].iter().copied()).unwrap_or_default());
    let [before, after] = profiles.each_ref().map(Profile::rank_time);
    let collective_share = profiles[0].share(before);
    let [default_calls, table_calls] =
        profiles.map(|it| it.rows.into_iter().take(KEPT_ROWS).collect());
    verification.application = Some(ApplicationResult {
        command,
        speed_up,
        pairs: times[0].len() - 1,
        default_seconds,
        table_seconds,
        collective_speed_up: Some(before / after).filter(|it| it.is_normal()),
        collective_share,
        default_calls,
        table_calls,
    });
    Ok(())
}

/// What takes the tables that the user's shell has in force out of it.
fn without_tables() -> Environment {
    let preloads = env::var("LD_PRELOAD").unwrap_or_default();
    let others = preloads
        .split([':', ' '])
        .filter(|it| !Path::new(it).ends_with(colltune_preload::FILE))
        .join(":");
    let builtin = Target::BUILTIN
        .file_variable()
        .map(|name| (name.into(), None));
    builtin
        .into_iter()
        .chain([(
            "LD_PRELOAD".into(),
            Some(others).filter(|it| !it.is_empty()),
        )])
        .collect()
}

impl Application<'_> {
    /// Its wall time, or how it failed.
    fn run(&self, side: usize, profiler: Option<&Profiler>) -> Result<Result<Duration, String>> {
        let mut command = Command::new(&self.words[0]);
        cluster::apply(&self.environments[side], command.args(&self.words[1..]));
        profiler.inspect(|it| it.add_to(&mut command));
        let began = Instant::now();
        let (mut processes, _, outputs) = Processes::spawn(vec![command])?;
        let tail = |output| {
            BufReader::new(output)
                .split(b'\n')
                .map_while(Result::ok)
                .tail(KEPT_LINES)
                .collect_vec()
        };
        let tails = outputs.map(|output| std::thread::spawn(move || tail(output)));
        while !processes.any_ended() && began.elapsed() < self.timeout {
            signals::check()?;
            std::thread::sleep(Duration::from_millis(2));
        }
        let (time, hung) = (began.elapsed(), !processes.any_ended());
        let how = match processes.stop(Duration::ZERO) {
            _ if hung => format!("did not end in {} s", time.as_secs()),
            Some(0) => return Ok(Ok(time)),
            status => format!("ended with status {}", status.unwrap_or(1)),
        };
        // A process that the command has left behind may hold its output open.
        std::thread::sleep(Duration::from_millis(200));
        let lines = tails
            .into_iter()
            .filter(|it| it.is_finished())
            .flat_map(|it| it.join().unwrap_or_default());
        Ok(Err(lines.fold(how, |text, line| {
            format!("{text}\n  | {:.200}", String::from_utf8_lossy(&line))
        })))
    }
}
