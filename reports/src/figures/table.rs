//! A table's tree, and what other sizes and kinds of tree would lose.

use std::collections::BTreeSet;

use colltune_models::fit::SizeScore;

use super::{Figure, exact};
use crate::analysis::Analysis;
use crate::plot::axis::{Dimension, Unit};
use crate::plot::curves::Curves;
use crate::plot::style::{Style, Styles};
use crate::plot::{LegendEntry, tree};

pub fn figures(analysis: &Analysis, styles: &Styles) -> Vec<Figure> {
    diagram(analysis, styles)
        .into_iter()
        .chain(size_curve(analysis))
        .collect()
}

/// `None` for a tree that asks nothing.
fn diagram(analysis: &Analysis, styles: &Styles) -> Option<Figure> {
    let root = &analysis.run.table.trees().get(analysis.collective())?.root;
    let plot = (root.leaf_count() > 1).then(|| tree::plot(root, styles))?;
    let figure = analysis.figure(&analysis.cells, "tree", "the table's tree", plot);
    Some(figure.noted("Read from the left. Outside the swept range the library decides."))
}

/// `None` if only one size of tree was tried.
fn size_curve(analysis: &Analysis) -> Option<Figure> {
    let fitted = analysis.fitted;
    let points = fitted.models.iter().flat_map(|model| &model.curve);
    let sizes: BTreeSet<u64> = points.map(|point| point.leaves as u64).collect();
    if sizes.len() < 2 {
        return None;
    }
    let columns = sizes.iter().copied().collect();
    let mut curves = Curves::new(Dimension::Leaves, columns, "slowdown", Unit::Ratio);
    for (index, model) in fitted.models.iter().enumerate() {
        let mut add = |part: &str, style, slowdown: fn(&SizeScore) -> Option<f64>| {
            let name = format!("{}, {part}", model.model);
            let at = |&size: &u64| model.curve.iter().find(|point| point.leaves as u64 == size);
            let values = sizes
                .iter()
                .map(|size| at(size).and_then(slowdown).map(exact));
            curves.add(LegendEntry { name, style }, true, values);
        };
        let style = Style::nth(index);
        add("in sample", style, |point| Some(point.slowdown));
        add("held out", style.dashed(), |point| point.held_out_slowdown);
    }
    let mut note = "Slowdown is a choice's time over the best one's, so 1× is perfect.".to_owned();
    if let Some(part) = fitted.held_out {
        note += &format!(" Dashed curves are scored on {part} that the fit did not see.");
    }
    let title = "table size against slowdown";
    let figure = analysis.figure(&analysis.cells, "table-size", title, curves.plot());
    Some(figure.noted(note))
}
