//! Arrays that hold several images along leading axes.

use headrace_engine::{
    Column, Dims, Error, Layout, Result, Shape, Spec, Stacked, Tensor, Value, shape_text,
};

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

/// The numbers of an array, or of evenly nested tuples. Anything empty gives an empty array.
pub fn numbers(value: &Value) -> Result<Tensor> {
    match value {
        Value::Nest(Layout::Tuple | Layout::Parts, items) => {
            Value::Nest(Layout::List, items.clone()).into_arrays()?.to_tensor()
        }
        Value::Objects(all) if all.items.is_empty() => Tensor::from_slice::<f32>(&all.shape, &[]),
        _ => value.to_tensor(),
    }
}

/// As [`array`], for images with their channels last. An array is refused if its last axis seems
/// to be a width, as in a batch of grey images, or in images with their channels first.
pub fn images(value: &Value) -> Result<Value> {
    let value = array(value)?;
    let refusal = |taken_for: String, remedy| {
        let shape = shape_text(value.shape());
        Err(Error::data(format!("an array of shape {shape} would be taken for {taken_for}"))
            .remedy(remedy))
    };
    match *value.shape() {
        [first, second, last]
            if last > 4
                && (second == last
                    || last > 16 && first != second && last >= first.min(second)) =>
        {
            refusal(
                format!("one image with {last} channels"),
                "Give grey images a channel axis with x[..., None], or put channels last with \
                 x.transpose(1, 2, 0). If it has that many channels, pass x[None]",
            )
        }
        [ref outer @ .., 1 | 3 | 4, second, last]
            if second.min(last) > 16 && outer.iter().any(|&len| len > 1) =>
        {
            refusal(
                format!("images with {last} channels"),
                "Put channels last with np.moveaxis(x, -3, -1). If an image has that many \
                 channels, pass it alone as image[None]",
            )
        }
        _ => Ok(value),
    }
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
