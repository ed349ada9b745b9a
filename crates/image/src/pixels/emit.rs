//! The last pass over an image: it turns it, picks channels, looks items up and lays them out.

use bytemuck::{cast_slice, cast_slice_mut};
use headrace_engine::{Result, Scalar, Tensor};

use super::shuffle::Shuffle;
use super::transpose::transpose;
use super::{Orientation, Raster, Scratch};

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
    let channels = picks.map_or(raster.pixel_size / item_size, <[_]>::len);
    let (planes, channels_each) = if planar { (channels, 1) } else { (1, channels) };
    let mut scratch = Scratch::new(width * channels_each * item_size)?;
    let plane_size = out.len() / planes;
    for (plane, out) in out.chunks_exact_mut(plane_size).enumerate() {
        let pick = [picks.map_or(plane, |picks| picks[plane])];
        let picks = if planar { Some(&pick[..]) } else { picks };
        let shuffle = Shuffle::new(raster.pixel_size, item_size, picks, orientation.left_right);
        for (y, to) in out.chunks_exact_mut(plane_size / height).enumerate() {
            let row = raster.row(if orientation.up_down { height - 1 - y } else { y });
            write_row(shuffle.apply(row, &mut scratch), table, planar.then_some(plane), to);
        }
    }
    Ok(())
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
