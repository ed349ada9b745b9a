//! An image on a larger canvas.

use headrace_engine::{Lazy, Result, Tensor};

use super::{Source, stages};
use crate::lazy::Image;
use crate::pixels::{Raster, Rect};

struct Padded {
    input: Image,
    place: Rect,
    size: (usize, usize),
    fill: Tensor,
}

/// Puts the image's corner at `(top, left)` of a canvas of `size`, which must hold all of it.
/// `fill` is one pixel.
pub fn pad(input: Image, (top, left): (usize, usize), size: (usize, usize), fill: Tensor) -> Image {
    let place = Rect { top, left, ..Rect::whole(input.size()) };
    input.derive(Padded { input: input.clone(), place, size, fill }, size)
}

impl Source for Padded {
    fn render(&self, region: Rect, _reduction: usize) -> Result<Raster> {
        let (place, pixel_size) = (self.place, self.input.pixel_size());
        let (top, left) = (region.top.max(place.top), region.left.max(place.left));
        let seen = Rect {
            top: top - place.top,
            left: left - place.left,
            height: region.bottom().min(place.bottom()).saturating_sub(top),
            width: region.right().min(place.right()).saturating_sub(left),
        };
        Raster::build(region.size(), pixel_size, |out| {
            let blank = self.fill.bytes().repeat(region.width);
            out.chunks_exact_mut(blank.len()).for_each(|row| row.copy_from_slice(&blank));
            if !seen.is_empty() {
                let input = self.input.clone().crop(seen).render()?;
                let rows = out.chunks_exact_mut(blank.len()).skip(top - region.top);
                for (y, row) in (0..seen.height).zip(rows) {
                    let to = &mut row[(left - region.left) * pixel_size..][..input.row_size()];
                    to.copy_from_slice(input.row(y));
                }
            }
            Ok(())
        })
    }

    fn held_bytes(&self) -> usize {
        self.input.held_bytes()
    }

    fn stages(&self, region: Rect) -> Vec<String> {
        stages(self.input.stages(), Some("pad"), region, self.size)
    }
}
