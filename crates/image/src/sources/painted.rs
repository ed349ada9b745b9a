//! An image with rectangles painted over it.

use headrace_engine::{Lazy, Result, Tensor};

use super::{Source, stages};
use crate::lazy::Image;
use crate::pixels::{Raster, Rect};

struct Painted {
    input: Image,
    patches: Vec<(Rect, Tensor)>,
}

/// Each patch has the rows of its rectangle, or one row that repeats. It is painted where the
/// image is written, so painting costs no copy.
pub fn paint(input: Image, patches: Vec<(Rect, Tensor)>) -> Image {
    input.derive(Painted { input: input.clone(), patches }, input.size())
}

impl Source for Painted {
    fn render(&self, region: Rect, _reduction: usize) -> Result<Raster> {
        Raster::build(region.size(), self.input.pixel_size(), |out| self.write(region, out))
    }

    fn write(&self, region: Rect, out: &mut [u8]) -> Result<()> {
        self.input.clone().crop(region).write(out)?;
        let size = self.input.pixel_size();
        for (place, patch) in &self.patches {
            let Some(part) = place.overlap(region) else { continue };
            let (from, to, len) = (part.within(*place), part.within(region), part.width * size);
            let paints = patch.bytes().chunks(patch.row_size()).cycle().skip(from.top);
            let rows = out.chunks_exact_mut(region.width * size).skip(to.top).take(to.height);
            for (row, paint) in rows.zip(paints) {
                row[to.left * size..][..len].copy_from_slice(&paint[from.left * size..][..len]);
            }
        }
        Ok(())
    }

    fn held_bytes(&self) -> usize {
        let patches = self.patches.iter().map(|(_, patch)| patch.bytes().len());
        self.input.held_bytes() + patches.sum::<usize>()
    }

    fn stages(&self, region: Rect) -> Vec<String> {
        stages(self.input.stages(), Some("erase"), region, self.input.size())
    }
}
