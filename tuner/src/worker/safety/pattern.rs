//! The data of the cases, and what a reduction must make of it.

use std::collections::HashMap;
use std::rc::Rc;

use crate::protocol::safety::{ItemType, ReduceOp};
use colltune_mpi::Operation;

/// Data repeats after this many items, so that the expected result costs little at any scale.
/// It is a prime that no count or segment size shares.
const PERIOD: usize = 4099;

/// What fills the memory that holds no data.
pub const POISON: u8 = 0xa5;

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

pub struct UserSum;

impl Operation for UserSum {
    const COMMUTATIVE: bool = true;

    fn apply(left: u32, right: u32) -> u32 {
        left.wrapping_add(right)
    }
}

/// Odd, so that long compositions do not decay to a constant.
fn word(owner: usize, index: usize) -> u32 {
    let seed = (owner as u64) << 32 | (index % PERIOD) as u64;
    fastrand::Rng::with_seed(seed).u32(..) | 1
}

/// The value and the index of the pair that a word stands for. With few values, ties occur.
fn pair(word: u32) -> (u8, u16) {
    ((word >> 16) as u8 % 8, word as u16)
}

fn combine(op: ReduceOp, left: u32, right: u32) -> u32 {
    // A tie goes to the lower index.
    let order = |&word: &u32| (pair(word).0, !pair(word).1);
    match op {
        ReduceOp::None => left,
        ReduceOp::Sum | ReduceOp::UserSum => UserSum::apply(left, right),
        ReduceOp::Xor => left ^ right,
        ReduceOp::MaxLoc => std::cmp::max_by_key(left, right, order),
        ReduceOp::NonCommutative => Compose::apply(left, right),
    }
}

/// The bytes that an item takes in memory, and those among them that are a pair's padding.
pub fn footprint(item: ItemType) -> (usize, std::ops::Range<usize>) {
    match item {
        ItemType::DoubleInt => (16, 12..16),
        ItemType::ShortInt => (8, 2..4),
        ItemType::Word | ItemType::Byte | ItemType::Double => (item.size() as usize, 0..0),
    }
}

fn encode(item: ItemType, word: u32, bytes: &mut Vec<u8>) {
    let (value, index) = (pair(word).0, i32::from(pair(word).1).to_ne_bytes());
    match item {
        ItemType::Word => bytes.extend(word.to_ne_bytes()),
        ItemType::Byte => bytes.push(word as u8),
        // Only a user's operation meets doubles, and it takes each as two words.
        ItemType::Double => bytes.extend([word.to_ne_bytes(); 2].as_flattened()),
        ItemType::DoubleInt => {
            bytes.extend(f64::from(value).to_ne_bytes());
            bytes.extend([index, [POISON; 4]].as_flattened());
        }
        ItemType::ShortInt => {
            bytes.extend([i16::from(value).to_ne_bytes(), [POISON; 2]].as_flattened());
            bytes.extend(index);
        }
    }
}

/// An endless sequence of items, as they lie in an array.
pub struct Sequence(Vec<u8>);

impl Sequence {
    pub fn items(&self, from: usize, count: usize) -> Vec<u8> {
        let each = self.0.len() / PERIOD;
        let mut bytes = Vec::with_capacity(count * each);
        while bytes.len() < count * each {
            let rest = &self.0[(from * each + bytes.len()) % self.0.len()..];
            bytes.extend_from_slice(&rest[..rest.len().min(count * each - bytes.len())]);
        }
        bytes
    }
}

/// Makes each sequence once.
#[derive(Default)]
pub struct Sequences(HashMap<(ItemType, ReduceOp, usize, usize), Rc<Sequence>>);

impl Sequences {
    /// What one rank contributes.
    pub fn of(&mut self, item: ItemType, owner: usize) -> Rc<Sequence> {
        self.combined(item, ReduceOp::None, owner, owner)
    }

    /// The contributions of the ranks from `first` to `last`, combined in rank order.
    pub fn combined(
        &mut self,
        item: ItemType,
        op: ReduceOp,
        first: usize,
        last: usize,
    ) -> Rc<Sequence> {
        let make = || {
            let mut bytes = Vec::new();
            for index in 0..PERIOD {
                let next = |sum, owner| combine(op, sum, word(owner, index));
                encode(
                    item,
                    (first + 1..=last).fold(word(first, index), next),
                    &mut bytes,
                );
            }
            Rc::new(Sequence(bytes))
        };
        Rc::clone(self.0.entry((item, op, first, last)).or_insert_with(make))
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
    fn a_sequence_wraps_around() {
        let words = (4000..14000).flat_map(|index| word(3, index).to_ne_bytes());
        let sequence = Sequences::default().of(ItemType::Word, 3);
        assert_eq!(sequence.items(4000, 10000), Vec::from_iter(words));
    }
}
