//! The last pass over an image: it turns it, picks channels, looks items up and lays them out.

use headrace_engine::{Result, Table};

use super::shuffle::Shuffle;
use super::transpose::transpose;
use super::turn::turn;
use super::{Orientation, Raster, Scratch};

const STRIP_BYTES: usize = 8 << 10;

pub struct Finish<'a> {
    pub orientation: Orientation,
    /// Bytes per item of the raster.
    pub item_size: usize,
    /// The raster's channel for each channel of the result.
    pub picks: Option<&'a [usize]>,
    /// What each byte becomes.
    pub table: Option<&'a Table>,
    /// Whether channels are the first axis of the result.
    pub planar: bool,
}

pub fn emit(mut raster: Raster, finish: &Finish<'_>, out: &mut [u8]) -> Result<()> {
    let Finish { orientation, item_size, picks, table, planar } = *finish;
    if orientation.transposed {
        if picks.is_none() && table.is_none() && !planar && turn(&raster, orientation, out) {
            return Ok(());
        }
        let (size, pixel_size) = (raster.size(), raster.pixel_size);
        raster = Raster::build((size.1, size.0), pixel_size, |to| {
            if !turn(&raster, Orientation::TRANSPOSED, to) {
                transpose(raster.bytes(), raster.stride, size, pixel_size, to);
            }
            Ok(())
        })?;
    }
    let (height, width) = raster.size();
    let channels = picks.map_or(raster.pixel_size / item_size, <[_]>::len);
    let (planes, channels_each) = if planar { (channels, 1) } else { (1, channels) };
    // Narrow rows are looked up many at a time.
    let row_size = width * channels_each * item_size;
    let strip = (STRIP_BYTES / row_size).clamp(1, height);
    let mut scratch = Scratch::new(strip * row_size)?;
    let plane_size = out.len() / planes;
    for (plane, out) in out.chunks_exact_mut(plane_size).enumerate() {
        let pick = [picks.map_or(plane, |picks| picks[plane])];
        let picks = if planar { Some(&pick[..]) } else { picks };
        let shuffle = Shuffle::new(raster.pixel_size, item_size, picks, orientation.left_right);
        let (from, stride, len) = (raster.bytes(), raster.stride, raster.row_size());
        let write_rows = |first: usize, to: &mut [u8]| {
            for (y, to) in (first..).zip(to.chunks_exact_mut(row_size)) {
                let y = if orientation.up_down { height - 1 - y } else { y };
                shuffle.write(&from[y * stride..][..len], to);
            }
        };
        let Some(table) = table else {
            write_rows(0, out);
            continue;
        };
        if shuffle.changes_nothing() && !orientation.up_down && stride == len {
            table.look_up(from, planar.then_some(plane), out);
            continue;
        }
        for (number, to) in out.chunks_mut(strip * (plane_size / height)).enumerate() {
            let codes = &mut scratch[..to.len() / table.items().dtype().size()];
            write_rows(number * strip, codes);
            table.look_up(codes, planar.then_some(plane), to);
        }
    }
    Ok(())
}
