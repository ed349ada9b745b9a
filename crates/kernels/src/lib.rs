//! Array, random and text kernels.

use headrace_engine::Registry;

pub fn register(_registry: &mut Registry) {}
