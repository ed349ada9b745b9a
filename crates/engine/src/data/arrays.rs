//! Turning what functions returned into arrays, where arrays are needed.
//!
//! An even list becomes one array. A list of parts, such as `[image, label]`, stays a nest, so that
//! it is batched position by position. Any other list is one leaf.

use std::sync::Arc;

use num_traits::AsPrimitive;

use crate::{
    Column, DType, Layout, Objects, Origin, Result, Shape, Tensor, Value, Wrapped, with_scalar,
};

/// Who the arrays are for.
#[derive(Clone, Copy, PartialEq)]
enum Receiver {
    /// A kernel, or a step such as `batch`: whatever stands for an array becomes one.
    Engine,
    /// The consumer, who receives a framework's tensor or an image as it is.
    Consumer,
    /// A preview, which is a consumer that tells sounds and clips by their marks.
    Viewer,
}

impl Receiver {
    fn changes(self, origin: Origin) -> bool {
        let is_kept = match self {
            Self::Engine => origin.is_mark(),
            Self::Consumer => origin.is_framework(),
            Self::Viewer => origin.is_framework() || origin.is_mark(),
        };
        origin != Origin::Native && !is_kept
    }

    fn changes_value(self, value: &Value) -> bool {
        match value {
            Value::Tensor(_) | Value::Lazy(_) => self.changes(value.origin()),
            Value::Nest(Layout::List, _) => true,
            Value::Nest(_, items) => items.iter().any(|item| self.changes_value(item)),
            Value::Objects(all) => all.items.iter().any(|item| self.changes_value(item)),
            Value::Opaque(opaque) => self == Self::Engine && opaque.is_array(),
            _ => false,
        }
    }

    fn convert(self, value: Value) -> Result<Value> {
        if !self.changes_value(&value) {
            return Ok(value);
        }
        let each = |items: Vec<Value>| -> Result<Vec<Value>> {
            items.into_iter().map(|item| self.convert(item)).collect()
        };
        Ok(match value {
            Value::Tensor(_) | Value::Lazy(_) => value.with_origin(Origin::Native),
            Value::Nest(Layout::List, items) if are_parts(&items) => {
                Value::Nest(Layout::Parts, each(items)?)
            }
            list @ Value::Nest(Layout::List, _) => match even_array(&list)? {
                Some(array) => array,
                None => Wrapped::value(Wrapped::LIST, list),
            },
            Value::Nest(layout, items) => Value::Nest(layout, each(items)?),
            Value::Objects(all) => {
                let Objects { shape, items } = Arc::unwrap_or_clone(all);
                Value::Objects(Arc::new(Objects { shape, items: each(items)? }))
            }
            Value::Opaque(opaque) => opaque.to_tensor()?.map_or(Value::Opaque(opaque), Value::from),
            other => other,
        })
    }

    fn convert_column(self, column: Column) -> Column {
        let len = column.len();
        let each = |columns: Vec<Column>| -> Vec<_> {
            columns.into_iter().map(|column| self.convert_column(column)).collect()
        };
        let by_row = |column: Column| {
            Column::Rows(
                column.into_rows().into_iter().map(|row| self.convert(row).into()).collect(),
            )
        };
        match column {
            Column::Nest(Layout::List, columns) => {
                let all_dense = len > 0 && columns.iter().all(|part| part.as_dense().is_some());
                if all_dense && are_parts(&Vec::from_iter(columns.iter().map(|part| part.get(0)))) {
                    return Column::Nest(Layout::Parts, each(columns));
                }
                side_by_side(&columns)
                    .map_or_else(|| by_row(Column::Nest(Layout::List, columns)), Column::Dense)
            }
            Column::Nest(layout, columns) => Column::zip(layout, each(columns), len),
            Column::Rows(ref rows) if rows.iter().any(|row| self.changes_value(row)) => {
                by_row(column)
            }
            Column::Same(value, _) => self.convert(value).map_or_else(
                |error| Column::Rows(vec![Value::Failed(error); len]),
                |value| Column::Same(value, len),
            ),
            Column::Dense(rows) if self.changes(rows.origin()) => {
                Column::Dense(rows.with_origin(Origin::Native))
            }
            Column::List(list)
                if list.items().as_dense().is_some_and(|items| self.changes(items.origin())) =>
            {
                list.with_flat(self.convert_column(list.flat()))
            }
            Column::Nullable(some) => {
                self.convert_column(some.values().clone()).with_nulls(Some(some.nulls().clone()))
            }
            other => other,
        }
    }
}

impl Value {
    /// The value with an array for each even list, and for whatever else stands for one.
    pub fn into_arrays(self) -> Result<Self> {
        Receiver::Engine.convert(self)
    }

    /// Whether [`Value::into_arrays`] would leave it as it is.
    pub fn is_arrays(&self) -> bool {
        !Receiver::Engine.changes_value(self)
    }

    /// Like [`Value::into_arrays`], but frameworks' tensors and images stay what they are.
    pub fn for_consumer(self) -> Result<Self> {
        Receiver::Consumer.convert(self)
    }
}

impl Column {
    /// [`Value::into_arrays`] of each row. A row fails if that does.
    pub fn into_arrays(self) -> Self {
        Receiver::Engine.convert_column(self)
    }

    /// [`Value::for_consumer`] of each row. A row fails if that does.
    pub fn for_consumer(self) -> Self {
        Receiver::Consumer.convert_column(self)
    }

    /// Like [`Column::for_consumer`], but [marks](Origin::is_mark) stay.
    pub(crate) fn for_viewer(self) -> Self {
        Receiver::Viewer.convert_column(self)
    }

    /// The rows, each of which is one array, marked as standing for another kind of object.
    pub fn with_origin(self, origin: Origin) -> Self {
        let mark = |row: Value| row.with_origin(origin);
        match self {
            Self::Dense(rows) => Self::Dense(rows.with_origin(origin)),
            Self::List(list) if list.items().as_dense().is_some() => {
                list.with_flat(list.flat().with_origin(origin))
            }
            Self::Same(value, len) => Self::Same(mark(value), len),
            other => Self::Rows(other.into_rows().into_iter().map(mark).collect()),
        }
    }
}

/// Whether a list holds a framework's tensors or images, or NumPy's values of differing dtype or
/// rank. Python's own numbers have a rank, but go with any dtype.
fn are_parts(items: &[Value]) -> bool {
    fn holds_tensor(value: &Value) -> bool {
        match value {
            Value::Tensor(_) | Value::Lazy(_) => value.origin().is_framework(),
            Value::Opaque(opaque) => opaque.is_array(),
            Value::Nest(Layout::List, items) => items.iter().any(holds_tensor),
            _ => false,
        }
    }
    fn rank(value: &Value) -> usize {
        match value {
            Value::Nest(_, items) => 1 + items.first().map_or(0, rank),
            leaf => leaf.shape().len(),
        }
    }
    let dtype = |value: &Value| match value {
        Value::Tensor(tensor) if tensor.origin() != Origin::Python => Some(tensor.dtype()),
        Value::Lazy(lazy) => Some(lazy.dtype()),
        _ => None,
    };
    let Some((first, its_dtype)) = items.iter().find_map(|item| Some((item, dtype(item)?))) else {
        return items.iter().any(holds_tensor);
    };
    items.iter().any(|item| {
        let is_numeric = match item {
            Value::Tensor(_) | Value::Lazy(_) => true,
            Value::Nest(layout, _) => layout.keys().is_none(),
            _ => false,
        };
        !is_numeric
            || holds_tensor(item)
            || rank(item) != rank(first)
            || dtype(item).is_some_and(|dtype| dtype != its_dtype)
    })
}

/// The shape of evenly nested lists and tuples, whose arrays or strings it appends to `leaves`.
fn even_shape<'a>(value: &'a Value, leaves: &mut Vec<&'a Value>) -> Option<Shape> {
    match value {
        Value::Nest(Layout::Dict(_), _) | Value::None | Value::Opaque(_) | Value::Failed(_) => None,
        Value::Nest(_, items) => {
            let mut shapes = items.iter().map(|item| even_shape(item, leaves));
            let mut shape = shapes.next().unwrap_or(Some(Shape::new()))?;
            shapes.all(|other| other.as_ref() == Some(&shape)).then_some(())?;
            shape.insert(0, items.len());
            Some(shape)
        }
        leaf => {
            leaves.push(leaf);
            Some(leaf.shape().into())
        }
    }
}

/// The array that NumPy makes of an even list of numbers, or the array of one of strings.
fn even_array(list: &Value) -> Result<Option<Value>> {
    let mut leaves = Vec::new();
    let Some(shape) = even_shape(list, &mut leaves) else { return Ok(None) };
    if leaves.iter().all(|leaf| matches!(leaf, Value::Tensor(_) | Value::Lazy(_))) {
        let parts: Vec<_> = leaves.into_iter().map(Value::to_tensor).collect::<Result<_>>()?;
        let joined = common_dtype(&parts).map(|dtype| join(&parts, dtype, &shape));
        return Ok(joined.transpose()?.map(Value::from));
    }
    let texts = leaves.into_iter().flat_map(|leaf| match leaf {
        Value::Objects(all) => &all.items[..],
        leaf => std::slice::from_ref(leaf),
    });
    let items: Vec<_> = texts.cloned().collect();
    let is_text = items.iter().all(|item| matches!(item, Value::Str(_) | Value::Bytes(_)));
    Ok(is_text.then(|| Value::Objects(Arc::new(Objects { shape, items }))))
}

/// NumPy's promotion, but that integers are never rounded to floats, as 64-bit hashes would be.
fn common_dtype(parts: &[Tensor]) -> Option<DType> {
    let dtype = parts.iter().map(Tensor::dtype).reduce(DType::promote).unwrap_or(DType::F64);
    if !dtype.is_float() || parts.iter().any(|part| part.dtype().is_float()) || parts.is_empty() {
        return Some(dtype);
    }
    let is_negative = |part: &Tensor| part.to_f64s().iter().any(|&item| item < 0.0);
    (!parts.iter().any(is_negative)).then_some(DType::U64)
}

fn join(parts: &[Tensor], dtype: DType, shape: &[usize]) -> Result<Tensor> {
    Tensor::build_bytes(dtype, shape, |mut out| {
        for part in parts {
            let out = out.split_off_mut(..part.count() * dtype.size()).expect("sized for all");
            if part.dtype() == dtype {
                out.copy_from_slice(part.bytes());
            } else if dtype.is_float() {
                with_scalar!(dtype, T => convert::<_, T>(part.to_f64s(), out));
            } else {
                with_scalar!(dtype, T => convert::<_, T>(part.to_i64s()?, out));
            }
        }
        Ok(())
    })
}

fn convert<A: AsPrimitive<B>, B: bytemuck::Pod>(items: Vec<A>, out: &mut [u8]) {
    bytemuck::cast_slice_mut(out).iter_mut().zip(items).for_each(|(out, item)| *out = item.as_());
}

/// Each row's list as an array, if the columns are dense and alike.
fn side_by_side(columns: &[Column]) -> Option<Tensor> {
    let parts: Vec<_> = columns.iter().map(Column::as_dense).collect::<Option<_>>()?;
    let (first, size) = (parts[0], parts[0].row_size());
    let is_alike = |part: &&Tensor| (part.dtype(), part.shape()) == (first.dtype(), first.shape());
    (size > 0 && parts.iter().all(is_alike)).then_some(())?;
    let mut shape = Shape::from(first.shape());
    shape.insert(1, parts.len());
    let stacked = Tensor::build_bytes(first.dtype(), &shape, |out| {
        for (at, out) in out.chunks_exact_mut(size).enumerate() {
            out.copy_from_slice(
                &parts[at % parts.len()].bytes()[at / parts.len() * size..][..size],
            );
        }
        Ok(())
    });
    stacked.ok()
}
