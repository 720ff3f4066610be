//! Works out how timings were measured from what explains them best.

use colltune_decision_tables::Cell;

use super::network::Network;
use super::samples::{Jobs, Sample};
use super::{Mapping, Model, Options, Setup, Statistic};

/// Another setup than colltune's own must cut the loss to this share.
const CLEARLY_BETTER: f64 = 0.9;

/// The setup under which LogGP fits `samples` best, and their calls under it. `density` is the
/// most ranks on a node. `None` if no sample can be priced.
pub fn infer(options: &Options, samples: &[Sample], density: u32) -> Option<(Setup, Jobs)> {
    let (mut best, mut bar) = (None, f64::INFINITY);
    for mapping in mappings(options, samples, density) {
        let jobs = Jobs::new(samples, mapping);
        let (examples, mut winner) = (jobs.examples(samples), None);
        examples.first()?;
        for statistic in statistics(options, samples) {
            let loss = Network::fit(&[Model::LogGP], &examples, statistic)[0]
                .solution
                .loss;
            if loss < bar {
                (bar, winner) = (loss * CLEARLY_BETTER, Some(Setup { mapping, statistic }));
            }
        }
        best = winner.map(|setup| (setup, jobs)).or(best);
    }
    best
}

fn mappings(options: &Options, samples: &[Sample], density: u32) -> Vec<Mapping> {
    let shares_nodes = |cell: Cell| {
        cell.nodes
            .is_some_and(|it| (2..cell.procs.0).contains(&it.0))
    };
    match options.mapping {
        Some(Mapping::Fill(_)) => vec![Mapping::Fill(density)],
        Some(mapping) => vec![mapping],
        None if samples.iter().any(|it| shares_nodes(it.cell)) => {
            vec![Mapping::Block, Mapping::Fill(density), Mapping::RoundRobin]
        }
        None => vec![Mapping::Block],
    }
}

fn statistics(options: &Options, samples: &[Sample]) -> Vec<Statistic> {
    // With one algorithm, either fits about as well, under different parameters.
    let has_rivals = samples.iter().any(|it| it.subject != samples[0].subject);
    match options.statistic {
        Some(statistic) => vec![statistic],
        None if has_rivals => vec![Statistic::Slowest, Statistic::Mean],
        None => vec![Statistic::Slowest],
    }
}
