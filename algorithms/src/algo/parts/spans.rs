//! Cutting vectors into pieces.

use core::ops::Range;

use crate::steps::{Buffer, Call, Span};

impl Call<'_> {
    /// The whole vector in the input buffer.
    pub(crate) fn input(&self) -> Span {
        self.output().at(Buffer::Input)
    }

    /// The whole vector in the output buffer.
    pub(crate) fn output(&self) -> Span {
        Span::whole(Buffer::Output, self.count)
    }
}

impl Span {
    pub(crate) fn whole(buffer: Buffer, len: usize) -> Self {
        let start = 0;
        Self { buffer, start, len }
    }

    pub(crate) fn scratch(start: usize, len: usize) -> Self {
        let buffer = Buffer::Scratch;
        Self { buffer, start, len }
    }

    /// The same elements in another buffer.
    pub(crate) fn at(self, buffer: Buffer) -> Self {
        Self { buffer, ..self }
    }

    fn slice(self, range: Range<usize>) -> Self {
        Self {
            buffer: self.buffer,
            start: self.start + range.start,
            len: range.len(),
        }
    }

    /// The lower and the upper half.
    pub(crate) fn halves(self) -> [Self; 2] {
        let middle = self.len.div_ceil(2);
        [self.slice(0..middle), self.slice(middle..self.len)]
    }

    /// The blocks `which`, out of `of` blocks whose lengths differ by one at most.
    pub(crate) fn blocks(self, which: Range<usize>, of: usize) -> Self {
        let (each, longer) = (self.len / of, self.len % of);
        let start = |block: usize| block * each + block.min(longer);
        self.slice(start(which.start)..start(which.end))
    }

    pub(crate) fn block(self, which: usize, of: usize) -> Self {
        self.blocks(which..which + 1, of)
    }

    /// The piece that [`Span::segments`] yields at `index`, if there are that many.
    pub(crate) fn segment(self, index: usize, len: usize) -> Option<Self> {
        let start = index.checked_mul(len).filter(|&start| start < self.len)?;
        Some(self.slice(start..start + len.min(self.len - start)))
    }

    /// Consecutive pieces of `len` elements. The last may be shorter.
    pub(crate) fn segments(self, len: usize) -> impl Iterator<Item = Self> {
        (0..).map_while(move |index| self.segment(index, len))
    }
}
