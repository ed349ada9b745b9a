//! `np.tile` and `np.repeat`.

use headrace_engine::{Error, ErrorKind, Result, Shape, Spec, input};
use serde::Deserialize;

use crate::array::{Array, ArrayKernel, Int, dims};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Repeat {
    /// One for each axis.
    counts: Vec<Int>,
    /// Whether an axis is repeated as a whole, rather than item by item.
    tile: bool,
}

impl ArrayKernel for Repeat {
    fn apply(&self, inputs: &[Array]) -> Result<Array> {
        let array = input(inputs, 0)?;
        dims::check_rank(array.shape(), self.counts.len())?;
        let (mut window, mut shape) = (array.window(), Shape::new());
        for (axis, (count, size)) in self.counts.iter().zip(array.shape()).enumerate() {
            let count = count.size(inputs)?;
            window.axes.insert(2 * axis + usize::from(!self.tile), (count, 0));
            let len = size.checked_mul(count);
            shape.push(len.ok_or_else(|| Error::new(ErrorKind::Memory, "too many repeats"))?);
        }
        array.read(&window)?.reshape(&shape)
    }

    fn spec(&self, inputs: &[Spec]) -> Option<Spec> {
        let len = |(size, count): (&Option<usize>, &Int)| (*size)?.checked_mul(count.fixed_size()?);
        dims::reshaped_spec(inputs, |dims| Some(dims.iter().zip(&self.counts).map(len).collect()))
    }
}
