//! Operands that stand for one element or for a whole column, so that a kernel is written once.

mod adapter;
pub mod dims;
mod int;
mod window;

use std::ops::Deref;

use headrace_engine::{Column, DType, Error, Result, Shape, Tensor, Value};

pub use adapter::{ArrayKernel, OnArrays};
pub use int::{Int, Integer};
pub use window::{Window, repeat_into};

use crate::math::cast;

/// The number of elements in a column, or `None` for one array that all of them share.
pub type RowCount = Option<usize>;

/// One element's array, or a dense column of them.
#[derive(Clone)]
pub struct Array {
    tensor: Tensor,
    /// Whether the tensor's first axis counts elements.
    dense: bool,
}

/// The length of the dense columns among `arrays`, if there are any.
pub fn rows_of<'a>(arrays: impl IntoIterator<Item = &'a Array>) -> RowCount {
    arrays.into_iter().find_map(Array::rows)
}

/// The dtype that all of `arrays` have.
pub fn common_dtype(arrays: &[Array]) -> Result<DType> {
    let dtype = headrace_engine::input(arrays, 0)?.dtype();
    match arrays.iter().map(Array::dtype).find(|other| *other != dtype) {
        Some(other) => Err(Error::wrong_type(format!("cannot combine {dtype} with {other}"))
            .remedy("Cast them to one dtype")),
        None => Ok(dtype),
    }
}

/// Has a column done row by row, because its rows need different treatment.
pub fn rows_differ() -> Error {
    Error::internal("the rows of a column differ")
}

fn with_rows(rows: RowCount, shape: &[usize]) -> Shape {
    rows.iter().chain(shape).copied().collect()
}

impl Array {
    pub fn of(value: &Value) -> Result<Self> {
        value.to_tensor().map(Self::from)
    }

    pub fn of_column(column: &Column) -> Option<Self> {
        match column {
            Column::Dense(tensor) => Some(Self { tensor: tensor.clone(), dense: true }),
            Column::Same(Value::Tensor(tensor), _) => Some(tensor.clone().into()),
            _ => None,
        }
    }

    /// Makes `rows` arrays of `shape` by letting `fill` write all their bytes. It is not called
    /// if there are none.
    pub fn build(
        rows: RowCount,
        dtype: DType,
        shape: &[usize],
        fill: &mut dyn FnMut(&mut [u8]) -> Result<()>,
    ) -> Result<Self> {
        let fill = |out: &mut [u8]| if out.is_empty() { Ok(()) } else { fill(out) };
        let tensor = Tensor::build_bytes(dtype, &with_rows(rows, shape), fill)?;
        Ok(Self { tensor, dense: rows.is_some() })
    }

    /// The int64 position of each item of an array of `shape`.
    pub fn positions(shape: &[usize]) -> Result<Self> {
        let tensor = Tensor::build(shape, |out| {
            out.iter_mut().zip(0i64..).for_each(|(out, position)| *out = position);
            Ok(())
        });
        tensor.map(Self::from)
    }

    pub fn into_value(self) -> Value {
        self.tensor.into()
    }

    pub fn into_column(self, len: usize) -> Column {
        if self.dense { Column::Dense(self.tensor) } else { Column::Same(self.into_value(), len) }
    }

    /// All the rows together.
    pub fn tensor(&self) -> &Tensor {
        &self.tensor
    }

    pub fn dtype(&self) -> DType {
        self.tensor.dtype()
    }

    /// The shape of one element.
    pub fn shape(&self) -> &[usize] {
        &self.tensor.shape()[usize::from(self.dense)..]
    }

    /// The items in one element.
    pub fn count(&self) -> usize {
        self.shape().iter().product()
    }

    pub fn rows(&self) -> RowCount {
        self.dense.then(|| self.tensor.shape()[0])
    }

    pub fn bytes(&self) -> &[u8] {
        self.tensor.bytes()
    }

    /// One element's part of `items`, which hold something for each item or byte of the array.
    pub fn row_in<'a, T>(&self, items: &'a [T], row: usize) -> &'a [T] {
        let Some(rows) = self.rows() else { return items };
        let size = items.len() / rows;
        &items[row * size..][..size]
    }

    /// The items of an integer or bool array, widened.
    pub fn integers(&self) -> Result<Integers> {
        match self.dtype() {
            dtype if dtype.is_float() => {
                Err(Error::wrong_type(format!("expected integers, found {dtype}")))
            }
            DType::U64
                if self.tensor.items::<u64>()?.iter().any(|&item| item > i64::MAX as u64) =>
            {
                Err(Error::data("an integer is too large for int64"))
            }
            _ => Ok(Integers(cast(self, DType::I64)?.tensor)),
        }
    }

    /// The array that every row holds.
    pub fn uniform(&self) -> Result<Tensor> {
        let Some(rows) = self.rows() else { return Ok(self.tensor.clone()) };
        let (bytes, size) = (self.bytes(), self.tensor.row_size());
        if rows == 0 || bytes[size..] != bytes[..bytes.len() - size] {
            return Err(rows_differ());
        }
        Ok(self.tensor.row(0))
    }

    pub fn reshape(&self, shape: &[usize]) -> Result<Self> {
        if shape == self.shape() {
            return Ok(self.clone());
        }
        Ok(Self { tensor: self.tensor.reshape(&with_rows(self.rows(), shape))?, ..*self })
    }

    pub fn window(&self) -> Window {
        Window::whole(self.dtype(), self.shape(), self.dense)
    }

    /// The items that `window` picks from this array. A single run of them is not copied.
    pub fn read(&self, window: &Window) -> Result<Self> {
        let shape = window.shape();
        match window.run() {
            Some(run) if run.len() == self.count() => self.reshape(&shape),
            Some(run) if !self.dense => {
                Ok(self.tensor.reshape(&[self.count()])?.rows(run).reshape(&shape)?.into())
            }
            _ => Self::build(self.rows(), self.dtype(), &shape, &mut |out| {
                let whole = Window::whole(self.dtype(), &shape, true);
                window.copy(self.rows(), self.bytes(), &whole, out);
                Ok(())
            }),
        }
    }

    pub fn broadcast_to(&self, shape: &[usize]) -> Result<Self> {
        if shape == self.shape() {
            return Ok(self.clone());
        }
        self.read(&self.window().broadcast_to(shape)?)
    }

    /// Copies the array into `place`, in each of the `rows` elements that `out` holds.
    pub fn write(&self, rows: RowCount, place: &Window, out: &mut [u8]) -> Result<()> {
        self.window().broadcast_to(&place.shape())?.copy(rows, self.bytes(), place, out);
        Ok(())
    }
}

impl From<Tensor> for Array {
    fn from(tensor: Tensor) -> Self {
        Self { tensor, dense: false }
    }
}

/// The items of an int64 array.
pub struct Integers(Tensor);

impl Deref for Integers {
    type Target = [i64];

    fn deref(&self) -> &[i64] {
        bytemuck::cast_slice(self.0.bytes())
    }
}
