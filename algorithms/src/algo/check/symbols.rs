//! Memory that holds expressions in place of numbers.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::Range;

use super::WrongResult;
use crate::steps::{Buffer, Rank, Span};

/// A rank's operand, or two expressions combined. Equal expressions have equal numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Expression(u32);

/// What a run of elements holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Symbol {
    /// Never written, or mixed from different elements.
    Garbage,
    /// The expression over the operands' elements from `first` on.
    Of {
        expression: Expression,
        first: usize,
    },
}

impl Symbol {
    pub fn operand(rank: Rank) -> Self {
        let (expression, first) = (Expression(rank.0), 0);
        Self::Of { expression, first }
    }

    pub fn of_elements_from(self, start: usize) -> Option<Expression> {
        match self {
            Self::Of { expression, first } if first == start => Some(expression),
            _ => None,
        }
    }

    fn skip(mut self, elements: usize) -> Self {
        if let Self::Of { first, .. } = &mut self {
            *first += elements;
        }
        self
    }
}

/// A span's contents: lengths with their values.
pub type Runs = Vec<(usize, Symbol)>;

/// Cuts two contents of equal length at each other's boundaries.
pub fn pairs(left: &Runs, right: &Runs) -> Vec<(Range<usize>, (Symbol, Symbol))> {
    let (mut left, mut right) = (left.iter().copied(), right.iter().copied());
    let (mut heads, mut start, mut pairs) = ((left.next(), right.next()), 0, Vec::new());
    while let (Some(a), Some(b)) = heads {
        let len = a.0.min(b.0);
        pairs.push((start..start + len, (a.1, b.1)));
        start += len;
        let rest = |run: (usize, Symbol)| (run.0 > len).then(|| (run.0 - len, run.1.skip(len)));
        heads = (
            rest(a).or_else(|| left.next()),
            rest(b).or_else(|| right.next()),
        );
    }
    pairs
}

/// One rank's three buffers. Each value lasts from its key to the next.
#[derive(Default)]
pub struct SymbolicMemory([BTreeMap<usize, Symbol>; 3]);

impl SymbolicMemory {
    fn at(&self, buffer: Buffer, index: usize) -> Symbol {
        let before = self.0[buffer as usize].range(..=index).next_back();
        before.map_or(Symbol::Garbage, |(start, value)| value.skip(index - start))
    }

    pub fn read(&self, span: Span) -> Runs {
        let end = span.start + span.len;
        let (mut runs, mut start) = (Vec::new(), span.start);
        let keys = self.0[span.buffer as usize].range(start..end);
        for cut in keys.map(|(&key, _)| key).chain([end]) {
            if cut > start {
                runs.push((cut - start, self.at(span.buffer, start)));
                start = cut;
            }
        }
        runs
    }

    pub fn write(&mut self, span: Span, runs: &Runs) {
        let (mut start, end) = (span.start, span.start + span.len);
        let after = self.at(span.buffer, end);
        let buffer = &mut self.0[span.buffer as usize];
        while let Some((&key, _)) = buffer.range(start..end).next() {
            buffer.remove(&key);
        }
        buffer.insert(end, after);
        for &(len, value) in runs {
            buffer.insert(start, value);
            start += len;
        }
    }
}

/// Every expression so far. The first `procs` numbers are the ranks' operands.
pub struct Expressions {
    procs: usize,
    combined: Vec<[Expression; 2]>,
    numbers: HashMap<[Expression; 2], Expression>,
    judged_right: HashSet<Expression>,
}

impl Expressions {
    pub fn new(procs: usize) -> Self {
        Self {
            procs,
            combined: Vec::new(),
            numbers: HashMap::new(),
            judged_right: HashSet::new(),
        }
    }

    /// `left ∘ right`, element by element.
    pub fn combine(&mut self, left: &Runs, right: &Runs) -> Runs {
        let combine = |(elements, (left, right)): (Range<usize>, (Symbol, Symbol))| {
            (
                elements.len(),
                self.apply(left, right).unwrap_or(Symbol::Garbage),
            )
        };
        pairs(left, right).into_iter().map(combine).collect()
    }

    fn apply(&mut self, left: Symbol, right: Symbol) -> Option<Symbol> {
        let Symbol::Of { expression, first } = left else {
            return None;
        };
        let parts = [expression, right.of_elements_from(first)?];
        let expression = *self.numbers.entry(parts).or_insert_with(|| {
            self.combined.push(parts);
            Expression((self.procs + self.combined.len() - 1) as u32)
        });
        Some(Symbol::Of { expression, first })
    }

    /// Whether `whole` has every rank's operand once: from left to right, if `in_order`.
    pub fn judge(&mut self, whole: Expression, in_order: bool) -> Result<(), WrongResult> {
        if !self.judged_right.insert(whole) {
            return Ok(());
        }
        let (mut seen, mut order) = (vec![false; self.procs], Vec::new());
        let mut stack = vec![whole];
        while let Some(Expression(number)) = stack.pop() {
            match (number as usize).checked_sub(self.procs) {
                Some(index) => stack.extend(self.combined[index].iter().rev()),
                None if std::mem::replace(&mut seen[number as usize], true) => {
                    return Err(WrongResult::Twice(Rank(number)));
                }
                None => order.push(number),
            }
        }
        match seen.iter().position(|seen| !seen) {
            Some(rank) => Err(WrongResult::Missing(Rank(rank as u32))),
            None if in_order && !order.is_sorted() => Err(WrongResult::OutOfOrder),
            None => Ok(()),
        }
    }
}
