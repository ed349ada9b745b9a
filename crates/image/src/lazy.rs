//! The promise of an image: a source of pixels, and what is still to be done to them.

use std::any::Any;
use std::sync::Arc;

use headrace_engine::runtime::activity;
use headrace_engine::{
    AxisSlice, DType, Error, Lazy, Result, Shape, Table, Tensor, Value, View, shape_text,
};

use crate::geometry::Matrix;
use crate::pixels::emit::{Finish, emit};
use crate::pixels::transpose::transpose;
use crate::pixels::weights::{Axis, Filter};
use crate::pixels::{Orientation, Raster, Rect};
use crate::sources::{Back, Mapping, Source};

/// The order of the array's axes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Axes {
    /// Height and width, with one channel that has no axis.
    Plane,
    ChannelsLast,
    ChannelsFirst,
}

/// In order: a region of the source is turned, its channels are picked, and its items looked up.
#[derive(Clone)]
pub struct Image {
    source: Arc<dyn Source>,
    stored: DType,
    /// How many times smaller than its true size the source is taken; `region` is in those pixels.
    reduction: usize,
    region: Rect,
    orientation: Orientation,
    picks: Option<Shape>,
    channels: usize,
    /// Of shape `(channels, 256)` or `(1, 256)`.
    table: Option<Arc<Table>>,
    axes: Axes,
    shape: Shape,
}

impl Image {
    pub fn new(source: impl Source, dtype: DType, size: (usize, usize), channels: usize) -> Self {
        Self {
            source: Arc::new(source),
            stored: dtype,
            reduction: 1,
            region: Rect::whole(size),
            orientation: Orientation::UPRIGHT,
            picks: None,
            channels,
            table: None,
            axes: Axes::ChannelsLast,
            shape: Shape::from_slice(&[size.0, size.1, channels]),
        }
    }

    /// An image of another size, with this one's dtype, channels and rank.
    pub fn derive(&self, source: impl Source, size: (usize, usize)) -> Self {
        Self { axes: self.axes, ..Self::new(source, self.dtype(), size, self.channels) }.reshaped()
    }

    /// Takes an array of shape `(height, width, channels)` or `(height, width)`.
    pub fn of(value: &Value) -> Result<Self> {
        if let Value::Lazy(lazy) = value
            && let Some(image) = lazy.downcast::<Self>()
            && image.axes != Axes::ChannelsFirst
        {
            return Ok(image.clone());
        }
        let tensor = value.to_tensor()?;
        let (size, channels, axes) = match *tensor.shape() {
            [height, width] => ((height, width), 1, Axes::Plane),
            [height, width, channels] => ((height, width), channels, Axes::ChannelsLast),
            _ => return Err(value.is_not("an image of shape (height, width, channels)")),
        };
        if tensor.count() == 0 {
            let shape = shape_text(tensor.shape());
            return Err(Error::data(format!("the image of shape {shape} has no pixels")));
        }
        Ok(Self { axes, ..Self::new(tensor.clone(), tensor.dtype(), size, channels) }.reshaped())
    }

    fn reshaped(mut self) -> Self {
        let ((height, width), channels) = (self.size(), self.channels);
        self.shape = match self.axes {
            Axes::Plane => Shape::from_slice(&[height, width]),
            Axes::ChannelsLast => Shape::from_slice(&[height, width, channels]),
            Axes::ChannelsFirst => Shape::from_slice(&[channels, height, width]),
        };
        self
    }

    pub fn size(&self) -> (usize, usize) {
        self.orientation.swap(self.region.size())
    }

    pub fn channels(&self) -> usize {
        self.channels
    }

    pub fn pixel_size(&self) -> usize {
        self.channels * self.dtype().size()
    }

    /// `part` must lie within the image, and not be empty.
    pub fn crop(mut self, part: Rect) -> Self {
        self.region = self.orientation.source_of(part, self.region);
        self.reshaped()
    }

    pub fn orient(mut self, orientation: Orientation) -> Self {
        self.orientation = self.orientation.then(orientation);
        self.reshaped()
    }

    /// Makes channel `i` what channel `picks[i]` was.
    pub fn pick(mut self, picks: &[usize]) -> Result<Self> {
        if picks.iter().copied().eq(0..self.channels) {
            return Ok(self);
        }
        if let Some(table) = self.table.as_mut().filter(|table| table.items().shape()[0] > 1) {
            *table = Arc::new(Table::new(table.items().gather(picks)?));
        }
        let stored = |&pick: &usize| self.picks.as_ref().map_or(pick, |earlier| earlier[pick]);
        self.picks = Some(picks.iter().map(stored).collect());
        self.channels = picks.len();
        Ok(self.with_channel_axis())
    }

    pub fn with_channel_axis(mut self) -> Self {
        if self.axes == Axes::Plane {
            self.axes = Axes::ChannelsLast;
        }
        self.reshaped()
    }

    /// `table` has 256 items for each channel, and the image must be plain bytes.
    pub fn with_table(self, table: Tensor) -> Self {
        debug_assert!(self.stored == DType::U8 && self.table.is_none());
        Self { table: Some(Arc::new(Table::new(table))), ..self }
    }

    /// Looks each byte up in `table`, after any table that the image has.
    pub fn looked_up(self, table: Arc<Table>) -> Self {
        debug_assert!(self.dtype() == DType::U8);
        let plain = if self.table.is_some() {
            self.derive(Finished(self.clone()), self.size())
        } else {
            self
        };
        Self { table: Some(table), ..plain }
    }

    pub fn channels_first(self) -> Self {
        Self { axes: Axes::ChannelsFirst, ..self }.reshaped()
    }

    /// Whether the source's pixels are this image's as they are.
    fn is_plain(&self) -> bool {
        self.orientation == Orientation::UPRIGHT && self.picks.is_none() && self.table.is_none()
    }

    pub fn is_in_memory(&self) -> bool {
        (&*self.source as &dyn Any).is::<Tensor>()
    }

    /// The run of geometric steps that this image ends, if further steps may join it.
    pub fn mapping(&self) -> Option<Mapping> {
        (self.picks.is_none() && self.table.is_none()).then_some(())?;
        let run = self.source.mapping().filter(|run| run.stages.len() < Mapping::MOST_STAGES)?;
        let Self { region, orientation, .. } = *self;
        let back = orientation.matrix(region.size()).inverse()?;
        let back = back.then(Matrix::shift(region.left as f64, region.top as f64));
        Some(run.then(Back::Matrix(back), (region.bottom(), region.right()), None))
    }

    /// The pixels, without a copy if they are just an array's.
    pub fn into_tensor(self) -> Result<Tensor> {
        match (&*self.source as &dyn Any).downcast_ref::<Tensor>() {
            Some(tensor) if self.is_plain() && tensor.shape() == self.shape() => Ok(tensor.clone()),
            _ => (&self as &dyn Lazy).compute(),
        }
    }

    /// The one channel that all of this image's channels repeat, as in a grey file read as RGB.
    pub fn repeated_channel(&self) -> Option<Self> {
        let picks = self.picks.as_ref().filter(|picks| picks.len() > 1 && self.table.is_none())?;
        let repeats = picks.iter().all(|&pick| pick == picks[0]);
        repeats.then(|| self.clone().pick(&[0]).ok())?
    }

    /// The image at another size, if its source offers that. See [`Source::resized`].
    pub fn resized_by_source(&self, size: (usize, usize), filter: Filter) -> Option<Self> {
        (self.table.is_none() && self.reduction == 1).then_some(())?;
        let size = self.orientation.swap(size);
        let source = self.source.resized(self.region, size, filter)?;
        Some(Self { source, region: Rect::whole(size), ..self.clone() }.reshaped())
    }

    /// The greatest reduction that the source offers for this image.
    pub fn most_reduction(&self) -> usize {
        if self.table.is_none() { self.source.most_reduction() } else { 1 }
    }

    /// The reduction to ask for, if the image could be `spare` times smaller.
    pub fn choose_reduction(&self, spare: usize) -> usize {
        self.source.choose_reduction(1 << spare.clamp(1, self.most_reduction()).ilog2())
    }

    /// The reduced pixels that cover the image, and where it lies in them, down and across.
    pub fn reduced(&self, reduction: usize) -> (Self, Axis, Axis) {
        let Self { region, orientation, .. } = *self;
        let cover = |start: usize, len: usize, flipped: bool| {
            let (first, end) = (start / reduction, (start + len).div_ceil(reduction));
            let skipped = if flipped { end * reduction - start - len } else { start % reduction };
            let [start, len] = [skipped, len].map(|pixels| pixels as f64 / reduction as f64);
            (first, Axis { pixels: end - first, start, len, reduction })
        };
        let flipped = orientation.swap((orientation.up_down, orientation.left_right));
        let (top, down) = cover(region.top, region.height, flipped.0);
        let (left, across) = cover(region.left, region.width, flipped.1);
        let region = Rect { top, left, height: down.pixels, width: across.pixels };
        let (down, across) = orientation.swap((down, across));
        (Self { reduction, region, ..self.clone() }.reshaped(), down, across)
    }

    /// The finished pixels, channels last.
    pub fn render(&self) -> Result<Raster> {
        let raster = self.source.render(self.region, self.reduction)?;
        let picked = self.picks.is_some() && raster.pixel_size * self.channels > self.stored.size();
        if self.orientation == Orientation::UPRIGHT && !picked && self.table.is_none() {
            return Ok(raster);
        }
        Raster::build(self.size(), self.pixel_size(), |out| self.finish(raster, false, out))
    }

    fn finish(&self, raster: Raster, planar: bool, out: &mut [u8]) -> Result<()> {
        let _span = activity::span("convert");
        let finish = Finish {
            orientation: self.orientation,
            item_size: self.stored.size(),
            picks: self.picks.as_deref(),
            table: self.table.as_deref(),
            planar,
        };
        emit(raster, &finish, out)
    }

    fn channel_axis(&self) -> Option<usize> {
        match self.axes {
            Axes::Plane => None,
            Axes::ChannelsLast => Some(2),
            Axes::ChannelsFirst => Some(0),
        }
    }

    /// Passes the table through `function`, laid out as an image of 256 by 1 pixels.
    fn map_table(
        &self,
        rows: usize,
        function: &dyn Fn(Tensor) -> Result<Tensor>,
    ) -> Result<Tensor> {
        let identity = || Tensor::from_slice(&[1, 256], &Table::IDENTITY);
        let mut table = self.table.as_ref().map_or_else(identity, |it| Ok(it.items().clone()))?;
        if table.shape()[0] < rows {
            table = table.gather(&vec![0; rows])?;
        }
        let rows = table.shape()[0];
        let table = match self.axes {
            Axes::Plane => table.reshape(&[256, 1])?,
            Axes::ChannelsLast => transposed(&table)?.reshape(&[256, 1, rows])?,
            Axes::ChannelsFirst => table.reshape(&[rows, 256, 1])?,
        };
        let mapped = function(table.clone())?;
        if mapped.shape() != table.shape() {
            return Err(Error::internal("the function changed the table's shape"));
        }
        match self.axes {
            Axes::ChannelsLast => transposed(&mapped.reshape(&[256, rows])?),
            _ => mapped.reshape(&[rows, 256]),
        }
    }

    fn slice(&self, slices: &[AxisSlice]) -> Option<Self> {
        let (down, across, channels) = match (self.axes, slices) {
            (Axes::Plane, &[down, across]) => (down, across, None),
            (Axes::ChannelsLast, &[down, across, channels])
            | (Axes::ChannelsFirst, &[channels, down, across]) => (down, across, Some(channels)),
            _ => return None,
        };
        if slices.iter().any(|slice| slice.len == 0) {
            return None;
        }
        let first = |slice: AxisSlice| match slice.step {
            1 => Some(slice.start),
            -1 => Some(slice.start + 1 - slice.len),
            _ => None,
        };
        let part =
            Rect { top: first(down)?, left: first(across)?, height: down.len, width: across.len };
        let flips =
            Orientation { transposed: false, up_down: down.step < 0, left_right: across.step < 0 };
        let image = self.clone().crop(part).orient(flips);
        let Some(AxisSlice { start, len, step }) = channels else { return Some(image) };
        let picks: Shape = (0..len as isize).map(|i| start.wrapping_add_signed(i * step)).collect();
        image.pick(&picks).ok()
    }

    fn permute(&self, order: &[usize]) -> Option<Self> {
        // Height is 0, width 1 and channels 2, whatever the present order.
        let meaning = if self.axes == Axes::ChannelsFirst { [2, 0, 1] } else { [0, 1, 2] };
        let order: Shape = order.iter().map(|&axis| meaning[axis]).collect();
        let (axes, first) = match order[..] {
            [first, _] => (Axes::Plane, first),
            [first, _, 2] => (Axes::ChannelsLast, first),
            [2, first, _] => (Axes::ChannelsFirst, first),
            _ => return None,
        };
        let orientation = Orientation { transposed: first == 1, ..Orientation::UPRIGHT };
        Some(Self { axes, ..self.clone() }.orient(orientation))
    }
}

fn transposed(matrix: &Tensor) -> Result<Tensor> {
    let (rows, columns, dtype) = (matrix.shape()[0], matrix.shape()[1], matrix.dtype());
    if rows == 1 || columns == 1 {
        return matrix.reshape(&[columns, rows]);
    }
    Tensor::build_bytes(dtype, &[columns, rows], |to| {
        transpose(matrix.bytes(), matrix.row_size(), (rows, columns), dtype.size(), to);
        Ok(())
    })
}

/// An image with all its steps done, for further ones to start from.
struct Finished(Image);

impl Source for Finished {
    fn render(&self, region: Rect, _reduction: usize) -> Result<Raster> {
        self.0.clone().crop(region).render()
    }

    fn held_bytes(&self) -> usize {
        self.0.held_bytes()
    }

    fn stages(&self, _region: Rect) -> Vec<String> {
        self.0.stages()
    }
}

impl From<Image> for Value {
    fn from(image: Image) -> Self {
        Self::Lazy(Arc::new(image))
    }
}

impl Lazy for Image {
    fn dtype(&self) -> DType {
        self.table.as_ref().map_or(self.stored, |table| table.items().dtype())
    }

    fn shape(&self) -> &[usize] {
        &self.shape
    }

    fn write(&self, out: &mut [u8]) -> Result<()> {
        if self.is_plain() && self.reduction == 1 && self.axes != Axes::ChannelsFirst {
            return self.source.write(self.region, out);
        }
        let raster = self.source.render(self.region, self.reduction)?;
        self.finish(raster, self.axes == Axes::ChannelsFirst, out)
    }

    fn held_bytes(&self) -> usize {
        self.source.held_bytes()
            + self.table.as_ref().map_or(0, |table| table.items().bytes().len())
    }

    fn stages(&self) -> Vec<String> {
        let mut stages = self.source.stages(self.region);
        let Orientation { transposed, up_down, left_right } = self.orientation;
        let ours = [
            (transposed, "transpose".to_owned()),
            (up_down || left_right, "flip".to_owned()),
            (self.picks.is_some(), "pick channels".to_owned()),
            (self.table.is_some(), format!("convert to {}", self.dtype())),
            (self.axes == Axes::ChannelsFirst, "channels first".to_owned()),
        ];
        stages.extend(ours.into_iter().filter_map(|(done, stage)| done.then_some(stage)));
        stages
    }

    fn map_items(
        &self,
        operands: &[&[usize]],
        function: &dyn Fn(Tensor) -> Result<Tensor>,
    ) -> Option<Value> {
        if self.stored != DType::U8 {
            return None;
        }
        let mut rows = 1;
        for shape in operands {
            let skipped = self.shape.len().checked_sub(shape.len())?;
            for (axis, &len) in shape.iter().enumerate().filter(|(_, len)| **len != 1) {
                let is_per_channel = Some(skipped + axis) == self.channel_axis();
                rows = (is_per_channel && len == self.channels).then_some(len)?;
            }
        }
        // A failure may come from a value that the image does not hold, so it only declines.
        let table = Table::new(self.map_table(rows, function).ok()?);
        Some(Self { table: Some(Arc::new(table)), ..self.clone() }.into())
    }

    fn map_items_like(&self, before: &dyn Lazy, after: &dyn Lazy) -> Option<Value> {
        let (before, after) = (before.downcast::<Self>()?, after.downcast::<Self>()?);
        let form =
            |it: &Self| (it.stored, it.shape.clone(), it.axes, it.table.as_ref().map(Arc::as_ptr));
        (form(self) == form(before) && Arc::ptr_eq(&before.source, &after.source))
            .then(|| Self { table: after.table.clone(), ..self.clone() }.into())
    }

    fn view(&self, view: View<'_>) -> Option<Value> {
        match view {
            View::Slice(slices) => self.slice(slices),
            View::Transpose(order) => self.permute(order),
        }
        .map(Value::from)
    }
}
