//! Rows of pixels, which may lie further apart than they are long.

use headrace_engine::{DType, Result, Tensor};

use super::{Rect, Scratch};

/// A pixel is so many bytes; only arithmetic needs to know what they mean.
pub struct Raster {
    memory: Memory,
    start: usize,
    /// Bytes from one row to the next.
    pub stride: usize,
    pub height: usize,
    pub width: usize,
    pub pixel_size: usize,
}

enum Memory {
    Shared(Tensor),
    Scratch(Scratch),
}

impl Raster {
    /// Makes packed rows by letting `fill` write all of their bytes.
    pub fn build(
        (height, width): (usize, usize),
        pixel_size: usize,
        fill: impl FnOnce(&mut [u8]) -> Result<()>,
    ) -> Result<Self> {
        let mut scratch = Scratch::new(Tensor::size_for(DType::U8, &[height, width, pixel_size])?)?;
        fill(&mut scratch)?;
        Ok(Self::within(scratch, 0, width * pixel_size, (height, width), pixel_size))
    }

    pub fn within(
        scratch: Scratch,
        start: usize,
        stride: usize,
        (height, width): (usize, usize),
        pixel_size: usize,
    ) -> Self {
        Self { memory: Memory::Scratch(scratch), start, stride, height, width, pixel_size }
    }

    /// Views an array whose first two axes are height and width.
    pub fn of(tensor: Tensor) -> Self {
        let (height, width, stride) = (tensor.shape()[0], tensor.shape()[1], tensor.row_size());
        let pixel_size = tensor.shape()[2..].iter().product::<usize>() * tensor.dtype().size();
        Self::padded(tensor, stride, (height, width), pixel_size)
    }

    /// Views the bytes of an array as rows that start `stride` apart.
    pub fn padded(
        tensor: Tensor,
        stride: usize,
        (height, width): (usize, usize),
        pixel_size: usize,
    ) -> Self {
        Self { memory: Memory::Shared(tensor), start: 0, stride, height, width, pixel_size }
    }

    pub fn crop(self, part: Rect) -> Self {
        let start = self.start + part.top * self.stride + part.left * self.pixel_size;
        Self { start, height: part.height, width: part.width, ..self }
    }

    pub fn size(&self) -> (usize, usize) {
        (self.height, self.width)
    }

    pub fn row_size(&self) -> usize {
        self.width * self.pixel_size
    }

    /// From the first pixel to the last, with whatever lies between the rows.
    pub fn bytes(&self) -> &[u8] {
        let all = match &self.memory {
            Memory::Shared(tensor) => tensor.bytes(),
            Memory::Scratch(scratch) => scratch,
        };
        &all[self.start..][..(self.height - 1) * self.stride + self.row_size()]
    }

    pub fn row(&self, y: usize) -> &[u8] {
        &self.bytes()[y * self.stride..][..self.row_size()]
    }
}
