//! Copying values into a column as they come.

use crate::{Buffer, Column, DType, Layout, Origin, Result, Shape, Tensor, Value};

/// A column of more than this is not set aside on the word of its first row.
const MOST_BYTES: usize = 256 << 20;

/// Copies each array once: into its row of a dense column for as long as the values agree in form.
pub struct ColumnBuilder {
    len: usize,
    /// Whether the values view memory that is about to change, so that none can be kept as it is.
    are_views: bool,
    gathered: Gathered,
}

enum Gathered {
    Rows(Vec<Value>),
    /// The shape counts the rows so far.
    Dense(DType, Origin, Shape, Buffer),
    Nest(Layout, Vec<ColumnBuilder>),
}

impl ColumnBuilder {
    /// A builder for up to `len` rows that view memory which is about to change.
    pub fn of_views(len: usize) -> Self {
        Self { are_views: true, ..Self::new(len) }
    }

    /// A builder for up to `len` rows. It copies only small arrays, whose memory can then be used
    /// again while it is in the cache. Lazy arrays stay lazy.
    pub fn new(len: usize) -> Self {
        Self { len, are_views: false, gathered: Gathered::Rows(Vec::new()) }
    }

    fn empty_like(&self) -> Self {
        Self { are_views: self.are_views, ..Self::new(self.len) }
    }

    /// After an error the builder is of no further use.
    pub fn push(&mut self, value: Value) -> Result<()> {
        if matches!(&self.gathered, Gathered::Rows(rows) if rows.is_empty()) {
            self.shape_for(&value)?;
        }
        let are_views = self.are_views;
        let kept = |value: Value| if are_views { value.into_exclusive() } else { Ok(value) };
        match (&mut self.gathered, value) {
            (Gathered::Dense(dtype, origin, shape, buffer), Value::Tensor(row))
                if (row.dtype(), row.origin()) == (*dtype, *origin)
                    && row.shape().iter().eq(&shape[1..]) =>
            {
                let bytes = row.bytes();
                buffer[shape[0] * bytes.len()..][..bytes.len()].copy_from_slice(bytes);
                shape[0] += 1;
            }
            (Gathered::Nest(layout, parts), Value::Nest(theirs, items))
                if *layout == theirs && parts.len() == items.len() =>
            {
                parts.iter_mut().zip(items).try_for_each(|(part, item)| part.push(item))?;
            }
            (Gathered::Rows(rows), value) => rows.push(kept(value)?),
            (_, value) => {
                let mut rows = std::mem::replace(self, self.empty_like()).finish().into_rows();
                rows.push(kept(value)?);
                self.gathered = Gathered::Rows(rows);
            }
        }
        Ok(())
    }

    fn shape_for(&mut self, first: &Value) -> Result<()> {
        let is_copied = |size: usize| {
            (self.are_views || size < Column::LARGE_ROW)
                && size.saturating_mul(self.len) <= MOST_BYTES
        };
        match first {
            Value::Tensor(row) if is_copied(row.bytes().len()) => {
                let shape = std::iter::once(0).chain(row.shape().iter().copied()).collect();
                self.gathered = Gathered::Dense(
                    row.dtype(),
                    row.origin(),
                    shape,
                    Buffer::new(row.bytes().len() * self.len)?,
                );
            }
            Value::Nest(layout, items) if !items.is_empty() && *layout != Layout::List => {
                self.gathered = Gathered::Nest(
                    layout.clone(),
                    items.iter().map(|_| self.empty_like()).collect(),
                );
            }
            _ => {}
        }
        Ok(())
    }

    pub fn finish(self) -> Column {
        match self.gathered {
            Gathered::Rows(rows) if self.are_views => Column::Rows(rows),
            Gathered::Rows(rows) => Column::from_rows(rows),
            Gathered::Dense(dtype, origin, shape, mut buffer) => {
                buffer.truncate(shape.iter().product::<usize>() * dtype.size());
                Column::Dense(Tensor::from_buffer(dtype, &shape, buffer).with_origin(origin))
            }
            Gathered::Nest(layout, parts) => {
                Column::Nest(layout, parts.into_iter().map(Self::finish).collect())
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn value() -> impl Strategy<Value = Value> {
        let array = prop::collection::vec(any::<u16>(), 0..3)
            .prop_map(|items| Tensor::from_slice(&[items.len()], &items).unwrap().into());
        let leaf = prop_oneof![4 => any::<i64>().prop_map(Value::from), 2 => array, 1 => Just("text".into())];
        leaf.prop_recursive(2, 6, 2, |inner| {
            prop::collection::vec(inner, 0..3).prop_map(Value::tuple)
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn rows_come_back_as_they_went_in(rows in prop::collection::vec(value(), 0..5)) {
            for mut builder in [ColumnBuilder::new(rows.len()), ColumnBuilder::of_views(rows.len())] {
                rows.iter().for_each(|row| builder.push(row.clone()).unwrap());
                prop_assert_eq!(builder.finish().into_rows(), rows.clone());
            }
            prop_assert_eq!(Column::from_rows(rows.clone()).into_rows(), rows);
        }
    }
}
