//! An image at another size.

use std::ops::Range;

use headrace_engine::runtime::activity;
use headrace_engine::{DType, Lazy, Result};

use super::{Source, stages};
use crate::convert::cast;
use crate::lazy::Image;
use crate::pixels::convolve::convolve;
use crate::pixels::weights::{Filter, Method, Weights};
use crate::pixels::{Raster, Rect, with_size};

/// A JPEG is decoded at reduced scale only while that leaves this many pixels for each pixel of
/// the result, along both axes. With fewer, the reduction's square filter shows.
const SPARE_PIXELS: f64 = 1.6;

struct Resized {
    input: Image,
    size: (usize, usize),
    filter: Filter,
    reduction: usize,
}

/// Keeps the dtype. Unless `exact`, a JPEG that shrinks enough is decoded at reduced scale.
pub fn resize(input: Image, size: (usize, usize), filter: Filter, exact: bool) -> Result<Image> {
    let (height, width) = input.size();
    if size == (height, width) {
        return Ok(input);
    }
    if let Some(grey) = input.repeated_channel() {
        return resize(grey, size, filter, exact)?.pick(&vec![0; input.channels()]);
    }
    if !exact && let Some(resized) = input.resized_by_source(size, filter) {
        return Ok(resized);
    }
    let dtype = input.dtype();
    if filter.method != Method::Nearest && !matches!(dtype, DType::U8 | DType::F32 | DType::F64) {
        let float = if dtype.size() <= 2 { DType::F32 } else { DType::F64 };
        return cast(resize(cast(input, float)?, size, filter, exact)?, dtype);
    }
    let averages =
        filter.method == Method::Area || filter.antialias && filter.method != Method::Nearest;
    let shrink = (height as f64 / size.0 as f64).min(width as f64 / size.1 as f64);
    let spare = if averages && !exact { (shrink / SPARE_PIXELS) as usize } else { 1 };
    let reduction = 1 << spare.clamp(1, input.most_reduction()).ilog2();
    Ok(input.derive(Resized { input: input.clone(), size, filter, reduction }, size))
}

/// The image's pixels at these rows and columns, which never go back.
pub fn gather(input: &Image, rows: &[usize], columns: &[usize]) -> Result<Raster> {
    let (top, left) = (rows[0], columns[0]);
    let (height, width) = (rows[rows.len() - 1] + 1 - top, columns[columns.len() - 1] + 1 - left);
    let input = input.clone().crop(Rect { top, left, height, width }).render()?;
    let _span = activity::span("resize");
    #[inline(always)]
    fn pick(from: &[u8], columns: &[usize], size: usize, to: &mut [u8]) {
        for (to, column) in to.chunks_exact_mut(size).zip(columns) {
            to.copy_from_slice(&from[(column - columns[0]) * size..][..size]);
        }
    }
    let size = input.pixel_size;
    Raster::build((rows.len(), columns.len()), size, |out| {
        for (to, row) in out.chunks_exact_mut(columns.len() * size).zip(rows) {
            let from = input.row(row - top);
            with_size!(size, N => pick(from, columns, N, to), _ => pick(from, columns, size, to));
        }
        Ok(())
    })
}

impl Resized {
    fn render_nearest(&self, region: Rect) -> Result<Raster> {
        let nearest = |wanted: Range<usize>, from: usize, to: usize| -> Vec<usize> {
            wanted.map(|position| (2 * position + 1) * from / (2 * to)).collect()
        };
        let (height, width) = self.input.size();
        let rows = nearest(region.top..region.bottom(), height, self.size.0);
        let columns = nearest(region.left..region.right(), width, self.size.1);
        gather(&self.input, &rows, &columns)
    }
}

impl Source for Resized {
    fn render(&self, region: Rect, _reduction: usize) -> Result<Raster> {
        let Self { size, filter, .. } = *self;
        if filter.method == Method::Nearest {
            return self.render_nearest(region);
        }
        let _span = activity::span("resize");
        let (input, down, across) = self.input.reduced(self.reduction);
        let mut down = Weights::resizing(down, size.0, region.top..region.bottom(), filter);
        let mut across = Weights::resizing(across, size.1, region.left..region.right(), filter);
        let (rows, columns) = (down.trim(), across.trim());
        let used =
            Rect { top: rows.start, left: columns.start, height: rows.len(), width: columns.len() };
        let input = input.crop(used).render()?;
        match self.input.dtype() {
            DType::U8 => convolve::<u8>(&input, &down, &across),
            DType::F32 => convolve::<f32>(&input, &down, &across),
            _ => convolve::<f64>(&input, &down, &across),
        }
    }

    fn held_bytes(&self) -> usize {
        self.input.held_bytes()
    }

    fn stages(&self, region: Rect) -> Vec<String> {
        stages(self.input.stages(), Some("resize"), region, self.size)
    }
}
