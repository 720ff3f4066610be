//! A report for the terminal: one run's verdict and decision maps, or several runs' ratios.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use colltune_decision_tables::table::Caveat;
use colltune_decision_tables::{Bytes, Choice};
use colltune_models::run::SpeedUp;
use serde::Serialize;
use tabled::builder::Builder;
use tabled::settings::object::Columns;
use tabled::settings::{Alignment, Padding, Style};

use crate::analysis::Analysis;
use crate::compare::Ratio;
use crate::plot::style::Styles;
use crate::verdict::{Assurance, RunVerdict};
use crate::words::{self, printable};
use crate::{ReportFiles, RunReport};

const MOST_ROWS: usize = 12;
/// The width of each of the two maps, which fit 80 columns side by side.
const MAP_WIDTH: usize = 30;
const SYMBOLS: &str = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789";

/// What `report` prints, as text or as JSON.
#[derive(Serialize)]
pub struct ReportSummary<'a> {
    #[serde(flatten)]
    written: &'a ReportFiles,
    runs: Vec<RunSummary<'a>>,
    ratios: Vec<&'a Ratio>,
    /// Which run wins, if there are several.
    comparison: Option<String>,
    #[serde(skip)]
    report: &'a RunReport<'a>,
    #[serde(skip)]
    coloured: bool,
}

#[derive(Serialize)]
struct RunSummary<'a> {
    name: &'a str,
    standing: Assurance,
    verdict: String,
    rules: usize,
    verified_speed_up: Option<SpeedUp>,
    /// Over all cells, by the timings that the table was fitted to.
    expected_speed_up: Option<f64>,
    caveats: &'a BTreeSet<Caveat>,
}

impl<'a> ReportSummary<'a> {
    /// Its text has colours if `coloured`, and reads the same without them.
    pub fn new(report: &'a RunReport<'a>, written: &'a ReportFiles, coloured: bool) -> Self {
        let runs = report.runs.iter().map(|(run, analyses)| {
            let verdict = RunVerdict::of(run, analyses);
            RunSummary {
                name: &run.name,
                standing: verdict.standing,
                verdict: verdict.headline(),
                rules: verdict.rules,
                verified_speed_up: verdict.verified(),
                expected_speed_up: verdict.expected_overall,
                caveats: &run.caveats,
            }
        });
        Self {
            written,
            runs: runs.collect(),
            ratios: report.comparisons.iter().flat_map(|c| &c.ratios).collect(),
            comparison: report.comparison_headline(),
            report,
            coloured,
        }
    }

    fn write_ratios(&self, f: &mut fmt::Formatter<'_>, headline: &str) -> fmt::Result {
        for ratio in &self.ratios {
            let basis = match ratio.algorithm.as_deref() {
                None => "fastest algorithms",
                Some(Choice::DEFAULT) => "defaults",
                Some(_) => continue,
            };
            let line = format!(
                "{}, {basis}: {} is {} as fast as {} ({} to {} over {}){}",
                ratio.collective,
                ratio.run,
                words::ratio(ratio.speed_up),
                ratio.baseline,
                words::ratio(ratio.least),
                words::ratio(ratio.most),
                words::counted(ratio.cells, "cell"),
                tag(&ratio.caveats),
            );
            writeln!(f, "{}", printable(&line))?;
        }
        for ratio in self.ratios.iter().filter(|ratio| ratio.algorithm.is_none()) {
            let (collective, tag) = (&ratio.collective, tag(&ratio.caveats));
            let line = format!("{collective}{tag}: {}", ratio.sentences());
            writeln!(f, "\n{}", printable(&line))?;
        }
        let caveats = self
            .runs
            .iter()
            .flat_map(|run| run.caveats)
            .copied()
            .collect();
        writeln!(f, "\n{}{}.\n", printable(headline), tag(&caveats))
    }
}

impl fmt::Display for ReportSummary<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(headline) = &self.comparison {
            self.write_ratios(f, headline)?;
        } else {
            let styles = self.coloured.then_some(&self.report.styles);
            for analysis in self.report.analyses() {
                writeln!(f, "{}", decision_map(analysis, styles))?;
            }
        }
        for run in &self.runs {
            let (name, tag) = (printable(run.name), tag(run.caveats));
            writeln!(f, "{name}, {}{tag}: {}.", run.standing, run.verdict)?;
        }
        let ReportFiles { report, plots, .. } = self.written;
        let (plots, page) = (words::counted(plots.len(), "file"), report.display());
        let folder = report.with_file_name("plots");
        writeln!(f, "Wrote {page}, and {plots} in {}.", folder.display())
    }
}

fn tag(caveats: &BTreeSet<Caveat>) -> String {
    words::caveats(caveats).map_or(String::new(), |caveats| format!(" [{caveats}]"))
}

/// The table's choices beside the measured winners, a letter for each algorithm.
fn decision_map(analysis: &Analysis, styles: Option<&Styles>) -> String {
    let axes = analysis.map_axes(MOST_ROWS, MAP_WIDTH);
    let picks = axes.fill(|cell| Some(analysis.decision(cell).choice));
    let mut winners = analysis.map_winners(&axes).into_iter().flatten();
    let winners = axes.fill(|_| Some(winners.next()??.choice));
    let all = picks.iter().chain(&winners).flatten();
    let shown: BTreeSet<&Choice> = all.flatten().copied().collect();
    let mut letters = SYMBOLS.chars();
    let mut letter = |choice: &Choice| match choice.is_default() {
        true => '.',
        false => letters.next().unwrap_or('?'),
    };
    let symbols: BTreeMap<_, _> = shown
        .into_iter()
        .map(|choice| (choice, letter(choice)))
        .collect();
    let paint = |choice: &Choice, width: usize| {
        let symbol = symbols[choice].to_string().repeat(width);
        match styles
            .filter(|_| !choice.is_default())
            .map(|styles| styles.of(choice).colour.dark)
        {
            Some(colour) => {
                let [_, red, green, blue] = colour.to_be_bytes();
                format!("\x1b[30;48;2;{red};{green};{blue}m{symbol}\x1b[0m")
            }
            None => symbol,
        }
    };

    let step = (MAP_WIDTH / axes.sizes.len()).min(5);
    let line = |choices: &[Option<&Choice>]| -> String {
        choices
            .iter()
            .map(|c| c.map_or(" ".repeat(step), |c| paint(c, step)))
            .collect()
    };
    let mut table = Builder::new();
    table.push_record(["", "the table picks", "measured winners"]);
    for ((&layout, picks), winners) in axes.layouts.iter().zip(&picks).zip(&winners).rev() {
        table.push_record([axes.row_label(layout), line(picks), line(winners)]);
    }
    let sizes = size_labels(&axes.sizes, step);
    table.push_record(["", &sizes, &sizes]);
    let mut table = table.build();
    table.with(Style::empty()).with(Padding::new(2, 0, 0, 0));
    table.modify(Columns::first(), Alignment::right());

    let caveats = analysis.run.caveats_in(analysis.grid, &analysis.cells);
    let name = printable(analysis.collective().name());
    let (rows, tag) = (axes.rows_title(), tag(&caveats));
    let mut text = format!("{name}, by {rows} and message size{tag}\n");
    for line in table.to_string().lines() {
        text.extend([line.trim_end(), "\n"]);
    }
    for choice in symbols.keys() {
        let name = printable(&choice.to_string());
        text += &format!("     {} {name}\n", paint(choice, 1));
    }
    text
}

/// The sizes that have room under a map, each starting at its column: `1    32   1K`.
fn size_labels(sizes: &[Bytes], step: usize) -> String {
    let mut line = String::new();
    for (index, &size) in sizes.iter().enumerate().step_by(5_usize.div_ceil(step)) {
        let label = words::size(size).replace([' ', 'i', 'B'], "");
        let start = index * step;
        if (index == 0 || line.len() < start) && start + label.len() <= MAP_WIDTH + 2 {
            line = format!("{line:start$}{label}");
        }
    }
    line
}
