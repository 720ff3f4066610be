//! `colltune predict`.

mod text;

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::ValueEnum;
use colltune_algorithms::algo::trace::Trace;
use colltune_algorithms::algo::{self, Kind};
use colltune_decision_tables::table::Caveat;
use colltune_decision_tables::{Bytes, Choice, Collective, Nodes, Procs};
use colltune_models::cost::{
    self, Calibration, CalibrationSource, CostModel, Forecast, LinkKind, Mapping, Statistic,
};
use colltune_models::grid::Grid;
use serde::Serialize;

use super::merging::MergeFlags;
use crate::cli::output::{Output, Status};
use crate::workflow::fit::read_rows;
use crate::workflow::sweep::{Counts, NumberList};

/// Each cell has all its algorithms' schedules followed.
const MOST_CELLS: usize = 10_000;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  colltune predict run/timings.csv --procs 64,256
  colltune sweep --collectives pingpong --out p2p && colltune predict p2p/timings.csv --procs 64")]
pub struct PredictArgs {
    /// Timings files. One set of parameters is fitted to them all
    #[arg(required = true, value_name = "CSV")]
    timings: Vec<PathBuf>,
    #[command(flatten)]
    merging: MergeFlags,
    /// Fit and predict only these collectives [default: all that can be priced]
    #[arg(long, alias = "collective", value_delimiter = ',', value_name = "LIST")]
    collectives: Vec<Collective>,
    /// Process counts to predict, such as 48,96 or 2:1024 [default: the largest measured, and
    /// twice that]
    #[arg(long, value_name = "COUNTS")]
    procs: Option<Counts>,
    /// Node counts to predict [default: nodes as full as in the timings]
    #[arg(long, value_name = "COUNTS")]
    nodes: Option<Counts>,
    /// Message sizes to predict, such as 8,100,4K or 8:1M [default: those measured]
    #[arg(long, alias = "bytes")]
    sizes: Option<NumberList>,
    /// The model that predicts [default: the one with the least held-out error]
    #[arg(long, ignore_case = true)]
    model: Option<ModelFlag>,
    /// Take the parameters from the pingpong timings alone, and test them on the rest
    #[arg(long)]
    point_to_point: bool,
    /// How ranks were dealt out to nodes [default: what fits best]
    #[arg(long)]
    mapping: Option<MappingFlag>,
    /// Which ranks' time the timings hold [default: what fits best]
    #[arg(long)]
    statistic: Option<StatisticFlag>,
    /// Print every algorithm's time, as --json does, and not only the fastest
    #[arg(long)]
    times: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum ModelFlag {
    Hockney,
    Logp,
    Loggp,
    Plogp,
}

#[derive(Clone, Copy, ValueEnum)]
enum MappingFlag {
    /// Equal blocks of neighbouring ranks
    Block,
    /// One node after another, each filled up
    Fill,
    /// One rank to each node in turn
    RoundRobin,
}

#[derive(Clone, Copy, ValueEnum)]
enum StatisticFlag {
    /// The slowest rank's, as colltune measures
    Slowest,
    /// The mean over ranks, as the OSU benchmarks print
    Mean,
}

#[derive(Serialize)]
struct Prediction<'a> {
    /// The model behind the forecasts.
    model: CostModel,
    caveats: BTreeSet<Caveat>,
    #[serde(flatten)]
    calibration: &'a Calibration,
    forecasts: Vec<Forecast>,
    #[serde(skip)]
    prints_all_times: bool,
}

pub fn run(args: PredictArgs, output: &Output) -> Result<Status> {
    let rows = read_rows(&args.timings, &args.merging.policy())?;
    let mut grids = Grid::all(&rows);
    grids.retain(|grid| args.wants(&grid.collective) || cost::is_pingpong(&grid.collective));
    let calibration = Calibration::fit(&grids, &args.options(&grids))?;
    let fitted = args.model.map_or(calibration.best(), |model| {
        &calibration.models[model as usize]
    });

    let (layouts, sizes) = (args.layouts(&grids, &calibration)?, args.sizes(&grids));
    ensure!(
        layouts.len() * sizes.len() <= MOST_CELLS,
        "that is more than {MOST_CELLS} cells; ask for fewer counts or sizes"
    );
    warn_of_unseen_links(&calibration, &layouts);
    let mut forecasts = Vec::new();
    for (collective, choices) in args.candidates(&grids) {
        let forecast =
            |&layout| calibration.forecast(fitted, &collective, &choices, layout, &sizes);
        forecasts.extend(layouts.iter().map(forecast));
    }
    forecasts.retain(|it: &Forecast| !it.algorithms.is_empty());

    let prediction = Prediction {
        model: fitted.model,
        caveats: rows
            .iter()
            .flat_map(|row| &row.origin.caveats)
            .copied()
            .collect(),
        calibration: &calibration,
        forecasts,
        prints_all_times: args.times,
    };
    output.result(&prediction, &prediction)?;
    Ok(Status::Done)
}

fn only_pingpong(grids: &[Grid]) -> bool {
    !grids.is_empty() && grids.iter().all(|grid| cost::is_pingpong(&grid.collective))
}

impl PredictArgs {
    fn wants(&self, collective: &Collective) -> bool {
        self.collectives.is_empty() || self.collectives.contains(collective)
    }

    fn options(&self, grids: &[Grid]) -> cost::CalibrationOptions {
        cost::CalibrationOptions {
            source: match self.point_to_point || only_pingpong(grids) {
                true => CalibrationSource::PingPong,
                false => CalibrationSource::All,
            },
            mapping: self.mapping.map(|mapping| match mapping {
                MappingFlag::Block => Mapping::Block,
                MappingFlag::Fill => Mapping::Fill(1),
                MappingFlag::RoundRobin => Mapping::RoundRobin,
            }),
            statistic: self.statistic.map(|statistic| match statistic {
                StatisticFlag::Slowest => Statistic::Slowest,
                StatisticFlag::Mean => Statistic::Mean,
            }),
        }
    }

    /// A measured collective's own candidates, and the built-in ones for any other that is wanted.
    fn candidates(&self, grids: &[Grid]) -> Vec<(Collective, Vec<Choice>)> {
        let of = |collective: Collective| match grids.iter().find(|it| it.collective == collective)
        {
            Some(grid) => Some((collective, grid.choices.clone())),
            None if only_pingpong(grids) || self.collectives.contains(&collective) => {
                Some((collective.clone(), algo::candidates(&collective)))
            }
            None => None,
        };
        let all = Kind::ALL.map(Kind::collective).into_iter();
        all.filter(|it| self.wants(it)).filter_map(of).collect()
    }

    fn layouts(&self, grids: &[Grid], calibration: &Calibration) -> Result<Vec<(Procs, Nodes)>> {
        let most = Trace::MOST_PROCS;
        let measured = cells(grids)
            .map(|cell| cell.procs.0)
            .filter(|&procs| procs <= most);
        let largest = measured.max().unwrap_or(2);
        let usual = || Vec::from_iter([largest, 2 * largest].into_iter().filter(|&it| it <= most));
        let mut layouts = Vec::new();
        for procs in self.procs.as_ref().map_or_else(usual, Counts::values) {
            ensure!(
                (2..=most).contains(&procs),
                "--procs {procs}: the models price 2 to {most} ranks"
            );
            let usual = || vec![calibration.nodes_for(Procs(procs)).0];
            let nodes = self.nodes.as_ref().map_or_else(usual, Counts::values);
            let possible = nodes.into_iter().filter(|&it| it <= procs);
            layouts.extend(possible.map(|it| (Procs(procs), Nodes(it))));
        }
        ensure!(
            !layouts.is_empty(),
            "every count in --nodes is above every process count"
        );
        Ok(layouts)
    }

    fn sizes(&self, grids: &[Grid]) -> Vec<Bytes> {
        let measured = || Vec::from_iter(BTreeSet::from_iter(cells(grids).map(|cell| cell.bytes)));
        self.sizes.as_ref().map_or_else(measured, NumberList::sizes)
    }
}

/// The cells of the collectives that have schedules.
fn cells(grids: &[Grid]) -> impl Iterator<Item = &colltune_decision_tables::Cell> {
    let priced =
        |it: &&Grid| Kind::of(&it.collective).is_some() || cost::is_pingpong(&it.collective);
    grids
        .iter()
        .filter(priced)
        .flat_map(|grid| grid.cells.keys())
}

fn warn_of_unseen_links(calibration: &Calibration, layouts: &[(Procs, Nodes)]) {
    if !calibration.saw(LinkKind::BetweenNodes) && layouts.iter().any(|(_, nodes)| nodes.0 > 1) {
        log::warn!(
            "no timing spans nodes, so messages between nodes are priced like those within one"
        );
    }
    if !calibration.saw(LinkKind::WithinNode)
        && layouts.iter().any(|(procs, nodes)| nodes.0 < procs.0)
    {
        log::warn!(
            "no timing has two ranks on a node, so messages within a node are priced like those between nodes",
        );
    }
}
