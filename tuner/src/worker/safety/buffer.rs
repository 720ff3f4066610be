//! A case's buffers: items where a datatype places them, and poison everywhere else.

use anyhow::Result;

use super::pattern::{POISON, footprint};
use crate::protocol::safety::{ItemType, TypeShape};
use colltune_mpi::{Datatype, Mpi, Sink, Source, TypeMap};

/// Bytes before and after the items that no call may touch.
const MARGIN: usize = 256;

/// How this rank describes `blocks` blocks of `count` items to MPI.
pub struct BufferType {
    pub datatype: Datatype,
    /// The elements in one block.
    pub elements: usize,
    pub map: TypeMap,
    item: ItemType,
    blocks: usize,
}

impl BufferType {
    /// A vector or a column is `row` items long, which divides `count`.
    pub fn new(
        mpi: &Mpi,
        (item, shape): (ItemType, TypeShape),
        (blocks, count): (usize, usize),
        row: usize,
    ) -> Result<Self> {
        let size = footprint(item).0 as isize;
        let (whole, row) = (count.max(1), row.max(1));
        let columns = (count / row * blocks + 1) as isize;
        // Items in an element; then in items: the first's place, the step, the lower bound, the extent.
        let (items, first, step, lower_bound, extent) = match shape {
            TypeShape::Plain => (1, 0, 1, 0, 1),
            TypeShape::Block => (whole, 0, 1, 0, whole as isize),
            TypeShape::Triples => (3, 0, 1, 0, 3),
            TypeShape::Gaps => (1, 0, 1, 0, 2),
            TypeShape::Vector => (row, 0, 2, 0, 2 * row as isize - 1),
            TypeShape::Reversed => (whole, whole as isize - 1, -1, 0, whole as isize),
            TypeShape::Column => (row, 0, columns, 0, 1),
            TypeShape::Member => (1, 1, 1, 0, 3),
            TypeShape::LowerBound => (1, 10, 1, 10, 1),
            TypeShape::NegativeBound => (1, -18, 1, -18, 2),
        };
        let map = TypeMap {
            item: size as usize,
            items,
            first: first * size,
            step: step * size,
            lower_bound: lower_bound * size,
            extent: (extent * size) as usize,
        };
        let predefined = match item {
            ItemType::Word => mpi.word(),
            ItemType::Byte => mpi.unsigned_char(),
            ItemType::Double => mpi.double(),
            ItemType::DoubleInt => mpi.double_int(),
            ItemType::ShortInt => mpi.short_int(),
        };
        Ok(Self {
            datatype: match shape {
                TypeShape::Plain => predefined,
                _ => mpi.derived(&predefined, map)?,
            },
            elements: count / items,
            map,
            item,
            blocks,
        })
    }

    pub fn poisoned(&self) -> Vec<u8> {
        vec![POISON; self.map.bytes(self.blocks * self.elements) + 2 * MARGIN]
    }

    /// Writes an array of items into the elements from `first` on.
    pub fn write(&self, memory: &mut [u8], first: usize, items: &[u8]) {
        let map = self.map;
        let memory = &mut memory[MARGIN + first * map.extent..];
        if map.step == map.item as isize && map.extent == map.items * map.item {
            return memory[..items.len()].copy_from_slice(items);
        }
        for (place, item) in map
            .places(items.len() / map.item / map.items)
            .zip(items.chunks(map.item))
        {
            let place = (place - map.lowest()) as usize;
            memory[place..][..map.item].copy_from_slice(item);
        }
    }

    /// A buffer with one array of items for each block.
    pub fn holding(&self, blocks: impl IntoIterator<Item = Vec<u8>>) -> Vec<u8> {
        let mut memory = self.poisoned();
        for (index, items) in blocks.into_iter().enumerate() {
            self.write(&mut memory, index * self.elements, &items);
        }
        memory
    }

    /// Whether two buffers agree in all but the padding of pairs, which a library may copy along.
    pub fn same(&self, mut memory: Vec<u8>, expected: &[u8]) -> bool {
        let (size, padding) = footprint(self.item);
        if !padding.is_empty() {
            let end = memory.len() - MARGIN;
            let pairs = memory[MARGIN..end].chunks_mut(size);
            pairs.for_each(|pair| pair[padding.clone()].fill(POISON));
        }
        memory == expected
    }

    pub fn inside(memory: &mut [u8]) -> &mut [u8] {
        &mut memory[MARGIN..]
    }

    pub fn source<'a>(&'a self, memory: &'a [u8]) -> Source<'a> {
        self.datatype.source(&memory[MARGIN..], self.elements)
    }

    pub fn sink<'a>(&'a self, memory: &'a mut [u8]) -> Sink<'a> {
        self.datatype.sink(Self::inside(memory), self.elements)
    }
}
