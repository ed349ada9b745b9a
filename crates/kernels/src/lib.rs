//! Array, random and text kernels.
//!
//! The array kernels give NumPy's results. They never promote: operands arrive in one dtype, and
//! whatever NumPy would refuse, or leaves undefined, is an error.

mod array;
mod math;
mod one_hot;
mod python;
mod random;
mod shape;
pub mod text;

pub use array::OnArrays;
use headrace_engine::Registry;
pub use math::Cast;
pub use one_hot::OneHot;
pub use shape::Transpose;

pub fn register(registry: &mut Registry) {
    math::register(registry);
    shape::register(registry);
    random::register(registry);
    text::register(registry);
    registry.add_kernel::<python::Builtin>("builtin");
    registry.declare_kernel::<OnArrays<OneHot>>();
}
