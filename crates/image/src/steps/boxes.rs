//! Bounding boxes, moved with their image.

use std::str::FromStr;

use headrace_engine::{DType, Error, Result, Tensor, Value, shape_text};

use super::{Plans, Size, Step};
use crate::batches::numbers;
use crate::convert::from_f64s;
use crate::geometry::Edges;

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

/// How boxes are written, and what must be left of one for it to remain.
#[derive(Clone, Copy)]
pub struct Rules {
    pub format: Format,
    /// Of each side, in the result's pixels.
    pub min_size: f64,
    pub min_area: f64,
    /// The share of the box that is neither cut off nor painted over.
    pub min_visibility: f64,
}

fn area([left, top, right, bottom]: Edges) -> f64 {
    (right - left) * (bottom - top)
}

/// One box after the steps, cut to the image at each, unless too little of it is left.
fn move_box(numbers: [f64; 4], rules: Rules, mut size: Size, steps: &[Step]) -> Option<[f64; 4]> {
    let within = |[left, top, right, bottom]: Edges, (height, width): Size| {
        let cut = [left.max(0.0), top.max(0.0), right.min(width as f64), bottom.min(height as f64)];
        (left < right && top < bottom && cut[0] < cut[2] && cut[1] < cut[3]).then_some(cut)
    };
    let (mut edges, mut visibility) = (within(rules.format.read(numbers, size), size)?, 1.0);
    for step in steps {
        let moved = step.move_box(edges, size);
        size = step.result_size(size);
        edges = within(moved, size)?;
        visibility *= (area(edges) - step.covered_area(edges)) / area(moved);
    }
    // Rounding must not cost a box that is just at a limit.
    let reaches = |value: f64, least: f64| value >= least * (1.0 - 1e-6);
    let remains = reaches((edges[2] - edges[0]).min(edges[3] - edges[1]), rules.min_size)
        && reaches(area(edges), rules.min_area)
        && reaches(visibility, rules.min_visibility.max(1e-12));
    remains.then(|| rules.format.write(edges, size))
}

/// The moved boxes, with zeros for those that are gone, and for each whether it remains.
pub fn move_boxes(boxes: &Value, rules: Rules, plans: &Plans) -> Result<[Value; 2]> {
    let (mut boxes, leading) = (numbers(boxes)?, &plans.leading[..]);
    if boxes.count() == 0 && boxes.shape().last() != Some(&4) {
        // An empty list has neither a shape nor a dtype of its own.
        boxes = Tensor::from_slice::<f32>(&[leading, &[0, 4]].concat(), &[])?;
    }
    let shape = boxes.shape();
    if !matches!(shape.strip_prefix(leading), Some([.., 4])) {
        let wanted =
            shape_text(leading.iter().map(usize::to_string).chain(["n".into(), "4".into()]));
        return Err(Error::data(format!("boxes have shape {}, not {wanted}", shape_text(shape))));
    }
    let (mut items, mut kept) = (boxes.to_f64s(), Vec::new());
    let count = items.len() / 4;
    for (index, items) in items.as_chunks_mut::<4>().0.iter_mut().enumerate() {
        let moved = move_box(*items, rules, plans.size, plans.of_part(index, count));
        kept.push(u8::from(moved.is_some()));
        *items = moved.unwrap_or_default();
    }
    let dtype = if boxes.dtype().is_float() { boxes.dtype() } else { DType::F32 };
    let kept = Tensor::from_bytes(DType::Bool, &shape[..shape.len() - 1], &kept)?;
    Ok([from_f64s(dtype, shape, &items)?.into(), kept.into()])
}
