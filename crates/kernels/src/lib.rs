//! Array, random and text kernels.
//!
//! The array kernels give NumPy's results. They never promote: operands arrive in one dtype, and
//! whatever NumPy would refuse, or leaves undefined, is an error.

mod array;
mod math;
mod one_hot;
mod random;
mod shape;
mod text;

use headrace_engine::Registry;

pub fn register(registry: &mut Registry) {
    math::register(registry);
    shape::register(registry);
    random::register(registry);
    text::register(registry);
    registry.add_kernel::<array::OnArrays<one_hot::OneHot>>("one_hot");
}
