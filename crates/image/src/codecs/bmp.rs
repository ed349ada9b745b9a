//! Uncompressed BMP of 8 or 24 bits, whose pixels are used where they lie in the file. The `image`
//! crate reads the other kinds, and says what is wrong with a damaged file.

use bytemuck::pod_read_unaligned;
use headrace_engine::{Blob, DType, Result, Tensor};

use super::check_size;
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

/// The image, if the file is whole and of these kinds.
pub fn open(file: &Blob) -> Result<Option<Image>> {
    let Some(header) = file.data.get(10..50) else { return Ok(None) };
    let [start, header_size, width, height, depth, compression, _, _, _, colours] =
        pod_read_unaligned::<[u32; 10]>(header).map(|field| u32::from_le(field) as usize);
    let (is_bottom_up, height) = (height as i32 > 0, (height as i32).unsigned_abs() as usize);
    // The number of planes shares its four bytes with the bits in a pixel.
    let (pixel_size, colours) = match (depth & 0xffff, depth >> 16, colours) {
        (1, 24, _) => (3, 0),
        (1, 8, 0) => (1, 256),
        (1, 8, ..=256) => (1, colours),
        _ => return Ok(None),
    };
    let stride = (width * pixel_size).next_multiple_of(4);
    let palette = FILE_HEADER + header_size..FILE_HEADER + header_size + 4 * colours;
    let end = stride.saturating_mul(height).saturating_add(start);
    let is_usual = matches!(header_size, 40 | 108 | 124) && compression == 0;
    if !is_usual || start < palette.end || end > file.data.len() {
        return Ok(None);
    }
    check_size((height, width))?;
    let rows = Tensor::from_shared(DType::U8, &[end - start], file.data.slice(start..end))?;
    let size = (height, width);
    let image = Image::new(Bitmap { rows, stride, size, pixel_size }, DType::U8, size, pixel_size)
        .orient(Orientation { up_down: is_bottom_up, ..Orientation::UPRIGHT });
    if colours == 0 {
        return image.pick(&[2, 1, 0]).map(Some);
    }
    let mut table = [[0u8; 256]; 3];
    for (code, &[blue, green, red, _]) in file.data[palette].as_chunks().0.iter().enumerate() {
        (table[0][code], table[1][code], table[2][code]) = (red, green, blue);
    }
    let table = Tensor::from_slice(&[3, 256], table.as_flattened())?;
    Ok(Some(image.pick(&[0, 0, 0])?.with_table(table)))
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
