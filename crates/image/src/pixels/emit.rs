//! The last pass over an image: it turns it, picks channels, looks items up and lays them out.

use headrace_engine::{Result, Table, Tensor};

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
        let table = table.map(|table| table_for(table, planar.then_some(plane)));
        for (y, to) in out.chunks_exact_mut(plane_size / height).enumerate() {
            let row = raster.row(if orientation.up_down { height - 1 - y } else { y });
            match &table {
                Some(table) => table.look_up(shuffle.apply(row, &mut scratch), to),
                None => shuffle.write(row, to),
            }
        }
    }
    Ok(())
}

/// The lookups of one channel if that is given, and of whole pixels if not.
fn table_for(table: &Tensor, channel: Option<usize>) -> Table<'_> {
    let (all, size) = (table.bytes(), table.row_size());
    let items = channel.map_or(all, |channel| &all[channel % table.shape()[0] * size..][..size]);
    Table::new(items, table.dtype().size())
}
