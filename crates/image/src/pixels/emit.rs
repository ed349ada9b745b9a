//! The last pass over an image: it turns it, picks channels, looks items up and lays them out.

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use headrace_engine::{Result, Scalar, Tensor};
use multiversion::multiversion;

use super::transpose::transpose;
use super::{Orientation, Raster, Scratch, with_size};

pub struct Finish<'a> {
    pub orientation: Orientation,
    /// Bytes per item of the raster.
    pub item_size: usize,
    /// The raster's channel for each channel of the result.
    pub picks: Option<&'a [usize]>,
    /// What each byte becomes: 256 items for each channel, or 256 for all of them.
    pub table: Option<&'a Tensor>,
    /// Whether channels are the first axis of the result.
    pub planar: bool,
}

pub fn emit(mut raster: Raster, finish: &Finish<'_>, out: &mut [u8]) -> Result<()> {
    let Finish { orientation, item_size, picks, table, planar } = *finish;
    if orientation.transposed {
        let (size, pixel_size) = (raster.size(), raster.pixel_size);
        raster = Raster::build((size.1, size.0), pixel_size, |to| {
            transpose(raster.bytes(), raster.stride, size, pixel_size, to);
            Ok(())
        })?;
    }
    let (height, width) = raster.size();
    let stored = raster.pixel_size / item_size;
    let channels = picks.map_or(stored, <[_]>::len);
    let plane_row = width * item_size;
    let mut scratch = Scratch::new(raster.row_size() + channels * plane_row)?;
    let (mirrored, picked) = scratch.split_at_mut(raster.row_size());
    let out_row = out.len() / height / if planar { channels } else { 1 };
    for y in 0..height {
        let mut row = raster.row(if orientation.up_down { height - 1 - y } else { y });
        if orientation.left_right {
            mirror(row, raster.pixel_size, mirrored);
            row = mirrored;
        }
        if planar {
            for channel in 0..channels {
                let (pick, plane) =
                    (picks.map_or(channel, |p| p[channel]), &mut picked[..plane_row]);
                pick_channels(row, item_size, stored, &[pick], plane);
                let to = &mut out[(channel * height + y) * out_row..][..out_row];
                write_row(plane, table, Some(channel), to);
            }
            continue;
        }
        if let Some(picks) = picks {
            pick_channels(row, item_size, stored, picks, picked);
            row = picked;
        }
        write_row(row, table, None, &mut out[y * out_row..][..out_row]);
    }
    Ok(())
}

#[multiversion(targets = "simd")]
fn mirror(from: &[u8], pixel_size: usize, to: &mut [u8]) {
    #[inline(always)]
    fn fixed<const N: usize>(from: &[u8], to: &mut [u8]) {
        for (to, from) in
            to.as_chunks_mut::<N>().0.iter_mut().zip(from.as_chunks::<N>().0.iter().rev())
        {
            // Byte by byte, which vectorises where a copy of three bytes does not.
            to.iter_mut().zip(from).for_each(|(to, from)| *to = *from);
        }
    }
    with_size!(pixel_size, N => fixed::<N>(from, to), _ => {
        for (to, from) in to.chunks_exact_mut(pixel_size).zip(from.rchunks_exact(pixel_size)) {
            to.copy_from_slice(from);
        }
    })
}

#[multiversion(targets = "simd")]
fn pick_channels(from: &[u8], item_size: usize, stored: usize, picks: &[usize], to: &mut [u8]) {
    #[inline(always)]
    fn copy<T: Pod>(from: &[u8], stored: usize, picks: &[usize], to: &mut [u8]) {
        let (from, to) = (cast_slice::<_, T>(from), cast_slice_mut::<_, T>(to));
        for (to, from) in to.chunks_exact_mut(picks.len()).zip(from.chunks_exact(stored)) {
            to.iter_mut().zip(picks).for_each(|(to, &pick)| *to = from[pick]);
        }
    }
    // The usual cases are spelled out, as constants let the loop vectorise.
    match (item_size, stored, picks) {
        (1, 1, [0]) => to.copy_from_slice(from),
        (1, 1, [0, 0, 0]) => copy::<u8>(from, 1, &[0, 0, 0], to),
        (1, 3, [0]) => copy::<u8>(from, 3, &[0], to),
        (1, 3, [1]) => copy::<u8>(from, 3, &[1], to),
        (1, 3, [2]) => copy::<u8>(from, 3, &[2], to),
        (1, 3, [2, 1, 0]) => copy::<u8>(from, 3, &[2, 1, 0], to),
        (1, 4, [0, 1, 2]) => copy::<u8>(from, 4, &[0, 1, 2], to),
        (1, ..) => copy::<u8>(from, stored, picks, to),
        (2, ..) => copy::<u16>(from, stored, picks, to),
        (4, ..) => copy::<u32>(from, stored, picks, to),
        _ => copy::<u64>(from, stored, picks, to),
    }
}

/// `row` holds one channel if that is given, and whole pixels if not.
fn write_row(row: &[u8], table: Option<&Tensor>, channel: Option<usize>, to: &mut [u8]) {
    let Some(table) = table else { return to.copy_from_slice(row) };
    let mut tables = table.bytes();
    if let Some(channel) = channel {
        tables = &tables[channel % table.shape()[0] * table.row_size()..][..table.row_size()];
    }
    match table.dtype().size() {
        1 => look_up::<u8>(row, tables, to),
        2 => look_up::<u16>(row, tables, to),
        4 => look_up::<u32>(row, tables, to),
        _ => look_up::<u64>(row, tables, to),
    }
}

fn look_up<T: Scalar>(row: &[u8], tables: &[u8], to: &mut [u8]) {
    #[inline(always)]
    fn pixels<T: Copy>(row: &[u8], tables: &[[T; 256]], to: &mut [T]) {
        for (to, from) in to.chunks_exact_mut(tables.len()).zip(row.chunks_exact(tables.len())) {
            for ((to, &from), table) in to.iter_mut().zip(from).zip(tables) {
                *to = table[usize::from(from)];
            }
        }
    }
    let (tables, to) = (cast_slice::<_, T>(tables).as_chunks().0, cast_slice_mut(to));
    match tables.len() {
        1 => pixels(row, &tables[..1], to),
        3 => pixels(row, &tables[..3], to),
        _ => pixels(row, tables, to),
    }
}
