//! Other tools' timings as colltune's rows.

mod batch;
mod benchmark;
mod columns;
mod folder;
mod imb;
mod label;
mod launch;
pub mod names;
mod osu;
mod pico;
mod reprompi;
mod settings;
mod table;
mod units;

use std::collections::BTreeSet;
use std::sync::Arc;

use colltune_decision_tables::{Bytes, Choice, Collective, Nodes, Parameters, Procs};
use colltune_libraries::TargetName;
use serde::Serialize;

pub use batch::{ImportBatch, ImportError, ImportedFile};
pub use columns::ColumnMapping;
pub use units::TimeUnit;

use crate::cost::Statistic;
use crate::timings::conditions::MergePolicy;
use crate::timings::read::fold_case;
use crate::timings::source::{InputFault, InputFile};
use crate::timings::{Row, Timings, TimingsError};

/// What the user says about the files. Where a file speaks for itself, it wins.
#[derive(Clone, Debug, Default)]
pub struct ImportOptions {
    pub collective: Option<Collective>,
    pub algorithm: Option<String>,
    pub parameters: Parameters,
    pub procs: Option<Procs>,
    pub nodes: Option<Nodes>,
    pub ranks_per_node: Option<Procs>,
    pub bytes: Option<Bytes>,
    pub columns: Vec<ColumnMapping>,
    pub time_unit: Option<TimeUnit>,
    pub element_size: Option<Bytes>,
    /// `None` takes the slowest rank's time where a file has it, and else the mean.
    pub statistic: Option<Statistic>,
    /// The library that was timed, which turns its algorithms' numbers into names.
    pub target: Option<TargetName>,
    pub policy: MergePolicy,
}

impl ImportOptions {
    /// The choice of rows whose file names none.
    fn choice(&self) -> Choice {
        let algorithm = self.algorithm.as_deref().unwrap_or(Choice::DEFAULT);
        Choice::named(fold_case(algorithm.trim()))
    }

    /// The time to take from a benchmark's table, or the cause and the remedy if it lacks that.
    fn statistic(&self, has_slowest: bool, has_mean: bool) -> Result<Statistic, [&str; 2]> {
        match self.statistic {
            Some(Statistic::Slowest) if !has_slowest => Err([
                "the table has no column for the slowest rank",
                "leave out --slowest, or run the OSU benchmark again with -f",
            ]),
            Some(Statistic::Mean) if !has_mean => Err([
                "the table has no column for the mean over ranks",
                "leave out --mean",
            ]),
            Some(asked) => Ok(asked),
            None if has_slowest => Ok(Statistic::Slowest),
            None => Ok(Statistic::Mean),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
pub enum InputFormat {
    #[strum(to_string = "OSU micro-benchmarks")]
    Osu,
    #[strum(to_string = "Intel MPI Benchmarks")]
    Imb,
    #[strum(to_string = "ReproMPI")]
    ReproMpi,
    #[strum(to_string = "PICO summary")]
    Pico,
    #[strum(to_string = "CSV")]
    Csv,
}

/// What the user should know about the rows. Many files share one, so it is said once.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, thiserror::Error)]
pub enum Note {
    #[error(
        "the times are averages over ranks, which flatters algorithms in which most ranks \
         leave early; the OSU benchmarks print the slowest rank's time under -f"
    )]
    Averaged,
    #[error(
        "no algorithm is named, so the rows count as the library's default; \
         --algorithm names one that was forced"
    )]
    NoAlgorithm,
    #[error(
        "the algorithms are numbers; --for, with the library that was timed, \
         turns them into its names"
    )]
    NumberedAlgorithms,
    #[error("{0}")]
    UnknownAlgorithm(String),
    #[error("these times may be of GPU buffers; colltune tunes host buffers")]
    DeviceBuffers,
    #[error("the times of GPU buffers are left out; --select buffers={0} takes them instead")]
    DeviceBuffersLeftOut(String),
    #[error("the timings hold several datatypes; `fit --select datatype=NAME` takes one")]
    SeveralDatatypes,
    #[error(
        "tables of only some of a job's ranks get no node count from --nodes; \
         --ranks-per-node gives them one"
    )]
    Subgroups,
    #[error("{0}'s tables are not read, since colltune tunes MPI")]
    Unread(String),
    #[error("{0} differs from what a file says, and the file wins")]
    Overruled(&'static str),
}

/// One file's rows.
#[derive(Clone, Debug)]
pub struct Imported {
    pub format: InputFormat,
    pub timings: Timings,
    pub notes: BTreeSet<Note>,
}

/// Reads one file, whose content tells its format.
pub fn import(source: &InputFile, options: &ImportOptions) -> Result<Imported, TimingsError> {
    if source.text.trim().is_empty() {
        let remedy = "check that the job which was to write it ran";
        return Err(source.whole().fault("the file is empty", remedy).into());
    }
    let mut imported = if let Some(read) = benchmark::read(source, options)? {
        read
    } else if let Some(read) = pico::read(source, options)? {
        read
    } else {
        columns::read(source, options)?
    };
    let rows = &mut imported.timings.rows;
    imported.notes.extend(overruled(rows, options));
    // A benchmark's own reader knows to which of its tables `--nodes` applies.
    let is_csv = matches!(imported.format, InputFormat::Pico | InputFormat::Csv);
    for row in &mut *rows {
        row.cell.nodes = row.cell.nodes.or(options.nodes.filter(|_| is_csv));
        place(row, source, options)?;
        if row.choice.parameters.is_empty() && !options.parameters.is_empty() {
            row.choice = Arc::new(Choice::new(
                &row.choice.algorithm,
                options.parameters.clone(),
            ));
        }
    }
    match options.target {
        Some(target) => imported.notes.extend(names::rename_for(target, rows)),
        None if rows
            .iter()
            .any(|row| row.choice.algorithm.parse::<u32>().is_ok()) =>
        {
            imported.notes.insert(Note::NumberedAlgorithms);
        }
        None => {}
    }
    Ok(imported)
}

fn overruled(rows: &[Row], options: &ImportOptions) -> impl Iterator<Item = Note> {
    fn differs<T: PartialEq>(given: Option<T>, stated: Option<T>) -> bool {
        given.is_some() && stated.is_some() && given != stated
    }
    let algorithm = (options.algorithm.as_ref()).map(|_| options.choice().algorithm);
    let differences = move |Row {
                                collective,
                                choice,
                                cell,
                                ..
                            }: &Row| {
        [
            (
                "--collective",
                differs(options.collective.as_ref(), Some(collective)),
            ),
            (
                "--algorithm",
                differs(algorithm.as_ref(), Some(&choice.algorithm)),
            ),
            ("--procs", differs(options.procs, Some(cell.procs))),
            ("--nodes", differs(options.nodes, cell.nodes)),
            ("--bytes", differs(options.bytes, Some(cell.bytes))),
        ]
    };
    let differences = rows.iter().flat_map(differences);
    differences.filter_map(|(flag, differs)| differs.then_some(Note::Overruled(flag)))
}

/// Gives a row without a node count the one that the flags imply.
fn place(row: &mut Row, source: &InputFile, options: &ImportOptions) -> Result<(), InputFault> {
    let procs = row.cell.procs;
    let filled = options
        .ranks_per_node
        .map(|each| Nodes(procs.0.div_ceil(each.0)));
    row.cell.nodes = row.cell.nodes.or(filled);
    match row.cell.nodes {
        Some(nodes) if nodes.0 > procs.0 => Err(source.whole().fault(
            format!("{procs} ranks cannot occupy {nodes} nodes"),
            "give --ranks-per-node instead of --nodes",
        )),
        _ => Ok(()),
    }
}
