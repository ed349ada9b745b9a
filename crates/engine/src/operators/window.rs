//! `window` and `sliding_window`: stretches of the input, as datasets or as arrays.

use std::num::NonZeroU64;

use serde::{Deserialize, Serialize};

use super::staged::forced;
use crate::data::stack::stack_chunk;
use crate::resume::spans::{Spanner, Spans};
use crate::resume::{Bookmark, History, Wanted, count_to};
use crate::runtime::{ReadAhead, activity, replay};
use crate::{
    Cardinality, Chunk, Column, Id, Operator, Parts, Pass, Plan, Properties, Result, Spec, Stream,
    Task, Value,
};

/// Tells a window's id from that of its first element.
const WINDOW_BRANCH: u64 = 0x51de;

crate::parameters! {
    #[derive(Serialize)]
    pub struct Window as "window" {
        size: NonZeroU64,
        shift: NonZeroU64,
        stride: NonZeroU64 = NonZeroU64::MIN,
        drop_remainder: bool = false,
    }
}

crate::parameters! {
    #[derive(Serialize)]
    pub struct SlidingWindow as "sliding_window" {
        size: NonZeroU64,
        shift: NonZeroU64 = NonZeroU64::MIN,
        stride: NonZeroU64 = NonZeroU64::MIN,
        drop_remainder: bool = true,
    }
}

/// Runs a [`Window`] or, if `STACKED`, a [`SlidingWindow`].
#[derive(Clone, Copy)]
pub struct Windows<const STACKED: bool> {
    size: NonZeroU64,
    shift: NonZeroU64,
    stride: NonZeroU64,
    drop_remainder: bool,
}

impl<'de, const STACKED: bool> Deserialize<'de> for Windows<STACKED> {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        if STACKED {
            let SlidingWindow { size, shift, stride, drop_remainder } =
                Deserialize::deserialize(deserializer)?;
            return Ok(Self { size, shift, stride, drop_remainder });
        }
        let Window { size, shift, stride, drop_remainder } =
            Deserialize::deserialize(deserializer)?;
        Ok(Self { size, shift, stride, drop_remainder })
    }
}

impl<const STACKED: bool> crate::Parameters for Windows<STACKED> {
    const NAME: &'static str = if STACKED { SlidingWindow::NAME } else { Window::NAME };

    fn signature() -> crate::Signature {
        if STACKED { SlidingWindow::signature() } else { Window::signature() }
    }

    fn with_arguments(&self, computed: &dyn Fn(&str) -> Option<Value>) -> Result<Self> {
        let Self { size, shift, stride, drop_remainder } = *self;
        let Window { size, shift, stride, drop_remainder } =
            Window { size, shift, stride, drop_remainder }.with_arguments(computed)?;
        Ok(Self { size, shift, stride, drop_remainder })
    }
}

/// Where a window lies in a chunk: its first row, and how many it has.
type Place = (usize, usize);

impl<const STACKED: bool> Windows<STACKED> {
    /// The distance from a full window's first element to just past its last.
    fn span(self) -> u64 {
        (self.size.get() - 1).saturating_mul(self.stride.get()).saturating_add(1)
    }

    /// Whether an element is in two windows, which interleaved ones avoid.
    fn overlaps(self) -> bool {
        let (mut common, mut rest) = (self.shift.get(), self.stride.get());
        while rest > 0 {
            (common, rest) = (rest, common % rest);
        }
        self.shift.get() / common < self.size.get()
    }

    fn start(self, window: u64) -> u64 {
        window.saturating_mul(self.shift.get())
    }

    /// How many full windows `len` elements make.
    fn full(self, len: u64) -> u64 {
        len.checked_sub(self.span()).map_or(0, |room| room / self.shift + 1)
    }

    fn count(self, len: u64) -> u64 {
        if self.drop_remainder { self.full(len) } else { len.div_ceil(self.shift.get()) }
    }

    /// How many elements a window has, if the input has `len`.
    fn rows(self, window: u64, len: u64) -> usize {
        (len - self.start(window)).div_ceil(self.stride.get()).min(self.size.get()) as usize
    }

    /// The windows at `places`, whose rows are `step` apart.
    fn cut(
        chunk: &Chunk,
        places: &[Place],
        step: usize,
        plan: &Plan,
        pass: &Pass,
    ) -> Result<Chunk> {
        let _span = activity::step(plan);
        let rows = |&(first, len): &Place| (0..len).map(move |index| first + index * step);
        let ids: Vec<Id> =
            places.iter().map(|place| chunk.ids[place.0].branch(WINDOW_BRANCH)).collect();
        if STACKED && is_dense(&chunk.column) && places.iter().all(|place| place.1 == places[0].1) {
            pass.check_fits(
                (chunk.column.held_bytes() / chunk.len()).saturating_mul(places[0].1),
                "a window",
            )?;
            let all = Vec::from_iter(places.iter().flat_map(rows));
            return Ok(Chunk {
                ids,
                column: fold(&chunk.column, &all, [places.len(), places[0].1])?,
            });
        }
        let windows = places.iter().map(|place| {
            let members = chunk.gather(&Vec::from_iter(rows(place)))?;
            if STACKED {
                return Ok(stack_chunk(members, pass)?.value);
            }
            let failed = members.column.failures().next().map(|(_, error)| error.clone());
            failed.map_or_else(|| as_datasets(members.column), |error| Ok(Value::Failed(error)))
        });
        Ok(Chunk { ids, column: Column::Rows(windows.collect::<Result<_>>()?) })
    }
}

pub(super) fn is_dense(column: &Column) -> bool {
    match column {
        Column::Nest(_, columns) => columns.iter().all(is_dense),
        other => other.as_dense().is_some(),
    }
}

/// The given rows of dense columns, with `shape` in place of the first axis.
fn fold(column: &Column, rows: &[usize], shape: [usize; 2]) -> Result<Column> {
    Ok(match column {
        Column::Nest(layout, columns) => Column::Nest(
            layout.clone(),
            columns.iter().map(|column| fold(column, rows, shape)).collect::<Result<_>>()?,
        ),
        Column::Dense(tensor) => {
            let is_run = rows.iter().copied().eq(rows[0]..rows[0] + rows.len());
            let picked = if is_run {
                tensor.rows(rows[0]..rows[0] + rows.len())
            } else {
                tensor.gather(rows)?
            };
            Column::Dense(picked.reshape(&[&shape, &tensor.shape()[1..]].concat())?)
        }
        _ => unreachable!("the columns were found to be dense"),
    })
}

/// A dataset for each leaf.
fn as_datasets(column: Column) -> Result<Value> {
    let column = match column {
        Column::Rows(_) | Column::Same(..) => Column::from_rows(column.into_rows()),
        by_leaf => by_leaf,
    };
    match column {
        Column::Nest(layout, columns) => {
            Ok(Value::Nest(layout, columns.into_iter().map(as_datasets).collect::<Result<_>>()?))
        }
        leaf => Ok(super::from_column("window", leaf)?.into()),
    }
}

fn datasets_spec(spec: Spec) -> Spec {
    match spec {
        Spec::Unknown => Spec::Unknown,
        Spec::Nest(layout, items) => {
            Spec::Nest(layout, items.into_iter().map(datasets_spec).collect())
        }
        leaf => Spec::Dataset(Box::new(leaf)),
    }
}

impl<const STACKED: bool> Operator for Windows<STACKED> {
    fn prepare(&mut self, parts: &Parts) -> Result<()> {
        parts.expect(1, 0)
    }

    /// Read in order, windows that overlap make each element once.
    fn properties(&self) -> Properties {
        Properties {
            sequential: self.shift.get() < self.span(),
            overlaps: self.overlaps(),
            ..Properties::default()
        }
    }

    fn cardinality(&self, plan: &Plan) -> Result<Cardinality> {
        Ok(plan.inputs[0].cardinality()?.map(|len| self.count(len)))
    }

    fn is_indexed(&self, plan: &Plan) -> Result<bool> {
        plan.inputs[0].is_indexed()
    }

    fn fetch(&self, plan: &Plan, positions: &[u64], pass: &Pass) -> Result<Chunk> {
        let input = &plan.inputs[0];
        let len = input.cardinality()?.known().unwrap_or(u64::MAX);
        let (mut wanted, mut places) = (Vec::new(), Vec::new());
        for &window in positions {
            let rows = self.rows(window, len);
            pass.check_fits(rows.saturating_mul(size_of::<Id>()), "a window")?;
            places.push((wanted.len(), rows));
            wanted.extend(
                (0..rows as u64).map(|index| self.start(window) + index * self.stride.get()),
            );
        }
        Self::cut(&input.fetch(&wanted, pass)?.force(), &places, 1, plan, pass)
    }

    fn stream(&self, plan: &Plan, pass: &Pass) -> Result<Box<dyn Stream>> {
        Ok(Box::new(Sliding {
            windows: *self,
            source: ReadAhead::new(
                forced(&plan.inputs[0], pass)?,
                plan.step.input_pace.clone(),
                pass,
            ),
            held: Chunk::from_iter([]),
            read: 0,
            next: 0,
            end: None,
            spanner: Spanner::default(),
            plan: plan.clone(),
            pass: pass.clone(),
        }))
    }

    fn spec(&self, plan: &Plan) -> Spec {
        let input = plan.inputs[0].spec();
        if STACKED {
            input.batched(self.drop_remainder.then_some(self.size.get() as usize))
        } else {
            datasets_spec(input)
        }
    }
}

struct Sliding<const STACKED: bool> {
    windows: Windows<STACKED>,
    source: ReadAhead,
    /// The last of the elements that have been read.
    held: Chunk,
    read: u64,
    /// The number of the next window.
    next: u64,
    end: Option<Result<()>>,
    spanner: Spanner,
    plan: Plan,
    pass: Pass,
}

impl<const STACKED: bool> Sliding<STACKED> {
    /// How many windows the elements so far make.
    fn available(&self) -> u64 {
        if matches!(self.end, Some(Ok(()))) {
            self.windows.count(self.read)
        } else {
            self.windows.full(self.read)
        }
    }

    /// Reads until the next window is whole, or the input ends. A gap ends it, since no window may span one.
    fn fill(&mut self) -> Result<()> {
        let start = self.windows.start(self.next);
        let kept = self.read.saturating_sub(start).min(self.held.len() as u64) as usize;
        let mut parts = vec![self.held.slice(self.held.len() - kept..self.held.len())];
        if start > self.read {
            self.read += self.source.skip(start - self.read)?;
            self.end = (self.read < start).then_some(Ok(()));
        }
        let mut bytes = 0;
        while self.end.is_none() && self.available() <= self.next {
            match self.source.chunk(usize::MAX) {
                Ok(Some(mut chunk)) => {
                    let gap = chunk.column.failures().find(|(_, error)| error.is_gap());
                    if let Some((row, gap)) = gap.map(|(row, gap)| (row, gap.clone())) {
                        (chunk, self.end) = (chunk.slice(0..row), Some(Err(gap)));
                    }
                    self.pass.check_fits(bytes, "a window")?;
                    bytes += chunk.held_bytes();
                    self.read += chunk.len() as u64;
                    parts.push(chunk);
                }
                end => self.end = Some(end.map(drop)),
            }
        }
        if matches!(self.end, Some(Ok(()))) {
            self.spanner.ended(self.read);
        }
        self.held = Chunk::concat(parts)?;
        Ok(())
    }
}

impl<const STACKED: bool> Stream for Sliding<STACKED> {
    fn next(&mut self, want: usize) -> Result<Option<Task>> {
        if self.end.is_none() && self.available() <= self.next {
            self.fill()?;
        }
        let (windows, first) = (self.windows, self.next);
        let count = self.available().saturating_sub(first).min(want as u64);
        if count == 0 {
            return self.end.clone().unwrap_or(Ok(())).map(|()| None);
        }
        self.next += count;
        let (from, base) = (windows.start(first), self.read - self.held.len() as u64);
        let to = windows.start(self.next - 1).saturating_add(windows.span()).min(self.read);
        let chunk = self.held.slice((from - base) as usize..(to - base) as usize);
        let places = Vec::from_iter(
            (first..self.next)
                .map(|window| ((windows.start(window) - from) as usize, windows.rows(window, to))),
        );
        let (plan, pass, step) =
            (self.plan.clone(), self.pass.clone(), windows.stride.get() as usize);
        Ok(Some(Task::new(places.len(), move || {
            Windows::<STACKED>::cut(&chunk, &places, step, &plan, &pass)
        })))
    }

    /// Goes straight to the last window to be skipped, to see whether it is there.
    fn skip(&mut self, count: u64) -> Result<u64> {
        let first = self.next;
        self.next = first.saturating_add(count.saturating_sub(1));
        Ok(if replay(self, count.min(1))? == 1 {
            count
        } else {
            self.available().saturating_sub(first).min(count)
        })
    }

    fn history(&mut self) -> History {
        let spans = Spans::new(self.windows.shift.get(), self.windows.span());
        self.spanner.history(spans, self.source.history())
    }

    fn seek(&mut self, bookmark: &Bookmark, wanted: &Wanted) -> Result<Chunk> {
        let Some(rows) = self.spanner.seek(&mut self.source, bookmark, wanted)? else {
            return count_to(self, 0, wanted);
        };
        (self.read, self.next) = (rows.wanted.next, wanted.next);
        self.held = rows.get(rows.spans.rows(self.next).start..self.read)?;
        let Self { windows, plan, pass, .. } = &*self;
        rows.each(&wanted.earlier, |chunk| {
            let (place, step) =
                ((0, windows.rows(0, chunk.len() as u64)), windows.stride.get() as usize);
            Ok(Windows::<STACKED>::cut(&chunk, &[place], step, plan, pass)?.get(0))
        })
    }
}
