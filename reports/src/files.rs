//! Writes a report's folder: the page, the crossovers and a file for each plot.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use colltune_decision_tables::files::WriteError;
use colltune_decision_tables::{Bytes, Procs};
use colltune_models::output::{self, OutputError, OutputKind};
use colltune_models::timings::Row;
use rayon::prelude::*;
use serde::Serialize;

use crate::figures::maps::Maps;
use crate::figures::{self, Figure};
use crate::plot::axis::Dimension;
use crate::plot::render;
use crate::slice::{self, Slice};
use crate::{ReportError, RunReport, page, records, words};

/// How many process counts, and how many sizes, get files unless the user names them.
const SLICES: usize = 4;

/// Which plots get files of their own. The page always holds them all.
#[derive(Default)]
pub struct PlotOptions {
    /// Whether each SVG has a PNG beside it.
    pub png: bool,
    /// The process counts at which to plot against size. If empty, a few that span the range.
    pub procs: Vec<Procs>,
    /// The sizes at which to plot against process count. If empty, a few that span the range.
    pub sizes: Vec<Bytes>,
    /// The heading of the page and of each plot's file.
    pub title: Option<String>,
}

impl PlotOptions {
    fn select<'a>(&self, slices: &'a [Slice]) -> Vec<&'a Slice> {
        let named = |slice: &&Slice| match slice.along {
            Dimension::Bytes => self.procs.contains(&slice.cells[0].procs),
            _ => self.sizes.contains(&slice.cells[0].bytes),
        };
        let are_named = match slices.first().map(|slice| slice.along) {
            Some(Dimension::Bytes) => !self.procs.is_empty(),
            _ => !self.sizes.is_empty(),
        };
        match are_named {
            true => slices.iter().filter(named).collect(),
            false => slice::spread(slices.iter().collect(), SLICES),
        }
    }

    /// Refuses a process count or size at which none of `rows` has a time.
    pub(crate) fn check<'a>(&self, rows: impl Iterator<Item = &'a Row>) -> Result<(), ReportError> {
        let cells = rows.filter(|row| row.time.is_ok()).map(|row| row.cell);
        let (procs, sizes): (BTreeSet<_>, BTreeSet<_>) = cells.map(|c| (c.procs, c.bytes)).unzip();
        let refuse = |asked, flag, known: Vec<String>| match words::list(&known) {
            Some(known) => Err(ReportError::NotMeasured { asked, flag, known }),
            // The fit names the fault of timings without any time.
            None => Ok(()),
        };
        if let Some(&asked) = self.procs.iter().find(|asked| !procs.contains(asked)) {
            let counts = Vec::from_iter(procs.iter().map(|procs| procs.0));
            let known = counts
                .chunk_by(|a, b| a + 1 == *b)
                .flat_map(|run| match run {
                    [first, _, .., last] => vec![format!("{first} to {last}")],
                    _ => run.iter().map(u32::to_string).collect(),
                });
            refuse(words::processes(asked), "--procs", known.collect())?;
        }
        if let Some(asked) = self.sizes.iter().find(|asked| !sizes.contains(asked)) {
            let known = sizes.iter().map(Bytes::to_string).collect();
            refuse(asked.to_string(), "--sizes", known)?;
        }
        Ok(())
    }
}

#[derive(Serialize)]
pub struct ReportFiles {
    pub report: PathBuf,
    pub crossovers: [PathBuf; 2],
    pub plots: Vec<PathBuf>,
}

/// A figure with the words of its file's name, and the line that says whose timings it shows.
struct PlotFile {
    name: String,
    source: String,
    figure: Figure,
}

impl RunReport<'_> {
    /// Writes `report.html`, the crossovers and `plots/` into `folder`, which it makes if need be.
    pub fn write(&self, folder: &Path, options: &PlotOptions) -> Result<ReportFiles, ReportError> {
        for (name, kind) in output::REPORT_FILES {
            kind.check(&folder.join(name))?;
        }
        let path = folder.join("plots");
        fs::create_dir_all(&path).map_err(|cause| WriteError { path, cause })?;

        let write = |kind: &OutputKind, name: &str, content: &[u8]| {
            let path = folder.join(name);
            kind.write(&path, content).map(|()| path)
        };
        let write_plot = |file: &PlotFile| {
            let (name, source, figure) = (&file.name, &file.source, &file.figure);
            let warning = words::caveats(&figure.caveats).map(|caveats| {
                format!("Timings are {caveats}: they do not speak for real hardware.")
            });
            let headings = options.title.iter().chain([&figure.title, source]);
            let drawing = figure.plot.standalone(headings, warning.as_deref());
            let svg = ("svg", render::svg(&drawing).into_bytes());
            let png = options.png.then(|| ("png", render::png(&drawing)));
            let save = |(end, content): (_, Vec<u8>)| {
                write(&output::PLOT, &format!("plots/{name}.{end}"), &content)
            };
            [svg]
                .into_iter()
                .chain(png)
                .map(save)
                .collect::<Result<Vec<_>, _>>()
        };
        let plots: Result<Vec<_>, OutputError> = self
            .plot_files(options)
            .par_iter()
            .map(write_plot)
            .collect();
        let plots = plots?.concat();
        let [csv, json] = records::files(self.analyses());
        let page = page::render(self, options.title.as_deref(), &csv, &json);
        Ok(ReportFiles {
            report: write(&output::PAGE, "report.html", page.as_bytes())?,
            crossovers: [
                write(&output::CROSSOVERS, "crossovers.csv", csv.as_bytes())?,
                write(&output::CROSSOVERS, "crossovers.json", json.as_bytes())?,
            ],
            plots,
        })
    }

    fn plot_files(&self, options: &PlotOptions) -> Vec<PlotFile> {
        let mut plot_files = Vec::new();
        let mut names = BTreeSet::new();
        let mut add = |prefix: &str, slice: Option<&Slice>, source: &str, figure: Figure| {
            let label = slice.map_or("", |slice| &slice.label);
            let stem = words::slug(&format!("{prefix:.80} {} {label}", figure.kind));
            let numbered = (2..).map(|number| format!("{stem}-{number}"));
            let name = [stem.clone()]
                .into_iter()
                .chain(numbered)
                .find(|n| names.insert(n.clone()));
            let (name, source) = (name.unwrap_or_default(), source.to_owned());
            plot_files.push(PlotFile {
                name,
                source,
                figure,
            });
        };
        for comparison in &self.comparisons {
            let prefix = format!("compare {}", comparison.collective());
            for slice in options.select(&comparison.slices) {
                for figure in figures::compare::figures(comparison, slice) {
                    add(&prefix, Some(slice), "", figure);
                }
            }
        }
        for analysis in self.analyses() {
            let run = analysis.run;
            let source = run.subject().unwrap_or(&run.name);
            let prefix = match self.runs.len() {
                1 => analysis.collective().to_string(),
                _ => format!("{:.50} {}", run.name, analysis.collective()),
            };
            for slice in [&analysis.by_size, &analysis.by_procs]
                .iter()
                .flat_map(|s| options.select(s))
            {
                for figure in figures::times::figures(analysis, slice, &self.styles) {
                    add(&prefix, Some(slice), source, figure);
                }
            }
            let maps = Maps::new(analysis, &self.styles).map_or(Vec::new(), |maps| maps.figures());
            let others = [figures::table::figures, figures::cost::figures];
            let others = others
                .into_iter()
                .flat_map(|figures| figures(analysis, &self.styles));
            for figure in maps.into_iter().chain(others) {
                add(&prefix, None, source, figure);
            }
        }
        plot_files
    }
}
