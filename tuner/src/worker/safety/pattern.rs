//! The data of the cases, and what a reduction must make of it.

use colltune_mpi::Operation;

/// Data repeats after this many words, so that the expected result costs little at any scale.
/// It is a prime that no count or segment size shares.
const PERIOD: usize = 4099;

/// Composes the maps `x ↦ a·x + b` modulo 2¹⁶, with `a` in a word's low half and `b` in its high.
pub struct Compose;

impl Operation for Compose {
    const COMMUTATIVE: bool = false;

    fn apply(left: u32, right: u32) -> u32 {
        (left & 0xffff).wrapping_mul(right & 0xffff) & 0xffff
            | (left & 0xffff)
                .wrapping_mul(right & 0xffff_0000)
                .wrapping_add(left & 0xffff_0000)
    }
}

/// Odd, so that long compositions do not decay to a constant.
fn word(owner: usize, index: usize) -> u32 {
    let seed = (owner as u64) << 32 | (index % PERIOD) as u64;
    fastrand::Rng::with_seed(seed).u32(..) | 1
}

/// An endless sequence of words.
pub struct Pattern(Vec<u32>);

impl Pattern {
    pub fn of(owner: usize) -> Self {
        Self((0..PERIOD).map(|index| word(owner, index)).collect())
    }

    /// The patterns of `procs` ranks, combined in rank order.
    pub fn reduced(procs: usize, combine: fn(u32, u32) -> u32) -> Self {
        let at = |index| {
            (1..procs).fold(word(0, index), |sum, owner| {
                combine(sum, word(owner, index))
            })
        };
        Self((0..PERIOD).map(at).collect())
    }

    pub fn words(&self, from: usize, count: usize) -> Vec<u32> {
        let mut words = Vec::with_capacity(count);
        while words.len() < count {
            let rest = &self.0[(from + words.len()) % PERIOD..];
            words.extend_from_slice(&rest[..rest.len().min(count - words.len())]);
        }
        words
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn composing_is_associative_and_shows_any_swap() {
        let op = Compose::apply;
        let mut swaps_seen = 0;
        for index in 0..1000 {
            let [a, b, c] = [0, 1, 2].map(|owner| word(owner, index));
            assert_eq!(op(op(a, b), c), op(a, op(b, c)));
            swaps_seen += usize::from(op(a, b) != op(b, a));
        }
        assert!(swaps_seen > 990);
    }

    #[test]
    fn a_pattern_wraps_around() {
        let expected: Vec<_> = (4000..14000).map(|index| word(3, index)).collect();
        assert_eq!(Pattern::of(3).words(4000, 10000), expected);
    }
}
