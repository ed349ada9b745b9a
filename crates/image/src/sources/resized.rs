//! An image at another size.

use std::ops::Range;
use std::sync::Arc;

use headrace_engine::runtime::activity;
use headrace_engine::{DType, Lazy, Result};

use super::warped::resample;
use super::{Back, Mapping, Source, stages};
use crate::convert::cast;
use crate::geometry::{Matrix, Size};
use crate::lazy::Image;
use crate::pixels::convolve::convolve;
use crate::pixels::weights::{Axis, Filter, Method, Weights};
use crate::pixels::{Raster, Rect, with_size};

/// A JPEG is decoded at reduced scale only while that leaves this many pixels for each pixel of
/// the result, along both axes. With fewer, the reduction's square filter shows.
const SPARE_PIXELS: f64 = 1.6;

struct Resized {
    input: Image,
    /// Down and across, the start and the length of the stretch of the input that is shown.
    window: [(f64, f64); 2],
    size: Size,
    filter: Filter,
    reduction: usize,
}

/// Keeps the dtype. Unless `exact`, a JPEG that shrinks enough is decoded at reduced scale, and
/// the resize joins the run of geometric steps that made its input.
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
    if !exact
        && is_plain_bilinear(filter, [height as f64, width as f64], size)
        && let Some(run) = input.mapping().filter(|run| run.warps)
    {
        let back = Back::Matrix(Matrix::resizing(size, input.size()));
        return Ok(resample(&input, run.then(back, input.size(), None), size));
    }
    let dtype = input.dtype();
    if filter.method != Method::Nearest && !matches!(dtype, DType::U8 | DType::F32 | DType::F64) {
        let float = if dtype.size() <= 2 { DType::F32 } else { DType::F64 };
        return cast(resize(cast(input, float)?, size, filter, exact)?, dtype);
    }
    let window = [(0.0, height as f64), (0.0, width as f64)];
    Ok(input.derive(Resized::new(input.clone(), window, size, filter, exact), size))
}

/// Whether the resize blends four pixels as a warp does. One that shrinks needs a wider filter.
fn is_plain_bilinear(filter: Filter, [height, width]: [f64; 2], size: Size) -> bool {
    filter.method == Method::Bilinear && height <= size.0 as f64 && width <= size.1 as f64
}

/// The image's pixels at these rows and columns, which never go back.
pub fn gather(input: &Image, rows: &[usize], columns: &[usize]) -> Result<Raster> {
    let (top, left) = (rows[0], columns[0]);
    let (height, width) = (rows[rows.len() - 1] + 1 - top, columns[columns.len() - 1] + 1 - left);
    let input = input.clone().crop(Rect { top, left, height, width }).render()?;
    let _span = activity::span("resize");
    let (size, columns) = (input.pixel_size, Vec::from_iter(columns.iter().map(|x| x - left)));
    Raster::build((rows.len(), columns.len()), size, |out| {
        let len = columns.len() * size;
        for (y, row) in rows.iter().enumerate() {
            if y > 0 && rows[y - 1] == *row {
                out.copy_within((y - 1) * len..y * len, y * len);
                continue;
            }
            let (from, to) = (input.row(row - top), &mut out[y * len..][..len]);
            with_size!(size, N => pick::<N>(from, &columns, to), _ => {
                for (to, column) in to.chunks_exact_mut(size).zip(&columns) {
                    to.copy_from_slice(&from[column * size..][..size]);
                }
            });
        }
        Ok(())
    })
}

fn pick<const SIZE: usize>(from: &[u8], columns: &[usize], to: &mut [u8]) {
    let pixels = from.as_chunks::<SIZE>().0;
    for (to, &column) in to.as_chunks_mut::<SIZE>().0.iter_mut().zip(columns) {
        *to = pixels[column];
    }
}

impl Resized {
    fn new(input: Image, window: [(f64, f64); 2], size: Size, filter: Filter, exact: bool) -> Self {
        let averages =
            filter.method == Method::Area || filter.antialias && filter.method != Method::Nearest;
        let shrink = (window[0].1 / size.0 as f64).min(window[1].1 / size.1 as f64);
        let spare = if averages && !exact { (shrink / SPARE_PIXELS) as usize } else { 1 };
        let reduction = input.choose_reduction(spare);
        Self { input, window, size, filter, reduction }
    }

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
        let shown = |axis: Axis, (start, len): (f64, f64)| {
            let reduction = self.reduction as f64;
            Axis { start: axis.start + start / reduction, len: len / reduction, ..axis }
        };
        let (down, across) = (shown(down, self.window[0]), shown(across, self.window[1]));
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

    /// Two resizes are one, unless the first loses detail that the second would have shown.
    fn resized(&self, region: Rect, size: Size, filter: Filter) -> Option<Arc<dyn Source>> {
        let narrowed =
            |(start, len): (f64, f64), pixels: usize, first: usize, count: usize, wanted| {
                let scale = len / pixels as f64;
                let keeps_detail = scale <= 1.0 || wanted <= count;
                keeps_detail.then_some((start + first as f64 * scale, count as f64 * scale))
            };
        let window = [
            narrowed(self.window[0], self.size.0, region.top, region.height, size.0)?,
            narrowed(self.window[1], self.size.1, region.left, region.width, size.1)?,
        ];
        let is_smooth = |it: Filter| it.antialias && it.method != Method::Nearest;
        (is_smooth(filter) && is_smooth(self.filter) && filter.method == self.filter.method)
            .then(|| Arc::new(Self::new(self.input.clone(), window, size, filter, false)) as _)
    }

    fn mapping(&self) -> Option<Mapping> {
        let [(top, height), (left, width)] = self.window;
        is_plain_bilinear(self.filter, [height, width], self.size).then(|| {
            let scale = Matrix::scale(width / self.size.1 as f64, height / self.size.0 as f64);
            let back = Back::Matrix(scale.then(Matrix::shift(left, top)));
            Mapping::of(self.input.clone()).then(back, self.input.size(), None)
        })
    }

    fn held_bytes(&self) -> usize {
        self.input.held_bytes()
    }

    fn stages(&self, region: Rect) -> Vec<String> {
        stages(self.input.stages(), Some("resize"), region, self.size)
    }
}
