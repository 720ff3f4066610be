//! What a message says about itself, and where its bytes go.

use std::fmt;

use bytemuck::{Pod, Zeroable};

use crate::executor::ReceiveBuffer;

/// Travels with every message. The receiver knows what it must say, and accepts nothing else.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C, packed(4))]
pub(super) struct Envelope {
    /// Counts a group's collective calls from 1. It is 0 between just two ranks.
    pub call: u32,
    pub root: u32,
    /// A digest of the collective, the algorithm, the element size and the group.
    pub form: u32,
    /// The bytes in the call's whole vector.
    pub total: u64,
    /// The bytes in this message.
    pub len: u64,
}

impl fmt::Display for Envelope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (root, total, form) = (self.root, self.total, self.form);
        match (self.call, self.len) {
            (0, len) => write!(f, "a message of {len} bytes"),
            (n, _) => write!(f, "call {n} (root {root}, {total} bytes, kind {form:08x})"),
        }
    }
}

/// A message on its way out.
pub(super) struct OutMessage<'a> {
    pub envelope: Envelope,
    pub data: &'a [u8],
    pub single_copy: SingleCopy,
}

/// When to have the receiver copy straight from the sender's buffer, on a link that can.
#[derive(Clone, Copy)]
pub(super) enum SingleCopy {
    Never,
    IfFaster,
    /// The sender's core is the bottleneck.
    Always,
}

/// A message that a rank is waiting for.
pub(super) struct InMessage<'a> {
    pub envelope: Envelope,
    pub buffer: ReceiveBuffer<'a>,
    /// Whether it may come by single copy. Never so for an operand.
    pub allows_single_copy: bool,
    /// The start of an operand's element that the last fragment cut in two.
    pub partial: &'a mut Vec<u8>,
}

impl InMessage<'_> {
    /// Takes the fragment that starts at `offset`. Fragments must come in order.
    pub fn put(&mut self, mut offset: usize, mut fragment: &[u8]) {
        let Some((kernel, _)) = self.buffer.reduction else {
            return self.buffer.put(offset, fragment);
        };
        let element = kernel.element();
        if !self.partial.is_empty() {
            let missing = (element - self.partial.len()).min(fragment.len());
            self.partial.extend_from_slice(&fragment[..missing]);
            (offset, fragment) = (offset + missing, &fragment[missing..]);
            if self.partial.len() == element {
                self.buffer.put(offset - element, self.partial);
                self.partial.clear();
            }
        }
        let (whole, rest) = fragment.split_at(fragment.len() - fragment.len() % element);
        self.buffer.put(offset, whole);
        // Room is made in the first call, since it is chance that splits an element.
        self.partial.reserve(element - self.partial.len());
        self.partial.extend_from_slice(rest);
    }
}

/// FNV-1a, which unlike the standard hasher is the same in every build.
pub(super) fn digest(bytes: impl IntoIterator<Item = u8>) -> u64 {
    bytes.into_iter().fold(0xcbf2_9ce4_8422_2325, |hash, byte| {
        (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3)
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Custom;
    use crate::executor::{CallBuffers, operation::Elementwise};
    use crate::steps::{Buffer, Order, PostedReceive, Span};

    #[test]
    fn a_reduction_survives_fragments_that_split_elements() {
        type Triple = [u32; 3];
        let minus = |a: Triple, b: Triple| [0, 1, 2].map(|i| a[i].wrapping_sub(b[i]));
        let kernel = Elementwise::new(Custom::ordered(minus));
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..200 {
            let mut triples = || -> Vec<Triple> {
                let triple = |_| [random.u32(..), random.u32(..), random.u32(..)];
                (0..20).map(triple).collect()
            };
            let (own, message, mut result) = (triples(), triples(), triples());
            let mut buffers = CallBuffers {
                input: bytemuck::cast_slice(&own),
                output: bytemuck::cast_slice_mut(&mut result),
                scratch: &mut [],
                kernel: Some(&kernel),
            };
            let into = Span::whole(Buffer::Output, buffers.output.len());
            let operand = Some((into.at(Buffer::Input), Order::MessageFirst));
            let mut incoming = InMessage {
                envelope: Envelope::default(),
                buffer: buffers.destination(&PostedReceive { into, operand }),
                allows_single_copy: false,
                partial: &mut Vec::new(),
            };
            let (bytes, mut offset) = (bytemuck::cast_slice::<_, u8>(&message), 0);
            while offset < bytes.len() {
                let end = (offset + random.usize(1..30)).min(bytes.len());
                incoming.put(offset, &bytes[offset..end]);
                offset = end;
            }
            let expected: Vec<_> = (0..20).map(|i| minus(message[i], own[i])).collect();
            assert_eq!(result, expected);
        }
    }
}
