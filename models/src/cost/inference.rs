//! Works out how timings were measured from what explains them best.

use colltune_decision_tables::Cell;

use super::network::NetworkCosts;
use super::samples::{CallSchedules, MeasuredCall};
use super::{CalibrationOptions, CostModel, Mapping, MeasurementSetup, Statistic};

/// Another setup than colltune's own must cut the loss to this share.
const CLEARLY_BETTER: f64 = 0.9;

/// The setup under which LogGP fits `samples` best, and their calls under it. `density` is the
/// most ranks on a node. `None` if no sample can be priced.
pub fn infer(
    options: &CalibrationOptions,
    samples: &[MeasuredCall],
    density: u32,
) -> Option<(MeasurementSetup, CallSchedules)> {
    let (mut best, mut bar) = (None, f64::INFINITY);
    for mapping in mappings(options, samples, density) {
        let jobs = CallSchedules::new(samples, mapping);
        let (examples, mut winner) = (jobs.examples(samples), None);
        examples.first()?;
        for statistic in statistics(options, samples) {
            let fits = NetworkCosts::fit(&[CostModel::LogGP], &examples, statistic);
            let loss = fits[0].solution.loss;
            if loss < bar {
                bar = loss * CLEARLY_BETTER;
                winner = Some(MeasurementSetup { mapping, statistic });
            }
        }
        best = winner.map(|setup| (setup, jobs)).or(best);
    }
    best
}

fn mappings(options: &CalibrationOptions, samples: &[MeasuredCall], density: u32) -> Vec<Mapping> {
    let shares_nodes = |cell: Cell| (2..cell.procs.0).contains(&cell.nodes.map_or(1, |it| it.0));
    match options.mapping {
        Some(Mapping::Fill(_)) => vec![Mapping::Fill(density)],
        Some(mapping) => vec![mapping],
        None if samples.iter().any(|it| shares_nodes(it.cell)) => {
            vec![Mapping::Block, Mapping::Fill(density), Mapping::RoundRobin]
        }
        None => vec![Mapping::Block],
    }
}

fn statistics(options: &CalibrationOptions, samples: &[MeasuredCall]) -> Vec<Statistic> {
    // With one algorithm, either fits about as well, under different parameters.
    let has_rivals = samples.iter().any(|it| it.subject != samples[0].subject);
    match options.statistic {
        Some(statistic) => vec![statistic],
        None if has_rivals => vec![Statistic::Slowest, Statistic::Mean],
        None => vec![Statistic::Slowest],
    }
}
