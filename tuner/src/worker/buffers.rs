//! The buffers of a timed call, and what they must hold after it.

use std::hash::{DefaultHasher, Hasher};

use colltune_decision_tables::Collective;
use colltune_models::timings::Failure;

use super::CollectiveCall;
use crate::protocol::Element;

/// Bytes after the output that no call may touch.
const GUARD: usize = 64;
const POISON: u8 = 0xa5;

/// A byte buffer that starts on a page, as a large allocation in an application nearly does.
struct Aligned {
    storage: Vec<u8>,
    start: usize,
    len: usize,
}

impl Aligned {
    fn new(len: usize) -> Self {
        const PAGE: usize = 4096;
        let storage = vec![POISON; len + PAGE + GUARD];
        let start = storage.as_ptr().align_offset(PAGE);
        Self {
            storage,
            start,
            len,
        }
    }

    fn get(&self) -> &[u8] {
        &self.storage[self.start..][..self.len]
    }

    fn get_mut(&mut self) -> &mut [u8] {
        &mut self.storage[self.start..][..self.len]
    }

    fn guard_intact(&self) -> bool {
        self.storage[self.start + self.len..][..GUARD] == [POISON; GUARD]
    }
}

/// One rank's buffers for one cell.
pub struct Buffers {
    input: Aligned,
    output: Aligned,
    /// What `input` and `output` hold before a call.
    operand: Vec<u8>,
    preset: Vec<u8>,
    expected: Vec<u8>,
}

impl Buffers {
    pub fn new(call: &CollectiveCall, place: usize, procs: usize) -> Self {
        let (count, root) = (call.count, call.root as usize);
        let is_root = place == root;
        let own = |range| encode(call.element, range, |index| value(place, index));
        let of = |owner, range| encode(call.element, range, |index| value(owner, index));
        let sum = |range| encode(call.element, range, |index| total(procs, index));
        let from_all = |block: usize| {
            (0..procs)
                .flat_map(|owner| of(owner, block * count..(block + 1) * count))
                .collect()
        };
        let on_root = |make: &dyn Fn() -> Vec<u8>| if is_root { make() } else { Vec::new() };
        let share = count / procs;
        let (operand, expected): (Vec<u8>, Vec<u8>) = match call.collective {
            Collective::Bcast => (Vec::new(), of(root, 0..count)),
            Collective::Reduce => (own(0..count), on_root(&|| sum(0..count))),
            Collective::Allreduce => (own(0..count), sum(0..count)),
            Collective::Allgather => (own(0..count), from_all(0)),
            Collective::Alltoall => (own(0..count * procs), from_all(place)),
            Collective::Gather => (own(0..count), on_root(&|| from_all(0))),
            Collective::Scatter => (
                on_root(&|| own(0..count * procs)),
                of(root, place * count..(place + 1) * count),
            ),
            Collective::ReduceScatter => {
                let start = |place: usize| place * share + place.min(count % procs);
                (own(0..count), sum(start(place)..start(place + 1)))
            }
            Collective::ReduceScatterBlock => (
                own(0..share * procs),
                sum(place * share..(place + 1) * share),
            ),
            _ => (Vec::new(), Vec::new()),
        };
        let preset = (call.collective == Collective::Bcast && is_root).then(|| expected.clone());
        Self {
            input: Aligned::new(operand.len()),
            output: Aligned::new(expected.len()),
            preset: preset.unwrap_or_default(),
            operand,
            expected,
        }
    }

    pub fn parts(&mut self) -> (&[u8], &mut [u8]) {
        (self.input.get(), self.output.get_mut())
    }

    /// Restores the operand and spoils the result, so that a call which does nothing is caught.
    pub fn reset(&mut self) {
        self.input.get_mut().copy_from_slice(&self.operand);
        self.output.storage.fill(POISON);
        self.output.get_mut()[..self.preset.len()].copy_from_slice(&self.preset);
    }

    /// What is wrong after a call.
    pub fn fault(&self) -> Option<Failure> {
        if self.input.get() != self.operand {
            Some(Failure::AlteredSendBuffer)
        } else if self.output.get() != self.expected || !self.output.guard_intact() {
            Some(Failure::WrongResult)
        } else {
            None
        }
    }

    /// Makes the operand floats whose sum depends on the order of the additions.
    pub fn make_inexact(&mut self) {
        for float in bytemuck::cast_slice_mut::<u8, f32>(self.input.get_mut()) {
            *float = 1.0 / (*float + 3.0);
        }
    }

    pub fn digest(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        hasher.write(self.output.get());
        hasher.finish()
    }
}

/// A rank's element: a part that tells positions apart, plus one that tells ranks apart.
/// Below 2⁷, so that sums over 2¹⁷ ranks are exact in an `f32`.
fn value(owner: usize, index: usize) -> u32 {
    position(index) + 1 + (owner % 61) as u32
}

fn position(index: usize) -> u32 {
    (index as u32).wrapping_add(1).wrapping_mul(0x9e37_79b1) >> 26
}

/// The sum of [`value`] over all ranks.
fn total(procs: usize, index: usize) -> u32 {
    let (laps, rest) = ((procs / 61) as u32, (procs % 61) as u32);
    procs as u32 * position(index) + laps * (61 * 62 / 2) + rest * (rest + 1) / 2
}

fn encode(
    element: Element,
    range: std::ops::Range<usize>,
    value: impl Fn(usize) -> u32,
) -> Vec<u8> {
    match element {
        Element::Byte => range.map(|index| value(index) as u8).collect(),
        Element::Float => range
            .flat_map(|index| (value(index) as f32).to_ne_bytes())
            .collect(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_closed_form_sum_equals_the_plain_one() {
        for procs in [1, 2, 60, 61, 62, 1000] {
            assert_eq!(
                total(procs, 7),
                (0..procs).map(|owner| value(owner, 7)).sum::<u32>()
            );
        }
    }

    #[test]
    fn each_way_to_spoil_a_call_is_told_apart() {
        let call = CollectiveCall {
            collective: Collective::Allreduce,
            element: Element::Float,
            count: 5,
            root: 0,
        };
        let mut buffers = Buffers::new(&call, 0, 1);
        buffers.reset();
        assert_eq!(buffers.fault(), Some(Failure::WrongResult));
        let (input, output) = buffers.parts();
        output.copy_from_slice(input);
        assert_eq!(buffers.fault(), None);
        buffers.output.storage[buffers.output.start + 20] = 0;
        assert_eq!(buffers.fault(), Some(Failure::WrongResult));
        buffers.input.get_mut()[3] ^= 1;
        assert_eq!(buffers.fault(), Some(Failure::AlteredSendBuffer));
    }
}
