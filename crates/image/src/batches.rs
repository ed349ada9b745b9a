//! Arrays that hold several images along leading axes.

use headrace_engine::{
    Column, Dims, Error, Result, Shape, Spec, Stacked, Tensor, Value, shape_text,
};

use crate::lazy::Image;

/// The value as an array, which stays lazy if it is.
pub fn array(value: &Value) -> Result<Value> {
    match value {
        Value::Lazy(_) => Ok(value.clone()),
        _ => value.to_tensor().map(Value::from),
    }
}

/// The shape, if the spec is an array's. A Pillow image's spec says nothing of its pixels.
pub fn array_dims(spec: &Spec) -> Option<Dims> {
    spec.dtype().and(spec.dims()).cloned()
}

/// The only input, if it is a column of images too small to be worth a promise each.
pub fn small_images(inputs: &[Column]) -> Option<&Tensor> {
    inputs.first()?.as_dense().filter(|images| images.row_size() < 8 << 10)
}

/// The axes before an image's own.
pub fn leading(shape: &[usize]) -> &[usize] {
    &shape[..shape.len().saturating_sub(3)]
}

/// As [`array`], for images with their channels last. Three axes are refused if the last seems to
/// be a width, as in a batch of grey images or an image with its channels first.
pub fn images(value: &Value) -> Result<Value> {
    let value = array(value)?;
    if let &[first, second, last] = value.shape()
        && last > 4
        && (second == last || last > 16 && first != second && last >= first.min(second))
    {
        let shape = shape_text(value.shape());
        return Err(Error::data(format!(
            "an array of shape {shape} would be taken for one image with {last} channels"
        ))
        .remedy(
            "Give grey images a channel axis with x[..., None], or put channels last with \
             x.transpose(1, 2, 0). If it has that many channels, pass x[None]",
        ));
    }
    Ok(value)
}

/// The parts of an array along its first `axes` axes, in order.
pub fn split(value: &Value, axes: usize) -> Result<Vec<Value>> {
    if axes == 0 {
        return Ok(vec![value.clone()]);
    }
    if let (1, Value::Lazy(lazy)) = (axes, value)
        && let Some(parts) = lazy.downcast::<Stacked>().and_then(Stacked::parts)
    {
        return Ok(parts.iter().cloned().map(Value::Lazy).collect());
    }
    let (outer, inner) = value.shape().split_at(axes);
    let count = outer.iter().product();
    let rows = value.to_tensor()?.reshape(&[&[count], inner].concat())?;
    Ok((0..count).map(|row| rows.row(row).into()).collect())
}

/// Undoes [`split`]. Lazy parts stay lazy along one axis, and are otherwise written straight into
/// their places.
pub fn stack(leading: &[usize], mut parts: Vec<Value>) -> Result<Value> {
    if leading.is_empty() {
        return Ok(parts.remove(0));
    }
    let first = parts.first().ok_or_else(|| Error::data("there are no images"))?;
    let dtype = Spec::of(first).dtype().ok_or_else(|| first.is_not("an array"))?;
    if let Some(odd) = parts.iter().find(|part| part.shape() != first.shape()) {
        let (first, odd) = (shape_text(first.shape()), shape_text(odd.shape()));
        return Err(Error::data(format!("results of shapes {first} and {odd} do not stack")));
    }
    if let ([_], Some(lazy)) = (leading, Stacked::of(&parts)) {
        return Ok(lazy.into());
    }
    let shape: Shape = leading.iter().chain(first.shape()).copied().collect();
    let stacked = Tensor::build_bytes(dtype, &shape, |out| {
        let size = (out.len() / parts.len()).max(1);
        out.chunks_exact_mut(size).zip(&parts).try_for_each(|(out, part)| match part {
            Value::Lazy(lazy) => lazy.write(out),
            _ => part.to_tensor().map(|tensor| out.copy_from_slice(tensor.bytes())),
        })
    });
    stacked.map(Value::from)
}

/// Changes each image of an array by itself.
pub fn each_image(value: &Value, mut change: impl FnMut(Image) -> Result<Value>) -> Result<Value> {
    let value = images(value)?;
    let leading = leading(value.shape());
    let parts = split(&value, leading.len())?;
    let changed = parts.iter().map(|part| change(Image::of(part)?));
    stack(leading, changed.collect::<Result<_>>()?)
}
