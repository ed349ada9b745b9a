//! From a row of a chunk, once it is expanded, to items in the machine's byte order.

use bytemuck::{Pod, cast_slice_mut};
use headrace_engine::{DType, Result};
use num_traits::{PrimInt, WrappingAdd};
use tiff::tags::Tag;

use super::compression::Compression;
use super::directories::Directories;
use super::{damaged, unsupported};

#[derive(Clone, Copy, PartialEq)]
enum Predictor {
    None,
    /// Each item is a difference from the pixel before.
    Items,
    /// The items' highest bytes come first, then the next; each is such a difference.
    Bytes,
}

pub struct Samples {
    pub dtype: DType,
    pub bits: usize,
    /// How many each pixel has in one plane.
    pub per_pixel: usize,
    is_swapped: bool,
    predictor: Predictor,
}

impl Samples {
    /// Gives the number of planes too.
    pub fn read(tags: &mut Directories, compression: &Compression) -> Result<(Self, usize)> {
        let mut depths = tags.numbers(Tag::BitsPerSample)?;
        let channels = tags.number(Tag::SamplesPerPixel)?.unwrap_or(depths.len().max(1));
        if !(1..=usize::from(u16::MAX)).contains(&channels) {
            return Err(damaged(format!("it has {channels} channels")));
        }
        let mut formats = tags.numbers(Tag::SampleFormat)?;
        for list in [&mut depths, &mut formats] {
            list.truncate(channels);
            list.dedup();
            list.resize(list.len().max(1), 1);
        }
        let (&[bits], &[format]) = (&depths[..], &formats[..]) else {
            return Err(unsupported("whose channels differ in type"));
        };
        let dtype = match (format, bits) {
            (1 | 4, 1..=8) => DType::U8,
            (1 | 4, 9..=16) => DType::U16,
            (1 | 4, 32) => DType::U32,
            (1 | 4, 64) => DType::U64,
            (2, 8) => DType::I8,
            (2, 16) => DType::I16,
            (2, 32) => DType::I32,
            (2, 64) => DType::I64,
            (3, 16) => DType::F16,
            (3, 32) => DType::F32,
            (3, 64) => DType::F64,
            (5 | 6, _) => return Err(unsupported("of complex numbers")),
            _ => return Err(unsupported(format!("with samples of {bits} bits"))),
        };
        let planes = if tags.number(Tag::PlanarConfiguration)? == Some(2) { channels } else { 1 };
        compression.check_pixels(bits, channels / planes)?;
        let predictor = match tags.number(Tag::Predictor)?.filter(|_| compression.predicts()) {
            None | Some(0 | 1) => Predictor::None,
            Some(2) if bits == 8 * dtype.size() => Predictor::Items,
            Some(3) if dtype.is_float() => Predictor::Bytes,
            Some(other) => {
                return Err(unsupported(format!("with predictor {other} on {bits} bits")));
            }
        };
        let is_swapped = tags.is_big_endian != cfg!(target_endian = "big") && bits > 8;
        Ok((Self { dtype, bits, per_pixel: channels / planes, is_swapped, predictor }, planes))
    }

    /// The bytes of a row of so many pixels in the file.
    pub fn stored_size(&self, width: usize) -> usize {
        (width * self.per_pixel * self.bits).div_ceil(8)
    }

    /// The row's items. `room` has their size, and is used unless they are stored as they are.
    pub fn unpack<'a>(&self, row: &'a [u8], room: &'a mut [u8]) -> &'a [u8] {
        match (self.dtype.size(), self.predictor) {
            (1, _) if self.bits < 8 => widen::<u8>(row, self.bits, room),
            (2, _) if self.bits < 16 => widen::<u16>(row, self.bits, cast_slice_mut(room)),
            (_, Predictor::None) if !self.is_swapped => return row,
            (size, Predictor::Bytes) => self.gather_bytes(row, size, room),
            (1, _) => self.restore::<u8>(row, room),
            (2, _) => self.restore::<u16>(row, room),
            (4, _) => self.restore::<u32>(row, room),
            _ => self.restore::<u64>(row, room),
        }
        room
    }

    fn restore<T: Pod + PrimInt + WrappingAdd>(&self, row: &[u8], room: &mut [u8]) {
        room.copy_from_slice(row);
        let items: &mut [T] = cast_slice_mut(room);
        if self.is_swapped {
            items.iter_mut().for_each(|item| *item = item.swap_bytes());
        }
        if self.predictor == Predictor::Items {
            accumulate(items, self.per_pixel);
        }
    }

    fn gather_bytes(&self, row: &[u8], size: usize, room: &mut [u8]) {
        let mut bytes = row.to_vec();
        accumulate(&mut bytes, self.per_pixel);
        for (rank, bytes) in bytes.chunks_exact(row.len() / size).enumerate() {
            let place = if cfg!(target_endian = "big") { rank } else { size - 1 - rank };
            room.chunks_exact_mut(size).zip(bytes).for_each(|(item, &byte)| item[place] = byte);
        }
    }
}

/// Adds to each item the one `step` before it.
fn accumulate<T: PrimInt + WrappingAdd>(items: &mut [T], step: usize) {
    /// Keeps the sums in registers.
    fn by_pixel<T: PrimInt + WrappingAdd, const N: usize>(items: &mut [T]) {
        let mut sums = [T::zero(); N];
        for pixel in items.as_chunks_mut::<N>().0 {
            sums = std::array::from_fn(|channel| sums[channel].wrapping_add(&pixel[channel]));
            *pixel = sums;
        }
    }
    match step {
        1 => by_pixel::<T, 1>(items),
        3 => by_pixel::<T, 3>(items),
        4 => by_pixel::<T, 4>(items),
        _ => (step..items.len()).for_each(|i| items[i] = items[i].wrapping_add(&items[i - step])),
    }
}

/// Unpacks numbers of so many bits, which are stored from the highest bit on.
fn widen<T: PrimInt>(row: &[u8], bits: usize, items: &mut [T]) {
    let (mut bytes, mut held, mut count) = (row.iter(), 0u32, 0);
    for item in items {
        while count < bits {
            held = held << 8 | u32::from(bytes.next().copied().unwrap_or(0));
            count += 8;
        }
        count -= bits;
        *item = T::from(held >> count & ((1 << bits) - 1)).unwrap_or_else(T::zero);
    }
}
