//! The four models, as what one message costs.

use colltune_decision_tables::Bytes;
use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
pub enum CostModel {
    /// A message of m bytes occupies both ends for α + mβ.
    Hockney,
    /// A message is k packets, which leave g apart: it takes L + 2o + (k − 1)g.
    LogP,
    /// A message takes L + 2o + (m − 1)G, and the next can leave g + (m − 1)G after it.
    LogGP,
    /// A message takes L + g(m), and the next can leave g(m) after it.
    PLogP,
}

impl CostModel {
    pub const ALL: [Self; 4] = [Self::Hockney, Self::LogP, Self::LogGP, Self::PLogP];
}

/// Each kind of link has its own parameters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum LinkKind {
    WithinNode,
    BetweenNodes,
}

impl LinkKind {
    pub const ALL: [Self; 2] = [Self::WithinNode, Self::BetweenNodes];
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ModelParameter {
    pub name: String,
    /// `None` for γ, the cost of reducing a byte.
    pub link: Option<LinkKind>,
    pub value: f64,
    /// `us` or `us/B`.
    pub unit: &'static str,
    /// Whether the timings pin it down. Otherwise other values would fit them as well.
    pub determined: bool,
}

/// The parts of a message's cost.
#[derive(Clone, Copy)]
pub enum Term {
    /// What it takes of each end's processor.
    Overhead,
    /// The least time between it and the next message of either end.
    Gap,
    /// From the start of the send until the receiver can take it.
    Transit,
    Reduction,
}

impl Term {
    pub const ALL: [Self; 4] = [Self::Overhead, Self::Gap, Self::Transit, Self::Reduction];
}

/// LogP prices only short messages, so a long one is priced as packets of this size.
const PACKET: u64 = 1024;
/// The place of γ among the parameters.
pub const GAMMA: usize = 0;
const TIME: &str = "us";
const RATE: &str = "us/B";

/// A model's parameters in a row: γ, then those of each kind of link.
#[derive(Clone, Copy, Debug)]
pub struct ParameterLayout {
    pub model: CostModel,
    /// PLogP knows its gap at the sizes 4^0 to 4^last_knot. It is linear between them, and
    /// proportional to the size beyond.
    last_knot: usize,
}

impl ParameterLayout {
    pub fn new(model: CostModel, longest_message: u64) -> Self {
        let last_knot = longest_message.max(1).ilog(4) as usize;
        Self { model, last_knot }
    }

    /// The names and units of one link's parameters.
    pub fn names(self) -> Vec<(String, &'static str)> {
        let fixed: &[_] = match self.model {
            CostModel::Hockney => &[("alpha", TIME), ("beta", RATE)],
            CostModel::LogP => &[("L", TIME), ("o", TIME), ("g", TIME)],
            CostModel::LogGP => &[("L", TIME), ("o", TIME), ("g", TIME), ("G", RATE)],
            CostModel::PLogP => &[("L", TIME)],
        };
        let gaps = self.knots().map(|it| (format!("g({})", Bytes(it)), TIME));
        let fixed = fixed.iter().map(|&(name, unit)| (name.to_owned(), unit));
        fixed.chain(gaps).collect()
    }

    fn knots(self) -> impl Iterator<Item = u64> {
        let knots = (0..=self.last_knot).map(|knot| 1 << (2 * knot));
        knots.filter(move |_| self.model == CostModel::PLogP)
    }

    /// Where the parameters of `link` are.
    pub fn places(self, link: LinkKind) -> std::ops::Range<usize> {
        let each = match self.model {
            CostModel::Hockney => 2,
            CostModel::LogP => 3,
            CostModel::LogGP => 4,
            CostModel::PLogP => 2 + self.last_knot,
        };
        let first = 1 + link as usize * each;
        first..first + each
    }

    pub fn len(self) -> usize {
        self.places(LinkKind::BetweenNodes).end
    }

    /// Every term is a sum of parameters, each times a factor.
    pub fn factors(self, term: Term, bytes: u64, link: LinkKind) -> Vec<(usize, f64)> {
        let (size, packets) = (bytes as f64, bytes.div_ceil(PACKET) as f64);
        let factors = match (self.model, term) {
            (_, Term::Reduction) => return vec![(GAMMA, size)],
            (CostModel::Hockney | CostModel::PLogP, Term::Overhead) => vec![],
            (CostModel::Hockney, _) => vec![(0, 1.0), (1, size)],
            (CostModel::LogP | CostModel::LogGP, Term::Overhead) => vec![(1, 1.0)],
            (CostModel::LogP, Term::Gap) => vec![(2, packets)],
            (CostModel::LogP, Term::Transit) => vec![(0, 1.0), (1, 1.0), (2, packets - 1.0)],
            (CostModel::LogGP, Term::Gap) => vec![(2, 1.0), (3, size - 1.0)],
            (CostModel::LogGP, Term::Transit) => vec![(0, 1.0), (1, 1.0), (3, size - 1.0)],
            (CostModel::PLogP, Term::Gap) => self.gap_between_knots(bytes),
            (CostModel::PLogP, Term::Transit) => {
                [vec![(0, 1.0)], self.gap_between_knots(bytes)].concat()
            }
        };
        let first = self.places(link).start;
        factors
            .into_iter()
            .map(|(at, it)| (first + at, it))
            .collect()
    }

    fn gap_between_knots(self, bytes: u64) -> Vec<(usize, f64)> {
        let knot = self.last_knot.min(bytes.max(1).ilog(4) as usize);
        let multiple = bytes as f64 / 4f64.powi(knot as i32);
        if knot == self.last_knot {
            return vec![(1 + knot, multiple)];
        }
        let upper = (multiple - 1.0) / 3.0;
        vec![(1 + knot, 1.0 - upper), (2 + knot, upper)]
    }

    /// Parameters of one link that price a lone message about as Hockney's α and β do. There
    /// are several where a fit could get stuck on the wrong side of a maximum.
    pub fn guesses(self, alpha: f64, beta: f64) -> Vec<Vec<f64>> {
        // The shares of α that go to L, o and g.
        let splits = [[0.8, 0.1, 0.5], [0.2, 0.4, 0.3]].map(|it| it.map(|share| share * alpha));
        let gaps = self.knots().map(|size| alpha / 2.0 + beta * size as f64);
        match self.model {
            CostModel::Hockney => vec![vec![alpha, beta]],
            CostModel::LogP => splits
                .map(|[l, o, _]| vec![l, o, beta * PACKET as f64])
                .into(),
            CostModel::LogGP => splits.map(|[l, o, g]| vec![l, o, g, beta]).into(),
            CostModel::PLogP => vec![[alpha / 2.0].into_iter().chain(gaps).collect()],
        }
    }
}
