//! Arithmetic on shapes, and on what a spec knows of them.

use headrace_engine::{DType, Dims, Error, ErrorKind, LeafType, Result, Shape, Spec, shape_text};

/// The shape that all of `shapes` broadcast to.
pub fn broadcast<'a>(shapes: impl IntoIterator<Item = &'a [usize]>) -> Result<Shape> {
    let mut result = Shape::new();
    for shape in shapes {
        while result.len() < shape.len() {
            result.insert(0, 1);
        }
        for (axis, &size) in (result.len() - shape.len()..).zip(shape) {
            if result[axis] == 1 {
                result[axis] = size;
            } else if size != 1 && size != result[axis] {
                let (these, those) = (shape_text(&result), shape_text(shape));
                return Err(Error::data(format!("shapes {these} and {those} do not broadcast")));
            }
        }
    }
    Ok(result)
}

/// What is known of the shape that all of `specs` broadcast to.
pub fn broadcast_specs(specs: &[Spec]) -> Option<Dims> {
    let mut result = Dims::new();
    for spec in specs {
        let dims = spec.dims()?;
        while result.len() < dims.len() {
            result.insert(0, Some(1));
        }
        for (known, &dim) in result.iter_mut().rev().zip(dims.iter().rev()) {
            if dim != Some(1) && matches!(known, None | Some(1)) {
                *known = dim;
            }
        }
    }
    Some(result)
}

/// The size of an axis that has to exist.
pub fn axis_size(shape: &[usize], axis: usize) -> Result<usize> {
    shape.get(axis).copied().ok_or_else(|| {
        Error::new(ErrorKind::Index, format!("shape {} has no axis {axis}", shape_text(shape)))
    })
}

/// A position that may count from the end of an axis of `size`.
#[inline]
pub fn position(index: i64, size: usize) -> Result<usize> {
    let from_start = if index < 0 { index.wrapping_add_unsigned(size as u64) } else { index };
    usize::try_from(from_start).ok().filter(|position| *position < size).ok_or_else(|| {
        Error::new(ErrorKind::Index, format!("index {index} is out of bounds for size {size}"))
    })
}

/// Refuses a parameter that has the wrong number of entries for an array's axes.
pub fn check_rank(shape: &[usize], rank: usize) -> Result<()> {
    if shape.len() == rank {
        return Ok(());
    }
    Err(Error::data(format!("expected {rank} axes, found shape {}", shape_text(shape))))
}

/// The items before an axis, along it and after it.
pub fn around(shape: &[usize], axis: usize) -> Result<(usize, usize, usize)> {
    let size = axis_size(shape, axis)?;
    Ok((shape[..axis].iter().product(), size, shape[axis + 1..].iter().product()))
}

/// The number of items, if it is known.
pub fn known_count(dims: &[Option<usize>]) -> Option<usize> {
    dims.iter().try_fold(1usize, |count, dim| count.checked_mul((*dim)?))
}

pub fn typed(dtype: DType, dims: Option<Dims>) -> Spec {
    Spec::Leaf(Some(LeafType::Array(dtype)), dims)
}

pub fn array_spec(dtype: Option<DType>, dims: Option<Dims>) -> Option<Spec> {
    Some(Spec::Leaf(dtype.map(LeafType::Array), dims))
}

/// The spec of the first input, with its shape changed.
pub fn reshaped_spec(inputs: &[Spec], change: impl FnOnce(&Dims) -> Option<Dims>) -> Option<Spec> {
    let Spec::Leaf(leaf, dims) = inputs.first()? else { return None };
    Some(Spec::Leaf(leaf.clone(), dims.as_ref().and_then(change)))
}
