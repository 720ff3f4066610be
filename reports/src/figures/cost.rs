//! The best cost model against the measurements.

use colltune_decision_tables::Choice;

use super::Figure;
use crate::plot::Key;
use crate::plot::axis::Unit;
use crate::plot::curves::{Curves, Value};
use crate::plot::look::Looks;
use crate::run::MOST_PRICED;
use crate::study::Study;

/// Each algorithm takes two curves, so more than these would be a tangle.
const MOST_ALGORITHMS: usize = 4;

/// Empty if the models can price none of the collective's algorithms.
pub fn figures(study: &Study, looks: &Looks) -> Vec<Figure> {
    let Some(calibration) = &study.run.calibration else {
        return Vec::new();
    };
    let priced = study
        .by_size
        .partition_point(|slice| slice.cells[0].procs <= MOST_PRICED);
    let priced = &study.by_size[..priced];
    let Some(slice) = priced.get(study.showcase(priced)) else {
        return Vec::new();
    };
    let (cells, model) = (&slice.cells, calibration.best());
    let predictions = |choice: &Choice| {
        let predict = |&cell| {
            let measured = study.timing(cell, choice)?;
            let predicted = calibration.predict(model, study.collective(), choice, cell)?;
            Some((Value::from(measured), predicted.0)).filter(|_| predicted.0.is_normal())
        };
        let pairs: Vec<_> = cells.iter().map(predict).collect();
        pairs
            .iter()
            .any(Option::is_some)
            .then(|| (looks.key(choice), pairs))
    };

    let mut times = Curves::new(slice.along, slice.columns(), "time", Unit::Micros);
    let mut errors = Curves::new(
        slice.along,
        slice.columns(),
        "measured / predicted",
        Unit::Ratio,
    );
    let named = study
        .by_prominence()
        .into_iter()
        .filter(|choice| !choice.is_default());
    for (key, pairs) in named.filter_map(predictions).take(MOST_ALGORITHMS) {
        let part = |part: fn((Value, f64)) -> Value| pairs.iter().map(move |pair| pair.map(part));
        let modelled = Key {
            name: format!("{}, predicted", key.name),
            look: key.look.dashed(),
        };
        times.add(key.clone(), true, part(|(measured, _)| measured));
        times.add(
            modelled,
            true,
            part(|(_, predicted)| Value::exact(predicted)),
        );
        errors.add(
            key,
            true,
            part(|(measured, predicted)| measured.over(predicted)),
        );
    }
    let figure = |(kind, what, curves): (_, &str, Curves)| {
        let title = format!("{} {what}, {}", model.model, slice.label);
        Figure::of(study, cells, kind, &title, curves.plot())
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
