//! The classes into which thresholds cut an axis, and a value's class in a few steps.

/// Each octave has 2 to this power of buckets.
const FINE_BITS: u32 = 5;

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Classes {
    /// Where each class starts. The first starts at 0.
    starts: Vec<u64>,
    /// For each bucket up to the last start's, the class of its least value and where that class ends.
    buckets: Vec<(u32, u64)>,
}

/// Rises with `value`: the exponent and leading digits of its floating-point form.
#[inline]
fn bucket(value: u64) -> usize {
    let float = value.min(i64::MAX as u64) as i64 as f64;
    let leading = |float: f64| (float.to_bits() >> (f64::MANTISSA_DIGITS - 1 - FINE_BITS)) as usize;
    leading(float).saturating_sub(leading(0.5))
}

impl Classes {
    pub fn new(thresholds: impl IntoIterator<Item = u64>) -> Self {
        let mut starts = Vec::from_iter(thresholds.into_iter().chain([0]));
        starts.sort_unstable();
        starts.dedup();
        let of_bucket = |at: usize| {
            let class = starts[1..].partition_point(|&start| bucket(start - 1) < at);
            let last = starts.get(class + 1).map_or(u64::MAX, |next| next - 1);
            (class as u32, last)
        };
        let buckets = (0..=bucket(starts[starts.len() - 1]) + 1)
            .map(of_bucket)
            .collect();
        Self { starts, buckets }
    }

    #[inline]
    pub fn starts(&self) -> &[u64] {
        &self.starts
    }

    pub fn last_start(&self) -> u64 {
        self.starts[self.starts.len() - 1]
    }

    #[inline]
    pub fn of(&self, value: u64) -> usize {
        match self.buckets[bucket(value).min(self.buckets.len() - 1)] {
            (class, last) if value <= last => class as usize,
            _ => self.search(value),
        }
    }

    /// For a value whose bucket holds a threshold.
    #[cold]
    fn search(&self, value: u64) -> usize {
        self.starts.partition_point(|&start| start <= value) - 1
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_class_is_that_of_a_search_at_every_scale() {
        let mut rng = fastrand::Rng::with_seed(1);
        for count in 0..200 {
            let mut value = || rng.u64(..) >> rng.u32(..64);
            let edges = [u64::MAX, 1 << 63, 1].into_iter().take(count % 4);
            let classes = Classes::new((0..count / 4).map(|_| value()).chain(edges));
            let near =
                |&start: &u64| [start.wrapping_sub(1), start, start.wrapping_add(1), value()];
            for value in classes.starts().iter().flat_map(near) {
                assert_eq!(classes.of(value), classes.search(value), "{value}");
            }
        }
    }
}
