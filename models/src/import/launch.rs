//! What a job's log says about how a benchmark was started: its command, and its settings.

use std::collections::BTreeMap;

use colltune_decision_tables::{Collective, Procs};

use crate::timings::sheet::column_name;

const LAUNCHERS: [&str; 9] = [
    "mpirun", "mpiexec", "orterun", "prterun", "srun", "aprun", "ibrun", "jsrun", "flux",
];
const BENCHMARKS: [&str; 3] = ["osu_", "IMB-", "mpibenchmark"];
const RANK_COUNTS: [&str; 5] = ["np", "nprocs", "procs", "ranks", "ntasks"];
const ALGORITHMS: [&str; 3] = ["algorithm", "algo", "alg"];
/// The most settings that are remembered from one log.
const MOST_SETTINGS: usize = 256;

/// Something that a line says, with that line's offset in the log.
#[derive(Clone, Debug)]
pub(super) struct Stated<T> {
    pub value: T,
    pub offset: usize,
}

type Settings = BTreeMap<String, Stated<String>>;

/// The last command that started a benchmark.
struct LaunchCommand {
    benchmark: String,
    options: Stated<String>,
    procs: Option<Procs>,
    settings: Settings,
}

/// What the lines so far have said.
#[derive(Default)]
pub(super) struct LaunchLog {
    command: Option<LaunchCommand>,
    /// From other lines, such as `export NAME=3` or `running np=8`.
    settings: Settings,
}

/// How one table's benchmark was started.
#[derive(Default)]
pub(super) struct LaunchFacts {
    pub procs: Option<Stated<Procs>>,
    /// The value of a library's variable that forces this collective's algorithm.
    pub forced: Option<Stated<String>>,
    /// What a repeat would say too.
    settings: Settings,
}

impl LaunchLog {
    pub fn read(&mut self, line: &str, offset: usize) {
        let words = line.split(|c: char| c.is_whitespace() || "=,;:\"'".contains(c));
        let words: Vec<_> = words.filter(|word| !word.is_empty()).collect();
        let file_name = |at: usize| words[at].rsplit('/').next().unwrap_or_default();
        let find = |names: &[&str], from| {
            (from..words.len()).find(|&at| names.iter().any(|name| file_name(at).starts_with(name)))
        };
        let stated = |value: String| Stated { value, offset };
        let settings = |words: &[&str]| {
            let pairs = words.windows(2).map(|pair| (column_name(pair[0]), pair[1]));
            let pairs = pairs.filter(|(name, value)| is_setting(name, value));
            Settings::from_iter(pairs.map(|(name, value)| (name, stated(value.into()))))
        };
        if let Some(launcher) = find(&LAUNCHERS, 0)
            && let Some(benchmark) = find(&BENCHMARKS, launcher + 1)
        {
            let options = &words[launcher + 1..benchmark];
            // The -n of jsrun counts resource sets.
            let counts = |flag: &str| {
                ["-n", "-np", "--np", "--ntasks"].contains(&flag) && file_name(launcher) != "jsrun"
            };
            let count = options.windows(2).find(|pair| counts(pair[0]));
            self.command = Some(LaunchCommand {
                benchmark: file_name(benchmark).into(),
                options: stated(options.join(" ")),
                procs: count.and_then(|pair| pair[1].parse().ok()),
                settings: settings(&words[..benchmark]),
            });
        } else if self.settings.len() < MOST_SETTINGS {
            self.settings.extend(settings(&words));
        }
    }

    pub fn facts(&self, collective: &Collective) -> LaunchFacts {
        let name = collective.name();
        let runs_it = |command: &&LaunchCommand| {
            let osu = command.benchmark.strip_prefix("osu_");
            osu.is_none_or(|benchmark| benchmark == name)
        };
        let mut facts = LaunchFacts::default();
        facts.settings.clone_from(&self.settings);
        let command = self.command.as_ref().filter(runs_it);
        (facts.settings).extend(command.iter().flat_map(|command| command.settings.clone()));
        let forces = |setting: &str| {
            let rest = setting
                .trim_end_matches("_algorithm")
                .trim_end_matches("_intra");
            rest.strip_suffix(name)
                .is_some_and(|start| start.ends_with('_'))
        };
        facts
            .settings
            .retain(|it, _| forces(it) || !it.contains('_'));
        let forced = facts.settings.iter().find(|(setting, _)| forces(setting));
        facts.forced = forced.map(|(_, value)| value.clone());
        if let Some(LaunchCommand { options, procs, .. }) = command {
            let offset = options.offset;
            facts.procs = procs.map(|value| Stated { value, offset });
            facts.settings.insert("command".into(), options.clone());
        }
        facts
    }
}

/// Whether two words in a row may give the ranks or the algorithm. Prose has such words too, so
/// a plain one counts only before a number or a name with an underscore.
fn is_setting(name: &str, value: &str) -> bool {
    let is_number = value.starts_with(|c: char| c.is_ascii_digit());
    let names_collective = || Collective::SWEPT.iter().any(|it| name.ends_with(it.name()));
    if name.matches('_').count() >= 2 {
        name.ends_with("_algorithm") || names_collective() && is_number && !name.contains("osu_")
    } else {
        RANK_COUNTS.contains(&name) && is_number
            || ALGORITHMS.contains(&name) && (is_number || value.contains('_'))
    }
}

impl LaunchFacts {
    /// The offset of a line which shows that this launch is no repeat of `earlier`.
    pub fn differs_from(&self, earlier: &Self) -> Option<usize> {
        let differs = |(name, now): &(&String, &Stated<String>)| match earlier.settings.get(*name) {
            Some(before) => before.value != now.value,
            None => name.contains("alg") || name.contains('_'),
        };
        Some(self.settings.iter().find(differs)?.1.offset)
    }
}
