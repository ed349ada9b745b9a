//! Kernels that compute with items.

mod cast;
mod checked;
mod elementwise;
mod loops;
mod matmul;
mod reduce;
mod scan;
mod search;
mod select;
mod series;
mod ufunc;

use headrace_engine::Registry;

use crate::array::OnArrays;

pub use cast::{Cast, cast, round_to};
pub fn register(registry: &mut Registry) {
    registry.declare_kernel::<OnArrays<Cast>>();
    registry.add_kernel::<OnArrays<checked::Checked>>("checked");
    registry.add_kernel::<OnArrays<ufunc::Ufunc>>("ufunc");
    registry.add_kernel::<OnArrays<select::Where>>("where");
    registry.add_kernel::<OnArrays<select::FillMasked>>("fill_masked");
    registry.add_kernel::<OnArrays<reduce::Reduce>>("reduce");
    registry.add_kernel::<OnArrays<scan::ArgExtreme>>("arg_extreme");
    registry.add_kernel::<OnArrays<scan::CumulativeSum>>("cumsum");
    registry.add_kernel::<OnArrays<search::SearchSorted>>("searchsorted");
    registry.add_kernel::<OnArrays<matmul::Matmul>>("matmul");
}
