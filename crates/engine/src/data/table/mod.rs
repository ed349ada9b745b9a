//! Turning bytes into the items that they stand for.
//!
//! Any chain of item-by-item functions of a byte has 256 results. So it is computed 256 times,
//! exactly as written, and an image takes one pass however long the chain.

mod bytes;
mod line;
#[cfg(target_arch = "x86_64")]
mod vbmi;

use std::sync::OnceLock;

use bytemuck::{cast_slice, cast_slice_mut};

use self::line::Line;
use crate::{DType, Scalar, Tensor, with_word};

pub struct Table {
    items: Tensor,
    /// For each channel, the first byte of every item, then the second, and so on.
    #[cfg(target_arch = "x86_64")]
    planes: OnceLock<Vec<[u8; 256]>>,
    /// For each channel of `float32`, the line that its items lie on, if they do.
    lines: OnceLock<Vec<Option<Line>>>,
}

impl Table {
    /// `items` holds 256 for each channel, or 256 for all of them.
    pub fn new(items: Tensor) -> Self {
        Self {
            items,
            #[cfg(target_arch = "x86_64")]
            planes: OnceLock::new(),
            lines: OnceLock::new(),
        }
    }

    /// The items of the table that changes nothing.
    pub const IDENTITY: [u8; 256] = {
        let (mut items, mut code) = ([0; 256], 0);
        while code < 256 {
            (items[code], code) = (code as u8, code + 1);
        }
        items
    };

    pub fn items(&self) -> &Tensor {
        &self.items
    }

    /// Whether looking up items of `dtype` is likely to be quicker than computing them. Without
    /// VBMI that holds only for floats, since arithmetic on integers takes many to an instruction.
    pub fn beats_arithmetic(dtype: DType) -> bool {
        dtype.is_float() || has_vbmi()
    }

    /// Writes an item for each of `codes`, which are of one channel if that is given, and whole
    /// pixels if not. `out` is aligned for the items.
    pub fn look_up(&self, codes: &[u8], channel: Option<usize>, out: &mut [u8]) {
        let (items, size) = (self.items.bytes(), self.items.dtype().size());
        let all = self.items.count() / 256;
        let (first, channels) = channel.map_or((0, all), |channel| (channel % all, 1));
        #[cfg(target_arch = "x86_64")]
        if has_vbmi() && channels <= 4 {
            return with_word!(size, T => {
                let planes = self.planes.get_or_init(|| {
                    items.chunks(256 * size).flat_map(vbmi::planes::<{ size_of::<T>() }>).collect()
                });
                let planes = &planes[first * size..][..channels * size];
                // SAFETY: the level that is allowed has these features.
                unsafe { vbmi::look_up::<{ size_of::<T>() }>(planes, codes, out) }
            });
        }
        if let (1, Some(line)) = (channels, self.line(first)) {
            return line.compute(codes, cast_slice_mut(out));
        }
        let items = &items[first * 256 * size..][..channels * 256 * size];
        let done = items.try_into().map_or(0, |items| bytes::look_up(items, codes, out));
        let (codes, out) = (&codes[done..], &mut out[done..]);
        with_word!(size, T => one_by_one::<T>(items, codes, out))
    }

    fn line(&self, channel: usize) -> Option<Line> {
        if self.items.dtype() != DType::F32 {
            return None;
        }
        let channels = cast_slice(self.items.bytes()).as_chunks().0;
        self.lines.get_or_init(|| channels.iter().map(Line::through).collect())[channel]
    }
}

fn has_vbmi() -> bool {
    cfg_select! {
        target_arch = "x86_64" => { crate::simd::Level::Avx512Vbmi.is_allowed() }
        _ => { false }
    }
}

fn one_by_one<T: Scalar>(items: &[u8], codes: &[u8], out: &mut [u8]) {
    #[inline(always)]
    fn pixels<T: Copy>(tables: &[[T; 256]], codes: &[u8], out: &mut [T]) {
        for (to, from) in out.chunks_exact_mut(tables.len()).zip(codes.chunks_exact(tables.len())) {
            for ((to, &from), table) in to.iter_mut().zip(from).zip(tables) {
                *to = table[usize::from(from)];
            }
        }
    }
    let (tables, out) = (cast_slice::<_, T>(items).as_chunks().0, cast_slice_mut(out));
    match tables.len() {
        1 => pixels(&tables[..1], codes, out),
        3 => pixels(&tables[..3], codes, out),
        _ => pixels(tables, codes, out),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::random::mix;

    #[test]
    fn each_code_becomes_its_channels_item() {
        for (size, channels, pixels) in [1, 2, 4, 8].into_iter().flat_map(|size| {
            (1..=5).flat_map(move |channels| [0, 1, 21, 64, 333].map(|n| (size, channels, n)))
        }) {
            let words: Vec<_> = (0..32 * size * channels).map(|i| mix(1, i as u64)).collect();
            let items: &[u8] = cast_slice(&words);
            let codes: Vec<_> = (0..pixels * channels).map(|i| mix(2, i as u64) as u8).collect();
            let item = |(at, &code): (usize, &u8)| {
                &items[(at % channels * 256 + usize::from(code)) * size..][..size]
            };
            let expected: Vec<_> = codes.iter().enumerate().flat_map(item).copied().collect();
            let mut words = vec![0u64; codes.len()];
            let out = &mut cast_slice_mut(&mut words)[..expected.len()];
            let dtype = [DType::U8, DType::U16, DType::U32, DType::U64][size.ilog2() as usize];
            let table = Table::new(Tensor::from_bytes(dtype, &[channels, 256], items).unwrap());
            table.look_up(&codes, None, out);
            assert_eq!(out, expected, "{channels} channels of {size} bytes");
            out.fill(0);
            with_word!(size, T => one_by_one::<T>(items, &codes, out));
            assert_eq!(out, expected);
        }
    }

    #[test]
    fn one_channel_of_floats_is_exact_on_a_line_or_off_it() {
        let levels = Table::IDENTITY.map(f32::from);
        let channels = [levels.map(|x| x / 255.0), levels.map(f32::sqrt), levels.map(|x| x - 9.0)];
        let table = Table::new(Tensor::from_slice(&[3, 256], channels.as_flattened()).unwrap());
        for (channel, items) in channels.iter().enumerate() {
            assert_eq!(table.line(channel).is_some(), channel != 1);
            let mut out = [0f32; 256];
            table.look_up(&Table::IDENTITY, Some(channel), cast_slice_mut(&mut out));
            assert_eq!(out.map(f32::to_bits), items.map(f32::to_bits));
        }
    }
}
