//! What a branch of a selection tree can rely on.

use std::collections::BTreeMap;
use std::ops::Range;

use super::key::{Flag, Key, Measure};

/// What the tests on the way to a branch have established.
#[derive(Clone, Default)]
pub(super) struct Known {
    flags: BTreeMap<Flag, bool>,
    ranges: BTreeMap<Measure, Range<u64>>,
    enough_elements: bool,
    pub impossible: bool,
    /// What the library does untuned is not the file's fault.
    pub library_default: bool,
}

impl Known {
    pub fn range(&self, measure: Measure) -> Range<u64> {
        self.ranges.get(&measure).cloned().unwrap_or(0..u64::MAX)
    }

    pub fn given(&self, key: &Key, answer: bool) -> Self {
        let mut known = self.clone();
        match *key {
            Key::Any | Key::Leaf => known.impossible |= !answer,
            Key::FewElements => known.enough_elements |= !answer,
            Key::Is(flag, value) => {
                known.impossible |=
                    known.flags.insert(flag, value == answer) == Some(value != answer);
            }
            Key::Below(measure, limit) => {
                let Range { start, end } = self.range(measure);
                let range = if answer {
                    start..end.min(limit)
                } else {
                    start.max(limit)..end
                };
                known.impossible |= range.is_empty();
                known.ranges.insert(measure, range);
            }
            Key::Collective(_) | Key::Unknown => {}
        }
        known
    }

    pub fn is(&self, flag: Flag, value: bool) -> bool {
        self.flags.get(&flag) == Some(&value)
    }

    /// The same, inside a copy of the library's own branch.
    pub fn in_library_default(self) -> Self {
        Self {
            library_default: true,
            ..self
        }
    }

    /// Whether every call has as many elements as the largest power of two within its process count.
    pub fn has_enough_elements(&self) -> bool {
        // A built-in operation takes predefined datatypes, of which `long double complex` is the largest.
        const LARGEST_ELEMENT: u64 = 32;
        let most_procs = self.range(Measure::Procs).end.max(2) - 1;
        let least_size = self
            .range(Measure::Size)
            .start
            .max(self.range(Measure::TotalSize).start / most_procs);
        let by_size = if self.is(Flag::BuiltIn, true) {
            least_size.div_ceil(LARGEST_ELEMENT)
        } else {
            0
        };
        self.enough_elements
            || self.range(Measure::Count).start.max(by_size) >= 1 << most_procs.ilog2()
    }
}
