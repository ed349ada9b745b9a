//! Masks, moved with their image.

use headrace_engine::{DType, Error, Result, Spec, Tensor, Value, shape_text};

use super::{Plans, Step};

/// Whether the masks are a stack of shape `(n, height, width)`, as an empty list is taken to be.
/// If not they are one image, of one channel or more.
pub fn has_layers_first(masks: &Value, plans: &Plans) -> Result<bool> {
    let size = plans.size;
    match masks.shape().strip_prefix(&plans.leading[..]) {
        Some(&[0, ..]) => Ok(true),
        Some(&[a, b, c]) if (a, b) == size && (b, c) == size && a > 1 => Err(Error::data(format!(
            "masks of shape {} could have their layers first or last",
            shape_text(masks.shape())
        ))
        .remedy("Give them as a tuple of masks, each of shape (height, width)")),
        Some(&[height, width] | &[height, width, _]) if (height, width) == size => Ok(false),
        Some(&[_, height, width]) if (height, width) == size => Ok(true),
        _ => {
            let image = shape_text(plans.leading.iter().chain(&[size.0, size.1]));
            let found = shape_text(masks.shape());
            Err(Error::data(format!("masks of shape {found} do not fit an image of {image}"))
                .remedy("Give masks the image's height and width"))
        }
    }
}

pub fn move_masks(masks: &Value, plans: &Plans) -> Result<Value> {
    let masks = match masks {
        Value::Lazy(_) => masks.clone(),
        _ => crate::batches::numbers(masks)?.into(),
    };
    let layers_first = has_layers_first(&masks, plans)?;
    if !masks.shape().contains(&0) {
        let axes = plans.leading.len() + usize::from(layers_first);
        return plans.apply_with(&masks, axes, &Step::apply_to_mask);
    }
    let (height, width) = plans.result_size();
    let inner = if layers_first { [0, height, width] } else { [height, width, 0] };
    // An empty list has no dtype of its own, so it gets the usual one.
    let has_dtype = masks.shape().len() == plans.leading.len() + 3;
    let dtype = Spec::of(&masks).dtype().filter(|_| has_dtype).unwrap_or(DType::U8);
    Ok(Tensor::from_bytes(dtype, &[&plans.leading[..], &inner].concat(), &[])?.into())
}
