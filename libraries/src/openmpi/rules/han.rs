//! Reads HAN's own rules file, which picks a component by level, communicator and message size.

use std::collections::{BTreeMap, BTreeSet};

use colltune_decision_tables::{Choice, Collective};

use crate::formats::lint::LintFinding;
use crate::formats::{
    COLLECTIVES, CallKind, FileRule, FileSteps, SizeThreshold, SizeUnit, TestedValues, TuningFile,
};

pub const TITLE: &str = "a rules file of Open MPI's HAN component";
/// In these two lists, a name's place is its id.
const LEVELS: [&str; 3] = ["intra_node", "inter_node", "global_communicator"];
const COMPONENTS: [&str; 7] = ["self", "basic", "libnbc", "tuned", "sm", "adapt", "han"];
const WHOLE_CALL: usize = 2;
const STEPS: [&str; 2] = ["in HAN's step within a node", "in HAN's step between nodes"];

/// Rules by the least process count, and then by the least size.
type HanLevel = BTreeMap<u64, BTreeMap<u64, FileRule>>;

#[derive(Debug, Default)]
pub struct HanRules {
    collectives: BTreeMap<Collective, [HanLevel; 3]>,
    /// What is amiss in a file that Open MPI loads.
    pub findings: Vec<LintFinding>,
}

/// The words outside comments, and outside the lists of segment sizes, which HAN skips.
fn words(text: &str) -> impl Iterator<Item = (usize, &str)> {
    (1..).zip(text.lines()).flat_map(|(line, content)| {
        let code = content.split(['#', '[']).next().unwrap_or_default();
        let words = code.split_whitespace().flat_map(|word| {
            let (component, algorithm) = word.split_at(word.find('@').unwrap_or(word.len()));
            [component, algorithm]
        });
        words
            .filter(|word| !word.is_empty())
            .map(move |word| (line, word))
    })
}

/// Whether the text starts with a count, and then names a level, or a component after a size.
pub fn is_named_in(text: &str) -> bool {
    let is_number = |word: &str| word.parse::<u64>().is_ok();
    let names = |((line, first), (next_line, second)): ((usize, &str), (usize, &str))| {
        LEVELS.contains(&second)
            || line == next_line && first == "0" && COMPONENTS.contains(&second)
    };
    words(text).next().is_some_and(|first| is_number(first.1))
        && words(text).zip(words(text).skip(1)).any(names)
}

struct WordReader<'a> {
    /// The last word comes first.
    words: Vec<(usize, &'a str)>,
    line: usize,
}

impl<'a> WordReader<'a> {
    fn dropped(&self, why: String) -> LintFinding {
        let cause = format!("{why}, so Open MPI ignores the whole of this HAN file");
        LintFinding::fault(self.line, cause, "make each count match what follows it")
    }

    fn word(&mut self, what: &str) -> Result<&'a str, LintFinding> {
        let next = self.words.pop();
        let (line, word) =
            next.ok_or_else(|| self.dropped(format!("the file ends where {what} should follow")))?;
        self.line = line;
        Ok(word)
    }

    /// HAN's reader would skip a word here, or take a leading zero for octal.
    fn number(&mut self, what: &str) -> Result<u64, LintFinding> {
        let word = self.word(what)?;
        let plain = word
            .parse()
            .ok()
            .filter(|number: &u64| number.to_string() == word);
        plain.ok_or_else(|| {
            let cause = format!("`{word:.40}` stands where HAN expects {what}");
            let remedy = "write a plain number, or mend the counts above";
            LintFinding::fault(self.line, cause, remedy)
        })
    }

    /// The place in `names` of a word that is one of them, or its id.
    fn one_of(&mut self, names: &[&str], what: &str) -> Result<usize, LintFinding> {
        let word = self.word(what)?;
        let id = names
            .iter()
            .position(|name| *name == word)
            .or(word.parse().ok());
        id.filter(|&id| id < names.len())
            .ok_or_else(|| self.unknown(word, what))
    }

    fn unknown(&self, word: &str, what: &str) -> LintFinding {
        let cause = format!(
            "whether this HAN file loads, since Open MPI 5.0 does not have `{word:.40}` as {what}"
        );
        LintFinding::unclear(self.line, cause, "check its spelling, and the counts above")
    }

    /// Reads `COMPONENT [@ALGORITHM]`.
    fn choice(&mut self, collective: &Collective) -> Result<Choice, LintFinding> {
        let component = COMPONENTS[self.one_of(&COMPONENTS, "a component")?];
        let named = self
            .words
            .pop_if(|next| component == "han" && next.1.starts_with('@'));
        let Some((_, word)) = named else {
            return Ok(Choice::named(component));
        };
        let algorithms: &[&str] = match collective {
            Collective::Barrier => &["default", "simple"],
            Collective::Reduce | Collective::Allreduce => {
                &["default", "intra", "simple", "reproducible"]
            }
            _ => &["default", "intra", "simple"],
        };
        self.words
            .extend(Some((self.line, &word[1..])).filter(|it| !it.1.is_empty()));
        Ok(match self.one_of(algorithms, "an algorithm of HAN")? {
            0 => Choice::named(component),
            id => Choice::named(format!("{component} @{}", algorithms[id])),
        })
    }
}

impl HanRules {
    pub fn parse(text: &str) -> Result<Self, LintFinding> {
        let (mut rules, mut words) = (Self::default(), Vec::from_iter(words(text)));
        words.reverse();
        let mut reader = WordReader { words, line: 1 };
        for _ in 0..reader.number("the number of collectives")? {
            let name = COLLECTIVES[reader.one_of(&COLLECTIVES, "a collective")?];
            let collective: Collective = name.parse().expect("a name is not empty");
            if rules.collectives.contains_key(&collective) {
                let cause = format!("these rules for {collective} replace the earlier ones");
                rules.fault(reader.line, cause, "merge the two sections");
            }
            let mut levels = <[HanLevel; 3]>::default();
            for _ in 0..reader.number("the number of levels")? {
                let level = reader.one_of(&LEVELS, "a level")?;
                levels[level] = rules.level(&mut reader, &collective, level)?;
            }
            rules.collectives.insert(collective, levels);
        }
        if let Some(&(line, _)) = reader.words.last() {
            let cause = "the counts end the file before this line, so HAN ignores the rest";
            rules.fault(line, cause.into(), "make each count match what follows it");
        }
        Ok(rules)
    }

    fn fault(&mut self, line: usize, cause: String, remedy: &str) {
        self.findings.push(LintFinding::fault(line, cause, remedy));
    }

    fn level(
        &mut self,
        reader: &mut WordReader,
        collective: &Collective,
        level: usize,
    ) -> Result<HanLevel, LintFinding> {
        let mut blocks = HanLevel::new();
        for _ in 0..reader.number("the number of blocks")? {
            let procs = reader.number("a communicator size")?;
            if procs == 0 || blocks.is_empty() && procs > 1 {
                return Err(reader.dropped(format!(
                    "a level's blocks start at {procs} procs and not at 1"
                )));
            }
            self.hide_from(&mut blocks, procs, reader.line);
            let mut block = BTreeMap::new();
            for _ in 0..reader.number("the number of rules")? {
                let bytes = reader.number("a message size")?;
                if block.is_empty() && bytes > 1 {
                    return Err(reader.dropped(format!(
                        "a block's first rule starts at {bytes} bytes and not at 0"
                    )));
                }
                self.hide_from(&mut block, bytes, reader.line);
                let choice = reader.choice(collective)?;
                if level != WHOLE_CALL && choice.algorithm.starts_with("han") {
                    let cause =
                        format!("HAN cannot run its own step at the level {}", LEVELS[level]);
                    self.fault(reader.line, cause, "name another component");
                }
                block.insert(bytes, FileRule::new(choice, reader.line));
            }
            blocks.insert(procs, block);
        }
        Ok(blocks)
    }

    /// HAN searches from the end, so an entry hides the earlier ones that start no lower.
    fn hide_from<T>(&mut self, earlier: &mut BTreeMap<u64, T>, from: u64, line: usize) {
        if !earlier.split_off(&from).is_empty() {
            let cause = format!("the entry from {from} makes an earlier one unreachable");
            let remedy = "sort the entries by rising size, each size once";
            self.fault(line, cause, remedy);
        }
    }
}

impl TuningFile for HanRules {
    fn collectives(&self) -> BTreeSet<Collective> {
        self.collectives.keys().cloned().collect()
    }

    fn steps(&self, collective: &Collective, call: CallKind) -> FileSteps<'_> {
        let level = STEPS.iter().position(|step| call.conditions.contains(step));
        let level = self
            .collectives
            .get(collective)
            .map(|levels| &levels[level.unwrap_or(WHOLE_CALL)]);
        let block = level.and_then(|blocks| blocks.range(..=u64::from(call.procs.0)).next_back());
        let rules = block.into_iter().flat_map(|(_, rules)| rules);
        rules
            .map(|(&from, rule)| (SizeThreshold(SizeUnit::Message, from), Some(rule)))
            .collect()
    }

    fn add_tested(&self, collective: &Collective, tested: &mut TestedValues) {
        let levels = self.collectives.get(collective).into_iter().flatten();
        for (level, blocks) in levels.enumerate().filter(|it| !it.1.is_empty()) {
            let counts = blocks.keys().flat_map(|&from| u32::try_from(from));
            tested.procs.extend(counts);
            tested.conditions.extend(STEPS.get(level));
        }
    }

    fn component(&self) -> Option<&'static str> {
        Some(TITLE)
    }
}
