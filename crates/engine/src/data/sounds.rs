//! The sample rate that a sound carries, and how it passes from one value to the next.

use crate::{Column, Error, Origin, Spec, Value};

impl Column {
    /// Whether any row holds a sound, or its features.
    pub fn has_sound(&self) -> bool {
        match self {
            Self::Dense(rows) => rows.origin().sample_rate().is_some(),
            Self::Rows(rows) => rows.iter().any(|row| row.origin().sample_rate().is_some()),
            Self::Same(value, _) => value.origin().sample_rate().is_some(),
            Self::List(list) => list.items().has_sound(),
            Self::Nullable(some) => some.values().has_sound(),
            Self::Nest(..) | Self::Strings(_) | Self::Dictionary(_) => false,
        }
    }
}

/// A kernel's result. Floats that are made of a sound have its rate if they are as long, or if the
/// kernel [`splices`](crate::Kernel::splices). Anything else may have been resampled by hand.
pub fn derived(inputs: &[Value], result: Value, splices: impl FnOnce() -> bool) -> Value {
    let Some(sound) = inputs.iter().find(|input| input.origin().sample_rate().is_some()) else {
        return result;
    };
    let is_as_long = sound.shape().iter().max().is_some_and(|len| result.shape().contains(len));
    let has_rate = result.origin() == Origin::Native
        && !result.shape().is_empty()
        && Spec::of(&result).dtype().is_some_and(|dtype| dtype.is_float())
        && (is_as_long || splices());
    if has_rate { result.with_origin(sound.origin()) } else { result }
}

/// The error for batching `other` after `first`, if they are sounds of different rates.
pub fn clash(first: Origin, other: Origin, path: &str) -> Option<Error> {
    let (first, other) = (first.sample_rate()?, other.sample_rate()?);
    (first != other).then(|| {
        Error::data(format!(
            "cannot stack: {path} is of a sound at {other} Hz, but earlier in the batch the rate \
             is {first} Hz"
        ))
        .remedy("Give decode_audio a sample_rate, so that all sounds have the same")
    })
}

/// The first row whose sounds differ in rate from those of the first row, and its error.
pub fn first_clash(rows: &Column) -> Option<(usize, Error)> {
    let origins = |row: usize| {
        let mut origins = Vec::new();
        rows.get(row).for_each_leaf(&mut |leaf| origins.push(leaf.origin()));
        origins
    };
    let first = if rows.is_empty() { Vec::new() } else { origins(0) };
    first.iter().find_map(|origin| origin.sample_rate())?;
    (1..rows.len()).find_map(|row| {
        let mut pairs = first.iter().zip(origins(row));
        Some((row, pairs.find_map(|(&first, other)| clash(first, other, "the element"))?))
    })
}
