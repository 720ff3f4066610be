//! The best cost model against the measurements.

use colltune_decision_tables::Choice;
use colltune_models::stats::Estimate;

use super::{Figure, exact, median, ratio};
use crate::analysis::Analysis;
use crate::plot::LegendEntry;
use crate::plot::axis::Unit;
use crate::plot::curves::Curves;
use crate::plot::style::Styles;
use crate::run::MOST_PRICED;

/// Each algorithm takes two curves, so more than these would be unreadable.
const MOST_ALGORITHMS: usize = 4;

/// Empty if the models can price none of the collective's algorithms.
pub fn figures(analysis: &Analysis, styles: &Styles) -> Vec<Figure> {
    let Some(calibration) = &analysis.run.calibration else {
        return Vec::new();
    };
    let priced = analysis
        .by_size
        .partition_point(|slice| slice.cells[0].procs <= MOST_PRICED);
    let priced = &analysis.by_size[..priced];
    let Some(slice) = priced.get(analysis.initial_slice(priced)) else {
        return Vec::new();
    };
    let (cells, model) = (&slice.cells, calibration.best());
    let predictions = |choice: &Choice| {
        let predict = |&cell| {
            let measured = analysis.timing(cell, choice)?;
            let predicted = calibration.predict(model, analysis.collective(), choice, cell)?;
            Some((median(measured), predicted.0)).filter(|_| predicted.0.is_normal())
        };
        let pairs: Vec<_> = cells.iter().map(predict).collect();
        pairs
            .iter()
            .any(Option::is_some)
            .then(|| (styles.key(choice), pairs))
    };

    let mut times = slice.curves("time", Unit::Micros);
    let mut errors = slice.curves("measured / predicted", Unit::Ratio);
    let named = analysis
        .by_prominence()
        .into_iter()
        .filter(|choice| !choice.is_default());
    for (key, pairs) in named.filter_map(predictions).take(MOST_ALGORITHMS) {
        let part =
            |part: fn((Estimate, f64)) -> Estimate| pairs.iter().map(move |pair| pair.map(part));
        let modelled = LegendEntry {
            name: format!("{}, predicted", key.name),
            style: key.style.dashed(),
        };
        times.add(key.clone(), true, part(|(measured, _)| measured));
        times.add(modelled, true, part(|(_, predicted)| exact(predicted)));
        let error = |(measured, predicted)| ratio(measured, exact(predicted));
        errors.add(key, true, part(error));
    }
    let figure = |(kind, what, curves): (_, &str, Curves)| {
        let title = format!("{} {what}, {}", model.model, slice.label);
        analysis.figure(cells, kind, &title, curves.plot())
    };
    let both = [
        ("cost-model", "against measurements", times),
        ("cost-model-error", "model's error", errors),
    ];
    both.into_iter()
        .filter(|(.., curves)| !curves.series.is_empty())
        .map(figure)
        .collect()
}
