//! Stacking elements into a batch. Each is written once, into its row, by the thread that made it.

use std::ptr::NonNull;
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use crate::sync::Mutex;

use super::{nulls, sounds};
use crate::runtime::{Pace, Pass, activity, pool};
use crate::{
    Buffer, Chunk, Column, DType, Element, Error, Id, Layout, Objects, Origin, Result, Shape, Spec,
    Task, Tensor, Value,
};

/// Tells a batch's id from that of its first element.
const BATCH_BRANCH: u64 = 0xba7c;

/// Runs `pieces`, in parallel, and stacks their elements. The batch fails if any of them does.
pub fn stack(pieces: Vec<Task>, pace: &Pace, pass: &Pass) -> Result<Element> {
    stack_as(pieces, &|| Spec::Unknown, pace, pass)
}

/// Like [`stack`]. The elements' `spec` says what a part stands for that is `None` in all of them.
pub fn stack_as(
    pieces: Vec<Task>,
    spec: &dyn Fn() -> Spec,
    pace: &Pace,
    pass: &Pass,
) -> Result<Element> {
    let rows = pieces.iter().map(Task::rows).sum();
    let batch = Batch { rows, slots: OnceLock::new(), pass };
    let mut next = 0;
    let placed = pieces.into_iter().map(|piece| {
        next += piece.rows();
        (next - piece.rows(), piece)
    });
    let add = |(offset, piece): (usize, Task)| {
        let (count, start) = (piece.rows(), Instant::now());
        let (added, busy) = pool::busy(|| batch.add(piece.run()?, offset, count));
        pace.record_wait(start.elapsed().saturating_sub(busy));
        pace.record(count, busy, added.as_ref().map_or(0, Added::bytes));
        added
    };
    let added = if pace.is_one_task(rows) {
        placed.map(add).collect()
    } else {
        pool::map(placed.collect(), add)
    };
    let outcomes = batch.add_rest(added.into_iter().collect::<Result<_>>()?, spec)?;
    let id = outcomes[0].first_id.branch(BATCH_BRANCH);
    Ok(Element { id, value: batch.finish(outcomes).map_err(|error| error.in_step("batch")).into() })
}

/// Stacks values that are at hand.
pub fn stack_chunk(chunk: Chunk, pass: &Pass) -> Result<Element> {
    stack(vec![Task::Ready(chunk)], &Pace::default(), pass)
}

/// The structure, types and shapes that all rows of a batch must share.
#[derive(Clone)]
enum Form {
    /// With its [mark](Origin::is_mark), if it has one.
    Array(DType, Shape, Origin),
    Objects(Shape),
    Nest(Layout, Vec<Form>),
}

impl Form {
    fn of(value: &Value) -> Self {
        let is_marked = value.is_clip() || value.origin().sample_rate().is_some();
        let mark = if is_marked { value.origin() } else { Origin::Native };
        match value {
            Value::Tensor(tensor) => Self::Array(tensor.dtype(), tensor.shape().into(), mark),
            Value::Lazy(lazy) => Self::Array(lazy.dtype(), lazy.shape().into(), mark),
            Value::Nest(layout, items) => {
                Self::Nest(layout.clone(), items.iter().map(Self::of).collect())
            }
            other => Self::Objects(other.shape().into()),
        }
    }

    fn has_sound(&self) -> bool {
        match self {
            Self::Array(.., mark) => mark.sample_rate().is_some(),
            Self::Objects(_) => false,
            Self::Nest(_, forms) => forms.iter().any(Self::has_sound),
        }
    }

    fn row_bytes(&self) -> usize {
        match self {
            Self::Array(dtype, shape, _) => dtype.size() * shape.iter().product::<usize>(),
            Self::Objects(_) => size_of::<Value>(),
            Self::Nest(_, forms) => forms.iter().map(Self::row_bytes).sum(),
        }
    }

    fn spec(&self) -> Spec {
        match self {
            Self::Array(dtype, shape, _) => Spec::array(*dtype, shape),
            Self::Objects(shape) => Spec::Leaf(
                Some(crate::LeafType::Object("a non-array".into())),
                Some(shape.iter().copied().map(Some).collect()),
            ),
            Self::Nest(layout, forms) => {
                Spec::Nest(layout.clone(), forms.iter().map(Self::spec).collect())
            }
        }
    }

    /// Says how `other` differs, naming the innermost part that does.
    fn check(&self, other: &Self, path: &str) -> Result<()> {
        let remedy = match (self, other) {
            (Self::Array(.., a), Self::Array(.., b))
                if let Some(error) = sounds::clash(*a, *b, path) =>
            {
                return Err(error);
            }
            (Self::Array(a, this, _), Self::Array(b, that, _)) if a == b && this == that => {
                return Ok(());
            }
            (Self::Objects(this), Self::Objects(that)) if this == that => return Ok(()),
            (Self::Nest(layout, these), Self::Nest(theirs, those))
                if these.len() == those.len() =>
            {
                if let Ok(those) = layout.arrange(theirs, those.iter().collect()) {
                    let mut pairs = these.iter().zip(those).enumerate();
                    return pairs.try_for_each(|(i, (a, b))| {
                        a.check(b, &format!("{path}{}", layout.subscript(i)))
                    });
                }
                "Give every element the same keys"
            }
            (Self::Array(_, this, _), Self::Array(_, that, _)) if this == that => {
                "Cast them to one dtype in map"
            }
            (Self::Array(..), Self::Array(..)) | (Self::Objects(_), Self::Objects(_)) => {
                "Resize or crop to one shape in map, or use padded_batch or batch(n, collate_fn=...)"
            }
            _ => "Give every element the same structure, or use batch(n, collate_fn=...)",
        };
        let (found, expected) = (other.spec(), self.spec());
        Err(Error::data(format!(
            "cannot stack: {path} is {found}, but earlier in the batch it is {expected}"
        ))
        .remedy(remedy))
    }
}

/// The memory of one array of the batch, which pieces fill side by side.
struct BatchMemory {
    buffer: Buffer,
    start: NonNull<u8>,
    size: usize,
}

// SAFETY: `start` points into `buffer`, which moves with it.
unsafe impl Send for BatchMemory {}
// SAFETY: shared access goes only through `part`, whose callers take disjoint rows.
unsafe impl Sync for BatchMemory {}

impl BatchMemory {
    /// # Safety
    /// No other reference to these rows may be alive.
    #[expect(clippy::mut_from_ref)]
    unsafe fn part(&self, first: usize, count: usize, of: usize) -> &mut [u8] {
        assert!(first + count <= of);
        // SAFETY: the buffer holds `of` rows, and the caller has these to itself.
        unsafe {
            std::slice::from_raw_parts_mut(
                self.start.as_ptr().add(first * self.size),
                count * self.size,
            )
        }
    }
}

enum Slot {
    Array(DType, Shape, BatchMemory),
    /// A column that one piece made whole, and that is the batch as it stands.
    Whole(Tensor),
    Objects(Shape, Mutex<Vec<Value>>),
    Nest(Layout, Vec<Slot>),
}

enum Refusal {
    /// The row differs in form from the batch.
    Misfit(usize),
    Failed(usize, Error),
}

impl Slot {
    fn new(form: &Form, rows: usize, column: Option<&Column>) -> Result<Self> {
        Ok(match (form, column) {
            (Form::Array(..), Some(Column::Dense(tensor))) if tensor.shape()[0] == rows => {
                Self::Whole(tensor.clone())
            }
            (Form::Array(dtype, shape, _), _) => {
                let buffer =
                    Buffer::new(Tensor::size_for(*dtype, &[&[rows], &shape[..]].concat())?)?;
                Self::Array(
                    *dtype,
                    shape.clone(),
                    BatchMemory { start: buffer.start(), buffer, size: form.row_bytes() },
                )
            }
            (Form::Objects(shape), _) => Self::Objects(
                shape.clone(),
                Mutex::new(vec![Value::None; rows * shape.iter().product::<usize>()]),
            ),
            (Form::Nest(layout, forms), _) => {
                let part = |index: usize| match column {
                    Some(Column::Nest(_, columns)) => columns.get(index),
                    _ => None,
                };
                let slots = forms
                    .iter()
                    .enumerate()
                    .map(|(index, form)| Self::new(form, rows, part(index)));
                Self::Nest(layout.clone(), slots.collect::<Result<_>>()?)
            }
        })
    }

    fn write_column(&self, column: &Column, offset: usize, of: usize) -> Result<(), Refusal> {
        match (self, column) {
            (Self::Whole(_), _) => Ok(()),
            (Self::Array(dtype, shape, rows), Column::Dense(tensor))
                if tensor.dtype() == *dtype && tensor.shape()[1..] == shape[..] =>
            {
                // SAFETY: each piece is given rows of its own, and writes no more than it was given.
                unsafe { rows.part(offset, column.len(), of) }.copy_from_slice(tensor.bytes());
                Ok(())
            }
            (Self::Nest(layout, slots), Column::Nest(theirs, columns))
                if layout == theirs && slots.len() == columns.len() =>
            {
                slots
                    .iter()
                    .zip(columns)
                    .try_for_each(|(slot, column)| slot.write_column(column, offset, of))
            }
            (Self::Objects(shape, all), Column::Rows(values))
                if shape.is_empty()
                    && values
                        .iter()
                        .all(|value| matches!(value, Value::Str(_) | Value::Bytes(_))) =>
            {
                all.lock()[offset..][..values.len()].clone_from_slice(values);
                Ok(())
            }
            (Self::Objects(shape, all), _) if shape.is_empty() && column.is_strings() => {
                let values = column.clone().into_rows();
                let places = &mut all.lock()[offset..];
                places.iter_mut().zip(values).for_each(|(place, value)| *place = value);
                Ok(())
            }
            (_, Column::Rows(values)) => values
                .iter()
                .enumerate()
                .try_for_each(|(row, value)| self.write(value, row, offset, of)),
            _ => {
                (0..column.len()).try_for_each(|row| self.write(&column.get(row), row, offset, of))
            }
        }
    }

    fn write(&self, value: &Value, row: usize, offset: usize, of: usize) -> Result<(), Refusal> {
        // SAFETY: each piece is given rows of its own, and writes no more than it was given.
        let out = |rows| unsafe { BatchMemory::part(rows, offset + row, 1, of) };
        match (self, value) {
            (Self::Array(dtype, shape, rows), Value::Tensor(tensor))
                if tensor.dtype() == *dtype && tensor.shape() == &shape[..] =>
            {
                out(rows).copy_from_slice(tensor.bytes());
                Ok(())
            }
            (Self::Array(dtype, shape, rows), Value::Lazy(lazy))
                if lazy.dtype() == *dtype && lazy.shape() == &shape[..] =>
            {
                super::uncached::write_row(out(rows), of, |out| lazy.write(out))
                    .map_err(|error| Refusal::Failed(row, error))
            }
            (Self::Nest(layout, slots), Value::Nest(theirs, items))
                if slots.len() == items.len() =>
            {
                let items = layout
                    .arrange(theirs, items.iter().collect())
                    .map_err(|_| Refusal::Misfit(row))?;
                slots
                    .iter()
                    .zip(items)
                    .try_for_each(|(slot, item)| slot.write(item, row, offset, of))
            }
            (_, Value::Tensor(_) | Value::Lazy(_) | Value::Nest(..)) => Err(Refusal::Misfit(row)),
            (Self::Objects(shape, all), _) if value.shape() == &shape[..] => {
                let items = if let Value::Objects(objects) = value {
                    &objects.items[..]
                } else {
                    std::slice::from_ref(value)
                };
                all.lock()[(offset + row) * items.len()..][..items.len()].clone_from_slice(items);
                Ok(())
            }
            _ => Err(Refusal::Misfit(row)),
        }
    }

    /// `form` is the first element's, whose order of keys the batch takes.
    fn finish(self, form: &Form, rows: usize) -> Value {
        let batched =
            |shape: &Shape| Shape::from_iter(std::iter::once(rows).chain(shape.iter().copied()));
        let origin = if let Form::Array(.., mark) = form { *mark } else { Origin::Native };
        match (self, form) {
            (Self::Array(dtype, shape, rows), _) => {
                Tensor::from_buffer(dtype, &batched(&shape), rows.buffer).with_origin(origin).into()
            }
            (Self::Whole(tensor), _) => tensor.with_origin(origin).into(),
            (Self::Objects(shape, items), _) => Value::Objects(Arc::new(Objects {
                shape: batched(&shape),
                items: items.into_inner(),
            })),
            (Self::Nest(layout, slots), Form::Nest(wanted, forms)) => {
                let (Ok(slots) | Err(slots)) = wanted.arrange(&layout, slots);
                Value::Nest(
                    wanted.clone(),
                    slots
                        .into_iter()
                        .zip(forms)
                        .map(|(slot, form)| slot.finish(form, rows))
                        .collect(),
                )
            }
            (Self::Nest(..), _) => unreachable!("the forms of all pieces were checked"),
        }
    }
}

struct Batch<'a> {
    rows: usize,
    /// Shaped by whichever piece is ready first.
    slots: OnceLock<Result<Slot>>,
    pass: &'a Pass,
}

struct Outcome {
    first_id: Id,
    /// The form of the piece's first row, unless the piece has failed rows.
    form: Option<Form>,
    error: Option<Error>,
    bytes: usize,
}

impl Outcome {
    fn failed(first_id: Id, error: Error) -> Self {
        Self { first_id, form: None, error: Some(error), bytes: 0 }
    }
}

enum Added {
    Written(Outcome),
    /// A piece at this offset, with nulls that only the other pieces can give a type.
    Untyped(Chunk, usize),
}

impl Added {
    fn bytes(&self) -> usize {
        match self {
            Self::Written(outcome) => outcome.bytes,
            Self::Untyped(chunk, _) => chunk.held_bytes(),
        }
    }
}

/// An error of the storage, or one that stands for lost elements, must outlive the others.
fn urgency(error: &Error) -> (bool, bool) {
    (error.is_of_element(), !error.is_gap())
}

/// The column with each of its leaves in the shape that is quickest to copy.
fn flattened(column: Column) -> Column {
    match column {
        Column::Nest(layout, columns) => {
            Column::Nest(layout, columns.into_iter().map(flattened).collect())
        }
        _ if column.is_strings() => column,
        Column::List(_) | Column::Dictionary(_) => super::mapping::plain(&column).unwrap_or(column),
        other => other,
    }
}

impl Batch<'_> {
    fn add(&self, mut chunk: Chunk, offset: usize, count: usize) -> Result<Added> {
        if (chunk.len(), chunk.column.len()) != (count, count) {
            return Err(Error::internal("a task gave another number of elements than it promised"));
        }
        let _span = activity::span("stack");
        chunk.column = chunk.column.into_arrays();
        if let Some((_, error)) = chunk.column.failures().min_by_key(|(_, error)| urgency(error)) {
            return Ok(Added::Written(Outcome::failed(chunk.ids[0], error.clone())));
        }
        if !nulls::may_hold_nulls(&chunk.column) {
            return Ok(Added::Written(self.write(chunk, offset)));
        }
        Ok(match nulls::types_in(&chunk.column) {
            types if types.is_complete() => Added::Written(self.write_as(chunk, &types, offset)),
            _ => Added::Untyped(chunk, offset),
        })
    }

    /// Writes the pieces that had to wait for the others.
    fn add_rest(&self, added: Vec<Added>, spec: &dyn Fn() -> Spec) -> Result<Vec<Outcome>> {
        let finish = |piece, types: &Spec| match piece {
            Added::Written(outcome) => outcome,
            Added::Untyped(chunk, offset) => self.write_as(chunk, types, offset),
        };
        if added.iter().all(|piece| matches!(piece, Added::Written(_))) {
            return Ok(added.into_iter().map(|piece| finish(piece, &Spec::Unknown)).collect());
        }
        let shown = added.iter().filter_map(|piece| match piece {
            Added::Written(outcome) => outcome.form.as_ref().map(Form::spec),
            Added::Untyped(chunk, _) => Some(nulls::types_in(&chunk.column)),
        });
        let types = shown.fold(Spec::Unknown, nulls::or_else);
        let types = if types.is_complete() { types } else { nulls::or_else(types, spec()) };
        pool::map(added, |piece| Ok(finish(piece, &types))).into_iter().collect()
    }

    fn write_as(&self, chunk: Chunk, types: &Spec, offset: usize) -> Outcome {
        let first_id = chunk.ids[0];
        nulls::resolve(chunk, types).map_or_else(
            |error| Outcome::failed(first_id, error),
            |chunk| self.write(chunk, offset),
        )
    }

    fn write(&self, mut chunk: Chunk, offset: usize) -> Outcome {
        let (first_id, count) = (chunk.ids[0], chunk.len());
        chunk.column = flattened(chunk.column);
        let form = Form::of(&chunk.column.get(0));
        let slots = self.slots.get_or_init(|| {
            self.pass.check_fits(form.row_bytes().saturating_mul(self.rows), "a batch")?;
            Slot::new(&form, self.rows, Some(&chunk.column))
        });
        let misfit_from = |row: usize| {
            (row..count).find_map(|row| {
                let value = chunk.column.get(row);
                let error = form.check(&Form::of(&value), "the element").err()?;
                Some(chunk.ids[row].locate(error))
            })
        };
        let error = match slots
            .as_ref()
            .map(|slots| slots.write_column(&chunk.column, offset, self.rows))
        {
            // Sounds of different rates fit the same slots.
            Ok(Ok(())) => form.has_sound().then(|| misfit_from(1)).flatten(),
            Ok(Err(Refusal::Failed(row, error))) => Some(chunk.ids[row].locate(error)),
            // If the piece agrees with itself, then it is another piece that it disagrees with.
            Ok(Err(Refusal::Misfit(row))) => misfit_from(row),
            Err(error) => Some(error.clone()),
        };
        Outcome { first_id, bytes: form.row_bytes() * count, form: Some(form), error }
    }

    fn finish(self, outcomes: Vec<Outcome>) -> Result<Value> {
        let errors = outcomes.iter().filter_map(|outcome| outcome.error.as_ref());
        let urgent = errors.filter(|error| error.is_gap() || !error.is_of_element());
        if let Some(error) = urgent.min_by_key(|error| urgency(error)) {
            return Err(error.clone());
        }
        let mut first: Option<Form> = None;
        for Outcome { first_id, form, error, .. } in outcomes {
            match (&first, form) {
                (Some(first), Some(form)) => {
                    first.check(&form, "the element").map_err(|error| first_id.locate(error))?
                }
                (None, form) => first = form,
                (Some(_), None) => {}
            }
            error.map_or(Ok(()), Err)?;
        }
        let filled = first.zip(self.slots.into_inner());
        let (form, slots) = filled.ok_or_else(|| Error::internal("a batch has no elements"))?;
        Ok(slots?.finish(&form, self.rows))
    }
}
