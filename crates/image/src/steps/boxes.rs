//! Bounding boxes, moved with their image.

use std::str::FromStr;

use headrace_engine::{DType, Error, Result, Tensor, Value, shape_text};

use super::{Size, Steps};
use crate::convert::from_f64s;

#[derive(Clone, Copy)]
enum Order {
    Xyxy,
    Yxyx,
    Xywh,
    Cxcywh,
}

#[derive(Clone, Copy)]
pub struct Format {
    order: Order,
    /// Whether the numbers are fractions of the image, and not pixels.
    relative: bool,
}

impl FromStr for Format {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let order = match name.strip_prefix("rel_").unwrap_or(name) {
            "xyxy" => Order::Xyxy,
            "yxyx" => Order::Yxyx,
            "xywh" => Order::Xywh,
            "cxcywh" => Order::Cxcywh,
            _ => {
                return Err(Error::plan(format!("no box_format is named '{name}'"))
                    .remedy("Use xyxy, yxyx, xywh or cxcywh, with rel_ in front for fractions"));
            }
        };
        Ok(Self { order, relative: name.starts_with("rel_") })
    }
}

impl Format {
    fn units(self, (height, width): Size) -> [f64; 2] {
        if self.relative { [width as f64, height as f64] } else { [1.0; 2] }
    }

    /// Gives left, top, right and bottom in pixels.
    fn read(self, [a, b, c, d]: [f64; 4], size: Size) -> [f64; 4] {
        let [left, top, right, bottom] = match self.order {
            Order::Xyxy => [a, b, c, d],
            Order::Yxyx => [b, a, d, c],
            Order::Xywh => [a, b, a + c, b + d],
            Order::Cxcywh => [a - c / 2.0, b - d / 2.0, a + c / 2.0, b + d / 2.0],
        };
        let [x, y] = self.units(size);
        [left * x, top * y, right * x, bottom * y]
    }

    fn write(self, [left, top, right, bottom]: [f64; 4], size: Size) -> [f64; 4] {
        let [x, y] = self.units(size);
        let [left, top, right, bottom] = [left / x, top / y, right / x, bottom / y];
        match self.order {
            Order::Xyxy => [left, top, right, bottom],
            Order::Yxyx => [top, left, bottom, right],
            Order::Xywh => [left, top, right - left, bottom - top],
            Order::Cxcywh => {
                [(left + right) / 2.0, (top + bottom) / 2.0, right - left, bottom - top]
            }
        }
    }
}

/// One box after the steps, cut to the image at each, unless nothing of it is left.
fn move_box(numbers: [f64; 4], format: Format, mut size: Size, steps: &Steps) -> Option<[f64; 4]> {
    let within = |[left, top, right, bottom]: [f64; 4], (height, width): Size| {
        let cut = [left.max(0.0), top.max(0.0), right.min(width as f64), bottom.min(height as f64)];
        (left < right && top < bottom && cut[0] < cut[2] && cut[1] < cut[3]).then_some(cut)
    };
    let mut corners = within(format.read(numbers, size), size)?;
    for step in steps {
        corners = step.matrix(size).bounds(corners);
        size = step.result_size(size);
        corners = within(corners, size)?;
    }
    Some(format.write(corners, size))
}

/// The moved boxes, with zeros for those that are gone, and for each whether it remains.
pub fn move_boxes(
    boxes: &Value,
    format: Format,
    leading: &[usize],
    size: Size,
    plans: &[Steps],
) -> Result<[Value; 2]> {
    let mut boxes = boxes.to_tensor()?;
    if boxes.shape() == [0] {
        boxes = boxes.reshape(&[0, 4])?;
    }
    let shape = boxes.shape();
    if !matches!(shape.strip_prefix(leading), Some([.., 4])) {
        let wanted =
            shape_text(leading.iter().map(usize::to_string).chain(["n".into(), "4".into()]));
        return Err(Error::data(format!("boxes have shape {}, not {wanted}", shape_text(shape))));
    }
    let (mut numbers, mut kept) = (boxes.to_f64s(), Vec::new());
    let each = numbers.len() / 4 / plans.len();
    for (index, numbers) in numbers.as_chunks_mut::<4>().0.iter_mut().enumerate() {
        let moved = move_box(*numbers, format, size, &plans[index / each]);
        kept.push(u8::from(moved.is_some()));
        *numbers = moved.unwrap_or_default();
    }
    let dtype = if boxes.dtype().is_float() { boxes.dtype() } else { DType::F32 };
    let kept = Tensor::from_bytes(DType::Bool, &shape[..shape.len() - 1], &kept)?;
    Ok([from_f64s(dtype, shape, &numbers)?.into(), kept.into()])
}
