//! Reads a rules file the way Open MPI does: as a row of numbers that counts itself.

use super::scan::{Number, scan};
use super::{
    COLLECTIVES, ClassicRules, CommSizeBlock, Section, SizeRule, VERSION_MARK, unswept_algorithms,
};
use crate::Target;
use crate::catalogue::Catalogue;
use crate::formats::FileRule;
use crate::formats::lint::{LintFinding, LintSeverity};
use crate::openmpi::OPENMPI4;
use colltune_decision_tables::{Choice, Collective};

const RECOUNT: &str = "make each count match the collectives, blocks or rules that follow it";

impl ClassicRules {
    pub(super) fn parse(text: &str, target: Target) -> Result<Self, LintFinding> {
        read(text, &Catalogue::new(target, None)).0
    }
}

/// Whether the counts in the text account for all of its numbers.
pub fn is_whole(text: &str) -> bool {
    let (rules, findings) = read(text, &Catalogue::new(OPENMPI4, None));
    rules.is_ok()
        && findings
            .iter()
            .all(|it| it.severity == LintSeverity::Warning)
}

/// The rules or why Open MPI drops the file, and what it misreads on the way.
pub fn read(
    text: &str,
    catalogue: &Catalogue,
) -> (Result<ClassicRules, LintFinding>, Vec<LintFinding>) {
    if text.trim_start().starts_with(['{', '[']) {
        let cause = "this is JSON, which Open MPI 4 and 5 silently ignore";
        return (
            Err(LintFinding::fault(1, cause, "use the classic rules format")),
            Vec::new(),
        );
    }
    // A release that does not know the mark takes the end of it for a negative count.
    let mark = text
        .lines()
        .next()
        .filter(|line| line.starts_with(VERSION_MARK));
    let mark = mark
        .and_then(|line| line.split_whitespace().next())
        .filter(|_| knows_versions(catalogue));
    let version = mark.and_then(|mark| mark[VERSION_MARK.len()..].parse::<u32>().ok());
    let (numbers, mut findings) = scan(text, mark.map_or(0, str::len));
    let mut reader = NumberReader {
        text,
        catalogue,
        numbers,
        next: 0,
        version_2: version > Some(1),
        one_rule_a_line: false,
        split_rule: None,
        fifth_number: None,
    };
    let rules = reader.rules();
    let is_misread =
        rules.is_err() || reader.split_rule.is_some() || reader.next < reader.numbers.len();
    if let Some(line) = reader.fifth_number.filter(|_| is_misread) {
        let cause = format!(
            "this rule has a fifth number, the request limit, which needs `{VERSION_MARK}2` as the file's first line; without that mark Open MPI misreads all that follows"
        );
        let remedy = "remove the number, or add the mark, which needs Open MPI 4.1.8 or 5.0.7";
        return (Err(LintFinding::fault(line, cause, remedy)), findings);
    }
    if let Some(line) = reader
        .split_rule
        .filter(|_| reader.one_rule_a_line || rules.is_err())
    {
        let cause = "Open MPI reads a rule across lines here, so a count above is wrong, or a rule does not have 4 numbers";
        findings.push(LintFinding::fault(line, cause, RECOUNT));
    }
    if let Some(extra) = reader.numbers.get(reader.next).filter(|_| rules.is_ok()) {
        let cause = "the counts end the file before this line, so Open MPI ignores the rest";
        findings.push(LintFinding::fault(extra.line, cause, RECOUNT));
    }
    (rules, findings)
}

fn knows_versions(catalogue: &Catalogue) -> bool {
    match (catalogue.target(), catalogue.version()) {
        (OPENMPI4, library) => library.is_some_and(|library| library.version >= [4, 1, 8]),
        (_, library) => library.is_none_or(|library| library.version >= [5, 0, 7]),
    }
}

struct NumberReader<'a> {
    text: &'a str,
    catalogue: &'a Catalogue,
    numbers: Vec<Number>,
    next: usize,
    version_2: bool,
    /// Whether some rule has a line to itself, so that lines show what the author meant.
    one_rule_a_line: bool,
    /// The first rule that takes part of one line and part of another.
    split_rule: Option<usize>,
    /// The first line that holds a rule and one number more.
    fifth_number: Option<usize>,
}

fn dropped(line: usize, why: String, remedy: &str) -> LintFinding {
    let cause = format!("{why}, so Open MPI silently ignores the whole file");
    LintFinding::fault(line, cause, remedy)
}

impl NumberReader<'_> {
    /// The last number taken.
    fn taken(&self) -> Number {
        self.numbers[self.next - 1]
    }

    /// The line of the next number but `skipped`.
    fn line_ahead(&self, skipped: usize) -> Option<usize> {
        Some(self.numbers.get(self.next + skipped)?.line)
    }

    fn take(&mut self, what: &str) -> Result<u64, LintFinding> {
        let Some(&Number { value, line, .. }) = self.numbers.get(self.next) else {
            let line = self.numbers.last().map_or(1, |number| number.line);
            let why = format!("the file ends where {what} should follow");
            return Err(dropped(line, why, RECOUNT));
        };
        self.next += 1;
        value
            .try_into()
            .map_err(|_| dropped(line, format!("{what} is {value}"), "use no negative number"))
    }

    /// The end of the last number taken, or of its line if only a comment follows.
    fn position(&self) -> usize {
        let Number { end, line, .. } = self.taken();
        match self.numbers.get(self.next) {
            Some(next) if next.line == line => end,
            _ => self.text[end..]
                .find('\n')
                .map_or(self.text.len(), |at| end + at + 1),
        }
    }

    fn rules(&mut self) -> Result<ClassicRules, LintFinding> {
        let count = self.take("the number of collectives").map_err(|fatal| {
            match self.text.trim_start().starts_with(VERSION_MARK) {
                true => dropped(
                    1,
                    "the version mark needs 4.1.8 or 5.0.7, and the very first byte".into(),
                    "remove the mark, and each rule's fifth number",
                ),
                false => fatal,
            }
        })?;
        let first = self.taken();
        if count > COLLECTIVES.len() as u64 {
            let why = format!("the file claims {count} collectives");
            return Err(dropped(first.line, why, RECOUNT));
        }
        let sections = (0..count)
            .map(|_| self.section())
            .collect::<Result<_, _>>()?;
        Ok(ClassicRules {
            start: first.start,
            sections,
        })
    }

    fn section(&mut self) -> Result<Section, LintFinding> {
        let start = self.position();
        let id = self.take("a collective's id")?;
        let line = self.taken().line;
        let collective = COLLECTIVES
            .get(id as usize)
            .and_then(|name| name.parse().ok());
        let collective = collective
            .ok_or_else(|| dropped(line, format!("no collective has id {id}"), RECOUNT))?;
        let mut blocks: Vec<CommSizeBlock> = Vec::new();
        for _ in 0..self.take("the number of blocks")? {
            let from = self.take("a communicator size")?;
            let reached_from = blocks
                .last()
                .map_or(from, |last| last.reached_from.max(from));
            let mut block = CommSizeBlock {
                from,
                reached_from,
                line: self.taken().line,
                rules: Vec::new(),
            };
            for _ in 0..self.take("the number of rules")? {
                let rule = self.rule(&collective, block.rules.last())?;
                block.rules.push(rule);
            }
            blocks.push(block);
        }
        Ok(Section {
            collective,
            line,
            span: start..self.position(),
            blocks,
        })
    }

    fn rule(
        &mut self,
        collective: &Collective,
        previous: Option<&SizeRule>,
    ) -> Result<SizeRule, LintFinding> {
        let before = self.taken().line;
        let from = self.take("a rule")?;
        let line = self.taken().line;
        let algorithm = self.take("the rule's algorithm")?;
        let algorithm_span = self.taken().start..self.taken().end;
        let fanout = self.take("the rule's fan-out")?;
        let segment = self.take("the rule's segment size")?;
        let last = self.taken().line;
        let line_goes_on = |reader: &Self| reader.line_ahead(0) == Some(last);
        let mut requests = 0;
        if self.version_2 && line_goes_on(self) {
            requests = self.take("the rule's request limit")?;
        } else if before != line
            && line == last
            && line_goes_on(self)
            && self.split_rule.is_none()
            && self.line_ahead(1) != Some(last)
        {
            self.fifth_number = self.fifth_number.or(Some(line));
        }
        match (line == last, before == line || line_goes_on(self)) {
            (true, false) => self.one_rule_a_line = true,
            (false, true) => self.split_rule = self.split_rule.or(Some(line)),
            _ => {}
        }
        if previous.is_none() && from != 0 {
            let why = format!("a block's first rule starts at {from} bytes and not at 0");
            return Err(dropped(
                line,
                why,
                "start the block with `0 0 0 0` and count that rule, or mend the counts above",
            ));
        }
        let mut choice = self.choice(collective, algorithm, fanout, segment);
        if requests > 0
            && matches!(
                (collective, algorithm),
                (Collective::Reduce, 2..=6) | (Collective::Alltoall, 4)
            )
        {
            choice = choice.with("requests", requests);
        }
        Ok(SizeRule {
            from,
            reached_from: previous.map_or(from, |rule| rule.reached_from.max(from)),
            algorithm,
            algorithm_span,
            fanout,
            segment,
            line,
            outcome: FileRule::new(choice, line),
        })
    }

    fn choice(&self, collective: &Collective, algorithm: u64, fanout: u64, segment: u64) -> Choice {
        let mut entries = self.catalogue.entries(collective).iter();
        let Some(entry) = entries.find(|entry| entry.id.map(u64::from) == Some(algorithm)) else {
            let names = unswept_algorithms(collective, self.catalogue.target());
            let is_run = !names.is_empty() || Collective::SWEPT.contains(collective);
            return match names.get((algorithm as usize).wrapping_sub(1)) {
                _ if algorithm == 0 || !is_run => Choice::default(),
                Some(name) => Choice::named(*name),
                None => Choice::named(algorithm.to_string()),
            };
        };
        let given = [("fanout", fanout.clamp(1, 32)), ("segment", segment)].into_iter();
        let heeded = given.filter(|(name, _)| entry.parameter(name).is_some());
        let choice = heeded.fold(Choice::named(&entry.name), |choice, (name, value)| {
            choice.with(name, value)
        });
        self.catalogue.canonical(collective, &choice)
    }
}
