//! Caches and saved datasets.

pub fn register(_registry: &mut crate::Registry) {}
