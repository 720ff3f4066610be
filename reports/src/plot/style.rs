//! Colours and markers, and which algorithm gets which.

use std::collections::{BTreeMap, BTreeSet};
use std::f64::consts::TAU;

use colltune_decision_tables::Choice;
use plotters::style::RGBColor;
use strum::VariantArray;

use super::LegendEntry;
use super::drawing::Xy;

/// A colour on a light page and on a dark one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Colour {
    pub light: u32,
    pub dark: u32,
}

impl Colour {
    const fn new(light: u32, dark: u32) -> Self {
        Self { light, dark }
    }

    pub fn light_rgb(self) -> RGBColor {
        let [_, red, green, blue] = self.light.to_be_bytes();
        RGBColor(red, green, blue)
    }
}

pub const BACKGROUND: Colour = Colour::new(0xFFFFFF, 0x1A1F27);
pub const FOREGROUND: Colour = Colour::new(0x1B2330, 0xE8ECF2);
pub const MUTED: Colour = Colour::new(0x5A6575, 0xA0AABA);
pub const GRID: Colour = Colour::new(0xE6E9EE, 0x2E3541);
pub const WARNING: Colour = Colour::new(0x9A4A00, 0xFFB86B);
/// Stands for the default's black in areas, where black would hide the outlines.
const GREY: Colour = Colour::new(0xAEB5C0, 0x667080);
/// For ever larger gains.
pub const GAINS: [Colour; 3] = [
    HUES[0],
    Colour::new(0x00497F, 0x7FC0F2),
    Colour::new(0x061E45, 0xD2EAFD),
];
pub const LOSS: Colour = HUES[4];

/// Six of Okabe and Ito's colours and two of Paul Tol's, both made for colour-blind readers.
const HUES: [Colour; 8] = [
    Colour::new(0x0072B2, 0x2F92DB),
    Colour::new(0xE69F00, 0xF0B030),
    Colour::new(0x009E73, 0x14B085),
    Colour::new(0xCC79A7, 0xDD8FBB),
    Colour::new(0xD55E00, 0xEA7018),
    Colour::new(0x56B4E9, 0x9AD8FB),
    Colour::new(0x332288, 0x8674EE),
    Colour::new(0x882255, 0xC2457F),
];

/// Every colour that a plot may hold.
pub fn colours() -> impl Iterator<Item = Colour> {
    [BACKGROUND, FOREGROUND, MUTED, GRID, WARNING, GREY]
        .into_iter()
        .chain(HUES)
        .chain(GAINS.into_iter().skip(1))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, VariantArray)]
pub enum Marker {
    Circle,
    Square,
    Triangle,
    Diamond,
    Wedge,
    Star,
    Arrow,
}

impl Marker {
    /// The corners around `centre`, sized to look as large as a circle of `radius`. A circle has none.
    pub fn corners(self, (x, y): Xy, radius: f64) -> Option<Vec<Xy>> {
        let (count, turn, reach): (u32, f64, &[f64]) = match self {
            Self::Circle => return None,
            Self::Square => (4, 0.125, &[1.25]),
            Self::Triangle => (3, 0.0, &[1.4]),
            Self::Diamond => (4, 0.0, &[1.3]),
            Self::Wedge => (3, 0.5, &[1.4]),
            Self::Star => (10, 0.0, &[1.5, 0.7]),
            Self::Arrow => (3, 0.25, &[1.4]),
        };
        let corner = |(index, reach): (u32, &f64)| {
            let (sin, cos) = (TAU * (turn + f64::from(index) / f64::from(count))).sin_cos();
            (x + radius * reach * sin, y - radius * reach * cos)
        };
        Some((0..count).zip(reach.iter().cycle()).map(corner).collect())
    }
}

/// How one algorithm, run or model is drawn.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Style {
    pub colour: Colour,
    pub shape: Marker,
    pub hollow: bool,
    pub dashed: bool,
}

impl Style {
    const MARKERS: usize = 2 * Marker::VARIANTS.len();

    /// The library's own choice.
    pub const DEFAULT: Self = Self {
        colour: FOREGROUND,
        shape: Marker::Circle,
        hollow: true,
        dashed: true,
    };

    fn new(hue: usize, marker: usize) -> Self {
        Self {
            colour: HUES[hue % HUES.len()],
            shape: Marker::VARIANTS[marker % Marker::VARIANTS.len()],
            hollow: marker % Self::MARKERS >= Marker::VARIANTS.len(),
            dashed: false,
        }
    }

    /// The style of one among a few things that are not algorithms.
    pub fn nth(index: usize) -> Self {
        Self::new(index, index)
    }

    /// The default's dashes and hollow marker, in this style's colour and shape.
    pub fn dashed(self) -> Self {
        Self {
            hollow: true,
            dashed: true,
            ..self
        }
    }

    pub fn area_colour(self) -> Colour {
        if self.colour == FOREGROUND {
            GREY
        } else {
            self.colour
        }
    }
}

/// One style for each algorithm of a report, whichever collective or run it appears in.
pub struct Styles(BTreeMap<Choice, Style>);

impl Styles {
    /// Each group holds algorithms that share a plot, the most prominent first.
    ///
    /// No two in a group look alike, up to 112 of them, and the prominent ones differ in both
    /// colour and marker where they can.
    pub fn assign(groups: &[Vec<&Choice>]) -> Self {
        let mut ranks: BTreeMap<&Choice, Vec<(usize, usize)>> = BTreeMap::new();
        for (group, choices) in groups.iter().enumerate() {
            let named = choices.iter().filter(|choice| !choice.is_default());
            for (rank, choice) in named.enumerate() {
                ranks.entry(choice).or_default().push((rank, group));
            }
        }
        let mut order: Vec<_> = ranks.into_iter().collect();
        order.sort_by_key(|(_, places)| places.iter().min().copied());

        let mut used = vec![TakenStyles::default(); groups.len()];
        let mut styles = BTreeMap::new();
        for (choice, places) in order {
            let clash = |&pair: &(usize, usize)| -> f64 {
                let each = |&(rank, group): &(usize, usize)| used[group].clash(pair, rank);
                places.iter().map(each).sum()
            };
            let pairs = (0..Style::MARKERS).flat_map(|m| (0..HUES.len()).map(move |hue| (hue, m)));
            let best = pairs.min_by(|a, b| clash(a).total_cmp(&clash(b)));
            let (hue, marker) = best.expect("there are hues and markers");
            for &(rank, group) in &places {
                used[group].add((hue, marker), rank);
            }
            styles.insert(choice.clone(), Style::new(hue, marker));
        }
        Self(styles)
    }

    pub fn of(&self, choice: &Choice) -> Style {
        self.0.get(choice).copied().unwrap_or(Style::DEFAULT)
    }

    pub fn key(&self, choice: &Choice) -> LegendEntry {
        LegendEntry {
            name: choice.to_string(),
            style: self.of(choice),
        }
    }
}

/// The styles that one group has taken, weighted by their algorithms' prominence.
#[derive(Clone, Default)]
struct TakenStyles {
    pairs: BTreeSet<(usize, usize)>,
    hues: [f64; HUES.len()],
    markers: [f64; Style::MARKERS],
}

impl TakenStyles {
    fn prominence(rank: usize) -> f64 {
        1.0 / (1.0 + rank as f64)
    }

    fn clash(&self, (hue, marker): (usize, usize), rank: usize) -> f64 {
        let taken = if self.pairs.contains(&(hue, marker)) {
            1e6
        } else {
            0.0
        };
        taken + Self::prominence(rank) * (4.0 * self.hues[hue] + self.markers[marker])
    }

    fn add(&mut self, (hue, marker): (usize, usize), rank: usize) {
        self.pairs.insert((hue, marker));
        self.hues[hue] += Self::prominence(rank);
        self.markers[marker] += Self::prominence(rank);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn algorithms_that_share_a_plot_never_look_alike() {
        let choices: Vec<_> = (0..80).map(|n| Choice::named(format!("a{n}"))).collect();
        let mut rng = fastrand::Rng::with_seed(7);
        let groups: Vec<_> = (0..10).map(|_| rng.choose_multiple(&choices, 30)).collect();
        let styles = Styles::assign(&groups);
        for group in &groups {
            for (index, choice) in group.iter().enumerate() {
                assert_ne!(styles.of(choice), Style::DEFAULT);
                assert!(
                    group[..index]
                        .iter()
                        .all(|c| styles.of(c) != styles.of(choice))
                );
            }
        }
    }

    #[test]
    fn the_seven_most_prominent_differ_in_both_colour_and_shape() {
        let choices: Vec<_> = (0..30).map(|n| Choice::named(format!("a{n}"))).collect();
        let styles = Styles::assign(&[choices.iter().collect()]);
        let first: Vec<_> = choices[..7]
            .iter()
            .map(|choice| styles.of(choice))
            .collect();
        for (index, style) in first.iter().enumerate() {
            let differs =
                |other: &Style| other.colour != style.colour && other.shape != style.shape;
            assert!(first[..index].iter().all(differs));
        }
    }
}
