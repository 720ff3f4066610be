//! A table's tree, and what other sizes and kinds of tree would lose.

use std::collections::BTreeSet;

use colltune_models::fit::SizeScore;

use super::Figure;
use crate::plot::axis::{Count, Unit};
use crate::plot::curves::{Curves, Value};
use crate::plot::look::{Look, Looks};
use crate::plot::{Key, tree};
use crate::study::Study;

pub fn figures(study: &Study, looks: &Looks) -> Vec<Figure> {
    diagram(study, looks)
        .into_iter()
        .chain(size_curve(study))
        .collect()
}

/// `None` for a tree that asks nothing.
fn diagram(study: &Study, looks: &Looks) -> Option<Figure> {
    let root = &study.run.table.trees().get(study.collective())?.root;
    (root.leaf_count() > 1).then(|| {
        Figure::of(
            study,
            &study.cells,
            "tree",
            "the table's tree",
            tree::plot(root, looks),
        )
        .noted("Read from the left. Outside the swept range the library decides.")
    })
}

/// `None` if only one size of tree was tried.
fn size_curve(study: &Study) -> Option<Figure> {
    let fitted = study.fitted;
    let points = fitted.models.iter().flat_map(|model| &model.curve);
    let sizes: BTreeSet<u64> = points.map(|point| point.leaves as u64).collect();
    if sizes.len() < 2 {
        return None;
    }
    let columns = sizes.iter().copied().collect();
    let mut curves = Curves::new(Count::Leaves, columns, "slowdown", Unit::Ratio);
    for (index, model) in fitted.models.iter().enumerate() {
        let mut add = |part: &str, look, slowdown: fn(&SizeScore) -> Option<f64>| {
            let name = format!("{}, {part}", model.model);
            let at = |&size: &u64| model.curve.iter().find(|point| point.leaves as u64 == size);
            let values = sizes
                .iter()
                .map(|size| at(size).and_then(slowdown).map(Value::exact));
            curves.add(Key { name, look }, true, values);
        };
        let look = Look::nth(index);
        add("in sample", look, |point| Some(point.slowdown));
        add("held out", look.dashed(), |point| point.held_out_slowdown);
    }
    let mut note = "Slowdown is a choice's time over the best one's, so 1× is perfect.".to_owned();
    if let Some(part) = fitted.held_out {
        note += &format!(" Dashed curves are scored on {part} that the fit did not see.");
    }
    let title = "table size against slowdown";
    Some(Figure::of(study, &study.cells, "table-size", title, curves.plot()).noted(note))
}
