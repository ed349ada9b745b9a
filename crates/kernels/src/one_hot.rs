//! Class numbers as vectors.

use bytemuck::{cast_slice_mut, pod_read_unaligned};
use headrace_engine::{
    DType, Error, ErrorKind, Result, Shape, Spec, Tensor, input, parameters, with_word,
};

use crate::array::{Array, ArrayKernel, dims, repeat_into};
use crate::math::cast;

/// The index of an item that belongs to no class.
const NO_CLASS: i64 = -1;

parameters! {
    pub struct OneHot as "one_hot" {
        depth: usize,
        on_value: f64 = 1.0,
        off_value: f64 = 0.0,
        axis: i64 = -1,
        dtype: DType = DType::F32,
    }
}

impl OneHot {
    fn axis(&self, rank: usize) -> Result<usize> {
        dims::position(self.axis, rank + 1).map_err(|_| {
            Error::plan(format!("a result of {} axes has no axis {}", rank + 1, self.axis))
        })
    }

    fn item(&self, name: &str, value: f64) -> Result<Array> {
        if self.dtype == DType::F32 {
            return Ok(Tensor::scalar(value as f32).into());
        }
        let item = cast(&Tensor::scalar(value).into(), self.dtype).ok();
        item.filter(|item| self.dtype.is_float() || item.tensor().to_f64s() == [value])
            .ok_or_else(|| Error::plan(format!("{name}={value} cannot be held in {}", self.dtype)))
    }

    fn out_of_range(&self, index: i64) -> Error {
        let message = format!("index {index} is out of range for depth {}", self.depth);
        Error::new(ErrorKind::Index, message)
            .remedy("Number the classes from 0, or raise the depth; -1 stands for no class")
    }
}

impl ArrayKernel for OneHot {
    fn apply(&self, inputs: &[Array]) -> Result<Array> {
        let labels = input(inputs, 0)?;
        let indices =
            labels.integers().map_err(|error| error.remedy("Cast the indices to int64"))?;
        let classes = NO_CLASS..self.depth.try_into().unwrap_or(i64::MAX);
        if let Some(&index) = indices.iter().find(|index| !classes.contains(index)) {
            return Err(self.out_of_range(index));
        }
        let (on, off) =
            (self.item("on_value", self.on_value)?, self.item("off_value", self.off_value)?);
        let (axis, mut shape) = (self.axis(labels.shape().len())?, Shape::from(labels.shape()));
        let inner = shape[axis..].iter().product::<usize>();
        shape.insert(axis, self.depth);
        Array::build(labels.rows(), self.dtype, &shape, &mut |out| {
            repeat_into(off.bytes(), out);
            with_word!(self.dtype.size(), T => {
                let on: T = pod_read_unaligned(on.bytes());
                let blocks = cast_slice_mut(out).chunks_exact_mut(self.depth * inner);
                for (block, indices) in blocks.zip(indices.chunks_exact(inner)) {
                    for (offset, &index) in indices.iter().enumerate() {
                        if index != NO_CLASS {
                            block[index as usize * inner + offset] = on;
                        }
                    }
                }
            });
            Ok(())
        })
    }

    fn spec(&self, inputs: &[Spec]) -> Option<Spec> {
        let mut dims = inputs.first()?.dims()?.clone();
        dims.insert(self.axis(dims.len()).ok()?, Some(self.depth));
        dims::array_spec(Some(self.dtype), Some(dims))
    }
}
