//! The same items under another shape, or with the axes in another order.

use std::sync::Arc;

use headrace_engine::{
    AxisSlice, DType, Error, ItemUse, Lazy, Result, Shape, Spec, Stacked, Tensor, Value, View,
    input, shape_text,
};
use serde::Deserialize;

use crate::array::{Array, ArrayKernel, Int, Integer, dims};

/// A lazy array under another shape.
struct Reshaped {
    inner: Arc<dyn Lazy>,
    shape: Shape,
}

/// `value` in a `shape` of as many items, without computing it.
pub fn reshape_lazy(value: &Value, shape: &[usize]) -> Option<Value> {
    let Value::Lazy(lazy) = value else {
        return value.to_tensor().ok()?.reshape(shape).ok().map(Value::from);
    };
    let inner = lazy.downcast::<Reshaped>().map_or(lazy, |reshaped| &reshaped.inner).clone();
    if inner.shape() == shape {
        return Some(Value::Lazy(inner));
    }
    if let Some([only]) = inner.downcast::<Stacked>().and_then(Stacked::parts)
        && only.shape() == shape
    {
        return Some(Value::Lazy(only.clone()));
    }
    (!shape.is_empty()).then(|| Value::Lazy(Arc::new(Reshaped { inner, shape: shape.into() })))
}

impl Lazy for Reshaped {
    fn dtype(&self) -> DType {
        self.inner.dtype()
    }

    fn shape(&self) -> &[usize] {
        &self.shape
    }

    fn write(&self, out: &mut [u8]) -> Result<()> {
        self.inner.write(out)
    }

    fn held_bytes(&self) -> usize {
        self.inner.held_bytes()
    }

    fn stages(&self) -> Vec<String> {
        [self.inner.stages(), vec!["reshape".into()]].concat()
    }

    /// A slice reaches through axes of one item, as after `sound[:, 0]`.
    fn view(&self, view: View<'_>) -> Option<Value> {
        let (View::Slice(slices), [_], [_, 1]) = (view, &self.shape[..], self.inner.shape()) else {
            return None;
        };
        let slices = [slices[0], AxisSlice { start: 0, len: 1, step: 1 }];
        reshape_lazy(&self.inner.view(View::Slice(&slices))?, &[slices[0].len])
    }

    fn map_items(
        &self,
        operands: &[&[usize]],
        function: &dyn Fn(Tensor) -> Result<Tensor>,
    ) -> Option<Value> {
        // Only a scalar means the same under both shapes.
        if !operands.iter().all(|shape| shape.is_empty()) {
            return None;
        }
        reshape_lazy(&self.inner.map_items(operands, function)?, &self.shape)
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Reshape {
    /// One size may be negative, and is then worked out.
    shape: Vec<Int>,
}

impl Reshape {
    fn resolve(&self, from: &[usize], inputs: &[impl Integer]) -> Result<Shape> {
        let wanted: Vec<_> =
            self.shape.iter().map(|size| size.get(inputs)).collect::<Result<_>>()?;
        let count = from.iter().product::<usize>();
        let mut given = wanted.iter().filter_map(|&size| usize::try_from(size).ok());
        let open = wanted.len() - given.clone().count();
        let rest = match (open, given.try_fold(1usize, usize::checked_mul)) {
            (0, Some(product)) if product == count => 1,
            (1, Some(product @ 1..)) if count % product == 0 => count / product,
            _ => {
                let (from, to) = (shape_text(from), shape_text(&wanted));
                return Err(Error::data(format!("cannot reshape {from} into {to}")));
            }
        };
        Ok(wanted.iter().map(|&size| size.try_into().unwrap_or(rest)).collect())
    }
}

impl ArrayKernel for Reshape {
    fn item_use(&self) -> ItemUse {
        ItemUse::Moves
    }

    fn apply(&self, inputs: &[Array]) -> Result<Array> {
        let array = input(inputs, 0)?;
        array.reshape(&self.resolve(array.shape(), inputs)?)
    }

    fn defer(&self, inputs: &[Value]) -> Option<Value> {
        reshape_lazy(&inputs[0], &self.resolve(inputs[0].shape(), inputs).ok()?)
    }

    fn spec(&self, inputs: &[Spec]) -> Option<Spec> {
        let count = inputs.first()?.dims().and_then(|dims| dims::known_count(dims));
        let dims = match count.and_then(|count| self.resolve(&[count], &[] as &[Value]).ok()) {
            Some(shape) => shape.into_iter().map(Some).collect(),
            None => self.shape.iter().map(|size| size.fixed_size()).collect(),
        };
        dims::array_spec(inputs[0].dtype(), Some(dims))
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Squeeze {
    axes: Vec<usize>,
    /// Whether these have to be all the axes of size one.
    all: bool,
}

impl Squeeze {
    fn kept<T: Copy, S: FromIterator<T>>(&self, shape: &[T]) -> S {
        (0..shape.len()).filter(|axis| !self.axes.contains(axis)).map(|axis| shape[axis]).collect()
    }

    fn resolve(&self, from: &[usize]) -> Result<Shape> {
        let kept: Shape = self.kept(from);
        if self.axes.iter().any(|&axis| from.get(axis) != Some(&1)) || self.all && kept.contains(&1)
        {
            let (axes, from) = (shape_text(&self.axes), shape_text(from));
            return Err(Error::data(format!(
                "{axes} are not the axes of size one in shape {from}"
            )));
        }
        Ok(kept)
    }
}

impl ArrayKernel for Squeeze {
    fn item_use(&self) -> ItemUse {
        ItemUse::Moves
    }

    fn apply(&self, inputs: &[Array]) -> Result<Array> {
        let array = input(inputs, 0)?;
        array.reshape(&self.resolve(array.shape())?)
    }

    fn defer(&self, inputs: &[Value]) -> Option<Value> {
        reshape_lazy(&inputs[0], &self.resolve(inputs[0].shape()).ok()?)
    }

    fn spec(&self, inputs: &[Spec]) -> Option<Spec> {
        // With `all`, even the rank depends on the sizes.
        let is_sure = |dims: &[_]| !self.all || dims::known_count(dims).is_some();
        dims::reshaped_spec(inputs, |dims| is_sure(dims).then(|| self.kept(dims)))
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Transpose {
    pub axes: Vec<usize>,
}

impl Transpose {
    fn check(&self, shape: &[usize]) -> Result<()> {
        dims::check_rank(shape, self.axes.len())?;
        if (0..shape.len()).all(|axis| self.axes.contains(&axis)) {
            return Ok(());
        }
        Err(Error::plan(format!("{} is no order of the axes", shape_text(&self.axes))))
    }
}

impl ArrayKernel for Transpose {
    fn item_use(&self) -> ItemUse {
        ItemUse::Moves
    }

    fn apply(&self, inputs: &[Array]) -> Result<Array> {
        let array = input(inputs, 0)?;
        self.check(array.shape())?;
        let mut window = array.window();
        window.axes = self.axes.iter().map(|&axis| window.axes[axis]).collect();
        array.read(&window)
    }

    fn defer(&self, inputs: &[Value]) -> Option<Value> {
        let Value::Lazy(lazy) = &inputs[0] else { return None };
        self.check(lazy.shape()).ok()?;
        lazy.view(View::Transpose(&self.axes))
    }

    fn spec(&self, inputs: &[Spec]) -> Option<Spec> {
        dims::reshaped_spec(inputs, |dims| {
            self.axes.iter().map(|&axis| dims.get(axis).copied()).collect()
        })
    }
}
