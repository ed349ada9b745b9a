//! Padding column by column, so that lists go from their offsets straight into the batch.

use super::{Side, Target, fill, filler, fixed_dims, part_of};
use crate::{Column, List, Tensor, Value};

/// The padded column, or `None` if something is wrong with it that going row by row will report.
pub(super) fn pad(column: &Column, shapes: &Value, values: &Value, side: Side) -> Option<Column> {
    match column {
        Column::Nest(layout, columns) => {
            let parts = columns.iter().enumerate().map(|(index, column)| {
                let part = |setting| part_of(setting, "", layout, index, columns.len()).ok();
                pad(column, part(shapes)?, part(values)?, side)
            });
            Some(Column::Nest(layout.clone(), parts.collect::<Option<_>>()?))
        }
        Column::Dense(rows) if fits(&rows.shape()[1..], shapes) => Some(column.clone()),
        Column::Strings(_) if fits(&[], shapes) => Some(column.clone()),
        _ => {
            let lists = column.to_list().and_then(|list| pad_lists(&list, shapes, values, side));
            lists
                .map(Column::Dense)
                .or_else(|| pad_rows(column.clone().into_rows(), shapes, values, side))
        }
    }
}

/// Whether arrays of this shape need no padding.
fn fits(shape: &[usize], shapes: &Value) -> bool {
    fixed_dims(shapes, shape.len(), "").is_ok_and(|fixed| {
        fixed.iter().zip(shape).all(|(fixed, size)| fixed.is_none_or(|fixed| fixed == *size))
    })
}

/// Pads lists that differ only in their length.
fn pad_lists(list: &List, shapes: &Value, values: &Value, side: Side) -> Option<Tensor> {
    /// Larger rows are shared out among threads.
    const LARGEST_ROW: usize = 16 << 10;
    let (items, offsets) = (list.items().as_dense()?, list.offsets());
    let (fixed, inner) = (fixed_dims(shapes, items.shape().len(), "").ok()?, &items.shape()[1..]);
    let longest = offsets.lengths().max()?;
    let (width, size) = (fixed[0].unwrap_or(longest), items.row_size());
    let is_even = fixed[1..].iter().zip(inner).all(|(to, from)| to.is_none_or(|to| to == *from));
    (is_even && longest <= width && (1..=LARGEST_ROW).contains(&width.checked_mul(size)?))
        .then_some(())?;
    let (filler, bytes) = (filler(values, items.dtype(), "").ok()?, items.bytes());
    let padded = items.build_like(&[&[offsets.len(), width], inner].concat(), |out| {
        // One long fill is quicker than one a row, as long as it stays in the cache.
        let (rows, mut runs) = (LARGEST_ROW / (width * size), offsets.ranges());
        for block in out.chunks_mut(rows * width * size) {
            fill(block, filler.bytes());
            for (out, run) in block.chunks_exact_mut(width * size).zip(&mut runs) {
                let (own, _) = side.divide(out, run.len() * size);
                own.copy_from_slice(&bytes[run.start * size..run.end * size]);
            }
        }
    });
    padded.ok()
}

fn pad_rows(mut rows: Vec<Value>, shapes: &Value, values: &Value, side: Side) -> Option<Column> {
    type_empty_lists(&mut rows, shapes);
    let mut target = Target::new(&rows[0], shapes, values, String::new()).ok()?;
    rows.iter_mut().try_for_each(|row| target.admit(row)).ok()?;
    rows.iter_mut().try_for_each(|row| target.pad(row, side)).ok()?;
    Some(Column::Rows(rows))
}

/// An empty list says nothing of its items, so it takes the type and rank of the other rows.
fn type_empty_lists(rows: &mut [Value], shapes: &Value) {
    let is_empty = |row: &Value| row.shape() == [0];
    if !rows.iter().any(is_empty) {
        return;
    }
    let model = rows.iter().find(|row| !is_empty(row)).unwrap_or(&rows[0]);
    let rank = match shapes {
        Value::Nest(_, sizes) if is_empty(model) => sizes.len(),
        _ => model.shape().len(),
    };
    let shape = vec![0; rank];
    let empty = match (model, super::dtype_of(model)) {
        _ if rank == 0 => None,
        (_, Some(dtype)) => Tensor::from_bytes(dtype, &shape, &[]).ok().map(Value::from),
        (Value::Objects(_), _) => {
            Some(Value::Objects(crate::Objects { shape: shape.into(), items: Vec::new() }.into()))
        }
        _ => None,
    };
    if let Some(empty) = empty {
        rows.iter_mut().filter(|row| is_empty(row)).for_each(|row| *row = empty.clone());
    }
}
