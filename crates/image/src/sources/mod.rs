//! Where a lazy image's pixels come from. The decoders in `codecs` are sources too.

mod mapping;
mod padded;
mod painted;
mod resized;
mod shared;
mod warped;

use std::any::Any;
use std::sync::Arc;

use headrace_engine::runtime::activity;
use headrace_engine::{Result, Tensor};
pub use mapping::{Back, Mapping, Stage};
pub use padded::{collage, pad};
pub use painted::paint;
pub use resized::{gather, resize};
pub use shared::{Views, share};
pub use warped::warp;

use crate::pixels::weights::Filter;
use crate::pixels::{Raster, Rect};

pub trait Source: Any + Send + Sync {
    /// The pixels of `region`, which lies within the source once that is `reduction` times
    /// smaller. A pixel's value never depends on the region that it is asked for in.
    fn render(&self, region: Rect, reduction: usize) -> Result<Raster>;

    /// Like `render` at full size, into packed rows.
    fn write(&self, region: Rect, out: &mut [u8]) -> Result<()> {
        let raster = self.render(region, 1)?;
        let _span = activity::span("convert");
        let rows = out.chunks_exact_mut(raster.row_size()).enumerate();
        rows.for_each(|(y, to)| to.copy_from_slice(raster.row(y)));
        Ok(())
    }

    /// The source as a run of geometric steps, if it ends one that further steps may join.
    fn mapping(&self) -> Option<Mapping> {
        None
    }

    /// A power of two. `render` is given that or a smaller one.
    fn most_reduction(&self) -> usize {
        1
    }

    /// The reduction for a view that is being planned, and could do with `wanted`.
    fn choose_reduction(&self, wanted: usize) -> usize {
        wanted
    }

    /// A source of `region` at another size, if this one can make that more cheaply than by
    /// rendering it. The pixels may differ a little from those.
    fn resized(
        &self,
        _region: Rect,
        _size: (usize, usize),
        _filter: Filter,
    ) -> Option<Arc<dyn Source>> {
        None
    }

    fn held_bytes(&self) -> usize;

    /// What rendering `region` takes, for `explain`.
    fn stages(&self, region: Rect) -> Vec<String>;
}

impl Source for Tensor {
    fn render(&self, region: Rect, _reduction: usize) -> Result<Raster> {
        Ok(Raster::of(self.clone()).crop(region))
    }

    fn held_bytes(&self) -> usize {
        self.bytes().len()
    }

    fn stages(&self, region: Rect) -> Vec<String> {
        stages(Vec::new(), None, region, (self.shape()[0], self.shape()[1]))
    }
}

/// The `earlier` stages, then `stage`, then a crop if `region` is less than `size`.
pub fn stages(
    mut earlier: Vec<String>,
    stage: Option<&str>,
    region: Rect,
    size: (usize, usize),
) -> Vec<String> {
    let crop = (region.size() != size).then_some("crop");
    earlier.extend(stage.into_iter().chain(crop).map(String::from));
    earlier
}
