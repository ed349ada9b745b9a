//! Lazy arrays side by side along a new axis, as the frames of a clip are.

use std::sync::Arc;

use crate::{AxisSlice, Buffer, DType, Lazy, Origin, Result, Shape, Tensor, Value, View};

/// It hands slices and arithmetic on to its parts, and computes them in order.
#[derive(Clone)]
pub struct Stacked {
    /// At least one, all of one dtype and shape.
    parts: Arc<[Arc<dyn Lazy>]>,
    /// The axis that counts the parts. It is the first, or the second, as when channels come first.
    axis: usize,
    shape: Shape,
    origin: Origin,
}

impl Stacked {
    /// The parts along a new first axis, if they are lazy and alike.
    pub fn of(parts: &[Value]) -> Option<Self> {
        Self::along(0, parts.iter().cloned().map(Some))
    }

    fn along(axis: usize, parts: impl Iterator<Item = Option<Value>>) -> Option<Self> {
        let lazy = |part| if let Some(Value::Lazy(lazy)) = part { Some(lazy) } else { None };
        let parts: Arc<[_]> = parts.map(lazy).collect::<Option<_>>()?;
        let (dtype, mut shape) = (parts.first()?.dtype(), Shape::from(parts[0].shape()));
        let are_alike = parts.iter().all(|part| (part.dtype(), part.shape()) == (dtype, &shape));
        (are_alike && !shape.contains(&0)).then_some(())?;
        shape.insert(axis, parts.len());
        Some(Self { parts, axis, shape, origin: Origin::Native })
    }

    /// The positions of the first axis, if those are what was stacked.
    pub fn parts(&self) -> Option<&[Arc<dyn Lazy>]> {
        (self.axis == 0).then_some(&self.parts)
    }

    pub(super) fn with_origin(&self, origin: Origin) -> Self {
        Self { origin, ..self.clone() }
    }
}

impl From<Stacked> for Value {
    fn from(stacked: Stacked) -> Self {
        Self::Lazy(Arc::new(stacked))
    }
}

fn without<T: Copy>(items: &[T], index: usize) -> Vec<T> {
    [&items[..index], &items[index + 1..]].concat()
}

impl Lazy for Stacked {
    fn dtype(&self) -> DType {
        self.parts[0].dtype()
    }

    fn shape(&self) -> &[usize] {
        &self.shape
    }

    fn write(&self, out: &mut [u8]) -> Result<()> {
        let size = out.len() / self.parts.len();
        if self.axis == 0 {
            let mut places = out.chunks_exact_mut(size).zip(&*self.parts);
            return places.try_for_each(|(out, part)| part.write(out));
        }
        let (mut whole, run) = (Buffer::new(size)?, size / self.shape[0]);
        for (index, part) in self.parts.iter().enumerate() {
            part.write(&mut whole)?;
            let places = out.chunks_exact_mut(run).skip(index).step_by(self.parts.len());
            places.zip(whole.chunks_exact(run)).for_each(|(out, run)| out.copy_from_slice(run));
        }
        Ok(())
    }

    fn held_bytes(&self) -> usize {
        self.parts.iter().map(|part| part.held_bytes()).sum()
    }

    fn stages(&self) -> Vec<String> {
        self.parts[0].stages()
    }

    fn origin(&self) -> Origin {
        self.origin
    }

    fn map_items(
        &self,
        operands: &[&[usize]],
        function: &dyn Fn(Tensor) -> Result<Tensor>,
    ) -> Option<Value> {
        // An operand must be the same for all parts.
        let for_part =
            |shape: &&[usize]| match (self.axis + shape.len()).checked_sub(self.shape.len()) {
                Some(axis) => (shape[axis] == 1).then(|| without(shape, axis)),
                None => Some(shape.to_vec()),
            };
        let operands: Vec<_> = operands.iter().map(for_part).collect::<Option<_>>()?;
        let operands: Vec<_> = operands.iter().map(Vec::as_slice).collect();
        let function = |items: Tensor| {
            let mut shape = Shape::from(items.shape());
            shape.insert(self.axis, 1);
            let mapped = function(items.reshape(&shape)?)?;
            mapped.reshape(&without(mapped.shape(), self.axis))
        };
        let parts = self.parts.iter().map(|part| part.map_items(&operands, &function));
        Self::along(self.axis, parts).map(Value::from)
    }

    fn view(&self, view: View<'_>) -> Option<Value> {
        let stacked = match view {
            View::Slice(slices) => {
                let AxisSlice { start, len, step } = slices[self.axis];
                let rest = without(slices, self.axis);
                let picked = (0..len as isize).map(|at| start.wrapping_add_signed(at * step));
                Self::along(self.axis, picked.map(|at| self.parts[at].view(View::Slice(&rest))))
            }
            View::Transpose(order) => {
                let axis = order.iter().take(2).position(|&from| from == self.axis)?;
                let mut rest = without(order, axis);
                rest.iter_mut().for_each(|from| *from -= usize::from(*from > self.axis));
                Self::along(axis, self.parts.iter().map(|part| part.view(View::Transpose(&rest))))
            }
        };
        stacked.map(Value::from)
    }
}
