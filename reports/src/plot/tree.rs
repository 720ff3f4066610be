//! A decision tree as a diagram: questions on the left, and one row for each leaf.

use colltune_decision_tables::tree::Node;

use super::drawing::{Align, Drawing, Rect, TextLine, WIDTH};
use super::style::{BACKGROUND, FOREGROUND, GRID, MUTED, Styles};
use super::{Hover, Plot};

const ROW: f64 = 18.0;
const INDENT: f64 = 38.0;
/// Deeper or later branches are summed up in one row each.
const DEEPEST: usize = 8;
const TALLEST: f64 = 2000.0;

pub fn plot(root: &Node, styles: &Styles) -> Plot {
    let mut diagram = Diagram {
        drawing: Drawing::new(4.0),
        styles,
    };
    diagram.add(root, 0);
    diagram.drawing.height += ROW + 4.0;
    Plot {
        drawing: diagram.drawing,
        legend: Vec::new(),
        hover: Hover::None,
    }
}

struct Diagram<'a> {
    drawing: Drawing,
    styles: &'a Styles,
}

impl Diagram<'_> {
    fn next_row(&mut self) -> f64 {
        self.drawing.height += ROW;
        self.drawing.height
    }

    /// Draws a question between its two branches, so that nothing overlaps. Returns its row.
    fn add(&mut self, node: &Node, depth: usize) -> f64 {
        let left = 10.0 + depth as f64 * INDENT;
        match node {
            Node::Leaf(choice) => {
                let y = self.next_row();
                self.drawing
                    .marker((left + 8.0, y), self.styles.of(choice), 4.0);
                let name = TextLine::new(&choice.to_string(), FOREGROUND).bold();
                self.drawing
                    .text((left + 18.0, y), name.within(WIDTH - left - 26.0));
                y
            }
            Node::Split { .. } if depth == DEEPEST || self.drawing.height > TALLEST => {
                let y = self.next_row();
                let rest = format!("{} more leaves", node.leaf_count());
                self.drawing
                    .text((left + 4.0, y), TextLine::new(&rest, MUTED));
                y
            }
            Node::Split { test, yes, no } => {
                let above = self.add(yes, depth + 1);
                let y = self.next_row();
                let below = self.add(no, depth + 1);
                let (stem, tip) = (left + 6.0, left + INDENT);
                let fork = [(tip, above), (stem, above), (stem, below), (tip, below)];
                self.drawing.line(&fork, MUTED, 1.0);
                for (answer, y) in [("yes", above), ("no", below)] {
                    let centre = (stem.midpoint(tip), y);
                    let answer = TextLine::new(answer, MUTED).size(10.0).align(Align::Centre);
                    self.drawing
                        .block(Rect::around(centre, answer.width() + 2.0, 4.0), BACKGROUND);
                    self.drawing.text(centre, answer);
                }
                let text = TextLine::new(&test.to_string(), FOREGROUND).within(WIDTH - left - 16.0);
                let end = (left + text.width() + 10.0, y + 8.5);
                self.drawing.block(Rect::new((left, y - 8.5), end), GRID);
                self.drawing.text((left + 5.0, y), text);
                y
            }
        }
    }
}
