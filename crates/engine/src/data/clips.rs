//! The mark of a clip, and how it passes from one value to the next.

use crate::{Column, Origin, Value};

/// Frames, height, width and channels. Any axes before these make a batch of clips.
const AXES: usize = 4;

impl Value {
    /// Whether the array holds the frames of a video, along the fourth axis from its last.
    pub fn is_clip(&self) -> bool {
        self.origin() == Origin::Clip && self.shape().len() >= AXES
    }

    /// The value, with each plain array in it that has enough axes marked as a clip.
    pub fn into_clips(self) -> Self {
        marked(self, &|_| true)
    }
}

impl Column {
    /// Whether any row holds a clip.
    pub fn has_clip(&self) -> bool {
        match self {
            Self::Dense(rows) => rows.origin() == Origin::Clip && rows.shape().len() > AXES,
            Self::Rows(rows) => rows.iter().any(|row| first_clip(row).is_some()),
            Self::Same(value, _) => first_clip(value).is_some(),
            Self::Nest(_, columns) => columns.iter().any(Self::has_clip),
            Self::List(list) => list
                .items()
                .as_dense()
                .is_some_and(|items| items.origin() == Origin::Clip && items.shape().len() >= AXES),
            Self::Nullable(some) => some.values().has_clip(),
            Self::Strings(_) | Self::Dictionary(_) => false,
        }
    }
}

fn first_clip(value: &Value) -> Option<&Value> {
    match value {
        Value::Nest(_, items) => items.iter().find_map(first_clip),
        leaf => leaf.is_clip().then_some(leaf),
    }
}

/// Marks the plain arrays whose axes before the height are `wanted`.
fn marked(value: Value, wanted: &dyn Fn(&[usize]) -> bool) -> Value {
    match value {
        Value::Nest(layout, items) => {
            Value::Nest(layout, items.into_iter().map(|item| marked(item, wanted)).collect())
        }
        leaf if leaf.origin() == Origin::Native && frame_axes(&leaf).is_some_and(wanted) => {
            leaf.with_origin(Origin::Clip)
        }
        other => other,
    }
}

fn frame_axes(value: &Value) -> Option<&[usize]> {
    value.shape().len().checked_sub(AXES).map(|frames| &value.shape()[..=frames])
}

/// A kernel's result. What is computed from a clip is a clip, if it has enough axes.
pub fn derived(inputs: &[Value], result: Value) -> Value {
    if inputs.iter().any(|input| first_clip(input).is_some()) {
        result.into_clips()
    } else {
        result
    }
}

/// For each row, the axes before the height of its first clip. It is empty if no row has one.
pub fn lengths(rows: &Column) -> Vec<Option<Vec<usize>>> {
    let count = if rows.has_clip() { rows.len() } else { 0 };
    (0..count).map(|row| first_clip(&rows.get(row)).and_then(frame_axes).map(Vec::from)).collect()
}

/// A function's results, given the [`lengths`] of its arguments. One that took a clip and returns
/// none has passed the frames through code that knows no marks, such as OpenCV's. So its arrays of
/// as many frames are marked again.
pub fn restored(lengths: &[Option<Vec<usize>>], results: Column) -> Column {
    if lengths.is_empty() {
        return results;
    }
    let restore = |(result, length): (Value, &Option<Vec<usize>>)| match length {
        Some(length) if first_clip(&result).is_none() => marked(result, &|axes| axes == length),
        _ => result,
    };
    Column::from_rows(results.into_rows().into_iter().zip(lengths).map(restore).collect())
}
