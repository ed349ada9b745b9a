//! Basic indexing: integers, slices and new axes, for reading and for assigning.

use headrace_engine::{AxisSlice, Column, ItemUse, Result, Shape, Spec, Value, View, input};
use serde::Deserialize;
use smallvec::SmallVec;

use super::create::range_len;
use super::reshape::reshape_lazy;
use crate::array::{Array, ArrayKernel, Int, Integer, Window, common_dtype, dims, rows_of};

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Item {
    NewAxis,
    At(Int),
    /// Start, stop and step.
    Slice([Option<Int>; 3]),
}

/// What an index takes from each axis of an array, and the shape that it gives to that.
struct Selection {
    slices: SmallVec<[AxisSlice; 4]>,
    shape: Shape,
}

/// Axes that the items do not reach are taken whole.
fn select(items: &[Item], shape: &[usize], inputs: &[impl Integer]) -> Result<Selection> {
    let (mut slices, mut result) = (SmallVec::new(), Shape::new());
    for item in items {
        match *item {
            Item::NewAxis => result.push(1),
            Item::At(at) => {
                let start = dims::position(at.get(inputs)?, dims::axis_size(shape, slices.len())?)?;
                slices.push(AxisSlice { start, len: 1, step: 1 });
            }
            Item::Slice(bounds) => {
                let slice = resolve(bounds, dims::axis_size(shape, slices.len())?, inputs)?;
                result.push(slice.len);
                slices.push(slice);
            }
        }
    }
    let rest = &shape[slices.len()..];
    result.extend_from_slice(rest);
    slices.extend(rest.iter().map(|&len| AxisSlice { start: 0, len, step: 1 }));
    Ok(Selection { slices, shape: result })
}

/// The positions that a Python slice takes from an axis of `size`.
fn resolve(bounds: [Option<Int>; 3], size: usize, inputs: &[impl Integer]) -> Result<AxisSlice> {
    let [start, stop, step] = bounds.map(|bound| bound.map(|bound| bound.get(inputs)).transpose());
    let (size, step) = (size as i64, step?.unwrap_or(1));
    let (first, end) = if step > 0 { (0, size) } else { (size - 1, -1) };
    let place = |at: i64| if at < 0 { at + size } else { at }.clamp(first.min(end), first.max(end));
    let start = start?.map_or(first, place);
    Ok(match range_len(start, stop?.map_or(end, place), step)? {
        0 => AxisSlice { start: 0, len: 0, step: 1 },
        len => AxisSlice { start: start as usize, len, step: if len > 1 { step as _ } else { 1 } },
    })
}

impl Selection {
    fn narrow(&self, mut window: Window) -> Window {
        self.slices.iter().enumerate().for_each(|(axis, slice)| window.slice(axis, *slice));
        window
    }

    fn takes_all_of(&self, shape: &[usize]) -> bool {
        self.slices.iter().zip(shape).all(|(slice, size)| slice.len == *size && slice.step == 1)
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Index {
    index: Vec<Item>,
}

impl ArrayKernel for Index {
    fn item_use(&self) -> ItemUse {
        ItemUse::Moves
    }

    fn splices(&self) -> bool {
        let skips = |step| !matches!(step, None | Some(Int::Fixed(1)));
        !self.index.iter().any(|item| matches!(*item, Item::Slice([.., step]) if skips(step)))
    }

    fn apply(&self, inputs: &[Array]) -> Result<Array> {
        let array = input(inputs, 0)?;
        let selection = select(&self.index, array.shape(), inputs)?;
        array.read(&selection.narrow(array.window()))?.reshape(&selection.shape)
    }

    fn apply_to_lists(&self, inputs: &[Column]) -> Option<Column> {
        let ([Column::List(list), computed @ ..], [first, rest @ ..]) = (inputs, &self.index[..])
        else {
            return None;
        };
        // Other lists' rows are arrays or objects by what they hold, which a slice must not change.
        let rank = list.item_rank()?;
        let is_whole = |item: &Item| matches!(item, Item::Slice([None, None, None]));
        (rest.len() <= rank && rest.iter().all(is_whole)).then_some(())?;
        let numbers = computed.iter().map(|column| {
            let array = Array::of_column(column).filter(|array| array.shape().is_empty())?;
            array.integers().ok()
        });
        let numbers: Vec<_> = numbers.collect::<Option<_>>()?;
        // Input 0 is the list. A shared number stands once for all rows.
        let mut at_row = vec![0; inputs.len()];
        let mut runs = Vec::with_capacity(list.offsets().len());
        for (row, run) in list.offsets().ranges().enumerate() {
            for (number, all) in at_row[1..].iter_mut().zip(&numbers) {
                *number = all[row.min(all.len() - 1)];
            }
            let (start, len) = match *first {
                Item::At(at) => (dims::position(at.get(&at_row).ok()?, run.len()).ok()?, 1),
                Item::Slice([None, Some(Int::Fixed(stop @ 0..)), None]) => {
                    (0, run.len().min(stop as usize))
                }
                Item::Slice(bounds) => {
                    let slice = resolve(bounds, run.len(), &at_row).ok()?;
                    (slice.step == 1).then_some((slice.start, slice.len))?
                }
                Item::NewAxis => return None,
            };
            runs.push(run.start + start..run.start + start + len);
        }
        match first {
            Item::At(_) => {
                list.items().gather(&Vec::from_iter(runs.iter().map(|run| run.start))).ok()
            }
            _ if runs.iter().cloned().eq(list.offsets().ranges()) => Some(inputs[0].clone()),
            _ => list.with_runs(&runs).ok(),
        }
    }

    fn defer(&self, inputs: &[Value]) -> Option<Value> {
        let whole @ Value::Lazy(lazy) = &inputs[0] else { return None };
        let selection = select(&self.index, lazy.shape(), inputs).ok()?;
        let part = match selection.takes_all_of(lazy.shape()) {
            true => whole.clone(),
            false if selection.shape.contains(&0) => return None,
            false => lazy.view(View::Slice(&selection.slices))?,
        };
        reshape_lazy(&part, &selection.shape)
    }

    fn spec(&self, inputs: &[Spec]) -> Option<Spec> {
        dims::reshaped_spec(inputs, |dims| {
            let (mut sizes, mut result) = (dims.iter(), Vec::new());
            for item in &self.index {
                match *item {
                    Item::NewAxis => result.push(Some(1)),
                    Item::At(_) => _ = sizes.next()?,
                    Item::Slice(bounds) => {
                        result.push(sizes.next()?.and_then(|size| {
                            Some(resolve(bounds, size, &[] as &[Value]).ok()?.len)
                        }))
                    }
                }
            }
            result.extend(sizes);
            Some(result)
        })
    }
}

/// The first input as it would be after `first[index] = second`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Assign {
    index: Vec<Item>,
}

/// `value` in the `shape` that it is assigned to. Unlike in broadcasting, spare axes of one may lead.
pub fn fit(value: &Array, shape: &[usize]) -> Result<Array> {
    let spare = value.shape().len().saturating_sub(shape.len());
    value.reshape(&value.shape()[spare..])?.broadcast_to(shape)
}

impl ArrayKernel for Assign {
    fn apply(&self, inputs: &[Array]) -> Result<Array> {
        let (array, value) = (input(inputs, 0)?, input(inputs, 1)?);
        let (dtype, rows) = (common_dtype(&inputs[..2])?, rows_of([array, value]));
        let selection = select(&self.index, array.shape(), inputs)?;
        let whole = Window::whole(dtype, array.shape(), true);
        let part = selection.narrow(whole.clone());
        let value = fit(value, &selection.shape)?.reshape(&part.shape())?;
        if selection.takes_all_of(array.shape()) {
            return Ok(value);
        }
        Array::build(rows, dtype, array.shape(), &mut |out| {
            array.write(rows, &whole, out)?;
            value.write(rows, &part, out)
        })
    }

    fn defer(&self, inputs: &[Value]) -> Option<Value> {
        let [array, value, ..] = inputs else { return None };
        let selection = select(&self.index, array.shape(), inputs).ok()?;
        let replaces = selection.takes_all_of(array.shape()) && Spec::of(array) == Spec::of(value);
        (replaces && *selection.shape == *value.shape()).then(|| value.clone())
    }

    fn spec(&self, inputs: &[Spec]) -> Option<Spec> {
        inputs.first().cloned()
    }
}
