//! Images on a larger canvas.

use headrace_engine::{Lazy, Result, Tensor};

use super::{Back, Mapping, Source, stages};
use crate::geometry::{Matrix, Size};
use crate::lazy::Image;
use crate::pixels::{Raster, Rect};

struct Padded {
    /// From left to right.
    pieces: Vec<(Image, Rect)>,
    size: Size,
    fill: Tensor,
}

/// Puts the image's top left corner at `corner` of a canvas of `size`, which must hold all of it.
/// `fill` is one pixel.
pub fn pad(input: Image, corner: Size, size: Size, fill: Tensor) -> Image {
    collage(vec![(input, corner)], size, fill)
}

/// [`pad`] for one or more images of one dtype and as many channels, which must not overlap.
pub fn collage(pieces: Vec<(Image, Size)>, size: Size, fill: Tensor) -> Image {
    let placed = |(image, (top, left)): (Image, Size)| {
        let place = Rect { top, left, ..Rect::whole(image.size()) };
        (image, place)
    };
    let mut pieces: Vec<_> = pieces.into_iter().map(placed).collect();
    pieces.sort_by_key(|(_, place)| place.left);
    pieces[0].0.clone().derive(Padded { pieces, size, fill }, size)
}

impl Source for Padded {
    fn render(&self, region: Rect, _reduction: usize) -> Result<Raster> {
        Raster::build(region.size(), self.fill.bytes().len(), |out| self.write(region, out))
    }

    fn write(&self, region: Rect, out: &mut [u8]) -> Result<()> {
        let mut shown = Vec::with_capacity(self.pieces.len());
        for (image, place) in &self.pieces {
            if let Some(part) = place.overlap(region) {
                shown
                    .push((image.clone().crop(part.within(*place)).render()?, part.within(region)));
            }
        }
        let (size, blank) = (self.fill.bytes().len(), self.fill.bytes().repeat(region.width));
        for (y, row) in out.chunks_exact_mut(blank.len()).enumerate() {
            let mut done = 0;
            for (pixels, part) in shown.iter().filter(|(_, it)| (it.top..it.bottom()).contains(&y))
            {
                let (start, end) = (part.left * size, part.right() * size);
                row[done..start].copy_from_slice(&blank[done..start]);
                row[start..end].copy_from_slice(pixels.row(y - part.top));
                done = end;
            }
            row[done..].copy_from_slice(&blank[done..]);
        }
        Ok(())
    }

    fn mapping(&self) -> Option<Mapping> {
        let [(input, place)] = &self.pieces[..] else { return None };
        let back = Back::Matrix(Matrix::shift(-(place.left as f64), -(place.top as f64)));
        Some(input.mapping()?.then(back, input.size(), Some(self.fill.clone())))
    }

    fn held_bytes(&self) -> usize {
        self.pieces.iter().map(|(image, _)| image.held_bytes()).sum()
    }

    fn stages(&self, region: Rect) -> Vec<String> {
        stages(self.pieces[0].0.stages(), Some("pad"), region, self.size)
    }
}
