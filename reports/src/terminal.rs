//! A report for the terminal: one run's verdict and decision maps, or several runs' ratios.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Write};

use colltune_decision_tables::table::Caveat;
use colltune_decision_tables::{Bytes, Choice};
use colltune_models::run::SpeedUp;
use serde::Serialize;

use crate::compare::Ratio;
use crate::plot::look::Looks;
use crate::study::Study;
use crate::verdict::{Standing, Verdict};
use crate::words::{self, printable};
use crate::{Report, Written};

const MOST_ROWS: usize = 12;
/// The width of each of the two maps, which fit 80 columns side by side.
const MAP_WIDTH: usize = 30;
const SYMBOLS: &str = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789";

/// What `report` prints, as text or as JSON.
#[derive(Serialize)]
pub struct Summary<'a> {
    #[serde(flatten)]
    written: &'a Written,
    runs: Vec<RunSummary<'a>>,
    ratios: Vec<&'a Ratio>,
    #[serde(skip)]
    report: &'a Report<'a>,
    #[serde(skip)]
    coloured: bool,
}

#[derive(Serialize)]
struct RunSummary<'a> {
    name: &'a str,
    standing: Standing,
    verdict: String,
    rules: usize,
    verified_speed_up: Option<SpeedUp>,
    caveats: &'a BTreeSet<Caveat>,
}

impl<'a> Summary<'a> {
    /// Its text has colours if `coloured`, and reads the same without them.
    pub fn new(report: &'a Report<'a>, written: &'a Written, coloured: bool) -> Self {
        let runs = report.runs.iter().map(|(run, studies)| {
            let verdict = Verdict::of(run, studies);
            RunSummary {
                name: &run.name,
                standing: verdict.standing,
                verdict: verdict.headline(),
                rules: verdict.rules,
                verified_speed_up: verdict.verified(),
                caveats: &run.caveats,
            }
        });
        Self {
            written,
            runs: runs.collect(),
            ratios: report.comparisons.iter().flat_map(|c| &c.ratios).collect(),
            report,
            coloured,
        }
    }

    fn write_ratios(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.ratios.is_empty() {
            writeln!(f, "The runs have no cell in common, so there is no ratio.")?;
        }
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
        writeln!(f)
    }
}

impl fmt::Display for Summary<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.runs.len() > 1 {
            self.write_ratios(f)?;
        } else {
            let looks = self.coloured.then_some(&self.report.looks);
            for study in self.report.studies() {
                writeln!(f, "{}", decision_map(study, looks)?)?;
            }
        }
        for run in &self.runs {
            let (name, standing) = (printable(run.name), run.standing.name());
            writeln!(
                f,
                "{name}, {standing}{}: {}.",
                tag(run.caveats),
                run.verdict
            )?;
        }
        let Written { report, plots, .. } = self.written;
        let (plots, folder) = (
            words::counted(plots.len(), "file"),
            report.with_file_name("plots"),
        );
        writeln!(
            f,
            "Wrote {}, and {plots} in {}.",
            report.display(),
            folder.display()
        )
    }
}

fn tag(caveats: &BTreeSet<Caveat>) -> String {
    words::caveats(caveats).map_or(String::new(), |caveats| format!(" [{caveats}]"))
}

/// The table's choices beside the measured winners, a letter for each algorithm.
fn decision_map(study: &Study, looks: Option<&Looks>) -> Result<String, fmt::Error> {
    let chart = study.chart(MOST_ROWS, MAP_WIDTH);
    let picks = chart.fill(|cell| Some(study.decision(cell).choice));
    let winners = chart.fill(|cell| Some(study.winner(cell)?.0));
    let shown: BTreeSet<&Choice> = picks
        .iter()
        .chain(&winners)
        .flatten()
        .flatten()
        .copied()
        .collect();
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
        match looks
            .filter(|_| !choice.is_default())
            .map(|looks| looks.of(choice).colour.dark)
        {
            Some(colour) => {
                let [_, red, green, blue] = colour.to_be_bytes();
                format!("\x1b[30;48;2;{red};{green};{blue}m{symbol}\x1b[0m")
            }
            None => symbol,
        }
    };

    let step = (MAP_WIDTH / chart.sizes.len()).min(5);
    let gap = MAP_WIDTH + 3;
    let line = |choices: &[Option<&Choice>]| -> String {
        choices
            .iter()
            .map(|c| c.map_or(" ".repeat(step), |c| paint(c, step)))
            .collect()
    };
    let labels: Vec<_> = chart
        .layouts
        .iter()
        .map(|&layout| chart.row_label(layout))
        .collect();
    let margin = labels.iter().map(String::len).max().unwrap_or(0) + 2;
    let caveats = study.run.caveats_in(study.grid, &study.cells);
    let mut text = printable(study.collective().name());
    writeln!(
        text,
        ", by {} and message size{}",
        chart.rows_title(),
        tag(&caveats)
    )?;
    writeln!(
        text,
        "{:margin$}  {:gap$}measured winners",
        "", "the table picks"
    )?;
    for ((label, picks), winners) in labels.iter().zip(&picks).zip(&winners).rev() {
        let rest = gap - step * chart.sizes.len();
        let row = format!(
            "{label:>margin$}  {}{:rest$}{}",
            line(picks),
            "",
            line(winners)
        );
        writeln!(text, "{}", row.trim_end())?;
    }
    let ruler = ruler(&chart.sizes, step);
    writeln!(text, "{:margin$}  {ruler:gap$}{ruler}", "")?;
    for choice in symbols.keys() {
        writeln!(
            text,
            "{:margin$}  {} {}",
            "",
            paint(choice, 1),
            printable(&choice.to_string())
        )?;
    }
    Ok(text)
}

/// The sizes that have room under a map, each starting at its column: `1    32   1K`.
fn ruler(sizes: &[Bytes], step: usize) -> String {
    let mut ruler = String::new();
    for (index, &size) in sizes.iter().enumerate().step_by(5_usize.div_ceil(step)) {
        let label = words::size(size).replace([' ', 'i', 'B'], "");
        let start = index * step;
        if (index == 0 || ruler.len() < start) && start + label.len() <= MAP_WIDTH + 2 {
            ruler = format!("{ruler:start$}{label}");
        }
    }
    ruler
}
