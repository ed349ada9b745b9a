//! Keypoints, moved with their image. A pixel's centre has whole coordinates.

use headrace_engine::{DType, Error, Result, Value, shape_text};

use super::{Plans, Size, Step};
use crate::batches::numbers;
use crate::convert::from_f64s;

/// Moves x and y. A point that has a third number, its visibility, becomes zeros once out of view.
fn move_point(point: &mut [f64], mut size: Size, steps: &[Step]) {
    let is_within = |[x, y]: [f64; 2], (height, width): Size| {
        (0.0..=width as f64).contains(&x) && (0.0..=height as f64).contains(&y)
    };
    let mut place = [point[0] + 0.5, point[1] + 0.5];
    let mut is_seen = point.get(2) != Some(&0.0);
    for step in steps {
        place = step.move_point(place, size);
        size = step.result_size(size);
        // Data sets have points just past the last pixel, which these steps should not lose.
        let keeps_all = matches!(step, Step::Orient(_) | Step::Resize { .. } | Step::Recolour(_));
        is_seen &= keeps_all || is_within(place, size) && !step.covers(place);
    }
    if is_seen || point.len() == 2 {
        (point[0], point[1]) = (place[0] - 0.5, place[1] - 0.5);
    } else {
        point.fill(0.0);
    }
}

/// The pairs, each of two different positions below `count`.
fn read_pairs(pairs: &Value, count: usize) -> Result<Vec<[usize; 2]>> {
    let pairs = numbers(pairs)?;
    if pairs.count() == 0 {
        return Ok(Vec::new());
    }
    let (items, mut used) = (pairs.to_f64s(), vec![false; count]);
    let is_fresh = |&item: &f64| {
        item >= 0.0 && used.get_mut(item as usize).is_some_and(|it| !std::mem::replace(it, true))
    };
    if !matches!(pairs.shape(), [_, 2]) || !items.iter().all(is_fresh) {
        return Err(Error::data(format!(
            "flip_pairs must be pairs of positions among {count} keypoints, with none in two pairs"
        ))
        .remedy("Write them as [(1, 2), (3, 4)]"));
    }
    Ok(items.as_chunks::<2>().0.iter().map(|pair| pair.map(|item| item as usize)).collect())
}

pub fn move_keypoints(keypoints: &Value, pairs: Option<&Value>, plans: &Plans) -> Result<Value> {
    let keypoints = numbers(keypoints)?;
    let shape = keypoints.shape();
    let dtype = if keypoints.dtype().is_float() { keypoints.dtype() } else { DType::F32 };
    let (count, len) = match shape.strip_prefix(&plans.leading[..]) {
        _ if keypoints.count() == 0 => return Ok(from_f64s(dtype, shape, &[])?.into()),
        Some(&[len @ (2 | 3)]) => (1, len),
        Some(&[.., count, len @ (2 | 3)]) => (count, len),
        _ => {
            let leading = plans.leading.iter().map(usize::to_string);
            let wanted = shape_text(leading.chain(["n", "k", "2 or 3"].map(String::from)));
            let found = shape_text(shape);
            return Err(Error::data(format!("keypoints have shape {found}, not {wanted}"))
                .remedy("Give x, y and perhaps a visibility along the last axis"));
        }
    };
    let pairs = pairs.map_or(Ok(Vec::new()), |pairs| read_pairs(pairs, count))?;
    let mut items = keypoints.to_f64s();
    let objects = items.len() / (count * len);
    for (index, object) in items.chunks_exact_mut(count * len).enumerate() {
        let steps = plans.of_part(index, objects);
        object.chunks_exact_mut(len).for_each(|point| move_point(point, plans.size, steps));
        if steps.iter().filter(|step| step.mirrors()).count() % 2 == 1 {
            for [one, other] in &pairs {
                (0..len).for_each(|item| object.swap(one * len + item, other * len + item));
            }
        }
    }
    Ok(from_f64s(dtype, shape, &items)?.into())
}
