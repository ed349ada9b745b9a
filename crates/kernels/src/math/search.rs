//! `np.searchsorted`.

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use headrace_engine::{Column, DType, Error, Result, Spec, input};
use serde::Deserialize;

use super::cast::widen;
use super::elementwise::with_number;
use super::loops::is_nan;
use crate::array::{Array, ArrayKernel, common_dtype, dims, rows_of};

/// Where each item of the first input would go in the second, which is a sorted vector.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SearchSorted {
    /// Whether an item goes after its equals.
    right: bool,
    /// Whether the vector is known to be sorted. NumPy's result for any other is left undefined.
    is_sorted: bool,
}

/// NumPy's order, in which NaN comes last.
#[inline(always)]
fn precedes<T: PartialOrd + Copy>(a: T, b: T) -> bool {
    (a < b) | (is_nan(b) & !is_nan(a))
}

impl SearchSorted {
    fn search<T: Pod + PartialOrd>(
        &self,
        items: &[u8],
        sorted: &[u8],
        out: &mut [i64],
    ) -> Result<()> {
        let sorted: &[T] = cast_slice(sorted);
        if !self.is_sorted && !sorted.is_sorted_by(|&a, &b| !precedes(b, a)) {
            return Err(Error::data("the array is not sorted"));
        }
        for (out, &item) in out.iter_mut().zip(cast_slice::<_, T>(items)) {
            *out = match self.right {
                true => sorted.partition_point(|&edge| !precedes(item, edge)),
                false => sorted.partition_point(|&edge| precedes(edge, item)),
            } as i64;
        }
        Ok(())
    }
}

impl ArrayKernel for SearchSorted {
    fn apply(&self, inputs: &[Array]) -> Result<Array> {
        common_dtype(inputs)?;
        let (items, sorted) = (widen(input(inputs, 0)?)?, widen(input(inputs, 1)?)?);
        dims::check_rank(sorted.shape(), 1)?;
        Array::build(rows_of(inputs), DType::I64, items.shape(), &mut |out| {
            let search = with_number!(items.dtype(), T => Self::search::<T>);
            let out: &mut [i64] = cast_slice_mut(out);
            if sorted.rows().is_none() {
                return search(self, items.bytes(), sorted.bytes(), out);
            }
            out.chunks_exact_mut(items.count()).enumerate().try_for_each(|(row, out)| {
                search(
                    self,
                    items.row_in(items.bytes(), row),
                    sorted.row_in(sorted.bytes(), row),
                    out,
                )
            })
        })
    }

    fn apply_to_lists(&self, inputs: &[Column]) -> Option<Column> {
        let [Column::List(list), sorted @ Column::Same(..)] = inputs else { return None };
        let items = list.flat();
        let found = self.apply(&[Array::of_column(&items)?, Array::of_column(sorted)?]).ok()?;
        Some(list.with_flat(found.into_column(items.len())))
    }

    fn spec(&self, inputs: &[Spec]) -> Option<Spec> {
        dims::array_spec(Some(DType::I64), inputs.first()?.dims().cloned())
    }
}
