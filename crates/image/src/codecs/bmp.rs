//! Uncompressed BMP of 8 or 24 bits, whose pixels are used where they lie in the file. The `image`
//! crate reads the other kinds, and says what is wrong with a damaged file.

use std::ops::Range;

use bytemuck::pod_read_unaligned;
use headrace_engine::{Blob, DType, Result, Tensor};
use image::ImageFormat;

use super::{check_size, general};
use crate::lazy::Image;
use crate::pixels::{Orientation, Raster, Rect};
use crate::sources::{Source, stages};

const FILE_HEADER: usize = 14;

struct Bitmap {
    rows: Tensor,
    /// Rows are padded to four bytes.
    stride: usize,
    size: (usize, usize),
    pixel_size: usize,
}

/// The image, unless it is left to the `image` crate. Without `expand_palette`, a file with a
/// palette gives its indices.
pub fn open(file: &Blob, expand_palette: bool) -> Result<Option<Image>> {
    let Some(header) = file.data.get(10..50) else { return Ok(None) };
    let [start, header_size, width, height, depth, compression, _, _, _, colours] =
        pod_read_unaligned::<[u32; 10]>(header).map(|field| u32::from_le(field) as usize);
    let (is_bottom_up, height) = (height as i32 > 0, (height as i32).unsigned_abs() as usize);
    // The number of planes shares its four bytes with the bits in a pixel.
    let (bits, colours) = match (depth & 0xffff, depth >> 16, colours) {
        (1, 24, _) => (24, 0),
        (1, bits @ (1 | 2 | 4 | 8), 0) => (bits, 1 << bits),
        (1, bits @ (1 | 2 | 4 | 8), ..=256) => (bits, colours),
        _ => return Ok(None),
    };
    let palette = FILE_HEADER + header_size..FILE_HEADER + header_size + 4 * colours;
    if !matches!(header_size, 40 | 108 | 124) || start.min(file.data.len()) < palette.end {
        return Ok(None);
    }
    let (size, pixel_size) = ((height, width), bits / 8);
    let stride = (width * pixel_size).next_multiple_of(4);
    let end = stride.saturating_mul(height).saturating_add(start);
    let image = if compression == 0 && pixel_size > 0 && end <= file.data.len() {
        check_size(size)?;
        let rows = Tensor::from_shared(DType::U8, &[end - start], file.data.slice(start..end))?;
        Image::new(Bitmap { rows, stride, size, pixel_size }, DType::U8, size, pixel_size)
            .orient(Orientation { up_down: is_bottom_up, ..Orientation::UPRIGHT })
    } else if colours > 0 && matches!(compression, 0..=2) && (compression != 0 || !expand_palette) {
        indices(&file.data, palette.clone())?
    } else {
        return Ok(None);
    };
    if colours == 0 {
        return image.pick(&[2, 1, 0]).map(Some);
    }
    if !expand_palette {
        return Ok(Some(image));
    }
    let mut table = [[0u8; 256]; 3];
    for (code, &[blue, green, red, _]) in file.data[palette].as_chunks().0.iter().enumerate() {
        (table[0][code], table[1][code], table[2][code]) = (red, green, blue);
    }
    let table = Tensor::from_slice(&[3, 256], table.as_flattened())?;
    Ok(Some(image.pick(&[0, 0, 0])?.with_table(table)))
}

/// The `image` crate gives only colours, so it is given a palette of greys. Pixels that run lengths
/// pass over then get index 0, as in Pillow.
fn indices(file: &[u8], palette: Range<usize>) -> Result<Image> {
    let mut greyed = file.to_vec();
    greyed[palette].chunks_exact_mut(4).zip(0..=255).for_each(|(colour, index)| colour.fill(index));
    general::decode(&greyed, ImageFormat::Bmp)?.image.pick(&[0])
}

impl Source for Bitmap {
    fn render(&self, region: Rect, _reduction: usize) -> Result<Raster> {
        Ok(Raster::padded(self.rows.clone(), self.stride, self.size, self.pixel_size).crop(region))
    }

    fn held_bytes(&self) -> usize {
        self.rows.bytes().len()
    }

    fn stages(&self, region: Rect) -> Vec<String> {
        stages(Vec::new(), Some("view BMP"), region, self.size)
    }
}
