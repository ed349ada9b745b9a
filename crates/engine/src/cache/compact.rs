//! Smaller forms of arrays that lose nothing, and the promises that expand them.

use std::sync::Arc;

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use bytes::Bytes;
use num_traits::AsPrimitive;

use crate::{DType, Lazy, Result, Shape, Tensor};

pub(super) const TABLE_LEN: usize = 256;
pub(super) const MOST_CHANNELS: usize = 4;

/// The bits of up to [`TABLE_LEN`] values.
pub(super) type Table = Arc<Vec<u64>>;

/// How items fall into channels: `run` in a row belong to one, and then the next takes over.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Channels {
    pub count: usize,
    pub run: usize,
}

/// Gives each distinct value a one-byte code.
#[derive(Clone)]
pub(super) struct Palette {
    pub values: Vec<u64>,
    /// An open-addressed table of codes plus one.
    slots: Box<[u16; Self::SLOTS]>,
}

impl Default for Palette {
    fn default() -> Self {
        Self { values: Vec::with_capacity(TABLE_LEN), slots: Box::new([0; Self::SLOTS]) }
    }
}

impl Palette {
    /// So many that a collision, and the missed branch that it costs, is rare.
    const SLOTS: usize = 1 << 13;

    /// The code of `value`, which is added if there is room.
    #[inline]
    pub fn code(&mut self, value: u64) -> Option<u8> {
        let hash = (value ^ value >> 29).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let mut slot = (hash >> (u64::BITS - Self::SLOTS.ilog2())) as usize;
        while let Some(code) = self.slots[slot].checked_sub(1) {
            if self.values[usize::from(code)] == value {
                return Some(code as u8);
            }
            slot = (slot + 1) % Self::SLOTS;
        }
        let code = u8::try_from(self.values.len()).ok()?;
        self.values.push(value);
        self.slots[slot] = u16::from(code) + 1;
        Some(code)
    }

    /// Takes in all of `other`'s values or none, and gives their codes here.
    pub fn absorb(&mut self, other: &Palette) -> Option<[u8; TABLE_LEN]> {
        let (known, mut codes) = (self.values.len(), [0; TABLE_LEN]);
        for (code, &value) in codes.iter_mut().zip(&other.values) {
            let Some(found) = self.code(value) else {
                if self.values.len() > known {
                    self.values.truncate(known);
                    let added = self.slots.iter_mut().filter(|slot| usize::from(**slot) > known);
                    added.for_each(|slot| *slot = 0);
                }
                return None;
            };
            *code = found;
        }
        Some(codes)
    }
}

/// An array with few distinct values in each channel, such as a float image made from bytes.
pub(super) struct Paletted {
    pub channels: Channels,
    pub palettes: Vec<Palette>,
    pub codes: Vec<u8>,
}

impl Paletted {
    pub fn of(tensor: &Tensor) -> Option<Self> {
        let count = tensor.count();
        if count < TABLE_LEN || tensor.dtype().size() == 1 {
            return None;
        }
        let by_colour = |channels: &Channels| (2..=MOST_CHANNELS).contains(&channels.count);
        let shape = tensor.shape();
        let last = shape.last().map(|&count| Channels { count, run: 1 });
        let first = shape
            .last_chunk()
            .map(|&[count, rows, columns]| Channels { count, run: rows * columns });
        let candidates = last.into_iter().chain(first).filter(by_colour);
        candidates.chain([Channels { count: 1, run: count }]).find_map(|channels| {
            crate::with_word!(tensor.dtype().size(), W => Self::with::<W>(cast_slice(tensor.bytes()), channels))
        })
    }

    fn with<W: Pod + Into<u64>>(items: &[W], channels: Channels) -> Option<Self> {
        let (mut palettes, mut codes) = (vec![Palette::default(); channels.count], Vec::new());
        // Most arrays that have too many values show it at once, so memory is taken in steps.
        if channels.run == 1 {
            for part in items.chunks(channels.count << 10) {
                let start = codes.len();
                codes.resize(start + part.len(), 0);
                for (channel, palette) in palettes.iter_mut().enumerate() {
                    let pixels = codes[start..].chunks_exact_mut(channels.count);
                    for (codes, items) in pixels.zip(part.chunks_exact(channels.count)) {
                        codes[channel] = palette.code(items[channel].into())?;
                    }
                }
            }
        } else {
            for (number, run) in items.chunks(channels.run).enumerate() {
                let palette = &mut palettes[number % channels.count];
                for part in run.chunks(1 << 12) {
                    let start = codes.len();
                    codes.resize(start + part.len(), 0);
                    for (code, &item) in codes[start..].iter_mut().zip(part) {
                        *code = palette.code(item.into())?;
                    }
                }
            }
        }
        Some(Self { channels, palettes, codes })
    }
}

/// Writes each code's entry in the table of its channel. [`crate::Table`] is slower here, since
/// it would be set up anew for each array.
pub(super) fn look_up<T: Copy>(
    codes: &[u8],
    channels: Channels,
    tables: &[[T; TABLE_LEN]],
    out: &mut [T],
) {
    fn interleaved<T: Copy, const N: usize>(
        codes: &[u8],
        tables: &[[T; TABLE_LEN]],
        out: &mut [T],
    ) {
        let tables = &tables[..N];
        for (out, codes) in out.as_chunks_mut::<N>().0.iter_mut().zip(codes.as_chunks::<N>().0) {
            *out = std::array::from_fn(|channel| tables[channel][usize::from(codes[channel])]);
        }
    }
    match (channels.run, channels.count) {
        (1, 2) => interleaved::<T, 2>(codes, tables, out),
        (1, 3) => interleaved::<T, 3>(codes, tables, out),
        (1, 4) => interleaved::<T, 4>(codes, tables, out),
        (run, _) => {
            let runs = out.chunks_mut(run).zip(codes.chunks(run));
            for ((out, codes), table) in runs.zip(tables.iter().cycle()) {
                out.iter_mut().zip(codes).for_each(|(out, &code)| *out = table[usize::from(code)]);
            }
        }
    }
}

/// Integers that lie close together, as distances of `width` bytes from `base`.
#[derive(Clone, Copy)]
pub(super) struct Narrowing {
    pub base: u64,
    pub width: usize,
}

impl Narrowing {
    const FEWEST_ITEMS: usize = 16;

    pub fn of(tensor: &Tensor) -> Option<Self> {
        fn bounds<T: Pod + Ord + AsPrimitive<i128>>(bytes: &[u8]) -> (i128, i128) {
            let items: &[T] = cast_slice(bytes);
            let widen = |(low, high): (T, T), &item: &T| (low.min(item), high.max(item));
            let (low, high) = items.iter().fold((items[0], items[0]), widen);
            (low.as_(), high.as_())
        }
        let bytes = Some(tensor.bytes()).filter(|_| tensor.count() >= Self::FEWEST_ITEMS)?;
        let (low, high) = match tensor.dtype() {
            DType::U16 => bounds::<u16>(bytes),
            DType::U32 => bounds::<u32>(bytes),
            DType::U64 => bounds::<u64>(bytes),
            DType::I16 => bounds::<i16>(bytes),
            DType::I32 => bounds::<i32>(bytes),
            DType::I64 => bounds::<i64>(bytes),
            _ => return None,
        };
        let width = [1, 2, 4].into_iter().find(|width| high - low < 1 << (8 * width))?;
        (width < tensor.dtype().size()).then_some(Self { base: low as u64, width })
    }

    /// `out` has `width` bytes for each item.
    pub fn narrow(self, tensor: &Tensor, out: &mut [u8]) {
        crate::with_word!(tensor.dtype().size(), W => crate::with_word!(self.width, N => {
            let items: &[W] = cast_slice(tensor.bytes());
            for (out, item) in out.as_chunks_mut().0.iter_mut().zip(items) {
                *out = AsPrimitive::<N>::as_(item.wrapping_sub(self.base.as_())).to_le_bytes();
            }
        }));
    }

    fn widen(self, distances: &[u8], size: usize, out: &mut [u8]) {
        crate::with_word!(size, W => crate::with_word!(self.width, N => {
            let items: &mut [W] = cast_slice_mut(out);
            for (item, distance) in items.iter_mut().zip(distances.as_chunks().0) {
                *item = AsPrimitive::<W>::as_(N::from_le_bytes(*distance)).wrapping_add(self.base.as_());
            }
        }));
    }
}

pub(super) enum Form {
    Paletted(Channels, Vec<Table>),
    Narrowed(Narrowing),
}

/// A stored array, expanded only where it is needed: usually straight into its row of a batch.
pub(super) struct Compact {
    pub dtype: DType,
    pub shape: Shape,
    pub form: Form,
    pub codes: Bytes,
}

impl Lazy for Compact {
    fn dtype(&self) -> DType {
        self.dtype
    }

    fn shape(&self) -> &[usize] {
        &self.shape
    }

    fn write(&self, out: &mut [u8]) -> Result<()> {
        match &self.form {
            Form::Narrowed(narrowing) => narrowing.widen(&self.codes, self.dtype.size(), out),
            Form::Paletted(channels, tables) => crate::with_word!(self.dtype.size(), W => {
                let mut words = [[0; TABLE_LEN]; MOST_CHANNELS];
                for (words, table) in words.iter_mut().zip(tables) {
                    words.iter_mut().zip(table.iter()).for_each(|(word, bits)| *word = bits.as_());
                }
                look_up::<W>(&self.codes, *channels, &words[..tables.len()], cast_slice_mut(out));
            }),
        }
        Ok(())
    }

    /// What it will take, so that work on it is cut into pieces of the right size.
    fn held_bytes(&self) -> usize {
        self.shape.iter().product::<usize>() * self.dtype.size()
    }

    fn stages(&self) -> Vec<String> {
        vec![format!("expand stored bytes to {}", self.dtype)]
    }
}
