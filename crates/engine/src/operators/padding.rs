//! Stacking elements whose arrays differ in size, by padding each on its way into the batch.

mod columns;

use std::sync::Arc;

use num_traits::{AsPrimitive, NumCast};
use serde::{Deserialize, Serialize};

use crate::data::nulls;
use crate::data::stack::stack;
use crate::runtime::{Pace, pool};
use crate::{
    Chunk, Column, DType, Dims, Element, Error, Layout, Lazy, Objects, Pass, Result, Shape, Spec,
    Task, Tensor, Value, shape_text, with_scalar,
};

/// The end of each axis at which padding goes.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Side {
    Left,
    Right,
}

impl Side {
    pub(super) fn is_right(&self) -> bool {
        *self == Self::Right
    }

    /// The place in `out` for `len` items, and the rest, which is padding.
    fn divide<T>(self, out: &mut [T], len: usize) -> (&mut [T], &mut [T]) {
        if self.is_right() {
            return out.split_at_mut(len);
        }
        let (padding, items) = out.split_at_mut(out.len() - len);
        (items, padding)
    }
}

/// The shapes and the values are nests like the elements. `None` stands for the default at any level.
#[derive(Clone)]
pub(super) struct Padding {
    /// For each leaf a tuple or an array of sizes, where `None` and -1 mean the batch's largest.
    pub shapes: Value,
    /// A leaf stands for all the leaves beneath it.
    pub values: Value,
    pub side: Side,
}

/// The part of a setting that belongs to item `index` of a nest of `len` items.
pub(super) fn part_of<'a>(
    setting: &'a Value,
    name: &str,
    layout: &Layout,
    index: usize,
    len: usize,
) -> Result<&'a Value> {
    let Value::Nest(own, items) = setting else { return Ok(setting) };
    match (own, layout.keys()) {
        (Layout::Dict(keys), Some(theirs)) => match keys.iter().find(|key| !theirs.contains(key)) {
            Some(odd) => Err(Error::plan(format!(
                "{name} has the key '{odd}', but the element has: {}",
                theirs.join(", ")
            ))),
            None => {
                Ok(own.position(&theirs[index]).map_or(&Value::None, |position| &items[position]))
            }
        },
        (Layout::Tuple | Layout::Named(_) | Layout::List | Layout::Parts, _)
            if items.len() == len && !matches!(layout, Layout::Dict(_)) =>
        {
            Ok(&items[index])
        }
        _ => Err(Error::plan(format!("{name} does not have the structure of the elements"))),
    }
}

/// `values`, with -100 for the `labels` beside `input_ids` unless it has one for them. Losses ignore
/// that, and would learn 0 as a token. `dtype` gives the type of an item of the dict.
pub(super) fn with_ignored_labels(
    values: &Value,
    layout: &Layout,
    dtype: impl Fn(usize) -> Option<DType>,
) -> Value {
    let labels = layout.position("input_ids").and(layout.position("labels")).and_then(dtype);
    let given = match (labels, layout, values) {
        (Some(DType::I16 | DType::I32 | DType::I64), Layout::Dict(_), given) => given,
        _ => return values.clone(),
    };
    let ignored = (Arc::<str>::from("labels"), Value::from(-100i64));
    match given {
        Value::None => Value::dict([ignored]),
        Value::Nest(Layout::Dict(keys), items) if given.get("labels").is_err() => {
            Value::dict(keys.iter().cloned().zip(items.iter().cloned()).chain([ignored]))
        }
        _ => values.clone(),
    }
}

/// The sizes that a leaf of `padded_shapes` fixes.
fn fixed_dims(shape: &Value, rank: usize, path: &str) -> Result<Dims> {
    let sizes = match shape {
        Value::None => return Ok(vec![None; rank]),
        Value::Nest(_, sizes) => sizes
            .iter()
            .map(|size| if *size == Value::None { Ok(-1) } else { size.to_i64() })
            .collect(),
        array => array.to_tensor().and_then(|array| array.to_i64s()),
    };
    let sizes: Vec<_> = sizes
        .map_err(|_| Error::plan("padded_shapes does not have the structure of the elements"))?;
    if sizes.len() != rank {
        return Err(Error::plan(format!(
            "{path} has {rank} axes, but padded_shapes gives it {}",
            sizes.len()
        )));
    }
    Ok(sizes.into_iter().map(|size| usize::try_from(size).ok()).collect())
}

/// `value` as one item of `dtype`. An integer type must hold it exactly.
pub(super) fn filler(value: &Value, dtype: DType, path: &str) -> Result<Tensor> {
    let exact = || {
        let number = if *value == Value::None { 0.0 } else { value.to_f64().ok()? };
        if !dtype.is_float() && (number.fract() != 0.0 || (dtype == DType::Bool && number > 1.0)) {
            return None;
        }
        with_scalar!(dtype, T => {
            let item: T = match value.to_i64() {
                _ if dtype.is_float() => AsPrimitive::<T>::as_(number),
                Ok(integer) => NumCast::from(integer)?,
                Err(_) => NumCast::from(number)?,
            };
            Tensor::from_bytes(dtype, &[], bytemuck::bytes_of(&item)).ok()
        })
    };
    let own = value.to_tensor().ok().filter(|own| own.dtype() == dtype && own.shape().is_empty());
    own.or_else(exact).ok_or_else(|| {
        Error::plan(format!("the padding value {value:?} is not one {dtype}, as {path} needs"))
            .remedy("Give each part of the element its own padding value")
    })
}

/// Repeats `item` all through `out`.
pub(super) fn fill(out: &mut [u8], item: &[u8]) {
    if item.iter().all(|&byte| byte == item[0]) {
        out.fill(item[0]);
    } else {
        out.chunks_exact_mut(item.len()).for_each(|slot| slot.copy_from_slice(item));
    }
}

/// Copies an array of shape `from` into the corner of one of shape `to`, and has `pad` fill the rest.
fn place<T: Clone>(
    items: &[T],
    from: &[usize],
    out: &mut [T],
    to: &[usize],
    side: Side,
    pad: &impl Fn(&mut [T]),
) {
    if items.is_empty() || from[1..] == to[1..] {
        let (own, rest) = side.divide(out, items.len());
        own.clone_from_slice(items);
        return pad(rest);
    }
    let width = out.len() / to[0];
    let (own, rest) = side.divide(out, from[0] * width);
    for (items, out) in items.chunks_exact(items.len() / from[0]).zip(own.chunks_exact_mut(width)) {
        place(items, &from[1..], out, &to[1..], side, pad);
    }
    pad(rest);
}

struct Padded {
    array: Value,
    shape: Shape,
    filler: Tensor,
    side: Side,
}

impl Lazy for Padded {
    fn dtype(&self) -> DType {
        self.filler.dtype()
    }

    fn shape(&self) -> &[usize] {
        &self.shape
    }

    fn write(&self, out: &mut [u8]) -> Result<()> {
        let array = self.array.to_tensor()?;
        let in_bytes = |shape: &[usize]| {
            let mut shape = Shape::from_slice(shape);
            shape.last_mut().into_iter().for_each(|last| *last *= array.dtype().size());
            shape
        };
        let (from, to) = (in_bytes(array.shape()), in_bytes(&self.shape));
        place(array.bytes(), &from, out, &to, self.side, &|rest| fill(rest, self.filler.bytes()));
        Ok(())
    }

    fn origin(&self) -> crate::Origin {
        self.array.origin()
    }

    fn held_bytes(&self) -> usize {
        self.array.held_bytes()
    }

    fn stages(&self) -> Vec<String> {
        vec!["pad".into()]
    }
}

/// What one batch's elements are padded to.
#[expect(clippy::large_enum_variant, reason = "nearly all are leaves")]
enum Target {
    Leaf {
        path: String,
        fixed: Dims,
        shape: Shape,
        value: Value,
        filler: Option<Result<Tensor>>,
        /// An item of the first array of objects that has one.
        model: Option<Value>,
    },
    Nest(Layout, Vec<Target>),
}

fn dtype_of(value: &Value) -> Option<DType> {
    match value {
        Value::Tensor(tensor) => Some(tensor.dtype()),
        Value::Lazy(lazy) => Some(lazy.dtype()),
        _ => None,
    }
}

impl Target {
    fn new(first: &Value, shapes: &Value, values: &Value, path: String) -> Result<Self> {
        let Value::Nest(layout, items) = first else {
            let fixed = fixed_dims(shapes, first.shape().len(), &path)?;
            let shape = fixed.iter().map(|size| size.unwrap_or(0)).collect();
            return Ok(Self::Leaf {
                path,
                fixed,
                shape,
                value: values.clone(),
                filler: None,
                model: None,
            });
        };
        let parts = items.iter().enumerate().map(|(index, item)| {
            let shapes = part_of(shapes, "padded_shapes", layout, index, items.len())?;
            let values = part_of(values, "padding_values", layout, index, items.len())?;
            Self::new(item, shapes, values, format!("{path}{}", layout.subscript(index)))
        });
        Ok(Self::Nest(layout.clone(), parts.collect::<Result<_>>()?))
    }

    /// The position among `layout`'s items of item `index` of another nest, if it has one.
    fn position(layout: &Layout, theirs: &Layout, index: usize) -> Option<usize> {
        if layout == theirs { Some(index) } else { layout.position(&theirs.keys()?[index]) }
    }

    /// Makes room for `value`. Parts that differ in kind are left for stacking to report.
    fn admit(&mut self, value: &mut Value) -> Result<()> {
        match (self, value) {
            (Self::Nest(layout, parts), Value::Nest(theirs, items)) => {
                for (index, item) in items.iter_mut().enumerate() {
                    if let Some(part) =
                        Self::position(layout, theirs, index).and_then(|index| parts.get_mut(index))
                    {
                        part.admit(item)?;
                    }
                }
            }
            (Self::Leaf { path, fixed, shape, value, filler: item, model }, leaf)
                if leaf.shape().len() == shape.len() =>
            {
                for (axis, &size) in leaf.shape().iter().enumerate() {
                    if let Some(most) = fixed[axis].filter(|&most| size > most) {
                        let found = shape_text(leaf.shape());
                        return Err(Error::data(format!("{path} has shape {found}: its length {size} along axis {axis} is more than the padded length {most}"))
                            .remedy("Raise the padded length, use None for it, or cut the elements in map"));
                    }
                    shape[axis] = shape[axis].max(size);
                }
                if let (None, Value::Objects(objects)) = (&model, &leaf) {
                    *model = objects.items.first().cloned();
                }
                // An empty list has no dtype of its own, so it takes that of the other rows.
                if item.is_none() && !leaf.shape().contains(&0) {
                    *item = dtype_of(leaf).map(|dtype| filler(value, dtype, path));
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn pad(&self, leaf: &mut Value, side: Side) -> Result<()> {
        let (path, shape, value, item, model) = match (self, &mut *leaf) {
            (Self::Nest(layout, parts), Value::Nest(theirs, items)) => {
                return items.iter_mut().enumerate().try_for_each(|(index, item)| {
                    let part =
                        Self::position(layout, theirs, index).and_then(|index| parts.get(index));
                    part.map_or(Ok(()), |part| part.pad(item, side))
                });
            }
            (Self::Leaf { path, shape, value, filler, model, .. }, leaf)
                if leaf.shape().len() == shape.len() && leaf.shape() != &shape[..] =>
            {
                (path, shape.clone(), value, filler, model)
            }
            _ => return Ok(()),
        };
        if let Value::Objects(objects) = leaf {
            let item = match (value, objects.items.first().or(model.as_ref())) {
                (Value::None, Some(Value::Str(_))) => "".into(),
                (Value::None, _) => Value::bytes(Vec::new()),
                (Value::Tensor(_), Some(Value::Str(_) | Value::Bytes(_))) => {
                    return Err(Error::plan(format!(
                        "{path} holds strings, but its padding value is a number"
                    ))
                    .remedy("Give each part of the element its own padding value"));
                }
                (given, _) => given.clone(),
            };
            let mut items = vec![item; Tensor::size_for(DType::U8, &shape)?];
            place(&objects.items, &objects.shape, &mut items, &shape, side, &|_| ());
            *leaf = Value::Objects(Arc::new(Objects { shape, items }));
        } else if let Some(dtype) = dtype_of(leaf) {
            let filler = match item {
                Some(Ok(item)) if item.dtype() == dtype || leaf.shape().contains(&0) => {
                    item.clone()
                }
                _ => filler(value, dtype, path)?,
            };
            *leaf = Value::Lazy(Arc::new(Padded {
                array: std::mem::replace(leaf, Value::None),
                shape,
                filler,
                side,
            }));
        }
        Ok(())
    }
}

impl Padding {
    /// Reads the two values of a step.
    pub fn of(values: &[Value]) -> Self {
        let value = |index: usize| values.get(index).cloned().unwrap_or(Value::None);
        Self { shapes: value(0), values: value(1), side: Side::Right }
    }

    /// Pads and stacks the elements of `chunk`. `pace` remembers what writing them costs.
    /// The elements' `spec` says what a part stands for that is `None` in all of them.
    pub fn stack(
        &self,
        chunk: Chunk,
        spec: &dyn Fn() -> Spec,
        pace: &Pace,
        pass: &Pass,
    ) -> Result<Element> {
        let first = chunk.ids[0];
        let padded = match self.pad(chunk, spec) {
            Ok(padded) => padded,
            Err(error) => Chunk::from_iter([Element {
                id: first,
                value: Value::Failed(error.in_step("padded_batch")),
            }]),
        };
        let size = pace.piece_of(padded.len());
        if size >= padded.len() || super::window::is_dense(&padded.column) {
            return stack(vec![Task::Ready(padded)], pace, pass);
        }
        let starts = (0..padded.len()).step_by(size);
        stack(
            starts
                .map(|start| Task::Ready(padded.slice(start..padded.len().min(start + size))))
                .collect(),
            pace,
            pass,
        )
    }

    /// Runs `pieces` in parallel, at the cost that `pace` records, and joins their elements.
    pub fn gather(pieces: Vec<Task>, pace: &Pace) -> Result<Chunk> {
        let chunks =
            pool::map(pieces, |piece| super::calling::paced(pace, piece.rows(), || piece.run()));
        Chunk::concat(chunks.into_iter().collect::<Result<_>>()?)
    }

    /// The elements in one shape. `spec` is as for `stack`.
    pub fn pad(&self, chunk: Chunk, spec: &dyn Fn() -> Spec) -> Result<Chunk> {
        let chunk = Chunk { ids: chunk.ids, column: chunk.column.into_arrays() };
        let chunk = nulls::resolve_batch(chunk, spec)?;
        if chunk.column.has_failures() {
            return Ok(chunk);
        }
        let (ids, mut column) = (chunk.ids, chunk.column);
        if let Column::Rows(rows) = column {
            column = Column::from_rows(rows);
        }
        let values = match &column {
            Column::Nest(layout, parts) => with_ignored_labels(&self.values, layout, |part| {
                let mut rows = (0..ids.len()).map(|row| parts[part].get(row));
                dtype_of(&rows.find(|row| row.shape() != [0])?)
            }),
            _ => self.values.clone(),
        };
        if let Some(column) = columns::pad(&column, &self.shapes, &values, self.side) {
            return Ok(Chunk { ids, column });
        }
        let mut rows = column.into_rows();
        let mut target = Target::new(&rows[0], &self.shapes, &values, "the element".into())?;
        rows.iter_mut()
            .zip(&ids)
            .try_for_each(|(row, id)| target.admit(row).map_err(|error| id.locate(error)))?;
        rows.iter_mut().try_for_each(|row| target.pad(row, self.side))?;
        Ok(Chunk { ids, column: Column::Rows(rows) })
    }

    /// The spec of elements of `input` once they are padded.
    pub fn spec(shapes: &Value, input: Spec) -> Spec {
        match input {
            Spec::Nest(layout, items) => {
                let len = items.len();
                let parts = items.into_iter().enumerate().map(|(index, item)| {
                    part_of(shapes, "", &layout, index, len)
                        .map_or(Spec::Unknown, |shapes| Self::spec(shapes, item))
                });
                let parts = parts.collect();
                Spec::Nest(layout, parts)
            }
            Spec::Leaf(leaf, Some(dims)) => {
                let fixed = fixed_dims(shapes, dims.len(), "").ok();
                Spec::Leaf(
                    leaf,
                    fixed.map(|fixed| fixed.into_iter().zip(dims).map(|(a, b)| a.or(b)).collect()),
                )
            }
            other => other,
        }
    }

    /// This padding, with `length` for each size that it leaves open and that `varying` does not fix.
    pub fn with_length(&self, length: usize, varying: &Spec) -> Self {
        fn shapes(given: &Value, spec: &Spec, length: usize) -> Value {
            match spec {
                Spec::Nest(layout, items) => {
                    let parts = items.iter().enumerate().map(|(index, item)| {
                        part_of(given, "", layout, index, items.len())
                            .ok()
                            .map(|given| shapes(given, item, length))
                    });
                    parts
                        .collect::<Option<_>>()
                        .map_or_else(|| given.clone(), |parts| Value::Nest(layout.clone(), parts))
                }
                Spec::Leaf(_, Some(dims)) => fixed_dims(given, dims.len(), "").map_or_else(
                    |_| given.clone(),
                    |fixed| {
                        let open = |found: Option<usize>| {
                            found.filter(|_| *given == Value::None).unwrap_or(length)
                        };
                        Value::tuple(
                            fixed
                                .iter()
                                .zip(dims)
                                .map(|(size, &found)| (size.unwrap_or(open(found)) as i64).into()),
                        )
                    },
                ),
                _ => given.clone(),
            }
        }
        Self { shapes: shapes(&self.shapes, varying, length), ..self.clone() }
    }
}
